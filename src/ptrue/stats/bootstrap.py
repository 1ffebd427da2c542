"""Percentile bootstrap intervals, resampling rows as if they were independent."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ptrue.errors import InputError
from ptrue.stats import metrics
from ptrue.stats.arrays import Floats, require_count, require_fraction
from ptrue.stats.tally import Tally

Statistic = Callable[[Tally], float]

_ON_COUNTS: dict[Callable[..., float], Statistic] = {
    metrics.accuracy: Tally.accuracy,
    metrics.auroc: Tally.auroc,
    metrics.brier: Tally.brier,
    metrics.log_loss: Tally.log_loss,
    metrics.ece: Tally.ece,
    metrics.rms_calibration_error: Tally.rms_calibration_error,
    metrics.pearson: Tally.pearson,
    metrics.aurc: Tally.aurc,
}


@dataclass(frozen=True)
class Interval:
    """A metric on the given rows, between bounds that always include it."""

    value: float
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Band:
    """Bounds on the risk at each coverage. They hold point by point, not all at once."""

    coverage: Floats
    low: Floats
    high: Floats


def interval(
    metric: Callable[..., float],
    confidence: ArrayLike,
    correct: ArrayLike,
    *,
    level: float = 0.95,
    resamples: int = 1000,
    seed: int = 0,
) -> Interval:
    """A bootstrap interval for one of the metrics, or any function `(confidence, correct)`.

    Resamples on which the metric raises `InputError`, as AUROC does on one class, are left out.
    """
    statistic = _ON_COUNTS.get(metric, lambda tally: metric(*tally.expand()))
    # The metric itself judges the scale of the confidences, while the rows are in their own order.
    if metric is not metrics.accuracy:
        metric(confidence, correct)
    tally = Tally.of_scores(confidence, correct)
    return intervals([statistic], tally, level=level, resamples=resamples, seed=seed)[0]


def intervals(
    statistics: Sequence[Statistic],
    tally: Tally,
    *,
    level: float = 0.95,
    resamples: int = 1000,
    seed: int = 0,
) -> list[Interval]:
    """An interval for each statistic, all from the same resamples."""
    tails = _tails(level)
    values = [float(statistic(tally)) for statistic in statistics]
    draws: list[list[float]] = [[] for _ in statistics]
    for resample in _resample(tally, resamples, seed):
        for statistic, drawn in zip(statistics, draws, strict=True):
            with suppress(InputError):
                drawn.append(statistic(resample))
    return [_bound(value, drawn, tails) for value, drawn in zip(values, draws, strict=True)]


def risk_band(
    confidence: ArrayLike,
    correct: ArrayLike,
    *,
    level: float = 0.95,
    resamples: int = 1000,
    seed: int = 0,
) -> Band:
    """A pointwise band around the risk-coverage curve, at up to 200 of its thresholds."""
    tails = _tails(level)
    require_count(resamples, "resamples")
    tally = Tally.of(confidence, correct)
    curve = tally.risk_coverage()
    points = np.unique(np.searchsorted(curve.coverage, np.linspace(0, 1, 200)))
    # Only the counts between neighbouring points matter, so those are drawn directly.
    totals = np.cumsum([tally.wrong[::-1], tally.right[::-1]], axis=1)[:, points]
    cells = np.diff(totals, axis=1, prepend=0).ravel()
    drawn = np.random.default_rng(seed).multinomial(tally.n, cells / tally.n, size=resamples)
    wrong, right = drawn.reshape(resamples, 2, -1).cumsum(axis=2).swapaxes(0, 1)
    risk = np.divide(
        wrong, wrong + right, out=np.full(wrong.shape, np.nan), where=wrong + right > 0
    )
    # The observed curve counts as one more resample, so no point is left without any.
    low, high = np.nanquantile(np.vstack([risk, curve.risk[points]]), tails, axis=0)
    return Band(curve.coverage[points], low, high)


def _tails(level: float) -> tuple[float, float]:
    require_fraction(level, "level")
    return (1 - level) / 2, (1 + level) / 2


def _resample(tally: Tally, resamples: int, seed: int) -> Iterator[Tally]:
    require_count(resamples, "resamples")
    rng = np.random.default_rng(seed)
    size = len(tally.values)
    cells = np.repeat(np.arange(2 * size), np.append(tally.wrong, tally.right).astype(np.int64))
    for _ in range(resamples):
        counts = np.bincount(rng.choice(cells, tally.n), minlength=2 * size).astype(np.float64)
        rows = counts[:size] + counts[size:]
        drawn = np.flatnonzero(rows > 0)
        yield Tally(tally.values[drawn], rows[drawn], counts[size:][drawn])


def _bound(value: float, drawn: list[float], tails: tuple[float, float]) -> Interval:
    if not drawn:
        raise InputError("The metric is undefined on every resample. Use more rows or resamples.")
    low, high = np.quantile(drawn, tails)
    # Resampling inflates calibration errors, at times so much that both bounds pass the value.
    return Interval(value, min(float(low), value), max(float(high), value))
