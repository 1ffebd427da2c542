"""The share of samples that mean the same as the answer."""

from functools import partial
from statistics import fmean

from ptrue.models.protocol import Generate, Job
from ptrue.signals.meaning import Entails, by_judge, by_nli, equivalents, spelled_alike
from ptrue.signals.signal import Attempt, PaidSignal


def _semantic_agreement(entails: Entails, attempt: Attempt) -> Job[float]:
    samples = yield from spelled_alike(attempt)
    same = yield from equivalents(attempt, entails, attempt.answer, samples)
    return fmean(sample in same for sample in samples)


SIGNALS = (
    PaidSignal(
        "semantic_agreement",
        "share of samples that mean the same as the answer, by the judge",
        "share",
        partial(_semantic_agreement, by_judge),
        Generate,
        applies="on_request",
    ),
    PaidSignal(
        "semantic_agreement_nli",
        "share of samples that mean the same as the answer, by an NLI model",
        "share",
        partial(_semantic_agreement, by_nli),
        None,
        applies="on_request",
        uses=("nli",),
    ),
)
