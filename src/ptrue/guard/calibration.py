"""From a file of questions to a profile."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ptrue.data.questions import load_rows
from ptrue.data.split import group_ids, split_groups
from ptrue.data.tables import Source
from ptrue.errors import InputError
from ptrue.guard import run_folder
from ptrue.guard.assembly import assemble, open_judge
from ptrue.guard.availability import available, default_signals
from ptrue.guard.bench import Bench
from ptrue.guard.certifying import run_trial
from ptrue.guard.estimate import estimate
from ptrue.guard.fitting import Example, Target, fit
from ptrue.guard.ladder import Rung, Try
from ptrue.guard.ladder_fitting import fit_ladder
from ptrue.guard.policy import Policy, PolicySource, Rule, read_policy
from ptrue.guard.profile import Profile, RungTerms, Terms, system_digest
from ptrue.guard.roster import Roster, model_name
from ptrue.guard.scorer import RawScorer, Scorer
from ptrue.guard.sufficiency import answer_source, check_labels, check_rows, label
from ptrue.guard.tasks import check_fit, logged_task, with_options
from ptrue.models.opening import DEFAULT_MODEL
from ptrue.models.protocol import Missing, is_served
from ptrue.models.server import CONCURRENCY, TIMEOUT
from ptrue.runs.progress import announce
from ptrue.runs.store import Store
from ptrue.signals.catalogue import find_signals
from ptrue.signals.probes import P_IK
from ptrue.signals.signal import Attempt, Setup, Signal
from ptrue.signals.task import SHORT_ANSWERS
from ptrue.stats.arrays import require_fraction

_UNFITTED = RawScorer((), "it is yet to be fitted")


def calibrate(
    data: Source,
    *,
    model: str | os.PathLike[str] | None = None,
    base_url: str | None = None,
    api_key: str | None = None,
    judge: str | os.PathLike[str] | None = None,
    judge_base_url: str | None = None,
    policy: PolicySource | None = None,
    risk: float = 0.1,
    delta: float = 0.1,
    signals: str | Iterable[str] | None = None,
    budget: float | None = None,
    system: str | None = None,
    prompt_file: str | os.PathLike[str] | None = None,
    max_tokens: int | None = None,
    extra_body: Mapping[str, Any] | None = None,
    own_answers: bool = False,
    columns: Mapping[str, str] | None = None,
    limit: int | None = None,
    seed: int = 0,
    description: str | None = None,
    data_dir: str | os.PathLike[str] | None = None,
    run_dir: str | os.PathLike[str] | None = None,
    prices: Mapping[str, tuple[float, float]] | None = None,
    max_cost: float | None = None,
    concurrency: int = CONCURRENCY,
    timeout: float = TIMEOUT,
    device: str | None = None,
    precision: str | None = None,
    low_memory: bool = False,
    progress: bool = True,
) -> Profile:
    """Find which signals work for `model` on `data`, calibrate them, and certify a threshold.

    With probability 1 - `delta`, at most `risk` of the answers that the profile accepts are wrong,
    on questions drawn like these; under a `policy`, that holds for all its steps together. `data`
    is a file, a benchmark's name or a list of dictionaries. `budget` caps the mean cost of signals,
    as a multiple of answering alone. `description` says what kind of questions these are, for the
    profile to repeat. `run_dir` receives every row's answer and label. Replies are stored as they
    come, so calling again resumes.
    """
    require_fraction(risk, "risk")
    require_fraction(delta, "delta")
    if budget is not None and not budget >= 0:
        raise InputError(f"budget is {budget}. Give a multiple of the cost of answering, from 0.")
    if max_cost is not None and not max_cost >= 0:
        raise InputError(f"max_cost is {max_cost}. Give an amount from 0.")
    named = None if signals is None else find_signals(signals)
    ladder = Policy() if policy is None else read_policy(policy)
    prompt = (system, prompt_file, max_tokens, extra_body, seed)
    task = with_options(SHORT_ANSWERS, *prompt)
    if run_dir is not None:
        run_folder.check(Path(run_dir))
    folder = None if data_dir is None else Path(data_dir)
    listed, table = load_rows(
        data, columns=columns, limit=limit, data_dir=folder, purpose="calibrate"
    )
    rows = [row for row in listed if row.references or row.correct is not None]
    rng = np.random.default_rng(seed)
    split = split_groups(groups := group_ids(rows), rng)
    check_rows(rows, len(set(groups)), len(split.certify), risk, delta)
    source = answer_source(rows)
    _check_policy(ladder, given=source != "generated")
    if source == "given" and (base_url is not None or own_answers):
        task = with_options(logged_task(rows), *prompt)

    options = {"concurrency": concurrency, "timeout": timeout, "device": device}
    roster = Roster(api_key, prices or {}, precision, options | {"low_memory": low_memory})
    backend = roster.main(model_name(model, base_url, DEFAULT_MODEL), base_url)
    second = open_judge(roster, judge, judge_base_url, None)
    setup = Setup(task, backend, second or backend)
    rungs: Sequence[Rung] = assemble(Rung(Rule(), setup, _UNFITTED), ladder, roster)[0]
    roster.check_prices()
    check_fit(setup, rows)
    wanted = named or default_signals(rows)
    if any(map(is_served, roster.models)):
        expected = estimate(rungs, rows, wanted)
        if progress:
            announce(str(expected))
        if max_cost is not None:
            expected.require_within(max_cost)
    allowed, note = available(wanted, setup, given=source != "generated")
    _check_routing(rungs[0], allowed)

    with closing(Store()) as store:
        bench = Bench(setup, store, progress)
        attempts = bench.answer(rows, "Answering")
        examples = {
            index: Example(attempt, label(attempt.row, attempt.answer), groups[index])
            for index, attempt in enumerate(attempts)
            if isinstance(attempt, Attempt)
        }
        fitting = [examples[index] for index in split.fit if index in examples]
        held_out = [examples[index] for index in split.certify if index in examples]
        check_labels(fitting, held_out, [one for one in attempts if isinstance(one, Missing)])
        target = Target(risk, delta, budget, len(held_out))
        fitted = fit(bench, fitting, allowed, target, rng)
        rungs = [replace(rungs[0], scorer=fitted.scorer, probes=fitted.probes), *rungs[1:]]
        plan = fitted.plan
        if len(rungs) > 1 or rungs[0].rule.min_p_ik:
            climbs = [[Try(rungs[0], rows[i], attempts[i], Missing("unscored"))] for i in split.fit]
            target = replace(target, certify_rows=len(split.certify))
            related = [groups[index] for index in split.fit]
            rungs, plan = fit_ladder(bench, rungs, fitted, climbs, related, wanted, target, rng)
        trial = run_trial(bench, rungs, [rows[index] for index in split.certify], plan)

    certifying = set(split.certify)
    failures = [a for i, a in enumerate(attempts) if isinstance(a, Missing) and i not in certifying]
    findings = replace(
        trial.findings(bench, rungs, fitted, failures),
        unlabelled=len(listed) - len(rows),
        notes=(note,) if note else (),
    )
    terms = Terms(
        model=backend.identity,
        precision=backend.precision,
        task=task,
        system_prompts=tuple(sorted({system_digest(task.prompt(row)) for row in rows})),
        answers=source,
        description=description or f"{len(rows):,} questions from {table.name}",
        risk=float(risk),
        delta=float(delta),
        threshold=trial.certificate.threshold,
        own_answers=bool(own_answers) and source != "generated",
        judge=None if setup.judge is backend else setup.judge.identity,
        judge_precision=None if setup.judge is backend else setup.judge.precision,
        first_rule=rungs[0].rule,
        ladder=tuple(map(_rung_terms, rungs[1:])),
        ending=ladder.ending,
    )
    profile = Profile(terms, fitted.scorer, findings, tuple(dict(rung.probes) for rung in rungs))
    if run_dir is not None:
        finals = dict(zip(split.certify, trial.finals, strict=True))
        run_folder.write(Path(run_dir), profile, run_folder.records(rows, attempts, split, finals))
    return profile


def _rung_terms(rung: Rung) -> RungTerms:
    model = rung.setup.model
    assert isinstance(rung.scorer, Scorer)
    return RungTerms(rung.rule, model.identity, model.precision, rung.setup.task, rung.scorer)


def _check_policy(policy: Policy, given: bool) -> None:
    if given and (len(policy.orders) > 1 or policy.orders[0].rule.min_p_ik):
        raise InputError(
            "This policy writes new answers, but these rows bring their own, which are never "
            "replaced. Give questions with references, or keep only a review or abstain step."
        )


def _check_routing(first: Rung, signals: Sequence[Signal]) -> None:
    if first.rule.min_p_ik and P_IK not in signals:
        raise InputError(
            "min_p_ik needs the signal p_ik, a probe on a local model. "
            "Allow that signal, or remove min_p_ik."
        )
