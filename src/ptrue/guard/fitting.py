"""All that is learned from the fitting rows. It is fixed before a certifying row is read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ptrue.errors import InputError
from ptrue.guard.bench import Bench, answer_only
from ptrue.guard.cascade import Cascade
from ptrue.guard.findings import CostPoint, SignalMetrics
from ptrue.guard.scorer import Scorer
from ptrue.guard.selection import select_signals
from ptrue.signals.catalogue import SIGNALS
from ptrue.signals.measuring import Incomplete
from ptrue.signals.signal import Attempt, PaidSignal, Signal
from ptrue.stats.arrays import Floats
from ptrue.stats.certify import Plan, certify, plan_thresholds
from ptrue.stats.linear import Linear, make_folds

_FOLDS = 10


@dataclass(frozen=True)
class Target:
    risk: float
    delta: float
    budget: float | None
    certify_rows: int


@dataclass(frozen=True)
class Fit:
    scorer: Scorer
    probes: dict[str, Linear]
    plan: Plan
    metrics: dict[str, SignalMetrics]
    cost_curve: tuple[CostPoint, ...]
    confidence: Floats
    """Out of fold, for each example as given. NaN where a signal is missing."""
    features: dict[str, Floats]
    """Likewise."""


@dataclass(frozen=True)
class Example:
    """A graded attempt. Those of one group never stand on both sides of a fold."""

    attempt: Attempt
    correct: bool
    group: int


def examples_of(
    bench: Bench, attempts: Sequence[Attempt | Incomplete], groups: Sequence[int]
) -> dict[int, Example]:
    """The attempts that are whole and could be graded, by their index."""
    graded = zip(attempts, bench.labels(attempts), groups, strict=True)
    return {
        index: Example(attempt, label, group)
        for index, (attempt, label, group) in enumerate(graded)
        if isinstance(attempt, Attempt) and isinstance(label, bool)
    }


def fit(
    bench: Bench,
    examples: Sequence[Example],
    signals: list[Signal],
    target: Target,
    rng: np.random.Generator,
) -> Fit:
    order = rng.permutation(len(examples))
    examples = [examples[i] for i in order.tolist()]
    attempts = [example.attempt for example in examples]
    correct = np.array([example.correct for example in examples], dtype=float)
    _, first, groups = np.unique(
        [example.group for example in examples], return_index=True, return_inverse=True
    )
    folds = make_folds(correct[first], rng, _FOLDS)[groups]
    if target.budget == 0:
        signals = [signal for signal in signals if not isinstance(signal, PaidSignal)] or signals
    chosen = select_signals(bench, attempts, correct, folds, signals)

    full, confidence = chosen.features.fit_stage(chosen.free + chosen.paid, rng)
    rows = ~np.isnan(confidence)
    scorer, confidence, correct = Scorer(full), confidence[rows], correct[rows]

    def plan() -> Plan:
        return plan_thresholds(
            confidence, correct, risk=target.risk, delta=target.delta, n_certify=target.certify_rows
        )

    curve: tuple[CostPoint, ...] = ()
    if chosen.paid:
        extra = bench.extra_tokens([SIGNALS[name] for name in chosen.paid], attempts)
        cost = extra / max(1, bench.tokens([answer_only(attempt) for attempt in attempts]))
        if chosen.free:
            free, free_confidence = chosen.features.fit_stage(chosen.free, rng)
            expected = certify(plan(), confidence, correct).threshold
            threshold = plan().thresholds[0] if expected is None else expected
            cascade = Cascade(
                free, full, free_confidence[rows], confidence, correct, threshold, cost
            )
            curve = cascade.curve(target.risk)
            if target.budget is not None:
                scorer, confidence = cascade.within(target.budget)
        elif target.budget is not None and cost > target.budget:
            raise InputError(
                f"The only signals of use here ({', '.join(chosen.paid)}) cost {cost:.2f} times "
                f"as much as answering, over the budget of {target.budget:g}. Raise the budget, "
                "or allow a free signal such as likelihood."
            )
    metrics = {name: replace(m, kept=name in scorer.signals) for name, m in chosen.metrics.items()}
    as_given = np.full(len(examples), np.nan)
    as_given[order[rows]] = confidence
    features = {name: values[order.argsort()] for name, values in chosen.features.columns.items()}
    return Fit(scorer, chosen.probes, plan(), metrics, curve, as_given, features)
