"""Signals' values on the fitting rows, filled in as far as they are asked for."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import bdtrc

from ptrue.calibration.collect import Collector, total_tokens
from ptrue.models.protocol import Missing
from ptrue.signals.signal import Attempt, Signal
from ptrue.stats.features import Features

# Answers that lack a kept signal are never accepted, so a signal has to be there nearly always.
_MOST_MISSING = 0.05
_BY_CHANCE = 0.01


@dataclass(frozen=True)
class Readings:
    collector: Collector
    attempts: Sequence[Attempt]
    features: Features
    _values: dict[str, dict[int, float | Missing]] = field(default_factory=dict)
    _measured: dict[int, Attempt] = field(default_factory=dict)
    """Copies that hold only the signals' calls."""

    def take(self, signal: Signal, rows: Sequence[int], label: str = "", ahead: float = 0) -> None:
        own = [self._measured.setdefault(i, replace(self.attempts[i], calls={})) for i in rows]
        values = self.collector.measure(signal, own, label, ahead)
        self._values.setdefault(signal.name, {}).update(zip(rows, values, strict=True))
        column = self.features.columns.setdefault(signal.name, np.full(len(self.attempts), np.nan))
        column[list(rows)] = [
            np.nan if isinstance(v, Missing) else signal.feature(v) for v in values
        ]

    def left(self, name: str) -> list[int]:
        """The rows on which it has not been tried. A probe has none."""
        return [i for i in range(len(self.attempts)) if i not in self._values.get(name, [i])]

    def missing(self, name: str) -> list[Missing]:
        return [v for v in self._values.get(name, {}).values() if isinstance(v, Missing)]

    def usable(self, name: str) -> bool:
        """While rows are left, it is given the benefit of the doubt."""
        missing, present = len(self.missing(name)), int(self.features.rows_with([name]).sum())
        if missing and self.left(name):
            return bool(bdtrc(missing - 1, missing + present, _MOST_MISSING) > _BY_CHANCE)
        return missing <= _MOST_MISSING * present

    def spent(self) -> int:
        """Tokens for all that has been measured, with shared work counted once."""
        return total_tokens(list(self._measured.values()))
