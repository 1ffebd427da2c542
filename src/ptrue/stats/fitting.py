"""From the fitting rows' features to the stages of a scorer. No model is asked."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ptrue.stats.arrays import Draws, Floats, log_odds, sigmoid
from ptrue.stats.certify import Outcomes
from ptrue.stats.features import Features, Stage
from ptrue.stats.metrics import auroc, risk_coverage

_CURVE_SHARES = (0.0, 0.1, 0.25, 0.5, 0.75, 1.0)


@dataclass(frozen=True)
class Target:
    risk: float
    delta: float
    budget: float | None = None
    """The most that signals may cost, as a multiple of answering alone."""
    certify_rows: int = 1
    certifiable: bool = True
    """False if the rows are not known to stand for the traffic."""
    thorough: bool = False
    """Whether a paid signal is tried until it is hopeless, whatever that costs."""


@dataclass(frozen=True)
class Cascade:
    """One stage, or two: `second` decides where `first` falls from `low` to `high`."""

    first: Stage
    second: Stage | None = None
    low: float = 0.0
    high: float = 1.0


@dataclass(frozen=True)
class CostPoint:
    """Out-of-fold quality on the fitting rows when paid signals run on a share of answers."""

    share: float
    extra_cost: float
    """As a multiple of answering alone."""
    auroc: float
    coverage: float
    """The widest at the target risk, uncertified."""


def fit_cascade(
    features: Features,
    free: Sequence[str],
    paid: Sequence[str],
    cost: float,
    target: Target,
    rng: np.random.Generator,
) -> tuple[Cascade, Floats, tuple[CostPoint, ...]]:
    """With each row's out-of-fold confidence, NaN where a signal is missing, and the cost curve.

    The `paid` signals cost `cost` on every answer. Under a budget they are spent only on the
    answers whose decision they could change: those nearest the expected threshold.
    """
    full, dear = features.fit_stage([*free, *paid], rng)
    if not (free and paid):
        return Cascade(full), dear, ()
    first, cheap = features.fit_stage(free, rng)
    rows = features.typical(~np.isnan(dear))
    cheap[np.isnan(dear)], correct = np.nan, features.correct[rows]
    outcomes = Outcomes(dear[rows, None], correct[:, None] == 1, Draws.of(range(len(rows))))
    centre = np.clip(expected_threshold(outcomes, target), cheap[rows].min(), cheap[rows].max())
    distances = np.sort(np.abs(log_odds(cheap[rows], 1e-9) - log_odds(centre, 1e-9)))

    def consulting(share: float) -> tuple[Cascade, Floats]:
        if not (count := int(share * len(correct))):
            return Cascade(first), cheap
        if share == 1:
            return Cascade(full), dear
        low, high = sigmoid(log_odds(centre, 1e-9) + distances[count - 1] * np.array([-1, 1]))
        near = (low <= cheap) & (cheap <= high)
        return Cascade(first, full, float(low), float(high)), np.where(near, dear, cheap)

    def point(share: float) -> CostPoint:
        confidence = consulting(share)[1][rows]
        coverage = widest_coverage(confidence, correct, target.risk)
        return CostPoint(share, share * cost, auroc(confidence, correct), coverage)

    share = 1.0 if target.budget is None or cost <= target.budget else target.budget / cost
    return *consulting(share), tuple(map(point, _CURVE_SHARES))


def expected_threshold(outcomes: Outcomes, target: Target) -> float:
    """Where the certified threshold is likely to fall, going by the fitting rows."""
    plan = outcomes.plan(target.risk, target.delta, target.certify_rows)
    passed = outcomes.certify(plan).threshold
    return max(plan.thresholds, default=1.0) if passed is None else passed


def widest_coverage(confidence: Floats, correct: Floats, risk: float) -> float:
    """The most that a threshold accepts of these rows with at most `risk` of them wrong."""
    curve = risk_coverage(confidence, correct)
    return float(curve.coverage[curve.risk <= risk].max(initial=0))
