"""A threshold whose accepted answers are wrong at most `risk` of the time.

Learn-then-Test (Angelopoulos et al., 2021). `Outcomes.plan` sees only the fitting rows, and
`Outcomes.certify` runs that plan once on the others.

Under a policy, the steps are replayed at each threshold. With groups, delta is shared equally among
those that have enough rows to pass, so that all their thresholds hold at once.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ptrue.errors import InputError
from ptrue.stats.arrays import Draws, Floats, Ints, require_count, require_fraction

Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Plan:
    """Thresholds in the order they are to be tested, and the target they are tested against."""

    thresholds: tuple[float, ...]
    risk: float
    delta: float


@dataclass(frozen=True)
class Certificate:
    """The widest threshold that passed, if any, with its counts on the certifying rows."""

    threshold: float | None = None
    accepted: int = 0
    wrong: int = 0


@dataclass(frozen=True, eq=False)
class Outcomes:
    """What each step of a policy gave for each row. The arrays are [rows, steps].

    A row's accepted answer is the first that reaches the threshold, so a looser threshold can
    change which answer that is.
    """

    confidence: Floats
    """NaN where a step gave none, or did not run."""
    correct: Flags
    """False for an answer that has no label, which keeps the threshold safe."""
    draws: Draws
    covered: Flags | None = None
    """False where a guard would accept the answer without certifying it. It then counts only if
    it is wrong, so that the bound holds both with such answers and without them."""

    def among(self, rows: Flags, draws: Draws) -> Self:
        covered = None if self.covered is None else self.covered[rows]
        return type(self)(self.confidence[rows], self.correct[rows], draws, covered)

    def accepted(self, threshold: float) -> tuple[Ints, Ints]:
        """The row and the step of each answer that is accepted."""
        passing = self.confidence >= threshold
        rows = np.flatnonzero(passing.any(axis=1))
        return rows, passing[rows].argmax(axis=1)

    def plan(self, risk: float, delta: float, n_certify: int) -> Plan:
        """From out-of-fold confidences. A poor plan costs coverage, never validity.

        There is a threshold for each percent of coverage. Testing starts at the one likeliest to
        pass, whose error rate here lies the most standard errors below `risk`, and then loosens.
        """
        needed = rows_needed(risk, delta)
        require_count(n_certify, "n_certify")
        best, weights = np.fmax.reduce(self.confidence, axis=1), self.draws.weights
        if not (scored := ~np.isnan(best)).any():
            return Plan((), risk, delta)
        lowered, place = np.unique(-best[scored], return_inverse=True)
        reached = np.bincount(place, weights[scored]).cumsum()
        points = np.unique(np.searchsorted(reached / reached[-1], np.arange(1, 101) / 100))
        thresholds, expected = -lowered[points], reached[points] * n_certify / len(best)
        risks = self._wrong_weight(thresholds) / reached[points]
        # The test allows for one unseen conversation of the largest size, all of it wrong.
        largest = self.draws.largest
        margin = (risk - risks) * expected / np.sqrt(expected + largest**2 - 1)
        enough = expected >= min(needed * largest, expected[-1])
        start = int(np.argmax(np.where(enough, margin, -np.inf)))
        # The last accepts everything, even confidences below any seen in fitting.
        return Plan((*thresholds[start:-1].tolist(), 0.0), risk, delta)

    def certify(self, plan: Plan) -> Certificate:
        """Each row must have gone through the steps until it passed the strictest threshold.

        With probability at least 1 - delta over these rows, no threshold is returned whose true
        risk exceeds the target. This assumes that the conversations are independent draws from
        the traffic to come, and that neither the plan nor the scorer was chosen with their help.

        Testing stops at the first failure. So an unsafe threshold is returned only if the first
        unsafe one in the plan passes, which has probability at most delta. Risk need not be
        monotone.
        """
        widest = Certificate()
        for threshold in plan.thresholds:
            at = self.accepted(threshold)
            wrong = ~self.correct[at]
            counted = wrong | (True if self.covered is None else self.covered[at])
            if p_value(wrong[counted], self.draws.among(at[0][counted]), plan.risk) > plan.delta:
                break
            widest = Certificate(threshold, len(wrong), int(wrong.sum()))
        return widest

    def _wrong_weight(self, thresholds: Floats) -> Floats:
        """An answer is accepted at the thresholds that it reaches and no earlier step does."""
        best = np.fmax.accumulate(np.nan_to_num(self.confidence, nan=-np.inf), axis=1)
        wrong = ~self.correct * self.draws.weights[:, None]
        gained = wrong - np.pad(wrong[:, 1:], ((0, 0), (0, 1)))
        order = np.argsort(-best, axis=None)
        totals = np.append(0, gained.ravel()[order].cumsum())
        return totals[np.searchsorted(-best.ravel()[order], -thresholds, side="right")]


def p_value(wrong: Flags, draws: Draws, risk: float) -> float:
    """Against the hypothesis that more than `risk` of accepted answers are wrong, by weight.

    That holds if a conversation's excess, its wrong answers less `risk` times its accepted ones,
    has a positive mean. Gaffke's (2005) test of a bounded mean gives each excess, and one more of
    the greatest possible size, a random exponential weight, and takes the chance that their sum is
    not negative. For single rows of equal weight, that is the binomial tail.
    """
    from scipy.optimize import brentq
    from scipy.special import bdtr

    if wrong.all():
        return 1.0
    if draws.largest == 1:
        return float(bdtr(int(wrong.sum()), len(wrong), risk))
    excess = np.bincount(draws.clusters, draws.weights * (wrong - risk))
    scaled = np.append(excess / ((1 - risk) * draws.largest), 1.0)
    x, times = np.unique(scaled.round(12), return_counts=True)
    # The sum's moment generating function is inverted along the line through its saddle point,
    # where the integrand does not oscillate, so that the trapezoid rule is exact to many digits.
    saddle = brentq(lambda s: times @ (x / (1 - s * x)) - 1 / s, 1e-12, 1 - 1e-9)
    width = (times @ (x / (1 - saddle * x)) ** 2 + saddle**-2) ** -0.5
    u = np.linspace(0, 12, 241)
    s = saddle + 1j * width * np.sinh(u)
    height = (np.exp(-np.log(1 - np.outer(s, x)) @ times) / s).real * width * np.cosh(u)
    return float(np.trapezoid(height, u) / np.pi)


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
