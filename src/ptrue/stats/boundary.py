"""A test of an error rate that may be looked at after every label."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ptrue.stats.arrays import Floats, Ints

# Most of delta is spent evenly on the first labels, and the rest ever more slowly. No budget comes
# into it, so labels that are added later go on with the very same test.
_EARLY_LABELS = 100
_LATE_SHARE = 0.12
_FARTHEST = 2000


@dataclass(frozen=True)
class Boundary:
    """If the true rate is `risk` or more, the test ever passes with a chance of at most `delta`.

    Labels are given as 1 for wrong and 0 for right, in the order drawn.
    """

    risk: float
    delta: float

    def allowance(self, labels: int) -> Ints:
        """The most wrong answers that pass, after 1, 2, ... labels. -1 where none would."""
        return _allowance(self, 2 ** max(8, math.ceil(math.log2(labels + 1))))[:labels]

    def passes(self, wrong: Floats) -> bool:
        """An early pass is given up if later labels belie it, which only makes the test safer."""
        crossed = (wrong.cumsum() <= self.allowance(len(wrong))).any()
        return bool(crossed and wrong.sum() <= self.risk * len(wrong))

    def labels_to_pass(self, wrong: Floats, rate: float) -> int | None:
        """How many more it would take, were they wrong at this rate. None if thousands."""
        more = np.arange(1, _FARTHEST)
        line = self.allowance(len(wrong) + len(more))[len(wrong) :]
        enough = more[wrong.sum() + np.round(rate * more) <= line]
        return int(enough[0]) if len(enough) else None


@lru_cache(maxsize=1024)
def _allowance(test: Boundary, labels: int) -> Ints:
    """Sums the chance of a false pass exactly, over the binomial paths."""
    early = np.arange(1, labels + 1) / _EARLY_LABELS
    late = 1 - np.maximum(1, early) ** -0.7
    spendable = test.delta * ((1 - _LATE_SHARE) * np.minimum(1, early) + _LATE_SHARE * late)
    line, most, spent = np.empty(labels, dtype=np.int64), -1, 0.0
    # The chance of each count of wrong answers, on the paths that have not yet passed.
    alive = np.append(1.0, np.zeros(math.ceil(test.risk * labels) + 1))
    for n, limit in enumerate(spendable.tolist(), 1):
        stepped = test.risk * alive[:-1]
        alive *= 1 - test.risk
        alive[1:] += stepped
        while most + 1 < test.risk * n and spent + alive[most + 1] <= limit:
            most += 1
            spent, alive[most] = spent + alive[most], 0
        line[n - 1] = most
    return line
