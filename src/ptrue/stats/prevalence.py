"""A log's error rate from a few random labels, sharpened by the scores of all its rows.

This is prediction-powered inference: a curve from score to error is averaged over every row, and
the labels correct it. A poor curve widens the interval, and does not bias it.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ptrue.stats.arrays import Draws, Floats, sigmoid
from ptrue.stats.bootstrap import Interval, wilson
from ptrue.stats.linear import fit_logistic

Flags = NDArray[np.bool_]

_FEWEST = 8
"""With fewer right or wrong labels, their spread is no guide, and the scores are not trusted."""
_ROUNDING = 1e-20
"""A variance under this is rounding error: the labels have no spread."""


@dataclass(frozen=True, eq=False)
class Prevalence:
    """The rate is the sum of each term's mean. A term is NaN on the rows that it lacks."""

    terms: list[Floats]
    wrong: Floats
    draws: Draws

    @classmethod
    def of(cls, confidence: Floats, wrong: Floats, draws: Draws, judged: Floats | None) -> Self:
        """`wrong` is 1 or 0 on a random sample, and NaN elsewhere. `judged` has a judge's
        verdicts on a larger one that holds it, with -1 where the judge gave none."""
        features = [_features(confidence)]
        if judged is not None:
            verdicts = np.where(np.isnan(judged)[:, None], np.nan, judged[:, None] == [1, -1])
            features.append(np.column_stack([features[0], verdicts]))
        curves = [_curve(X, wrong) for X in features]
        # Residuals are a little too small on the rows that the curve was fitted to.
        count = int(np.count_nonzero(~np.isnan(wrong)))
        residuals = wrong - curves[-1]
        mean, fitted = np.nanmean(residuals), 1 + np.count_nonzero(np.nanstd(features[-1], axis=0))
        residuals = mean + (residuals - mean) * np.sqrt(count / max(1, count - int(fitted)))
        return cls([curves[0], *np.diff(curves, axis=0), residuals], wrong, draws)

    def among(self, rows: Flags) -> Interval | None:
        """With a 95% interval. None if none of these rows has a label."""
        labelled = rows & ~np.isnan(self.wrong)
        labels = self.wrong[labelled]
        if not len(labels):
            return None
        few = min(labels.sum(), len(labels) - labels.sum()) < _FEWEST
        value, influence = 0.0, np.zeros(len(rows))
        for term in [self.wrong] if few else self.terms:
            known = rows & ~np.isnan(term)
            weights = self.draws.weights[known] / self.draws.weights[known].sum()
            value += (mean := weights @ term[known])
            influence[known] += weights * (term[known] - mean)
        value = float(np.clip(value, 0, 1))
        variance = (np.bincount(self.draws.clusters, influence) ** 2).sum()
        if few and variance < _ROUNDING:  # With no spread to go by, a conversation counts once.
            size = float(len(np.unique(self.draws.clusters[labelled])))
        elif few:
            size = min(len(labels), value * (1 - value) / variance)
        else:  # One more label might be a complete surprise.
            size = max(1, value * (1 - value) / (variance + len(labels) ** -2))
        low, high = wilson(value, size)
        return Interval(value, float(low), float(high))


def chance_wrong(confidence: Floats, wrong: Floats) -> Floats:
    """For each row, from labels that were chosen by their scores alone."""
    return _curve(_features(confidence), wrong)


def paired_change(differences: Floats) -> Interval:
    """The mean of independent differences from -1 to 1, with Agresti and Min's 95% interval."""
    count = len(differences) + 2
    centre = differences.sum() / count
    half = 1.96 * np.sqrt(differences @ differences + 1 - count * centre**2) / count
    value = float(differences.mean())
    low, high = min(value, centre - half), max(value, centre + half)
    return Interval(value, max(-1.0, float(low)), min(1.0, float(high)))


def _features(confidence: Floats) -> Floats:
    """Ranks on a normal scale, since any tool's score may come, and whether there is none."""
    from scipy.special import ndtri

    unscored = np.isnan(confidence)
    ordered = np.sort(confidence[~unscored])
    below, up_to = (np.searchsorted(ordered, confidence, side) for side in ("left", "right"))
    ranks = np.where(unscored, 0.5, (below + up_to) / 2 / max(1, len(ordered)))
    return np.column_stack([ndtri(ranks), unscored])


def _curve(X: Floats, wrong: Floats) -> Floats:
    labels = wrong[known := ~np.isnan(wrong)]
    if np.ptp(labels) == 0:
        return np.where(np.isnan(X[:, -1]), np.nan, labels[0])
    line = fit_logistic(X[known], labels, penalty=1.0)
    with np.errstate(invalid="ignore"):
        return sigmoid(X @ line.weights + line.bias)
