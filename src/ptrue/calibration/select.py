"""Measuring signals on the fitting rows, and keeping those that help.

Ten folds keep related rows together. A free signal is kept if it beats chance by 2.5 standard
errors, unless the others cross-validate clearly better without it. L2-regularised logistic
regression combines the kept signals, and reads the probes' out-of-fold outputs.

A trained head has already weighed the same token statistics and states on thousands of rows, and
a few hundred could only spoil that. So its weight is left free, and theirs are held near zero. On a
task where one of them ranks better and clearly adds to it, it is one signal among the others.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ptrue.calibration.paid import Search, is_paid
from ptrue.calibration.readings import Readings
from ptrue.errors import InputError
from ptrue.profiles.stats import SignalMetrics
from ptrue.signals.heads import HeadSignal
from ptrue.signals.observed import observe
from ptrue.signals.signal import FreeSignal, ProbeSignal, Signal
from ptrue.stats.features import CLEAR_EVIDENCE, Features
from ptrue.stats.fitting import Target
from ptrue.stats.linear import Linear
from ptrue.stats.probe import fit_probe

_OF_A_HEAD, _BEHIND_A_HEAD = 0.5, 64.0  # Penalties on the weights.
_CLEAR_LEAD = 0.02  # In AUROC.


@dataclass(frozen=True)
class Selection:
    probes: dict[str, Linear]
    free: list[str]
    paid: list[str]
    metrics: dict[str, SignalMetrics]


def select_free(readings: Readings, signals: Sequence[Signal]) -> Selection:
    """It keeps none if none clearly helps."""
    features, attempts = readings.features, readings.attempts
    probes: dict[str, Linear] = {}
    for signal in signals:
        if isinstance(signal, ProbeSignal):
            states = np.array([signal.states(attempt.reading) for attempt in attempts])
            fitted = fit_probe(states, features.correct, features.folds)
            probes[signal.name], features.columns[signal.name] = fitted
        elif not is_paid(signal):
            readings.take(signal, range(len(attempts)), "Observing" if observe([signal]) else "")
    usable = [name for name in features.columns if readings.usable(name)]
    features.penalties.update(
        _starting_from_a_head(features, [s for s in signals if s.name in usable])
    )
    kept = _helpful(features, usable)
    return Selection(
        probes, kept, [], {name: _metrics(readings, name) for name in features.columns}
    )


def add_paid(
    readings: Readings, signals: Sequence[Signal], free: Selection, target: Target
) -> Selection:
    """The readings' rows must be in random order."""
    kept, metrics = list(free.free), dict(free.metrics)
    tokens: dict[str, float] = {}
    if paid := list(filter(is_paid, signals)):
        search = Search(readings, kept, target)
        kept += search.run(paid)
        tokens = {one.name: readings.collector.extra_tokens([one], search.first) for one in paid}
    kept = kept or [_last_resort(readings, signals)]
    for name, price in tokens.items():
        # On rows chosen for misleading the free signals, an AUROC would mislead too.
        ranked = not (free.free and readings.left(name))
        metrics[name] = _metrics(readings, name, price, ranked)
    dear = [name for name in kept if name in tokens]
    return Selection(free.probes, [name for name in kept if name not in dear], dear, metrics)


def _last_resort(readings: Readings, signals: Sequence[Signal]) -> str:
    """Nothing clearly helps. The best there is still gives an honest number."""
    for signal in sorted(signals, key=lambda one: -(readings.features.auroc(one.name) or 0)):
        if readings.usable(signal.name) and (rows := readings.left(signal.name)):
            readings.take(signal, rows, f"Measuring {signal.name}")
        if readings.usable(signal.name):
            return signal.name
    name = next(signal.name for signal in signals if readings.missing(signal.name))
    raise InputError(
        f"No signal could be measured on enough rows. For {name}, "
        f"{readings.missing(name)[0].reason}. Allow other signals, or use another model."
    )


def _metrics(
    readings: Readings, name: str, tokens: float = 0.0, ranked: bool = True
) -> SignalMetrics:
    missing = readings.missing(name)
    return SignalMetrics(
        auroc=readings.features.auroc(name) if ranked else None,
        rows=int(readings.features.rows_with([name]).sum()),
        tokens=tokens,
        kept=False,
        missing=len(missing),
        reason=missing[0].reason if missing else None,
    )


def _starting_from_a_head(features: Features, signals: Sequence[Signal]) -> dict[str, float]:
    alike = [s.name for s in signals if isinstance(s, FreeSignal | ProbeSignal | HeadSignal)]
    if "true_head" not in alike:
        return {}
    ranks = {name: features.auroc(name) or 0 for name in alike}
    best = max(ranks, key=ranks.__getitem__)
    if (
        ranks[best] > ranks["true_head"] + _CLEAR_LEAD
        and features.evidence(best, ["true_head"]) > CLEAR_EVIDENCE
    ):
        return {}
    return dict.fromkeys(alike, _BEHIND_A_HEAD) | {"true_head": _OF_A_HEAD}


def _helpful(features: Features, names: list[str]) -> list[str]:
    """Free signals that beat chance, less any that the others clearly do better without."""
    kept = [name for name in names if features.evidence(name, []) > CLEAR_EVIDENCE]
    while len(kept) > 1:
        without = {name: features.loss([n for n in kept if n != name]) for name in kept}
        worst = min(without, key=without.__getitem__)
        if (features.loss(kept) - without[worst]) * len(features.correct) < 1:
            break
        kept.remove(worst)
    return kept
