"""How like the samples the answer is, by the NLI model as a cross-encoder."""

from statistics import fmean

from ptrue.models.jobs import together
from ptrue.models.protocol import Job
from ptrue.signals.meaning import by_nli, spelled_alike
from ptrue.signals.signal import Attempt, PaidSignal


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


SIGNALS = (
    PaidSignal(
        "similarity_nli",
        "likeness to sampled answers, by an NLI model",
        "share",
        similarity,
        None,
        applies="on_request",
        uses=("nli",),
    ),
)
