"""From signals to a calibrated confidence."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from ptrue.models.protocol import Job, Missing, OutOfScope, Rejected
from ptrue.signals.catalogue import SIGNALS
from ptrue.signals.measuring import Values, measure
from ptrue.signals.signal import Attempt, PaidSignal
from ptrue.stats.features import Stage
from ptrue.stats.fitting import Cascade
from ptrue.stats.linear import Linear


@dataclass(frozen=True)
class Scorer(Cascade):
    @property
    def signals(self) -> list[str]:
        return list(self.first.weights | (self.second.weights if self.second else {}))

    @property
    def needs_judge(self) -> bool:
        signals = map(SIGNALS.__getitem__, self.signals)
        return any(isinstance(signal, PaidSignal) and signal.judged for signal in signals)

    def score(
        self, attempt: Attempt, probes: Mapping[str, Linear]
    ) -> Job[tuple[float | Missing, Values]]:
        """Calibration certifies this very function, and a guard runs it."""
        values = yield from measure(attempt, map(SIGNALS.__getitem__, self.first.weights), probes)
        confidence = _confidence(self.first, values)
        if self.second and isinstance(confidence, float) and self.low <= confidence <= self.high:
            further = [SIGNALS[name] for name in self.second.weights if name not in values]
            values |= yield from measure(attempt, further, probes)
            confidence = _confidence(self.second, values)
        return confidence, values


@dataclass(frozen=True)
class RawScorer:
    """The mean of signals that lie between 0 and 1, uncalibrated."""

    signals: tuple[str, ...]
    explanation: str

    def score(
        self, attempt: Attempt, probes: Mapping[str, Linear]
    ) -> Job[tuple[float | Missing, Values]]:
        values = yield from measure(attempt, map(SIGNALS.__getitem__, self.signals), probes)
        numbers = [value for value in values.values() if not isinstance(value, Missing)]
        absent = (value for value in values.values() if isinstance(value, Missing))
        return next(absent, None) or fmean(numbers), values


def _confidence(stage: Stage, values: Values) -> float | Missing:
    total = stage.bias
    for name, weight in stage.weights.items():
        if isinstance(value := values[name], Missing):
            if isinstance(value, OutOfScope | Rejected):
                return value
            return Missing(f"{name} is missing: {value.reason}")
        total += weight * SIGNALS[name].feature(value)
    return float(stage.calibrator(np.array([total]))[0])
