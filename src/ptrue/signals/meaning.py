"""Whether sampled answers mean the same, by the judge or by the NLI model.

Two answers mean the same if each entails the other, given the question, with a probability above a
half. Not contradicting each other is not enough: "a river" and "a city" stay apart. Texts that
differ only in case, accents, punctuation, articles or the spelling of numbers need no model, and
the second direction is asked only if the first holds. A comparison that fails makes the signal
missing.

Semantic entropy puts each sample in the first cluster whose first member it matches. It scores the
question, so it is 0 when the model makes one mistake every time. Semantic agreement sees whether
the answer is among the samples. The NLI model sees the last 400 characters of the question, and a
pair may have 1,024 tokens.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from statistics import fmean
from typing import TypeAlias

from ptrue.data.normalise import words
from ptrue.models import classifier
from ptrue.models.jobs import together
from ptrue.models.protocol import Classify, Generate, Job
from ptrue.signals.samples import cocoa
from ptrue.signals.signal import Attempt, PaidSignal, Scale
from ptrue.signals.support import best_verdict, worked

Entails: TypeAlias = Callable[[Attempt, str, str], Job[float]]
"""The probability that the first answer entails the second."""

# The NLI model reads little, and the end of a long question is what usually asks.
_QUESTION_CHARACTERS = 400
_QUERY = "Does the second answer follow from the first?"
# Model-written.
_EXAMPLES = (
    ("Who composed Bolero?", "Maurice Ravel", "It was Ravel.", True),
    ("What is Tolm?", "A lake", "A village", False),
    ("When did the mill open?", "1871", "1817", False),
    ("Where is Leiden?", "Holland", "In the Netherlands", True),
    ("What did Ada plant?", "A tree", "An oak", False),
    ("What did Omar buy?", "A violin", "An instrument", True),
)


def _case(question: str, first: str, second: str) -> str:
    return f"Question: {question}\nFirst answer: {first}\nSecond answer: {second}"


_WORKED = worked(_QUERY, ((_case(*texts), yes) for *texts, yes in _EXAMPLES))


def by_judge(attempt: Attempt, first: str, second: str) -> Job[float]:
    case = _case(attempt.row.question, " ".join(first.split()), " ".join(second.split()))
    return best_verdict(attempt, case, _QUERY, examples=_WORKED)


def by_nli(attempt: Attempt, first: str, second: str) -> Job[float]:
    question = attempt.row.question[-_QUESTION_CHARACTERS:]
    request = Classify(f"{question} {first}", f"{question} {second}", classifier.NLI_LABELS)
    (reading,) = yield from attempt.ask(classifier.NLI, [request])
    return math.exp(reading.logprobs[0])


def spelled_alike(attempt: Attempt) -> Job[list[str]]:
    """The samples, with one spelling for those that normalise alike: the answer's, if it is one."""
    samples = yield from attempt.samples()
    spellings = {words(attempt.answer) or attempt.answer: attempt.answer}
    return [spellings.setdefault(words(sample) or sample, sample) for sample in samples]


def equivalents(
    attempt: Attempt, entails: Entails, text: str, others: Sequence[str]
) -> Job[set[str]]:
    """Those of `others` that entail `text` and follow from it. Not contradicting is not enough."""

    def same(other: str) -> Job[bool]:
        if text == other or not (text and other):
            return text == other
        forward = yield from entails(attempt, text, other)
        return forward > 0.5 and (yield from entails(attempt, other, text)) > 0.5

    distinct = list(dict.fromkeys(others))
    verdicts = yield from together([same(other) for other in distinct])
    return {other for other, verdict in zip(distinct, verdicts, strict=True) if verdict}


def _semantic_entropy(entails: Entails, attempt: Attempt) -> Job[float]:
    """Farquhar et al. (2024). It scores the question, and misses a mistake made every time."""
    samples = yield from spelled_alike(attempt)
    # A sample that is the answer leads its group, which semantic agreement then gets for nothing.
    left = sorted(samples, key=lambda sample: sample != attempt.answer)
    entropy = 0.0
    while left:
        group = yield from equivalents(attempt, entails, left[0], left)
        share = sum(sample in group for sample in left) / len(samples)
        entropy -= share * math.log(share)
        left = [sample for sample in left if sample not in group]
    return entropy


def _semantic_agreement(entails: Entails, attempt: Attempt) -> Job[float]:
    samples = yield from spelled_alike(attempt)
    same = yield from equivalents(attempt, entails, attempt.answer, samples)
    return fmean(sample in same for sample in samples)


def similarity(attempt: Attempt) -> Job[float]:
    """The mean probability of entailment, over the samples and both directions."""
    answer, samples = attempt.answer, (yield from spelled_alike(attempt))

    def alike(sample: str) -> Job[float]:
        if sample in (answer, ""):
            return float(sample == answer)
        both = [by_nli(attempt, answer, sample), by_nli(attempt, sample, answer)]
        return fmean((yield from together(both)))

    distinct = list(dict.fromkeys(samples))
    found = yield from together([alike(sample) for sample in distinct])
    return fmean(found[distinct.index(sample)] for sample in samples)


def _both_ways(
    name: str, about: str, scale: Scale, measure: Callable[[Entails, Attempt], Job[float]]
) -> tuple[PaidSignal, PaidSignal]:
    judged, classified = partial(measure, by_judge), partial(measure, by_nli)
    return (
        PaidSignal(name, f"{about}, by the judge", scale, judged, Generate, "on_request"),
        _with_nli(f"{name}_nli", f"{about}, by an NLI model", scale, classified),
    )


_with_nli = partial(PaidSignal, applies="on_request", uses=("nli",))
_SPREAD = "entropy over the samples' meanings"
_SAME = "share of samples that mean the same as the answer"
SIGNALS = (
    *_both_ways("semantic_entropy", _SPREAD, "group_entropy", _semantic_entropy),
    *_both_ways("semantic_agreement", _SAME, "share", _semantic_agreement),
    _with_nli(
        "similarity_nli", "likeness to sampled answers, by an NLI model", "share", similarity
    ),
    _with_nli(
        "cocoa_nli",
        "CoCoA, with the distance from an NLI model",
        "entropy",
        partial(cocoa, similarity),
        uses=("answer_logprobs", "nli"),
        factors=("total_likelihood", "similarity_nli"),
    ),
)
