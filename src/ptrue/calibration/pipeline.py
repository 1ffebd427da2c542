"""The paid part of a calibration: answer, grade, fit on half the rows, and certify on the rest."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ptrue.calibration import run_folder
from ptrue.calibration.certify import Trial, outcomes_of, run_trial
from ptrue.calibration.collect import UNLABELLED, Collector
from ptrue.calibration.fit import Fit, Fitter, affordable
from ptrue.calibration.paid import allowance_share, is_paid
from ptrue.calibration.sampling import Sample
from ptrue.calibration.steps import fit_steps
from ptrue.calibration.sufficiency import answer_source, check_labels, check_routing
from ptrue.data.split import Split
from ptrue.models.protocol import Missing
from ptrue.policy.run import PolicyStep, StepResult
from ptrue.profiles.stats import CalibrationStats
from ptrue.signals.availability import available
from ptrue.signals.catalogue import SIGNALS
from ptrue.signals.signal import Signal
from ptrue.stats.familiarity import Familiarity
from ptrue.stats.fitting import Target

_UNFINISHED = "No paid signal had been tried yet. Run the same calibration again to finish it."


@dataclass(frozen=True)
class Learned:
    steps: list[PolicyStep]
    threshold: float | None
    stats: CalibrationStats
    familiarity: Familiarity | None
    records: Iterator[dict[str, Any]]
    """The rows of a run folder."""


def learn(
    collector: Collector,
    steps: Sequence[PolicyStep],
    signals: Sequence[Signal],
    sample: Sample,
    split: Split,
    target: Target,
    rng: np.random.Generator,
    meanwhile: Callable[[Learned], None] | None = None,
) -> Learned:
    """`meanwhile` is given what the free signals achieve, before any paid one is tried.

    Its test on the certifying rows has no say in what follows, so each result keeps its promise.
    """
    rows = sample.rows
    allowed, note = available(signals, collector.setup, given=answer_source(rows) != "generated")
    for step in steps[1:]:  # So that a server that is down is found before anything is paid for.
        available(signals, step.setup, given=False)
    check_routing(steps[0].rule, collector.setup, allowed)
    ahead = allowance_share(len(rows)) * any(map(is_paid, affordable(allowed, target)))
    attempts = collector.answer(rows, "Answering", ahead)
    labels = collector.labels(attempts)
    check_labels(labels, sample.groups, split)

    fitting, answers = sample.among(split.fit), [attempts[index] for index in split.fit]
    firsts = [StepResult(steps[0], *pair, Missing("")) for pair in zip(rows, attempts, strict=True)]
    seen, unseen = ([firsts[index].seen for index in part] for part in (split.fit, split.certify))
    familiarity = Familiarity.fit(seen, unseen)
    familiar = [not (familiarity and familiarity.is_unfamiliar(*one)) for one in unseen]
    failures = [x for i in split.fit if isinstance(x := labels[i], Missing) and x != UNLABELLED]
    fit_rows = sum(isinstance(labels[index], bool) for index in split.fit)

    def tested(first: Fit) -> tuple[list[PolicyStep], Trial]:
        fitted, runs = fit_steps(collector, steps, fitting, answers, first, signals, target, rng)
        expected = outcomes_of(collector, runs, fitting.draws)
        return fitted, run_trial(collector, fitted, sample, split, expected, target, familiar)

    def learned(first: Fit, fitted: list[PolicyStep], trial: Trial, *more: str) -> Learned:
        finals = dict(zip(split.certify, trial.finals, strict=True))
        stats = trial.stats(collector, fitted, first, fit_rows, failures)
        notes = (*stats.notes, *filter(None, [note]), *more)
        # Under a policy, a certifying row's answer may be a later step's.
        kept = [finals.get(index, one).attempt for index, one in enumerate(firsts)]
        return Learned(
            fitted,
            trial.certificates[None].threshold,
            replace(stats, notes=notes, largest=sample.draws.largest),
            familiarity,
            run_folder.records(rows, kept, collector.labels(kept), finals),
        )

    fitter, found = Fitter(collector, fitting, answers, allowed, target, rng), None
    # A policy's later steps would be paid for twice, as the first decides which rows reach them.
    if meanwhile and len(steps) == 1 and (early := fitter.early()):
        meanwhile(learned(early, *(found := tested(early)), _UNFINISHED))
    final = fitter.final()
    if not found or any(is_paid(SIGNALS[name]) for name in final.scorer.signals):
        found = tested(final)
    return learned(final, *found)
