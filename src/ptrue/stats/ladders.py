"""Certifying one threshold for a whole ladder of answers.

A question's accepted answer is the first that reaches the threshold, so a looser threshold can
change which answer that is. The test therefore replays the ladder at each threshold.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ptrue.stats.arrays import Floats
from ptrue.stats.certify import Certificate, Plan, certify_outcomes, percentiles, plan_from_curve
from ptrue.stats.metrics import risk_coverage


@dataclass(frozen=True)
class Climbs:
    """Both are [questions, rungs]. A confidence is NaN where a rung gave none or did not run."""

    confidence: Floats
    correct: NDArray[np.bool_]

    def outcomes(self, threshold: float) -> NDArray[np.bool_]:
        """Whether each answer accepted at this threshold is right."""
        passing = self.confidence >= threshold
        accepted = np.flatnonzero(passing.any(axis=1))
        return np.asarray(self.correct[accepted, passing[accepted].argmax(axis=1)])

    def among(self, rows: NDArray[np.bool_]) -> "Climbs":
        return Climbs(self.confidence[rows], self.correct[rows])

    def plan(self, *, risk: float, delta: float, n_certify: int) -> Plan:
        best = np.fmax.reduce(self.confidence, axis=1)
        scored = best[~np.isnan(best)]
        if not scored.size:
            return Plan((), risk, delta)
        curve = risk_coverage(scored, np.ones(len(scored)))
        points = percentiles(curve.coverage)
        thresholds = curve.thresholds[points]
        risks = np.array([1 - self.outcomes(threshold).mean() for threshold in thresholds])
        coverage = curve.coverage[points] * len(scored) / len(best)
        return plan_from_curve(thresholds, coverage, risks, risk, delta, n_certify)

    def certify(self, plan: Plan) -> Certificate:
        """Each question must have climbed until it passed the plan's strictest threshold."""
        return certify_outcomes(plan, self.outcomes)
