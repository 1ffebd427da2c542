"""The fitting rows as a table of features, and the stages that can be fitted on it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numpy.typing import NDArray

from ptrue.stats.arrays import Floats, Ints, sigmoid
from ptrue.stats.calibrators import Calibrator, fit_best
from ptrue.stats.linear import COMBINER_PENALTY, Linear, fit_combiner, out_of_fold
from ptrue.stats.metrics import auroc, log_loss
from ptrue.stats.prospects import evidence_of

CLEAR_EVIDENCE = 2.5
"""The standard errors that it takes to keep a signal."""


@dataclass(frozen=True)
class Stage:
    """A weighted sum of signals' features, and the calibrator that makes it a probability."""

    weights: dict[str, float]
    bias: float
    calibrator: Calibrator


@dataclass(frozen=True)
class Features:
    correct: Floats
    groups: Ints
    """Rows of one group, such as the repeats of a question, are always in the same fold."""
    folds: Ints
    weights: Floats
    columns: dict[str, Floats] = field(default_factory=dict)
    """NaN where a signal is missing or was not measured. Probes' columns are out of fold."""
    penalties: dict[str, float] = field(default_factory=dict)
    """On the weights of those columns that are trusted more, or less, than usual."""

    def rows_with(self, names: Sequence[str]) -> NDArray[np.bool_]:
        return np.asarray(~np.isnan(self._matrix(names)).any(axis=1))

    def typical(self, rows: NDArray[np.bool_]) -> Ints:
        """About as many indices as there are of these rows, each as often as its weight says."""
        reached = np.floor(np.cumsum(self.weights[rows] / self.weights[rows].mean()) + 0.5)
        drawn = np.repeat(np.flatnonzero(rows), np.diff(reached, prepend=0).astype(int))
        return drawn if np.ptp(self.correct[drawn]) else np.flatnonzero(rows)

    def auroc(self, name: str) -> float | None:
        rows = self.rows_with([name])
        both = 0 < self.correct[rows].sum() < rows.sum()
        return auroc(self.columns[name][rows], self.correct[rows]) if both else None

    def log_odds(self, names: Sequence[str]) -> Floats:
        """These signals combined, out of fold. NaN in rows that lack one of them."""
        rows, outputs = self.rows_with(names), np.full(len(self.correct), np.nan)
        matrix = self._matrix(names)[rows]
        outputs[rows] = out_of_fold(
            self._combiner(names), matrix, self.correct[rows], self.folds[rows]
        )
        return outputs

    def loss(self, names: Sequence[str]) -> float:
        rows = self.rows_with(names)
        return log_loss(sigmoid(self.log_odds(names)[rows]), self.correct[rows])

    def evidence(self, name: str, given: Sequence[str]) -> float:
        """Standard errors by which a signal adds to `given`."""
        rows = self.rows_with([name, *given])
        known = self.log_odds(given) if given else np.zeros(len(rows))
        return evidence_of(self.columns[name][rows], self.correct[rows], known[rows, None])

    def fit_stage(self, names: Sequence[str], rng: np.random.Generator) -> tuple[Stage, Floats]:
        """The stage, and each row's out-of-fold confidence under it."""
        rows, outputs = self.rows_with(names), self.log_odds(names)
        combiner = self._combiner(names)(self._matrix(names)[rows], self.correct[rows])
        # The weights set how often a score is right, which is the calibrator's business alone.
        chosen = self.typical(rows)
        calibrator = fit_best(outputs[chosen], self.correct[chosen], rng, self.groups[chosen])
        outputs[rows] = calibrator(outputs[rows])
        weights = dict(zip(names, combiner.weights.tolist(), strict=True))
        return Stage(weights, combiner.bias, calibrator), outputs

    def _combiner(self, names: Sequence[str]) -> Callable[[Floats, Floats], Linear]:
        penalty = np.array([self.penalties.get(name, COMBINER_PENALTY) for name in names])
        return partial(fit_combiner, penalty=penalty)

    def _matrix(self, names: Sequence[str]) -> Floats:
        return np.column_stack([self.columns[name] for name in names])
