"""A linear probe from hidden states to whether the answer is right.

Each layer gets a ridge regression on the labels, and their mean is scaled to log-odds. With far
more features than rows this ranks about as well as logistic regression, and one eigendecomposition
a layer gives every penalty and every fold in closed form.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ptrue.errors import InputError
from ptrue.stats.arrays import Floats, Ints, as_labels, as_numbers, require_both
from ptrue.stats.calibrators import Platt
from ptrue.stats.linear import Linear, standardiser

# In units of a row's mean squared length, so one grid suits every width of model.
PENALTIES = np.array([0.1, 0.3, 1.0, 3.0, 10.0, 30.0])


def fit_probe(
    states: NDArray[np.floating[Any]], correct: ArrayLike, folds: Ints
) -> tuple[Linear, Floats]:
    """Fit on `states[rows, layers, width]`, with a fold for each row.

    Returns the probe, which reads `states.reshape(rows, -1)`, and each row's out-of-fold log-odds,
    which behave like the probe's outputs on new rows. Those depend on the row's own label only
    through three shared numbers: the penalty, and the slope and intercept of the log-odds scale.
    """
    if states.ndim != 3 or 0 in states.shape:
        raise InputError(f"states has shape {states.shape}. Give rows by layers by width.")
    labels = as_labels(correct, len(states))
    require_both(labels.sum(), len(labels), "a probe")
    layers = states.shape[1]
    fits = [fit_layer(as_numbers(states[:, i], "states"), labels, folds) for i in range(layers)]
    means, weights, held_out = zip(*fits, strict=True)

    outputs = np.mean(held_out, axis=0)  # [penalties, rows]
    best = int(np.argmin(((outputs - (labels - labels.mean())) ** 2).sum(axis=1)))
    scale = _log_odds_scale(outputs[best], labels)
    flat = scale.slope * np.concatenate([layer[best] for layer in weights]) / layers
    probe = Linear(flat, scale.intercept - float(flat @ np.concatenate(means)))
    return probe, scale.slope * outputs[best] + scale.intercept


def fit_ridge(X: Floats, targets: Floats, folds: Ints) -> tuple[Linear, Floats]:
    """For any numbers in place of labels. With each row's out-of-fold output."""
    mean, weights, held_out = fit_layer(X, targets, folds)
    best = int(np.argmin(np.var(held_out - targets, axis=1)))
    base = targets.mean()
    return Linear(weights[best], base - weights[best] @ mean), held_out[best] + base


def fit_layer(states: Floats, labels: Floats, folds: Ints) -> tuple[Floats, Floats, Floats]:
    """Column means [width], weights [penalties, width], held-out outputs [penalties, rows]."""
    mean, factor = standardiser(states)
    factor = factor / np.sqrt(states.shape[1])
    x = (states - mean) * factor
    basis, spectrum = _principal_axes(x)
    centred = labels - labels.mean()
    projected = basis.T @ centred
    weights = (projected / (spectrum + PENALTIES[:, None])) @ basis.T @ x * factor

    outputs = np.empty((len(PENALTIES), len(labels)))
    for fold in np.unique(folds):
        held = folds == fold
        rows = basis[held]
        # The penalty shrinks with the training set, to keep the scale of the fit on all rows.
        for i, penalty in enumerate(PENALTIES * (1 - held.mean())):
            smoothed = rows * (spectrum / (spectrum + penalty))
            leverage = smoothed @ rows.T + 1 / len(labels)  # the last term is the intercept's
            # The residuals of a fit without these rows, from those of the fit with them.
            missed = np.linalg.solve(
                np.eye(len(rows)) - leverage, centred[held] - smoothed @ projected
            )
            # The other folds' accuracy is low when this fold's is high, so it is taken out.
            outputs[i, held] = labels[held] - missed - labels[~held].mean()
    return mean, weights, outputs


def _principal_axes(x: Floats) -> tuple[Floats, Floats]:
    """Left singular vectors and squared singular values, through the smaller Gram matrix."""
    wide = x.shape[0] <= x.shape[1]
    spectrum, vectors = np.linalg.eigh(x @ x.T if wide else x.T @ x)
    kept = spectrum > 1e-9
    spectrum, vectors = spectrum[kept], vectors[:, kept]
    return (vectors if wide else x @ vectors / np.sqrt(spectrum)), spectrum


def _log_odds_scale(outputs: Floats, labels: Floats) -> Platt:
    # A negative slope would turn chance anti-correlation into apparent skill, and rounding noise
    # must not be magnified. Such a probe stays close to the base rate.
    least_slope = 0.1
    if outputs.std() > 1e-9 and (scale := Platt.fit(outputs, labels)).slope > least_slope:
        return scale
    return Platt(least_slope, float(np.log(labels.sum() / (1 - labels).sum())))
