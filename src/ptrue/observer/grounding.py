"""Whether an answer's sources support it, sentence by sentence."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from ptrue.data.records import Row
from ptrue.data.sentences import claim_spans, unjudged
from ptrue.errors import InputError
from ptrue.models.classifier import Classifier
from ptrue.models.jobs import exchanged
from ptrue.models.protocol import (
    Call,
    Classify,
    Description,
    Job,
    Missing,
    ModelOutput,
    OutOfScope,
    Reply,
    Routed,
)
from ptrue.observer.findings import ScoredSpan, Spanned
from ptrue.observer.language import is_english
from ptrue.observer.library import Library
from ptrue.observer.observer import Observer, telling_label
from ptrue.observer.reading import Statement, miscited, statements_of
from ptrue.observer.sources import library_for, question_in
from ptrue.observer.statements import statements_in
from ptrue.observer.tagging import tagged
from ptrue.observer.text_head import TextHead, sentence_features, word_features
from ptrue.stats.arrays import Floats, sigmoid

FLAGGED_BELOW = 0.6
"""The confidence under which a sentence's doubtful words are marked."""
_MISCITED = 0.2


@dataclass(frozen=True)
class Prepared:
    """Empty for an answer that states nothing, such as a greeting or a refusal."""

    statements: Sequence[Statement] = ()
    library: Library | None = None


def prepare(row: Row, only_english: bool) -> Prepared | OutOfScope:
    answer = row.answer or ""
    try:
        states = statements_in(answer)
    except InputError as error:
        return OutOfScope(f"{str(error)[0].lower()}{str(error)[1:-1]}", "too_long")
    if not states:
        if unjudged(answer, claim_spans(answer, headings=True)):
            return OutOfScope("the answer holds only code, which is not checked", "unjudged_text")
        return Prepared()
    if isinstance(library := library_for(row), OutOfScope):
        return library
    statements = statements_of(answer, question_in(row), library)
    nearest = dict.fromkeys(index for one in statements for index in one.wording.evidence or [0])
    prose = (library.passages[i].text for i in nearest if not library.passages[i].in_record)
    texts = {"answer is": (one.text for one in statements), "sources are": prose}
    for which, parts in texts.items() if only_english else ():
        if not is_english(" ".join(parts)):
            reason = f"the {which} not in English, the only language that this observer knows"
            return OutOfScope(reason, "other_language")
    return Prepared(statements, library)


def readings(
    reader: Classifier, labels: tuple[str, ...], statements: Sequence[Statement], states: bool
) -> Job[list[ModelOutput] | Missing]:
    requests = (Classify(one.premise, one.lead + one.text, labels, states) for one in statements)
    replies = yield [Routed(reader, request) for request in requests]
    outputs = [reply for reply in replies if isinstance(reply, ModelOutput)]
    return next((reply for reply in replies if isinstance(reply, Missing)), outputs)


def check_text(observer: Observer, row: Row) -> Job[Spanned | Missing]:
    """The probability that the row's sources support all that its answer states."""
    known, head = observer.heads.reader, observer.heads.text
    if isinstance(prepared := prepare(row, observer.heads.only_english), Missing):
        return prepared
    statements, library = prepared.statements, prepared.library
    if library is None:
        return Spanned(1.0, ())
    if known.tags:
        scored = yield from tagged(
            observer, question_in(row), row.answer or "", statements, library
        )
    else:
        outputs = yield from readings(observer.reader, known.labels, statements, head is not None)
        if isinstance(outputs, Missing):
            return outputs
        scored = (
            judged(head, statements, outputs) if head else _verdicts(known, statements, outputs)
        )
    if isinstance(scored, Missing):
        return scored
    pairs = zip(statements, scored, strict=True)
    spans = tuple(_span(row.answer or "", one, library, *found) for one, found in pairs)
    sound = [span.confidence for span in spans]
    return Spanned(head.whole(sound) if head else min(sound), spans)


def judged(
    head: TextHead, statements: Sequence[Statement], outputs: Sequence[ModelOutput]
) -> list[tuple[float, Floats]]:
    """Each sentence's probability of being sound, and each of its words' share of the blame."""
    outputs = list(map(head.reduce, outputs))
    sound = sigmoid(-head.sentence(sentence_features(statements, outputs))).tolist()
    blame = (sigmoid(head.word(x)) for x in map(word_features, statements, outputs))
    return list(zip(sound, blame, strict=True))


@dataclass
class Follower:
    """Scores an answer as it arrives, reading each sentence once."""

    observer: Observer
    row: Row
    replies: dict[Call, Reply] = field(default_factory=dict)
    _given: set[tuple[int, int]] = field(default_factory=set)

    def advance(self, text: str, finished: bool = False) -> Job[Spanned | Missing]:
        """`text` is all so far. Gives the value of its whole sentences, and the new spans."""
        if not finished:  # A sentence is whole only once another has begun.
            with suppress(InputError):  # It is too long, as the check will say.
                whole = claim_spans(text, headings=True)[:-1]
                text = text[: whole[-1].end] if whole else ""
        job = check_text(self.observer, replace(self.row, answer=text))
        found, _ = yield from exchanged(job, self.replies)
        if isinstance(found, Missing):
            return found
        new = tuple(span for span in found.spans if (span.start, span.end) not in self._given)
        self._given.update((span.start, span.end) for span in new)
        return Spanned(found.value, new)


def _verdicts(
    reader: Description, statements: Sequence[Statement], outputs: Sequence[ModelOutput]
) -> list[tuple[float, Floats]]:
    """With no head, a classifier's own verdict stands, and the whole sentence takes the blame."""
    label, means_sound = telling_label(reader)
    found = (math.exp(output.logprobs[reader.labels.index(label)]) for output in outputs)
    return [
        (p if means_sound else 1 - p, np.ones(len(one.wording.words)))
        for one, p in zip(statements, found, strict=True)
    ]


def _span(answer: str, one: Statement, library: Library, sound: float, blame: Floats) -> ScoredSpan:
    (start, end), evidence = one.span, one.wording.evidence
    stretches = _stretches(one, blame) if sound < FLAGGED_BELOW else ()
    if reason := miscited(answer[start:end], library):
        sound, stretches = min(sound, _MISCITED), ((start, end),)
    passage = library.passages[evidence[0]].text if evidence else None
    return ScoredSpan(start, end, answer[start:end], sound, passage, stretches, reason)


def _stretches(one: Statement, blame: Floats) -> tuple[tuple[int, int], ...]:
    """The words that are most to blame, joined across gaps of up to two."""
    words, start = one.wording.words, one.span.start
    if not words:
        return ((start, one.span.end),)
    chosen = np.flatnonzero(blame >= min(0.5, blame.max()))
    runs = np.split(chosen, np.flatnonzero(np.diff(chosen) > 3) + 1)
    return tuple((start + words[run[0]].start, start + words[run[-1]].end) for run in runs)
