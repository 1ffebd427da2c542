"""All that is learned from the fitting rows. It is fixed before a certifying row is read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ptrue.calibration.collect import Collector, answer_only
from ptrue.calibration.sampling import Sample
from ptrue.calibration.select import select_signals
from ptrue.errors import InputError
from ptrue.profiles.stats import SignalMetrics
from ptrue.signals.catalogue import SIGNALS
from ptrue.signals.measuring import Incomplete
from ptrue.signals.observed import observe
from ptrue.signals.scorer import Scorer
from ptrue.signals.signal import Attempt, PaidSignal, Signal
from ptrue.stats.arrays import Floats
from ptrue.stats.features import Features
from ptrue.stats.fitting import CostPoint, Target, fit_cascade
from ptrue.stats.linear import Linear, make_folds

_FOLDS = 10


@dataclass(frozen=True)
class Fit:
    scorer: Scorer
    probes: dict[str, Linear]
    metrics: dict[str, SignalMetrics]
    cost_curve: tuple[CostPoint, ...]
    confidence: Floats
    """Out of fold, for each row. NaN where an answer, a label or a signal is missing."""
    features: dict[str, Floats]
    """Likewise."""


def fit(
    collector: Collector,
    sample: Sample,
    attempts: Sequence[Attempt | Incomplete],
    signals: list[Signal],
    target: Target,
    rng: np.random.Generator,
) -> Fit:
    """Collect the graded attempts' features, in random order, and fit a scorer to them."""
    labels = collector.labels(attempts)
    # Repeats become one heavy row, or a popular question would steer the choice of signals.
    repeats: dict[object, list[int]] = {}
    for index, (one, label) in enumerate(zip(attempts, labels, strict=True)):
        if isinstance(one, Attempt) and isinstance(label, bool):
            key = one.row.messages, one.row.context, one.answer, label
            repeats.setdefault(key, []).append(index)
    alike = list(repeats.values())
    alike = [alike[index] for index in rng.permutation(len(alike))]
    order = [indices[0] for indices in alike]
    whole = [one for index in order if isinstance(one := attempts[index], Attempt)]
    correct, groups = np.array([labels[i] for i in order], dtype=float), sample.groups[order]
    weights = np.array([sample.draws.weights[indices].sum() for indices in alike])
    features = Features(correct, groups, make_folds(correct, rng, _FOLDS, groups), weights)
    if target.budget == 0:
        signals = [s for s in signals if not isinstance(s, PaidSignal) or observe([s])] or signals
    chosen = select_signals(collector, whole, features, signals)

    cost = 0.0
    if chosen.paid:
        extra = collector.extra_tokens([SIGNALS[name] for name in chosen.paid], whole)
        cost = extra / max(1, collector.tokens(list(map(answer_only, whole))))
    if not chosen.free and target.budget is not None and cost > target.budget:
        raise InputError(
            f"The only signals of use here ({', '.join(chosen.paid)}) cost {cost:.2f} times "
            f"as much as answering, over the budget of {target.budget:g}. Raise the budget, "
            "or allow a free signal such as likelihood."
        )
    cascade, confidence, curve = fit_cascade(features, chosen.free, chosen.paid, cost, target, rng)

    def as_given(values: Floats) -> Floats:
        placed = np.full(len(attempts), np.nan)
        placed[np.concatenate(alike)] = np.repeat(values, list(map(len, alike)))
        return placed

    scorer = Scorer(**vars(cascade))
    metrics = {name: replace(m, kept=name in scorer.signals) for name, m in chosen.metrics.items()}
    columns = {name: as_given(values) for name, values in features.columns.items()}
    return Fit(scorer, chosen.probes, metrics, curve, as_given(confidence), columns)
