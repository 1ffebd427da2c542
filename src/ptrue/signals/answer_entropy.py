"""The entropy of the distribution over whole answers (Kadavath et al. 2022, appendix B)."""

from statistics import fmean

from ptrue.models.protocol import Job
from ptrue.signals.signal import Attempt, PaidSignal, Unmeasurable


def _answer_entropy(attempt: Attempt) -> Job[float]:
    """A Monte Carlo estimate, so a sample that is drawn twice counts twice."""
    readings = yield from attempt.sample_readings()
    if not all(reading.logprobs for reading in readings):
        raise Unmeasurable("a sample came without log-probabilities")
    return fmean(abs(sum(reading.logprobs)) for reading in readings)


SIGNALS = (
    PaidSignal(
        "answer_entropy",
        "entropy over whole answers, from the samples",
        "entropy",
        _answer_entropy,
        None,
        uses=("sample_logprobs",),
    ),
)
