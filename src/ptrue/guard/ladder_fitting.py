"""Fitting a policy's later rungs, each on the fitting rows that climb to it.

A rung gets a scorer of its own, because its answers differ from the first rung's: they are to
harder questions, and may be the best of several.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ptrue.data.cells import at
from ptrue.errors import InputError
from ptrue.guard.availability import available
from ptrue.guard.bench import Bench
from ptrue.guard.fitting import Example, Fit, Target, fit
from ptrue.guard.ladder import Rung, Try, next_attempt, routed_past
from ptrue.guard.sufficiency import LEAST_QUESTIONS, check_fittable, label
from ptrue.models.protocol import Missing
from ptrue.signals.measuring import Incomplete
from ptrue.signals.probes import P_IK
from ptrue.signals.signal import Attempt, Signal
from ptrue.stats.arrays import Floats, sigmoid
from ptrue.stats.certify import Plan
from ptrue.stats.ladders import Climbs

_LEAST_RIGHT = 10  # And wrong, among the rows that reach a rung; with fewer it is fitted on all.


def fit_ladder(
    bench: Bench,
    rungs: Sequence[Rung],
    first: Fit,
    climbs: list[list[Try]],
    groups: Sequence[int],
    signals: Sequence[Signal],
    target: Target,
    rng: np.random.Generator,
) -> tuple[list[Rung], Plan]:
    """`climbs` holds each fitting row's first try, and grows by the later ones."""
    fitted = [rungs[0]]
    _score(climbs, first.confidence)
    if rungs[0].rule.min_p_ik:
        _route(climbs, sigmoid(first.features[P_IK.name]))
    for height, rung in enumerate(rungs[1:], 1):
        threshold = _expected_threshold(as_climbs(climbs), target)
        below = [i for i, tries in enumerate(climbs) if len(tries) == height]
        reaching = [i for i in below if max(one.rank[0] for one in climbs[i]) < threshold]
        step = replace(bench, setup=rung.setup)
        for chosen in (reaching, below):
            new = [climbs[i] for i in chosen if len(climbs[i]) == height]
            jobs = (next_attempt(rung, tries[-1], height) for tries in new)
            made = step.run(jobs, len(new), f"Step {height + 1}: {rung.rule.action}")
            for tries, (row, attempt) in zip(new, made, strict=True):
                tries.append(Try(rung, row, attempt, Missing("not scored yet")))
            examples = _examples([climbs[i] for i in chosen], [groups[i] for i in chosen])
            right = sum(example.correct for example in examples)
            if (
                len(examples) >= LEAST_QUESTIONS
                and _LEAST_RIGHT <= right <= len(examples) - _LEAST_RIGHT
            ):
                break
        with at(f"Step {height + 1}, {rung.rule.action}"):
            _require_answers([climbs[i][-1] for i in chosen], examples)
            check_fittable(examples)
            own = fit(step, examples, available(signals, rung.setup, False)[0], target, rng)
        fitted.append(replace(rung, scorer=own.scorer, probes=own.probes))
        for i in chosen:
            climbs[i][-1] = replace(climbs[i][-1], rung=fitted[-1])
        _score([climbs[i] for i in chosen], own.confidence)
    return fitted, _plan(as_climbs(climbs), target)


def as_climbs(climbs: Sequence[Sequence[Try]]) -> Climbs:
    shape = len(climbs), max(map(len, climbs))
    confidence, correct = np.full(shape, np.nan), np.zeros(shape, dtype=bool)
    for i, tries in enumerate(climbs):
        for height, one in enumerate(tries):
            if isinstance(one.attempt, Attempt) and not isinstance(one.confidence, Missing):
                confidence[i, height] = one.confidence
                correct[i, height] = label(one.row, one.answer)
    return Climbs(confidence, correct)


def _examples(climbs: Sequence[Sequence[Try]], groups: Sequence[int]) -> list[Example]:
    return [
        Example(attempt, label(attempt.row, attempt.answer), group)
        for tries, group in zip(climbs, groups, strict=True)
        if isinstance(attempt := tries[-1].attempt, Attempt)
    ]


def _require_answers(tries: Sequence[Try], examples: Sequence[Example]) -> None:
    failures = [one.attempt for one in tries if isinstance(one.attempt, Incomplete)]
    if failures and len(examples) < LEAST_QUESTIONS // 2:
        raise InputError(
            f"only {len(examples)} of {len(tries)} rows got an answer. "
            f"In the first without one, {failures[0].reason}."
        )


def _score(climbs: Sequence[list[Try]], confidence: Floats) -> None:
    """Give the whole answers among the last tries their out-of-fold confidences."""
    answered = [tries for tries in climbs if isinstance(tries[-1].attempt, Attempt)]
    for tries, number in zip(answered, confidence.tolist(), strict=True):
        if not math.isnan(number):
            tries[-1] = replace(tries[-1], confidence=number)


def _route(climbs: Sequence[list[Try]], p_ik: Floats) -> None:
    answered = [tries for tries in climbs if isinstance(tries[0].attempt, Attempt)]
    for tries, number in zip(answered, p_ik.tolist(), strict=True):
        if skipped := routed_past(tries[0].rung.rule, number):
            tries[0] = replace(tries[0], attempt=skipped, confidence=skipped)


def _plan(climbs: Climbs, target: Target) -> Plan:
    return climbs.plan(risk=target.risk, delta=target.delta, n_certify=target.certify_rows)


def _expected_threshold(climbs: Climbs, target: Target) -> float:
    if np.isnan(climbs.confidence).all():
        return 1.0
    plan = _plan(climbs, target)
    passed = climbs.certify(plan).threshold
    return plan.thresholds[0] if passed is None else passed
