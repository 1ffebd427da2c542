"""Logistic regression on a few columns, and its out-of-fold predictions."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ptrue.errors import InputError, PtrueError
from ptrue.stats import arrays
from ptrue.stats.arrays import Floats, Ints, as_labels, as_numbers, require_both, sigmoid

# A Gaussian prior on each standardised weight, with a standard deviation of 0.5. Signals are
# strongly correlated, and this shares the weight among them.
COMBINER_PENALTY = 4.0


@dataclass(frozen=True, eq=False)
class Linear:
    """Log-odds as `X @ weights + bias`, on the columns' own scales."""

    weights: Floats
    bias: float

    @classmethod
    def of(cls, vector: Floats) -> "Linear":
        """From a file, which holds the weights and then the bias."""
        if vector.ndim != 1 or not np.isfinite(vector).all():
            raise ValueError("a weight is not a finite number")
        return cls(vector[:-1], float(vector[-1]))

    @property
    def vector(self) -> Floats:
        return np.append(self.weights, self.bias)

    def __call__(self, X: ArrayLike) -> Floats:
        matrix = _as_matrix(X)
        if matrix.shape[1] != len(self.weights):
            raise InputError(
                f"Got {matrix.shape[1]} features for a model fitted on {len(self.weights)}. "
                "Give the same features as in fitting."
            )
        return matrix @ self.weights + self.bias


def fit_combiner(
    X: ArrayLike,
    correct: ArrayLike,
    rng: np.random.Generator | None = None,
    penalty: float | Floats = COMBINER_PENALTY,
) -> Linear:
    """L2-regularised logistic regression on standardised columns; a constant one gets no weight.

    The fit is deterministic: `rng` is accepted, as by the other fitters, and never drawn from.
    """
    matrix = _as_matrix(X)
    labels = as_labels(correct, len(matrix))
    require_both(labels.sum(), len(labels), "combining signals")
    return fit_logistic(matrix, labels, penalty)


def fit_logistic(matrix: Floats, targets: Floats, penalty: float | Floats) -> Linear:
    """Minimise summed log loss + penalty / 2 * |standardised weights|², by Newton's method."""
    mean, factor = standardiser(matrix)
    design = np.column_stack([(matrix - mean) * factor, np.ones(len(matrix))])
    ridge = np.append(np.full(len(mean), penalty), 0.0)  # the bias is free

    def loss(weights: Floats) -> float:
        z = design @ weights
        return float(np.logaddexp(0, z).sum() - targets @ z + ridge @ weights**2 / 2)

    weights = np.zeros(len(ridge))
    for _ in range(100):
        p = sigmoid(design @ weights)
        gradient = design.T @ (p - targets) + ridge * weights
        hessian = (design.T * (p * (1 - p))) @ design + np.diag(ridge + 1e-12)
        step = np.linalg.solve(hessian, gradient)
        if gradient @ step < 1e-10 * len(matrix):
            weights = weights - step
            raw = weights[:-1] * factor
            return Linear(raw, float(weights[-1] - raw @ mean))
        current = loss(weights)
        while loss(weights - step) > current:
            step = step / 2
        weights = weights - step
    raise PtrueError("Logistic regression did not converge. Check the scores for extreme values.")


def standardiser(matrix: Floats) -> tuple[Floats, Floats]:
    """Each column's mean, and the factor that gives it unit variance: 0 for a constant column."""
    mean, spread = matrix.mean(axis=0), matrix.std(axis=0)
    varies = spread > 1e-12 * np.abs(mean)  # anything less is rounding in the mean
    return mean, np.divide(1, spread, out=np.zeros_like(spread), where=varies)


def make_folds(
    correct: ArrayLike, rng: np.random.Generator, k: int = 5, groups: ArrayLike | None = None
) -> Ints:
    """A fold from 0 to k - 1 for each row, with right and wrong answers dealt out evenly.

    A group goes whole into one fold.
    """
    arrays.require_count(k, "k", least=2)
    labels = as_labels(correct)
    right = int(labels.sum())
    if min(right, len(labels) - right) < 2:
        raise InputError(
            "Cross-validation needs at least 2 right and 2 wrong answers, and there are "
            f"{right} right and {len(labels) - right} wrong. Add more rows."
        )
    group = np.arange(len(labels)) if groups is None else np.unique(groups, return_inverse=True)[1]
    shares = np.bincount(group, labels) / np.bincount(group)
    return np.lexsort((rng.random(len(shares)), shares)).argsort()[group] % k


def out_of_fold(
    fit: Callable[[Floats, Floats], Callable[[Floats], Floats]],
    X: ArrayLike,
    correct: ArrayLike,
    folds: ArrayLike,
) -> Floats:
    """Each row's output from the model that `fit(X, correct)` makes of the other folds."""
    features, fold_of = as_numbers(X, "X"), np.asarray(folds)
    labels = as_labels(correct, len(features))
    if fold_of.shape != labels.shape:
        raise InputError(f"Got {fold_of.size} folds for {len(labels)} rows. Give one for each row.")
    outputs = np.empty(len(labels))
    for fold in np.unique(fold_of):
        held = fold_of == fold
        outputs[held] = fit(features[~held], labels[~held])(features[held])
    return outputs


def _as_matrix(X: ArrayLike) -> Floats:
    matrix = as_numbers(X, "X")
    if matrix.ndim != 2:
        raise InputError(f"X has shape {matrix.shape}. Give an array of rows by features.")
    return matrix
