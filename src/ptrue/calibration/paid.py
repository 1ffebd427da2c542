"""Finding the paid signals that earn their cost, on as few of the fitting rows as will tell.

The rows come right and wrong by turns, and mostly where the free signals misjudge the answer, since
those show best what another signal adds (local case-control sampling). After each step, the signal
with the best chance of being kept for its cost gets half as many rows again. It is kept if, on all
rows, it takes 0.01 off the log loss by 2.5 standard errors. The allowance counts tokens and not
seconds, so a resumed run makes the same choices.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ptrue.calibration.readings import Readings
from ptrue.signals.observed import observe
from ptrue.signals.signal import PaidSignal, Signal
from ptrue.stats.features import CLEAR_EVIDENCE
from ptrue.stats.fitting import Target
from ptrue.stats.prospects import chance_of_reaching, evidence_of, information, telling_order

FIRST_ROWS = 8
"""Every paid signal is tried on this many."""
_GROWTH = 1.5
# However sure the gain, a paid signal has to take this much off the mean log loss.
_WORTH = 0.01
# Chances of being kept. Between the two, a signal goes on only while the allowance lasts.
_HOPELESS, _LIKELY = 0.05, 0.85
# The allowance is a share of the work that is of use, and that of 1,000 rows at least.
_SHARE, _LEAST_ROWS = 0.3, 1000
# Where a server bills every prompt whole, the first rows alone may cost more than that share.
_LEAST_ALLOWANCE = 1.5


def is_paid(signal: Signal) -> bool:
    """An observer runs on the user's machine, and nobody bills for it."""
    return isinstance(signal, PaidSignal) and not observe([signal])


def allowance_share(rows: int) -> float:
    """What trying paid signals may cost, as a multiple of answering these rows."""
    return _SHARE * max(1, _LEAST_ROWS / rows)


@dataclass(frozen=True)
class _Step:
    """The next rows on which a signal would be measured."""

    signal: Signal
    rows: list[int]
    chance: float
    """That it would be kept, if it were measured on all rows."""
    price: float
    """In tokens for each row."""

    @property
    def cost(self) -> float:
        return len(self.rows) * self.price

    @property
    def priority(self) -> tuple[bool, float]:
        return self.chance >= _LIKELY, self.chance / math.sqrt(self.price)


class Search:
    """It reads the fitting rows alone, and counts tokens and not seconds, so a rerun repeats it."""

    def __init__(self, readings: Readings, free: Sequence[str], target: Target) -> None:
        self._readings, self._target, self._kept = readings, target, list(free)
        self._features = features = readings.features
        self._known = features.log_odds(free) if free else np.zeros(len(features.correct))
        self._order = telling_order(features.correct, np.nan_to_num(self._known)).tolist()
        # The order follows the free signals, so later tests still have to allow for them.
        self._given = self._known[:, None]
        self._bar = max(CLEAR_EVIDENCE, math.sqrt(2 * _WORTH * len(self._order)))
        self.first = [readings.attempts[row] for row in self._order[:FIRST_ROWS]]

    def run(self, signals: Sequence[Signal]) -> list[str]:
        """Those that add enough to the free signals, and to each other, on all the rows."""
        readings, collector, found = self._readings, self._readings.collector, []
        before = readings.spent()
        # One at a time, or their worked examples would push each other out of a small cache.
        for done, signal in enumerate(signals, 1):
            ahead = _LEAST_ALLOWANCE * len(signals) - done
            readings.take(signal, self._order[:FIRST_ROWS], f"Trying {signal.name}", ahead)
        prices = {s.name: max(1, collector.tokens_for([s], self.first)) for s in signals}
        rows = len(self._order) + self._target.certify_rows
        share = allowance_share(rows) * rows
        limit = before + max(
            share * collector.answer_tokens(readings.attempts),
            _LEAST_ALLOWANCE * (readings.spent() - before),
        )
        steps = {signal.name: self._next(signal, prices[signal.name]) for signal in signals}
        while step := self._best(steps.values(), left := limit - readings.spent()):
            name = step.signal.name
            if step.rows:
                self._take(step, left)
            else:
                found.append(name)
                self._keep(name)
                # Measuring it was of use, and so will be running it on every answer.
                limit += (len(self._order) + share) * step.price
                del steps[name]
            changed = [step] if step.rows else list(steps.values())
            steps |= {one.signal.name: self._next(one.signal, one.price) for one in changed}
        return found

    def _next(self, signal: Signal, price: float) -> _Step:
        left = set(self._readings.left(signal.name))
        count = math.ceil((_GROWTH - 1) * (len(self._order) - len(left)))
        rows = [row for row in self._order if row in left][:count]
        return _Step(signal, rows, self._chance(signal.name, bool(left)), price)

    def _chance(self, name: str, rows_left: bool) -> float:
        features = self._features
        if not self._readings.usable(name):
            return 0.0
        if not rows_left:
            return float(features.evidence(name, self._kept) >= self._bar)
        rows, every = features.rows_with([name, *self._kept]), ~np.isnan(self._known)
        tried = features.correct[rows], self._given[rows]
        whole = information(features.correct[every], self._known[every, None])
        evidence = evidence_of(features.columns[name][rows], *tried)
        return chance_of_reaching(self._bar, evidence, min(information(*tried) / whole, 0.95))

    def _best(self, steps: Iterable[_Step], left: float) -> _Step | None:
        # With nothing kept there is no profile yet, and named signals are the user's own choice.
        bound = self._kept and not self._target.thorough
        open_ones = (
            step
            for step in steps
            if step.chance >= (_LIKELY if bound and step.cost > left else _HOPELESS)
        )
        return max(open_ones, key=lambda step: (not step.rows, step.priority), default=None)

    def _take(self, step: _Step, left: float) -> None:
        label, ahead = f"Trying {step.signal.name}", max(0, left / step.cost - 1)
        if step.chance >= _LIKELY:
            to_come = len(self._readings.left(step.signal.name)) + self._target.certify_rows
            label, ahead = f"Measuring {step.signal.name}", to_come / len(step.rows) - 1
        self._readings.take(step.signal, step.rows, label, ahead)

    def _keep(self, name: str) -> None:
        self._kept.append(name)
        self._known = self._features.log_odds(self._kept)
        self._given = np.column_stack([self._given[:, 0], self._known])
