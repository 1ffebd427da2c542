"""How well confidences describe which answers are right.

`confidence` is the probability that each answer is right, and `correct` is 1 or 0 for each.
Unusable input, or a metric that is undefined on it, raises `InputError`.
"""

import numpy as np
from numpy.typing import ArrayLike

from ptrue.stats.arrays import as_confidence, as_labels
from ptrue.stats.tally import Binning, Reliability, RiskCoverage, Tally


def accuracy(correct: ArrayLike) -> float:
    """The share of answers that are right."""
    return float(as_labels(correct).mean())


def auroc(confidence: ArrayLike, correct: ArrayLike) -> float:
    """The chance that a right answer outscores a wrong one. Ties count half; any scale will do."""
    return Tally.of_scores(confidence, correct).auroc()


def brier(confidence: ArrayLike, correct: ArrayLike) -> float:
    """The mean squared difference between confidence and outcome."""
    return Tally.of(confidence, correct).brier()


def log_loss(confidence: ArrayLike, correct: ArrayLike) -> float:
    """The mean negative natural logarithm of the probability given to the outcome.

    It is clipped, so that a certain mistake costs 36.
    """
    return Tally.of(confidence, correct).log_loss()


def ece(
    confidence: ArrayLike, correct: ArrayLike, bins: int = 10, binning: Binning = "count"
) -> float:
    """Expected calibration error: the gap between accuracy and mean confidence, over bins.

    Bins hold equal counts of rows, as in Kadavath et al. (2022), or have equal width.

    With equal widths, a value on an edge goes to the bin above. Tied rows share a bin, so heavy
    ties give fewer bins. Reports call the two `ece` and `ece_width`. Perfect, uniform confidences
    in ten bins average 0.10 on 100 rows, 0.07 on 200, 0.045 on 500 and 0.03 on 1,000, so compare
    calibrators by `brier` or `log_loss`.
    """
    return Tally.of(confidence, correct).ece(bins, binning)


def rms_calibration_error(
    confidence: ArrayLike, correct: ArrayLike, bins: int = 10, binning: Binning = "count"
) -> float:
    """The root mean square of the gaps that `ece` averages."""
    return Tally.of(confidence, correct).rms_calibration_error(bins, binning)


def pearson(confidence: ArrayLike, correct: ArrayLike) -> float:
    """The correlation between confidence and outcome."""
    return Tally.of(confidence, correct).pearson()


def aurc(confidence: ArrayLike, correct: ArrayLike) -> float:
    """The area under the risk-coverage curve. Tied rows are accepted together.

    Lower is better. It depends on accuracy as well as on ranking.
    """
    return Tally.of(confidence, correct).aurc()


def prr(confidence: ArrayLike, correct: ArrayLike, max_rejection: float = 1.0) -> float:
    """The prediction-rejection ratio: 1 for a perfect ranking, 0 for chance. Any scale will do.

    It is the accuracy gained by rejecting the least confident answers, averaged over rejecting
    none up to the share `max_rejection`, relative to the gain from rejecting wrong answers first.

    It averages over the orders of tied rows. Published figures often stop at 0.5, and reports use
    1.
    """
    return Tally.of_scores(confidence, correct).prr(max_rejection)


def risk_coverage(confidence: ArrayLike, correct: ArrayLike) -> RiskCoverage:
    """The share accepted, and the share of those that is wrong, at every threshold."""
    return Tally.of(confidence, correct).risk_coverage()


def reliability(
    confidence: ArrayLike, correct: ArrayLike, bins: int = 10, binning: Binning = "count"
) -> Reliability:
    """The bins behind `ece`, for a reliability diagram."""
    return Tally.of(confidence, correct).reliability(bins, binning)


def ece_noise_floor(confidence: ArrayLike, rng: np.random.Generator, draws: int = 200) -> float:
    """The mean `ece` of these confidences if they were perfectly calibrated."""
    numbers = as_confidence(confidence)
    table = reliability(numbers, np.zeros(len(numbers)))
    # One binomial for each bin: confidences within a bin are close enough to share their mean.
    right = rng.binomial(table.rows, np.clip(table.confidence, 0, 1), (draws, len(table.rows)))
    return float(np.abs(right - table.rows * table.confidence).sum(axis=1).mean() / len(numbers))
