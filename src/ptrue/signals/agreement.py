"""Whether the model says the same again when it samples."""

from collections import Counter
from statistics import fmean

from ptrue.data.normalise import words
from ptrue.models.protocol import Job
from ptrue.signals.signal import Attempt, PaidSignal


def overlap(first: str, second: str) -> float:
    """F1 of two texts' normalised words. Texts with no words must be the same to agree."""
    ours, theirs = Counter(words(first)), Counter(words(second))
    if not ours or not theirs:
        return float(first == second)
    return 2 * (ours & theirs).total() / (ours.total() + theirs.total())


def agreement(attempt: Attempt) -> Job[float]:
    samples = yield from attempt.samples()
    return fmean(overlap(attempt.answer, sample) for sample in samples)


SIGNALS = (PaidSignal("agreement", "word overlap with sampled answers", "share", agreement, None),)
