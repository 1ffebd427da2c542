"""Measuring signals on the fitting rows, and keeping those that help."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt

import numpy as np

from ptrue.calibration.collect import Collector
from ptrue.errors import InputError
from ptrue.models.protocol import Missing
from ptrue.profiles.stats import SignalMetrics
from ptrue.signals.observed import observe
from ptrue.signals.signal import Attempt, PaidSignal, ProbeSignal, Signal
from ptrue.stats.features import Features
from ptrue.stats.linear import Linear
from ptrue.stats.probe import fit_probe

# Evidence, in standard errors. A pilot is small, so its bar is low; the bar for keeping is not.
_TO_GO_ON = 1.5
_TO_KEEP = 2.5
# However sure the gain, a paid signal has to take this much off the mean log loss.
_WORTH = 0.01
# Answers that lack a kept signal are never accepted, so a signal has to be there nearly always.
_MOST_MISSING = 0.05


@dataclass(frozen=True)
class Selection:
    probes: dict[str, Linear]
    free: list[str]
    paid: list[str]
    metrics: dict[str, SignalMetrics]


def pilot_size(fitting_rows: int) -> int:
    return min(fitting_rows, max(40, min(200, fitting_rows // 5)))


def select_signals(
    collector: Collector, attempts: Sequence[Attempt], features: Features, signals: list[Signal]
) -> Selection:
    """`attempts` must be in random order: the first of them are the paid signals' pilot."""
    correct, folds = features.correct, features.folds
    probes: dict[str, Linear] = {}
    values: dict[str, list[float | Missing]] = {}

    def extend(signal: Signal, rows: int, label: str = "") -> None:
        known = values.setdefault(signal.name, [])
        known += collector.measure(signal, attempts[len(known) : rows], label)
        column = features.columns[signal.name] = np.full(len(attempts), np.nan)
        column[:rows] = [np.nan if isinstance(v, Missing) else signal.feature(v) for v in known]

    def missing(name: str) -> list[Missing]:
        return [value for value in values.get(name, []) if isinstance(value, Missing)]

    def usable(name: str) -> bool:
        return len(missing(name)) <= _MOST_MISSING * int(features.rows_with([name]).sum())

    # An observer runs on the user's machine, and nobody bills for it.
    paid: list[Signal] = [s for s in signals if isinstance(s, PaidSignal) and not observe([s])]
    for signal in signals:
        if isinstance(signal, ProbeSignal):
            states = np.array([signal.states(attempt.reading) for attempt in attempts])
            probes[signal.name], features.columns[signal.name] = fit_probe(states, correct, folds)
        elif signal not in paid:
            extend(signal, len(attempts), "Observing" if observe([signal]) else "")
    free_names = [name for name in features.columns if usable(name)]
    kept = _helpful(features, free_names)

    pilot = pilot_size(len(attempts))
    tokens: dict[str, float] = {}
    for signal in paid:
        extend(signal, pilot, f"Trying {signal.name}")
        tokens[signal.name] = collector.extra_tokens([signal], attempts[:pilot])

    def earns_its_cost(signal: Signal) -> bool:
        """Measure it on more and more rows, for as long as it looks worth having."""
        for rows in sorted({pilot, min(2 * pilot, len(attempts)), len(attempts)}):
            extend(signal, rows, f"Measuring {signal.name}")
            bar = max(_TO_KEEP if rows == len(attempts) else _TO_GO_ON, sqrt(2 * _WORTH * rows))
            if not usable(signal.name) or features.evidence(signal.name, kept) < bar:
                return False
        return True

    # The most promising for its price goes first, and the next has to add to it.
    promise = {name: features.evidence(name, kept) / sqrt(1 + tokens[name]) for name in tokens}
    for signal in sorted(paid, key=lambda signal: -promise[signal.name]):
        if earns_its_cost(signal):
            kept.append(signal.name)

    if not kept:  # Nothing clearly helps. The best there is still gives an honest number.
        candidates = [signal for signal in signals if usable(signal.name)]
        if candidates:
            best = max(candidates, key=lambda signal: features.auroc(signal.name) or 0)
            if best in paid:
                extend(best, len(attempts), f"Measuring {best.name}")
            kept = [best.name] if usable(best.name) else []
    if not kept:
        name = next(signal.name for signal in signals if missing(signal.name))
        raise InputError(
            f"No signal could be measured on enough rows. For {name}, {missing(name)[0].reason}. "
            "Allow other signals, or use another model."
        )
    metrics = {
        name: SignalMetrics(
            auroc=features.auroc(name),
            rows=int(features.rows_with([name]).sum()),
            tokens=tokens.get(name, 0.0),
            kept=name in kept,
            missing=len(missing(name)),
            reason=missing(name)[0].reason if missing(name) else None,
        )
        for name in features.columns
    }
    free = [name for name in kept if name in free_names]
    return Selection(probes, free, [name for name in kept if name not in free], metrics)


def _helpful(features: Features, names: list[str]) -> list[str]:
    """Free signals that beat chance, less any that the others clearly do better without."""
    kept = [name for name in names if features.evidence(name, []) > _TO_KEEP]
    while len(kept) > 1:
        without = {name: features.loss([n for n in kept if n != name]) for name in kept}
        worst = min(without, key=without.__getitem__)
        if (features.loss(kept) - without[worst]) * len(features.correct) < 1:
            break
        kept.remove(worst)
    return kept
