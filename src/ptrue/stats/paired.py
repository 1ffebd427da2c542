"""Bootstrap intervals for the difference in a metric between two runs."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ptrue.errors import InputError
from ptrue.stats.arrays import Floats, as_labels, as_scores
from ptrue.stats.bootstrap import (
    Interval,
    Statistic,
    around,
    deviations,
    evaluate,
    from_counts,
    resamples_for,
)
from ptrue.stats.tally import Tally

Run = tuple[ArrayLike, ArrayLike]
"""Confidences and labels."""


def paired_differences(
    statistics: Sequence[Statistic], first: Run, second: Run, seed: int = 0
) -> list[Interval | None]:
    """First minus second, with 95% intervals, where row i of each answers the same question.

    Each resample draws questions, so the luck that the runs share cancels. A statistic that is
    undefined on either run gives None.
    """
    ours, theirs = _Cells(*first), _Cells(*second)
    if (rows := len(ours.cells)) != len(theirs.cells):
        raise InputError(
            f"The runs have {rows:,} and {len(theirs.cells):,} rows. Give the same questions."
        )

    def difference(weights: Floats) -> Floats:
        return evaluate(statistics, ours.tally(weights)) - evaluate(
            statistics, theirs.tally(weights)
        )

    rng = np.random.default_rng(seed)
    draws = (rng.integers(rows, size=rows) for _ in range(resamples_for(rows)))
    drawn = np.array([difference(np.bincount(one, minlength=rows).astype(float)) for one in draws])
    values = difference(np.ones(rows))
    return _intervals(values, list((drawn - values).T))


def unpaired_differences(
    statistics: Sequence[Statistic], first: Run, second: Run, seed: int = 0
) -> list[Interval | None]:
    """The same for runs whose rows cannot be matched, which are resampled separately."""
    rng = np.random.default_rng(seed)
    ours, theirs = Tally.of(*first), Tally.of(*second)
    pairs = zip(deviations(statistics, ours, rng), deviations(statistics, theirs, rng), strict=True)
    moves = [a[: len(b)] - b[: len(a)] for a, b in pairs]
    return _intervals(evaluate(statistics, ours) - evaluate(statistics, theirs), moves)


class _Cells:
    """A run sorted once, so that a resample only counts."""

    def __init__(self, confidence: ArrayLike, correct: ArrayLike) -> None:
        self.values, ranks = np.unique(as_scores(confidence), return_inverse=True)
        self.cells = ranks + len(self.values) * as_labels(correct, len(ranks)).astype(np.int64)

    def tally(self, weights: Floats) -> Tally:
        counts = np.bincount(self.cells, weights, 2 * len(self.values))
        return from_counts(self.values, np.asarray(counts, dtype=np.float64))


def _intervals(values: Floats, moves: Sequence[Floats]) -> list[Interval | None]:
    return [
        None if np.isnan(value) else around(float(value), moved)
        for value, moved in zip(values, moves, strict=True)
    ]
