"""All that is learned from the fitting rows. It is fixed before a certifying row is read."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace

import numpy as np

from ptrue.calibration.collect import Collector
from ptrue.calibration.paid import is_paid
from ptrue.calibration.readings import Readings
from ptrue.calibration.sampling import Sample
from ptrue.calibration.select import Selection, add_paid, select_free
from ptrue.errors import InputError
from ptrue.profiles.stats import SignalMetrics
from ptrue.signals.catalogue import SIGNALS
from ptrue.signals.measuring import Incomplete
from ptrue.signals.scorer import Scorer
from ptrue.signals.signal import Attempt, Signal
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


class Fitter:
    """Collects the graded attempts' features, in random order, and fits a scorer to them."""

    def __init__(
        self,
        collector: Collector,
        sample: Sample,
        attempts: Sequence[Attempt | Incomplete],
        signals: list[Signal],
        target: Target,
        rng: np.random.Generator,
    ) -> None:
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
        self._alike, self._rows, self._target, self._rng = alike, len(attempts), target, rng
        self._signals = affordable(signals, target)
        self._readings = Readings(collector, whole, features)
        self._free = select_free(self._readings, self._signals)

    def early(self) -> Fit | None:
        """From the free signals, if some help and paid ones are still to be tried.

        It is what `final` gives if no paid one is kept, but for their metrics.
        """
        worthwhile = self._free.free and any(map(is_paid, self._signals))
        return self._fit(self._free, deepcopy(self._rng)) if worthwhile else None

    def final(self) -> Fit:
        chosen = add_paid(self._readings, self._signals, self._free, self._target)
        return self._fit(chosen, self._rng)

    def _fit(self, chosen: Selection, rng: np.random.Generator) -> Fit:
        collector, whole = self._readings.collector, self._readings.attempts
        features, target, cost = self._readings.features, self._target, 0.0
        if chosen.paid:
            extra = collector.extra_tokens([SIGNALS[name] for name in chosen.paid], whole)
            cost = extra / max(1, collector.answer_tokens(whole))
        if not chosen.free and target.budget is not None and cost > target.budget:
            raise InputError(
                f"The only signals of use here ({', '.join(chosen.paid)}) cost {cost:.2f} times "
                f"as much as answering, over the budget of {target.budget:g}. Raise the budget, "
                "or allow a free signal such as likelihood."
            )
        cascade, confidence, curve = fit_cascade(
            features, chosen.free, chosen.paid, cost, target, rng
        )
        scorer = Scorer(**vars(cascade))
        metrics = {
            name: replace(m, kept=name in scorer.signals) for name, m in chosen.metrics.items()
        }
        columns = {name: self._as_given(values) for name, values in features.columns.items()}
        return Fit(scorer, chosen.probes, metrics, curve, self._as_given(confidence), columns)

    def _as_given(self, values: Floats) -> Floats:
        placed = np.full(self._rows, np.nan)
        placed[np.concatenate(self._alike)] = np.repeat(values, list(map(len, self._alike)))
        return placed


def affordable(signals: list[Signal], target: Target) -> list[Signal]:
    return [s for s in signals if target.budget != 0 or not is_paid(s)] or signals
