"""From a file of questions to a profile."""

import logging
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from ptrue.data.cells import at
from ptrue.data.questions import load_rows
from ptrue.data.records import Row
from ptrue.data.split import group_ids, split_rows
from ptrue.data.tables import Source
from ptrue.errors import InputError
from ptrue.grading.match import grade
from ptrue.guard import run_folder
from ptrue.guard.bench import Bench, answer_only
from ptrue.guard.findings import Findings
from ptrue.guard.fitting import Example, Target, fit
from ptrue.guard.profile import AnswerSource, Profile, Terms, system_digest
from ptrue.guard.tasks import check_fit, with_options
from ptrue.models.opening import DEFAULT_MODEL, open_model
from ptrue.models.protocol import Missing
from ptrue.runs.store import Store
from ptrue.signals.catalogue import SIGNALS, find_signals
from ptrue.signals.signal import Attempt
from ptrue.signals.task import SHORT_ANSWERS
from ptrue.stats.arrays import require_fraction
from ptrue.stats.certify import certify, rows_needed

LEAST_QUESTIONS = 40
_LEAST_OF_EACH = 3  # Right and wrong answers among the fitting rows.

_log = logging.getLogger("ptrue")


def calibrate(
    data: Source,
    *,
    model: str | os.PathLike[str] | None = None,
    risk: float = 0.1,
    delta: float = 0.1,
    signals: str | Iterable[str] | None = None,
    budget: float | None = None,
    system: str | None = None,
    prompt_file: str | os.PathLike[str] | None = None,
    max_tokens: int | None = None,
    columns: Mapping[str, str] | None = None,
    limit: int | None = None,
    seed: int = 0,
    description: str | None = None,
    data_dir: str | os.PathLike[str] | None = None,
    run_dir: str | os.PathLike[str] | None = None,
    device: str | None = None,
    precision: str | None = None,
    low_memory: bool = False,
    progress: bool = True,
) -> Profile:
    """Find which signals work for `model` on `data`, calibrate them, and certify a threshold.

    With probability 1 - `delta`, at most `risk` of the answers that the profile accepts are wrong,
    on questions drawn like these. `data` is a file, a benchmark's name or a list of dictionaries.
    `budget` caps the mean cost of signals, as a multiple of answering alone. `description` says
    what kind of questions these are, for the profile to repeat. `run_dir` receives every row's
    answer and label. Replies are stored as they come, so calling again resumes.
    """
    require_fraction(risk, "risk")
    require_fraction(delta, "delta")
    if budget is not None and not budget >= 0:
        raise InputError(f"budget is {budget}. Give a multiple of the cost of answering, from 0.")
    allowed = find_signals(SIGNALS if signals is None else signals)
    task = with_options(SHORT_ANSWERS, system, prompt_file, max_tokens, seed)
    if run_dir is not None:
        run_folder.check(Path(run_dir))
    folder = None if data_dir is None else Path(data_dir)
    listed, table = load_rows(
        data, columns=columns, limit=limit, data_dir=folder, purpose="calibrate"
    )
    rows = [row for row in listed if row.references or row.correct is not None]
    rng = np.random.default_rng(seed)
    groups, split = group_ids(rows), split_rows(rows, rng)
    _check_rows(rows, len(set(groups)), len(split.certify), risk, delta)

    backend = open_model(
        os.fspath(model or DEFAULT_MODEL), device=device, precision=precision, low_memory=low_memory
    )
    check_fit(backend, task, rows)
    with closing(Store()) as store:
        bench = Bench(backend, store, task, progress)
        attempts = bench.answer(rows, "Answering")
        examples = {
            index: Example(attempt, _label(attempt.row, attempt.answer), groups[index])
            for index, attempt in enumerate(attempts)
            if isinstance(attempt, Attempt)
        }
        failures = [attempt for attempt in attempts if isinstance(attempt, Missing)]
        fitting = [examples[index] for index in split.fit if index in examples]
        held_out = [index for index in split.certify if index in examples]
        _check_labels(fitting, [examples[index] for index in held_out], failures)
        fitted = fit(bench, fitting, allowed, Target(risk, delta, budget, len(held_out)), rng)

        judged = [examples[index].attempt for index in held_out]
        jobs = (fitted.scorer.score(attempt, fitted.probes) for attempt in judged)
        scores = dict(zip(held_out, bench.run(jobs, len(judged), "Certifying"), strict=True))
        answer_tokens = bench.tokens([answer_only(attempt) for attempt in judged])
        extra_cost = max(0, bench.tokens(judged) - answer_tokens) / max(1, answer_tokens)

    confidence = {i: score for i, (score, _) in scores.items() if not isinstance(score, Missing)}
    unscored = [*failures, *(score for score, _ in scores.values() if isinstance(score, Missing))]
    correct = [examples[index].correct for index in confidence]
    certificate = certify(fitted.plan, list(confidence.values()), correct)
    terms = Terms(
        model=backend.identity,
        precision=backend.precision,
        task=task,
        system_prompts=tuple(sorted({system_digest(task.prompt(row)) for row in rows})),
        answers=_answer_source(rows),
        description=description or f"{len(rows):,} questions from {table.name}",
        risk=float(risk),
        delta=float(delta),
        threshold=certificate.threshold,
    )
    findings = Findings(
        fit_rows=len(fitting),
        certify_rows=len(split.certify),
        unlabelled=len(listed) - len(rows),
        unscored=len(unscored),
        unscored_reason=unscored[0].reason if unscored else None,
        accepted=certificate.accepted,
        wrong=certificate.wrong,
        answer_tokens=answer_tokens,
        extra_cost=extra_cost,
        signals=fitted.metrics,
        cost_curve=fitted.cost_curve,
        confidence=tuple(confidence.values()),
        correct=tuple(correct),
    )
    profile = Profile(terms, fitted.scorer, findings, fitted.probes)
    if run_dir is not None:
        records = run_folder.records(rows, attempts, examples, split, scores)
        run_folder.write(Path(run_dir), profile, records)
    return profile


def _label(row: Row, answer: str) -> bool:
    if row.correct is not None:
        return row.correct
    with at(row.where):
        return grade(answer, row.references, question=row.question)


def _answer_source(rows: Sequence[Row]) -> AnswerSource:
    given = sum(row.answer is not None for row in rows)
    return "generated" if given == 0 else "given" if given == len(rows) else "mixed"


def _check_rows(
    rows: Sequence[Row], questions: int, certifying: int, risk: float, delta: float
) -> None:
    """Say what can be known to be wrong before the model has cost anything."""
    if questions < LEAST_QUESTIONS:
        raise InputError(
            f"Too few rows: there are {questions} different questions with a reference or a label, "
            f"and calibrating needs {LEAST_QUESTIONS}. Add more: a few hundred give a calibrated "
            "number, and about a thousand a guarantee."
        )
    labels = [_label(row, row.answer or "") for row in rows]  # Also finds unusable references.
    if _answer_source(rows) == "given":
        _require_both(labels, 1, "answers")
    needed = rows_needed(risk, delta)
    if certifying < 4 * needed:
        outlook = (
            "No threshold can qualify"
            if certifying < needed
            else f"That is {needed / certifying:.0%} of them"
        )
        _log.warning(
            f"Few rows for a risk of {risk:g}: of the {certifying} that certify, at least {needed} "
            f"must be accepted with none wrong. {outlook}; the confidences will still be "
            f"calibrated. Use {math.ceil(needed / 5) * 100:,} questions or more, or a higher risk."
        )


def _check_labels(
    fitting: Sequence[Example], held_out: Sequence[Example], failures: Sequence[Missing]
) -> None:
    if len(fitting) + len(held_out) < LEAST_QUESTIONS and failures:
        raise InputError(
            f"Too few rows are left: {len(failures)} have no whole answer. "
            f"In the first, {failures[0].reason}."
        )
    _require_both([example.correct for example in (*fitting, *held_out)], 1, "answers")
    one_per_group = {example.group: example.correct for example in fitting}
    _require_both(list(one_per_group.values()), _LEAST_OF_EACH, "answers used for fitting")
    _require_both([example.correct for example in held_out], 1, "held-out answers")


def _require_both(labels: Sequence[bool], least: int, noun: str) -> None:
    right, wrong = sum(labels), len(labels) - sum(labels)
    if min(right, wrong) >= least:
        return
    common, rare = ("right", "wrong") if right > wrong else ("wrong", "right")
    cause = (
        f"Only {min(right, wrong)} of the {len(labels)} {noun} are {rare}"
        if right and wrong
        else f"All {len(labels)} {noun} are {common}"
    )
    remedy = (
        "Add harder questions, or more of them."
        if common == "right"
        else "Check the references and the prompt, add easier questions, or use a stronger model."
    )
    raise InputError(f"{cause}, so there is too little to tell the two apart by. {remedy}")
