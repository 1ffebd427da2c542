"""Fitting a policy's steps, each on the fitting rows that reach it.

A step gets a scorer of its own, because its answers differ from the first step's: they are to
harder questions, and may be the best of several.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ptrue.calibration.certify import outcomes_of
from ptrue.calibration.collect import UNLABELLED, Collector
from ptrue.calibration.fit import Fit, Fitter
from ptrue.calibration.sampling import Sample
from ptrue.calibration.sufficiency import LEAST_QUESTIONS, rarer_kind
from ptrue.data.cells import at
from ptrue.data.records import Row
from ptrue.errors import InputError
from ptrue.models.protocol import Missing
from ptrue.policy.gain import GAIN
from ptrue.policy.run import PolicyStep, StepResult, next_attempt, passed_on, routed_past
from ptrue.signals.availability import available
from ptrue.signals.catalogue import SIGNALS
from ptrue.signals.knowing import P_IK
from ptrue.signals.measuring import Incomplete
from ptrue.signals.scorer import Scorer
from ptrue.signals.signal import Attempt, Signal
from ptrue.stats.arrays import Floats, sigmoid
from ptrue.stats.calibrators import Temperature
from ptrue.stats.features import Stage
from ptrue.stats.fitting import Target, expected_threshold
from ptrue.stats.linear import Linear
from ptrue.stats.probe import fit_ridge

_LEAST_ANSWERS = _FOLDS = 10
_LEAST_OF_EACH = 5  # Right and wrong answers, for a step to be given signals.


def fit_steps(
    collector: Collector,
    steps: Sequence[PolicyStep],
    sample: Sample,
    attempts: Sequence[Attempt | Incomplete],
    first: Fit,
    signals: Sequence[Signal],
    target: Target,
    rng: np.random.Generator,
) -> tuple[list[PolicyStep], list[list[StepResult]]]:
    """The fitted steps, and each row's results under them, with out-of-fold confidences."""
    fitted = [replace(steps[0], scorer=first.scorer, probes=first.probes)]
    runs = [
        [StepResult(fitted[0], row, attempt, _confidence(number))]
        for row, attempt, number in zip(sample.rows, attempts, first.confidence, strict=True)
    ]
    made: dict[tuple[int, int], tuple[Row, Attempt | Incomplete]] = {}

    def attempted(index: int, rows: Sequence[int]) -> list[tuple[Row, Attempt | Incomplete]]:
        """A step runs once for a row, since its search may be paid for and is not stored."""
        step, new = steps[index], [i for i in rows if (index, i) not in made]
        jobs = (next_attempt(step, runs[i][-1], index) for i in new)
        label = f"Step {index + 1}: {step.rule.action}"
        found = replace(collector, setup=step.setup).run(jobs, len(new), label)
        made.update(zip([(index, i) for i in new], found, strict=True))
        return [made[index, i] for i in rows]

    if steps[0].router:
        seconds = [attempt for _, attempt in attempted(1, range(len(runs)))]
        probe = _route_by_gain(collector, seconds, sample, runs, rng)
        fitted[0] = replace(fitted[0], probes={**first.probes, GAIN: probe})
    if steps[0].rule.min_p_ik:
        _route(collector, runs, first)
    for index, step in enumerate(steps[1:], 1):
        threshold = expected_threshold(outcomes_of(collector, runs, sample.draws), target)
        below = [i for i, run in enumerate(runs) if len(run) == index]
        reaching = [i for i in below if max(one.rank[0] for one in runs[i]) < threshold]
        chosen = reaching if len(reaching) >= LEAST_QUESTIONS else below
        own, pairs = replace(collector, setup=step.setup), attempted(index, chosen)
        with at(f"Step {index + 1}, {step.rule.action}"):
            step, numbers = _fit_step(
                own, step, sample.among(chosen), [one for _, one in pairs], signals, target, rng
            )
        fitted.append(step)
        for i, pair, number in zip(chosen, pairs, numbers, strict=True):
            runs[i].append(StepResult(step, *pair, _confidence(number)))
    return fitted, runs


def _fit_step(
    collector: Collector,
    step: PolicyStep,
    sample: Sample,
    attempts: Sequence[Attempt | Incomplete],
    signals: Sequence[Signal],
    target: Target,
    rng: np.random.Generator,
) -> tuple[PolicyStep, Floats]:
    """With its out-of-fold confidences: one number, if nearly all its answers fare alike."""
    labels = collector.labels(attempts)
    failures = [label for label in labels if isinstance(label, Missing) and label != UNLABELLED]
    if failures and len(labels) - len(failures) < _LEAST_ANSWERS:
        raise InputError(
            f"only {len(labels) - len(failures)} of {len(labels)} rows got a graded answer. "
            f"In the first without one, {failures[0].reason}."
        )
    if rarer_kind(labels, sample.groups) >= _LEAST_OF_EACH:
        allowed = available(signals, step.setup, False)[0]
        own = Fitter(collector, sample, attempts, allowed, target, rng).final()
        return replace(step, scorer=own.scorer, probes=own.probes), own.confidence
    right, wrong = labels.count(True), labels.count(False) + labels.count(UNLABELLED)
    stage = Stage({}, math.log((right + 1) / (wrong + 1)), Temperature(1.0))
    whole = [isinstance(one, Attempt) for one in attempts]
    return replace(step, scorer=Scorer(stage), probes={}), np.where(
        whole, sigmoid(stage.bias), np.nan
    )


def _confidence(number: float) -> float | Missing:
    return Missing("unscored") if math.isnan(number) else float(number)


def _route(collector: Collector, runs: Sequence[list[StepResult]], first: Fit) -> None:
    """Take back the answers that the first step would not have asked for."""
    asked = {i: one for i, run in enumerate(runs) if isinstance(one := run[0].attempt, Attempt)}
    if head := collector.setup.ik_signal:
        p_ik = collector.measure(SIGNALS[head], list(asked.values()))
    else:
        p_ik = list(map(_confidence, sigmoid(first.features[P_IK.name][list(asked)])))
    for index, number in zip(asked, p_ik, strict=True):
        _take_back(runs[index], routed_past(runs[index][0].step.rule, number))


def _take_back(run: list[StepResult], skipped: Incomplete | None) -> None:
    if skipped:
        run[0] = replace(run[0], attempt=skipped, confidence=skipped)


def _route_by_gain(
    collector: Collector,
    seconds: Sequence[Attempt | Incomplete],
    sample: Sample,
    runs: Sequence[list[StepResult]],
    rng: np.random.Generator,
) -> Linear:
    """Learn the gain from both steps' answers, and take back those that it would have skipped."""
    firsts = [run[0] for run in runs]
    step = firsts[0].step
    assert step.router
    jobs = (step.router.embedding(step.setup, one.row) for one in firsts)
    vectors = np.array(collector.run(jobs, len(runs), "Embedding"))
    before = collector.labels([one.attempt for one in firsts])
    after = collector.labels(seconds)
    known = np.array(
        [isinstance(a, bool) and isinstance(b, bool) for a, b in zip(before, after, strict=True)]
    )
    groups = np.unique(sample.groups[known], return_inverse=True)[1]
    if (count := len(set(groups))) < _LEAST_ANSWERS:
        raise InputError(
            f"skip_from_gain learns from questions with a graded answer from both steps, and only "
            f"{count} have one. Give questions with references, and check that step 2 answers."
        )
    gains = np.array([(b is True) - (a is True) for a, b in zip(before, after, strict=True)], float)
    folds = rng.permutation(count)[groups] % _FOLDS
    probe, held_out = fit_ridge(vectors[known], gains[known], folds)
    expected = probe(vectors)
    expected[known] = held_out
    for run, gain in zip(runs, expected.tolist(), strict=True):
        _take_back(run, passed_on(step.rule, gain))
    return probe
