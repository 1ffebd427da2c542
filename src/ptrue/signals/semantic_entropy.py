"""Semantic entropy (Farquhar et al. 2024), with each meaning weighted by its share of samples.

It scores the question, not the answer, so it misses a mistake that the model makes every time.
"""

import math
from functools import partial

from ptrue.models.protocol import Generate, Job
from ptrue.signals.meaning import Entails, by_judge, by_nli, equivalents, spelled_alike
from ptrue.signals.signal import Attempt, PaidSignal


def _semantic_entropy(entails: Entails, attempt: Attempt) -> Job[float]:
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


SIGNALS = (
    PaidSignal(
        "semantic_entropy",
        "entropy over the samples' meanings, by the judge",
        "group_entropy",
        partial(_semantic_entropy, by_judge),
        Generate,
        applies="on_request",
    ),
    PaidSignal(
        "semantic_entropy_nli",
        "entropy over the samples' meanings, by an NLI model",
        "group_entropy",
        partial(_semantic_entropy, by_nli),
        None,
        applies="on_request",
        uses=("nli",),
    ),
)
