"""Percentile bootstrap intervals, resampling rows as if they were independent."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.random import default_rng
from numpy.typing import ArrayLike

from ptrue.errors import InputError
from ptrue.stats import metrics
from ptrue.stats.arrays import Floats, Ints, require_count, require_fraction
from ptrue.stats.tally import Tally

Statistic = Callable[[Tally], float]

_MOST_DRAWN_SINGLY = 100_000

_ON_COUNTS: dict[Callable[..., float], Statistic] = {
    metrics.accuracy: Tally.accuracy,
    metrics.auroc: Tally.auroc,
    metrics.brier: Tally.brier,
    metrics.log_loss: Tally.log_loss,
    metrics.ece: Tally.ece,
    metrics.rms_calibration_error: Tally.rms_calibration_error,
    metrics.pearson: Tally.pearson,
    metrics.aurc: Tally.aurc,
    metrics.prr: Tally.prr,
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

    Rows count as independent. Resampling inflates calibration errors, so their intervals lean high,
    and bounds are widened to include the value where needed.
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
    drawn = [evaluate(statistics, x) for x in _resample(tally, resamples, default_rng(seed))]
    return [_bound(*pair, tails) for pair in zip(values, np.transpose(drawn), strict=True)]


def resampled(
    measure: Callable[[Ints], Floats], units: int, resamples: int, seed: int
) -> list[Interval | None]:
    """95% intervals for what `measure` makes of some independent units, given their indices."""
    rng, values = default_rng(seed), measure(np.arange(units))
    drawn = np.array([measure(rng.integers(units, size=units)) for _ in range(resamples)])
    return list(map(around, values, (drawn - values).T))


def by_group(
    statistics: Sequence[Callable[..., float]], groups: ArrayLike, *columns: ArrayLike
) -> list[Interval | None]:
    """95% intervals for functions of the columns, when rows of one group are not independent."""
    group = np.unique(groups, return_inverse=True)[1]
    members = np.split(np.argsort(group, kind="stable"), np.bincount(group).cumsum()[:-1])
    arrays = list(map(np.asarray, columns))

    def measure(drawn: Ints) -> Floats:
        rows = np.concatenate([members[index] for index in drawn])
        return evaluate(statistics, *(array[rows] for array in arrays))

    return resampled(measure, len(members), 1000, seed=0)


def report_intervals(statistics: Sequence[Statistic], tally: Tally, seed: int) -> list[Interval]:
    """95% intervals for the built-in metrics, in a time that hardly grows with the rows."""
    values = [float(statistic(tally)) for statistic in statistics]
    drawn = deviations(statistics, tally, default_rng(seed))
    return [_bound(x, x + moves, _tails(0.95)) for x, moves in zip(values, drawn, strict=True)]


def deviations(
    statistics: Sequence[Statistic], tally: Tally, rng: np.random.Generator
) -> list[Floats]:
    """How far each statistic moves in each resample, with NaN where it is undefined."""
    if tally.n <= _MOST_DRAWN_SINGLY:
        resamples = _resample(tally, resamples_for(tally.n), rng)
    else:
        tally = tally.coarsened()
        resamples = _resample_counts(tally, 1000, rng)
    drawn = np.array([evaluate(statistics, resample) for resample in resamples])
    return list((drawn - evaluate(statistics, tally)).T)


def resamples_for(rows: int) -> int:
    """On a large table the intervals are narrow, and more resamples would move them very little."""
    return min(1000, max(200, 20_000_000 // rows))


def evaluate(statistics: Sequence[Callable[..., float]], *rows: object) -> Floats:
    """Each statistic's value, or NaN where it is undefined."""
    values = np.full(len(statistics), np.nan)
    for index, statistic in enumerate(statistics):
        with suppress(InputError):
            values[index] = statistic(*rows)
    return values


def around(value: float, moves: Floats) -> Interval | None:
    """The 95% interval of a value that moved so in its resamples."""
    return None if np.isnan(value) else _bound(float(value), value + moves, _tails(0.95))


def from_counts(values: Floats, counts: Floats) -> Tally:
    """`counts` holds the wrong answers at each value, and then the right ones."""
    wrong, right = counts.reshape(2, -1)
    rows = wrong + right
    drawn = np.flatnonzero(rows > 0)
    return Tally(values[drawn], rows[drawn], right[drawn])


def wilson(share: ArrayLike, rows: ArrayLike, z: float = 1.96) -> tuple[Floats, Floats]:
    """Wilson's bounds on a share that was seen in so many rows."""
    p, spread = np.asarray(share, dtype=np.float64), z**2 / np.asarray(rows, dtype=np.float64)
    centre, half = p + spread / 2, np.sqrt(spread * (p * (1 - p) + spread / 4))
    low, high = np.clip(np.array([centre - half, centre + half]) / (1 + spread), 0, 1).round(12)
    return low, high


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
    drawn = default_rng(seed).multinomial(tally.n, cells / tally.n, size=resamples)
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


def _resample(tally: Tally, resamples: int, rng: np.random.Generator) -> Iterator[Tally]:
    require_count(resamples, "resamples")
    size = len(tally.values)
    cells = np.repeat(np.arange(2 * size), np.append(tally.wrong, tally.right).astype(np.int64))
    for _ in range(resamples):
        counts = np.bincount(rng.choice(cells, tally.n), minlength=2 * size)
        yield from_counts(tally.values, counts.astype(np.float64))


def _resample_counts(tally: Tally, resamples: int, rng: np.random.Generator) -> Iterator[Tally]:
    shares = np.append(tally.wrong, tally.right) / tally.n
    for _ in range(resamples):
        yield from_counts(tally.values, rng.multinomial(tally.n, shares).astype(np.float64))


def _bound(value: float, drawn: Floats, tails: tuple[float, float]) -> Interval:
    if np.isnan(drawn).all():
        raise InputError("The metric is undefined on every resample. Use more rows or resamples.")
    low, high = np.nanquantile(drawn, tails)
    # Resampling inflates calibration errors, at times so much that both bounds pass the value.
    return Interval(value, min(float(low), value), max(float(high), value))
