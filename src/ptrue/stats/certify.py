"""A threshold whose accepted answers are wrong at most `risk` of the time.

Learn-then-Test (Angelopoulos et al., 2021) with exact binomial tails. `plan_thresholds` sees only
the fitting rows, and `certify` runs that plan once on the others.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ptrue.errors import InputError
from ptrue.stats.arrays import as_confidence, as_labels, require_count, require_fraction


@dataclass(frozen=True)
class Plan:
    """Thresholds in testing order, strictest first, and each one's share of `delta`."""

    thresholds: tuple[float, ...]
    shares: tuple[float, ...]
    risk: float
    delta: float

    def __post_init__(self) -> None:
        require_fraction(self.risk, "risk")
        require_fraction(self.delta, "delta")
        sound = all(share >= 0 for share in self.shares) and sum(self.shares) <= 1 + 1e-12
        if len(self.shares) != len(self.thresholds) or not sound:
            raise InputError(
                "A plan needs one share of delta for each threshold, none negative and at most 1 "
                "in all. Make it with plan_thresholds."
            )


@dataclass(frozen=True)
class Certificate:
    """The widest threshold that passed, with its counts on the certifying rows.

    If none passed, `threshold` and `upper_bound` are None and the counts are 0. `upper_bound` is
    the Clopper-Pearson bound at the level of the threshold's test. It shows the room to spare; the
    guarantee is the plan's `risk`, because the threshold was chosen on the same rows.
    """

    threshold: float | None
    accepted: int
    wrong: int
    upper_bound: float | None


def plan_thresholds(
    confidence: ArrayLike, correct: ArrayLike, *, risk: float, delta: float, n_certify: int
) -> Plan:
    """Plan the tests from the fitting rows' out-of-fold confidences and labels."""
    numbers = as_confidence(confidence)
    as_labels(correct, len(numbers))
    require_count(n_certify, "n_certify")
    coverage = np.arange(10, 101, 2)
    thresholds = np.quantile(numbers, 1 - coverage / 100, method="lower")
    thresholds[-1] = 0
    shares = np.isin(coverage, [10, 20, 40, 70]) / 4
    return Plan(tuple(thresholds.tolist()), tuple(shares.tolist()), risk, delta)


def certify(plan: Plan, confidence: ArrayLike, correct: ArrayLike) -> Certificate:
    """Test the plan's thresholds; an answer is accepted when `confidence >= threshold`.

    With probability at least 1 - delta over these rows, no threshold is returned whose true risk
    exceeds the target. This assumes that the rows are independent draws from the questions to
    come, and that neither the plan nor the confidence function was chosen with their help.

    Each threshold is tested at its own share of delta, plus the level of the one before if that
    passed (the fallback procedure). The first unsafe threshold to pass can have inherited only from
    the safe ones since the previous unsafe one. Those stretches do not overlap, so the chances of
    such a pass add up to at most delta, whether or not risk is monotone in the threshold.
    """
    from scipy.special import bdtr, bdtri

    numbers = as_confidence(confidence)
    labels = as_labels(correct, len(numbers))
    best, level = Certificate(None, 0, 0, None), 0.0
    for threshold, share in zip(plan.thresholds, plan.shares, strict=True):
        level += share * plan.delta
        outcomes = labels[numbers >= threshold]
        accepted, wrong = len(outcomes), int(np.count_nonzero(outcomes == 0))
        if level == 0 or wrong == accepted or bdtr(wrong, accepted, plan.risk) > level:
            level = 0.0
        elif best.threshold is None or threshold < best.threshold:
            bound = min(float(bdtri(wrong, accepted, level)), plan.risk)
            best = Certificate(threshold, accepted, wrong, bound)
    return best


def rows_needed(risk: float, delta: float) -> int:
    """The fewest accepted rows that can certify: none wrong, and all of delta on one test."""
    require_fraction(risk, "risk")
    require_fraction(delta, "delta")
    return max(1, math.ceil(math.log(delta) / math.log1p(-risk) - 1e-9))


def accepted_needed(observed_risk: float, risk: float, delta: float) -> int | None:
    """The fewest accepted rows that certify if the share `observed_risk` of them is wrong.

    Wrong rows are rounded up, and all of delta goes to one test. None if ten million would not do,
    as when `observed_risk` is not below `risk`.
    """
    from scipy.special import bdtr

    start = rows_needed(risk, delta)
    if not 0 <= observed_risk <= 1:
        raise InputError(f"observed_risk is {observed_risk}. Give a share from 0 to 1.")
    if observed_risk >= risk:
        return None
    if observed_risk == 0:
        return start
    # Rounding makes the p-value a sawtooth in the number of rows, so the search is by blocks.
    while start < 10_000_000:
        accepted = np.arange(start, 2 * start)
        wrong = np.ceil(accepted * observed_risk - 1e-9).astype(np.int64)
        passing = accepted[bdtr(wrong, accepted, risk) <= delta]
        if passing.size:
            return int(passing[0])
        start *= 2
    return None
