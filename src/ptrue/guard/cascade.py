"""Spending paid signals only on the answers whose decision they could change."""

from dataclasses import dataclass

import numpy as np

from ptrue.guard.findings import CostPoint
from ptrue.guard.scorer import Scorer, Stage
from ptrue.stats.arrays import Floats, sigmoid
from ptrue.stats.metrics import auroc, risk_coverage

_CURVE_SHARES = (0.0, 0.1, 0.25, 0.5, 0.75, 1.0)


@dataclass(frozen=True)
class Cascade:
    """Two fitted stages, with their out-of-fold confidences on the same fitting rows."""

    free: Stage
    full: Stage
    free_confidence: Floats
    full_confidence: Floats
    correct: Floats
    threshold: float
    """Where the certified threshold is expected to fall."""
    full_cost: float
    """Of the paid signals, as a multiple of answering alone."""

    def within(self, budget: float) -> tuple[Scorer, Floats]:
        """The scorer whose mean extra cost is `budget`, and its out-of-fold confidences."""
        return self._at(min(1.0, budget / self.full_cost) if self.full_cost > 0 else 1.0)

    def curve(self, risk: float) -> tuple[CostPoint, ...]:
        points = []
        for share in _CURVE_SHARES:
            _, confidence = self._at(share)
            coverage = widest_coverage(confidence, self.correct, risk)
            quality = auroc(confidence, self.correct)
            points.append(CostPoint(share, share * self.full_cost, quality, coverage))
        return tuple(points)

    def _at(self, share: float) -> tuple[Scorer, Floats]:
        """Consult the paid signals on the `share` of rows nearest the threshold in log-odds."""
        consulted = int(share * len(self.correct))
        if consulted == 0:
            return Scorer(self.free), self.free_confidence
        if share == 1:
            return Scorer(self.full), self.full_confidence
        centre = _log_odds(np.clip(self.threshold, *np.quantile(self.free_confidence, [0, 1])))
        reach = np.sort(np.abs(_log_odds(self.free_confidence) - centre))[consulted - 1]
        low, high = sigmoid([centre - reach, centre + reach]).tolist()
        near = (low <= self.free_confidence) & (self.free_confidence <= high)
        confidence = np.where(near, self.full_confidence, self.free_confidence)
        return Scorer(self.free, self.full, low, high), confidence


def widest_coverage(confidence: Floats, correct: Floats, risk: float) -> float:
    """The most that a threshold accepts of these rows with at most `risk` of them wrong."""
    curve = risk_coverage(confidence, correct)
    return float(curve.coverage[curve.risk <= risk].max(initial=0))


def _log_odds(confidence: Floats) -> Floats:
    bounded = np.clip(confidence, 1e-9, 1 - 1e-9)
    return np.asarray(np.log(bounded / (1 - bounded)))
