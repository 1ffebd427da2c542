"""A threshold whose accepted answers are wrong at most `risk` of the time.

Learn-then-Test (Angelopoulos et al., 2021) with exact binomial tails. `plan_thresholds` sees only
the fitting rows, and `certify` runs that plan once on the others.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ptrue.errors import InputError
from ptrue.stats.arrays import (
    Floats,
    Ints,
    as_confidence,
    as_labels,
    require_count,
    require_fraction,
)
from ptrue.stats.metrics import risk_coverage


@dataclass(frozen=True)
class Plan:
    """Thresholds in the order they are to be tested, and the target they are tested against."""

    thresholds: tuple[float, ...]
    risk: float
    delta: float

    def __post_init__(self) -> None:
        require_fraction(self.risk, "risk")
        require_fraction(self.delta, "delta")


@dataclass(frozen=True)
class Certificate:
    """The widest threshold that passed, with its counts on the certifying rows.

    If none passed, `threshold` and `upper_bound` are None and the counts are 0. `upper_bound` is
    the Clopper-Pearson bound for those counts. It shows the room to spare; the guarantee is the
    plan's `risk`, because the threshold was chosen on the same rows.
    """

    threshold: float | None
    accepted: int
    wrong: int
    upper_bound: float | None


def plan_thresholds(
    confidence: ArrayLike, correct: ArrayLike, *, risk: float, delta: float, n_certify: int
) -> Plan:
    """Plan the tests from the fitting rows' out-of-fold confidences and labels.

    There is a threshold for each percent of coverage. Testing starts at the one likeliest to pass,
    whose error rate here lies the most standard errors below `risk`, and then loosens. A poor plan
    costs coverage, never validity.
    """
    curve = risk_coverage(confidence, correct)
    at = percentiles(curve.coverage)
    return plan_from_curve(
        curve.thresholds[at], curve.coverage[at], curve.risk[at], risk, delta, n_certify
    )


def percentiles(coverage: Floats) -> Ints:
    """Where a rising coverage first reaches each percent."""
    return np.unique(np.searchsorted(coverage, np.arange(1, 101) / 100))


def plan_from_curve(
    thresholds: Floats, coverage: Floats, risks: Floats, risk: float, delta: float, n_certify: int
) -> Plan:
    require_count(n_certify, "n_certify")
    expected = coverage * n_certify
    margin = (risk - risks) * np.sqrt(expected)
    enough = expected >= min(rows_needed(risk, delta), n_certify)
    start = int(np.argmax(np.where(enough, margin, -np.inf)))
    # The last accepts everything, even confidences below any seen in fitting.
    return Plan((*thresholds[start:-1].tolist(), 0.0), risk, delta)


def certify(plan: Plan, confidence: ArrayLike, correct: ArrayLike) -> Certificate:
    """Test the plan's thresholds; an answer is accepted when `confidence >= threshold`.

    With probability at least 1 - delta over these rows, no threshold is returned whose true risk
    exceeds the target. This assumes that the rows are independent draws from the questions to
    come, and that neither the plan nor the confidence function was chosen with their help.

    Testing stops at the first failure. So an unsafe threshold is returned only if the first unsafe
    one in the plan passes, which has probability at most delta. Risk need not be monotone.
    """
    numbers = as_confidence(confidence)
    labels = as_labels(correct, len(numbers))
    return certify_outcomes(plan, lambda threshold: labels[numbers >= threshold])


def certify_outcomes(plan: Plan, outcomes_at: Callable[[float], NDArray[Any]]) -> Certificate:
    """The same test, given the labels of the answers that any threshold accepts."""
    from scipy.special import bdtr, bdtri

    widest = Certificate(None, 0, 0, None)
    for threshold in plan.thresholds:
        outcomes = outcomes_at(threshold)
        accepted, wrong = len(outcomes), int(np.count_nonzero(outcomes == 0))
        if wrong == accepted or bdtr(wrong, accepted, plan.risk) > plan.delta:
            break
        if widest.threshold is None or threshold < widest.threshold:
            bound = min(float(bdtri(wrong, accepted, plan.delta)), plan.risk)
            widest = Certificate(threshold, accepted, wrong, bound)
    return widest


def rows_needed(risk: float, delta: float) -> int:
    """The fewest accepted rows that can certify, if none of them is wrong."""
    require_fraction(risk, "risk")
    require_fraction(delta, "delta")
    return max(1, math.ceil(math.log(delta) / math.log1p(-risk) - 1e-9))


def accepted_needed(observed_risk: float, risk: float, delta: float) -> int | None:
    """The fewest accepted rows that certify if the share `observed_risk` of them is wrong.

    The count of wrong rows is rounded up. None if `observed_risk` is not below `risk`, or so close
    to it that a million rows would not do.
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
    while start < 1_000_000:
        accepted = np.arange(start, 2 * start)
        wrong = np.ceil(accepted * observed_risk - 1e-9).astype(np.int64)
        passing = accepted[bdtr(wrong, accepted, risk) <= delta]
        if passing.size:
            return int(passing[0])
        start *= 2
    return None
