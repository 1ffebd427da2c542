"""Reading an answer with a model that tags its unsupported tokens, as LettuceDetect's do."""

from collections.abc import Sequence

import numpy as np

from ptrue.models.protocol import Job, Missing, Routed, Tag
from ptrue.observer.library import Library
from ptrue.observer.observer import Observer, telling_label
from ptrue.observer.reading import Statement
from ptrue.stats.arrays import Floats

# The prompts of RAGTruth, on which LettuceDetect's models were trained.
_SUMMARY = "Summarize the following text:\n{passages}\noutput:"
_QUESTION = (
    "Briefly answer the following question:\n{question}\n"
    "Bear in mind that your response should be strictly based on the following {count} passages:\n"
    "{passages}\nIn case the passages do not contain the necessary information to answer the "
    'question, please reply with: "Unable to answer based on given passages."\noutput:'
)
_MOST_TOKENS = 4096


def tagged(
    observer: Observer,
    question: str,
    answer: str,
    statements: Sequence[Statement],
    library: Library,
) -> Job[list[tuple[float, Floats]] | Missing]:
    """The answer is read after each window of the sources. A token needs support from only one."""
    label, means_sound = telling_label(reader := observer.heads.reader)
    # Estimated tokens are fewer than real ones.
    room = (min(reader.context, _MOST_TOKENS) - len(_prompt(question, []) + answer) // 3) * 2 // 3
    prompts = [_prompt(question, library.quoted(one)) for one in library.windows(max(room, 64))]
    faults = []
    for reply in (yield [Routed(observer.reader, Tag(one, answer, label)) for one in prompts]):
        if isinstance(reply, Missing):
            return reply
        faults.append(-np.expm1(reply.logprobs) if means_sound else np.exp(reply.logprobs))
        starts, ends = np.array(reply.offsets).reshape(-1, 2).T
    least = np.min(faults, axis=0)

    def worst(start: int, end: int) -> float:
        return float(least[(ends > start) & (starts < end)].max(initial=0))

    found = []
    for one in statements:
        words = ((one.span.start + w.start, one.span.start + w.end) for w in one.wording.words)
        found.append((1 - worst(*one.span), np.array([worst(*word) for word in words])))
    return found


def _prompt(question: str, texts: list[str]) -> str:
    passages = "\n".join(f"passage {number}: {text}" for number, text in enumerate(texts, 1))
    form = _QUESTION if question else _SUMMARY
    return form.format(question=question, count=len(texts), passages=passages)
