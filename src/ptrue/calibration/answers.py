"""From a file of questions to a profile."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ptrue.calibration import run_folder, sufficiency
from ptrue.calibration.collect import Collector
from ptrue.calibration.cost import estimate
from ptrue.calibration.grader_choice import choose_grader
from ptrue.calibration.head_choice import choose_heads, is_for_judge
from ptrue.calibration.pipeline import Learned, learn
from ptrue.calibration.sampling import Sample, require_untrained
from ptrue.calibration.sufficiency import answer_source, cautions, has_long_answers
from ptrue.calibration.traffic import read_traffic
from ptrue.data.benchmarks import grader_of
from ptrue.data.records import Row
from ptrue.data.split import question_digest
from ptrue.data.tables import Source
from ptrue.errors import InputError
from ptrue.grading.catalogue import JUDGE, find_grader
from ptrue.grading.grader import GradingFunction
from ptrue.models.lineage import require_unseen
from ptrue.models.opening import DEFAULT_MODEL, precision_for_new_profile
from ptrue.models.pool import JUDGE_KEY, ModelOptions, ModelPool, model_name
from ptrue.models.protocol import ANY_MODEL, is_served
from ptrue.models.server import CONCURRENCY, TIMEOUT
from ptrue.observer.observer import Observer, ObserverHeads
from ptrue.observer.sources import has_sources
from ptrue.policy.run import PolicyStep
from ptrue.policy.spec import Policy, PolicySource, Rule, read_policy
from ptrue.profiles.assembly import assemble, open_judge
from ptrue.profiles.heads import HeadSource, open_heads, read_heads
from ptrue.profiles.observers import ObserverSource, read_observer, shipped_heads
from ptrue.profiles.profile import Profile, ProfileSpec, StepSpec, StoredProfile
from ptrue.profiles.prompts import learn_prompts
from ptrue.runs.progress import announce
from ptrue.runs.store import Store
from ptrue.signals.availability import default_signals
from ptrue.signals.catalogue import SIGNALS, find_signals
from ptrue.signals.observed import as_seen, observe
from ptrue.signals.scorer import RawScorer, Scorer
from ptrue.signals.signal import Setup, Signal
from ptrue.signals.suite_tasks import default_task
from ptrue.signals.task import AS_SENT, SELF_SCORING
from ptrue.signals.task_options import PromptOptions, check_fit, logged_task
from ptrue.stats.arrays import require_fraction
from ptrue.stats.fitting import Target

_UNFITTED = RawScorer((), "it is yet to be fitted")


def calibrate(
    data: Source,
    *,
    model: str | os.PathLike[str] | None = None,
    base_url: str | None = None,
    api_key: str | None = None,
    judge: str | os.PathLike[str] | None = None,
    judge_base_url: str | None = None,
    panel: Sequence[str] = (),
    head: HeadSource = None,
    observer: ObserverSource | None = None,
    policy: PolicySource | None = None,
    risk: float = 0.1,
    delta: float = 0.1,
    signals: str | Iterable[str] | None = None,
    budget: float | None = None,
    system: str | None = None,
    prompt_file: str | os.PathLike[str] | None = None,
    max_tokens: int | None = None,
    extra_body: Mapping[str, Any] | None = None,
    grader: str | GradingFunction | None = None,
    by: str | None = None,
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
    ray: str | None = None,
    progress: bool = True,
) -> Profile:
    """Find which signals work for `model` on `data`, calibrate them, and certify a threshold.

    With probability 1 - `delta`, at most `risk` of the answers that the profile accepts are wrong,
    on traffic drawn like these rows, where a question counts as often as it is asked. Under a
    `policy`, that holds for all its steps together. `data` is a file, a benchmark's name or a list
    of dictionaries. `budget` caps the mean cost of signals, as a multiple of answering alone.
    `description` says what kind of questions these are, for the profile to repeat. `run_dir`
    receives every row's answer and label, and a profile from the free signals before any paid one
    is tried. `grader` decides right and wrong where a row has no
    label. `by` names a column whose groups each get a threshold too. `head` is the folder of a
    trained head, or several, for the model or the judge. A model that has a shipped profile starts
    from that profile's head. If every row has sources, an observer's score is a signal too:
    `observer` names another than the shipped one. Replies are stored as they come, so calling
    again resumes.
    """
    require_fraction(risk, "risk")
    require_fraction(delta, "delta")
    if budget is not None and not budget >= 0:
        raise InputError(f"budget is {budget}. Give a multiple of the cost of answering, from 0.")
    if max_cost is not None and not max_cost >= 0:
        raise InputError(f"max_cost is {max_cost}. Give an amount from 0.")
    named = None if signals is None else find_signals(signals)
    plan = Policy() if policy is None else read_policy(policy)
    prompt = PromptOptions(system, prompt_file, max_tokens, extra_body, seed)
    saved = read_heads(head)
    given = [one.head for one in saved]
    pair = os.fspath(judge or ""), os.fspath(model or "")
    trained = next((one.spec for one in given if not is_for_judge(one, *pair)), None)
    folder, grader = None if data_dir is None else Path(data_dir), grader or grader_of(data)
    task = prompt.over(trained.task if trained else default_task(data, folder))
    if run_dir is not None:
        run_folder.check(Path(run_dir))
    found = read_traffic(data, columns, limit, folder, by, own_answers or plan.writes)
    require_untrained(found.rows, heads=saved)
    sample, rng = Sample.of(found.rows), np.random.default_rng(seed)
    rows, split = sample.rows, sample.split(rng)
    target = Target(risk, delta, budget, len(split.certify), found.certifiable, bool(named))
    sufficiency.check_rows(sample, target)
    grader = grader or choose_grader(rows, has_judge=bool(judge or base_url), progress=progress)
    if grader != JUDGE:  # Before a model is downloaded.
        sufficiency.check_references(rows, marker := find_grader(grader))
    source = "given" if found.task else answer_source(rows)
    sufficiency.check_policy(plan, given=source != "generated" and not found.task)
    watcher = _observer(observer, named, [as_seen(row, task) for row in rows])
    # Given answers and the observer's signals call for no language model.
    alone = named is not None and all(observe([signal]) for signal in named)
    unnamed = not (model or base_url or judge or panel or saved or own_answers or found.task)
    observing = alone and unnamed and source == "given" and grader != JUDGE
    if observing:
        model, task = ANY_MODEL.name, prompt.over(AS_SENT)
    elif found.task or (source == "given" and (base_url is not None or own_answers)):
        task = prompt.over(found.task or logged_task(rows))

    options = ModelOptions(api_key, concurrency, timeout, device, precision, low_memory, ray)
    pool = ModelPool(options, prices or {}, task.fields)
    known = trained.model if trained and model is None else None
    author = found.author if found.served == (base_url is not None) else None
    chosen = known.name if known else model_name(model or author, base_url, DEFAULT_MODEL)
    usual = None if base_url or ray else precision_for_new_profile(chosen, device)
    backend = pool.main(chosen, base_url, known, usual)
    if not (trained or found.task) and backend.self_scoring:
        task = prompt.over(SELF_SCORING)
    own_answers = found.are_own(backend.name, task, own_answers or plan.writes)
    second = open_judge(pool, judge, judge_base_url, None) if judge or not panel else None
    names = [panel] if isinstance(panel, str) else panel
    members = tuple(pool.other(name, judge_base_url, JUDGE_KEY) for name in names)
    heads = open_heads(choose_heads(given, backend, second or backend, rows), backend, pool, second)
    opened = Observer.open(watcher, device, precision) if watcher else None
    setup = Setup(task, backend, second or backend, members, heads, opened, observing)
    steps: Sequence[PolicyStep] = assemble(PolicyStep(Rule(), setup, _UNFITTED), plan, pool)[0]
    # A profile carries only its own heads, so a step may not lean on another profile's.
    steps = [
        r
        if r.setup.heads is heads
        else replace(r, setup=replace(r.setup, heads={}, observer=opened))
        for r in steps
    ]
    pool.check_prices()
    require_untrained(rows, pool.models)
    check_fit(setup, rows)
    if opened and (observer or named):
        opened.reader.start()
    if grader == JUDGE:
        sufficiency.check_references(rows, marker := find_grader(grader, judge=setup.judge))
    for warning in (warnings := (*found.notes, *cautions(rows, marker))):
        logging.getLogger("ptrue").warning(warning)
    wanted = named or default_signals(rows, setup)
    contexts = {bool(row.context) for row in rows}
    if not named and has_long_answers(rows):
        wanted += find_signals(["weakest_claim", *["claim_support"] * all(contexts)])
    if any(map(is_served, pool.models)):
        expected = estimate(steps, rows, wanted, judge_grades=grader == JUDGE)
        if progress:
            announce(str(expected))
        if max_cost is not None:
            expected.require_within(max_cost)

    def profile_of(learned: Learned) -> Profile:
        steps, notes = learned.steps, (*warnings, *learned.stats.notes)
        stats = replace(learned.stats, unlabelled=found.unlabelled, notes=notes)
        system_prompts, pattern = learn_prompts(map(task.prompt, rows))
        spec = ProfileSpec(
            model=backend.identity,
            precision=backend.precision,
            task=task,
            system_prompts=system_prompts,
            answers=source,
            description=description or f"{len(rows):,} questions from {found.name}",
            risk=float(risk),
            delta=float(delta),
            threshold=learned.threshold,
            own_answers=own_answers and source != "generated",
            judge=None if setup.judge is backend else setup.judge.identity,
            judge_precision=None if setup.judge is backend else setup.judge.precision,
            panel=tuple(member.identity for member in members),
            observer_precision=opened.reader.precision if opened else "float32",
            own_tool_format=getattr(backend, "own_tool_format", False),
            panel_precision=members[0].precision if members else None,
            first_rule=steps[0].rule,
            ladder=tuple(map(_step_spec, steps[1:])),
            ending=plan.ending,
            grader=marker.name,
            by=by,
            group_thresholds={name: group.threshold for name, group in stats.groups.items()},
            population="traffic",
            contexts="all" if all(contexts) else "some" if any(contexts) else "none",
            prompt_pattern=pattern,
        )
        # An ik head stays for `p_ik`, unless it would tie the profile to a folder.
        used = {"ik_head", *(name for step in steps for name in step.scorer.signals)}
        if any("judge_head" in getattr(SIGNALS.get(name), "uses", ()) for name in used):
            used.add(setup.judge_head_name)
        routing = setup.ik_signal if steps[0].rule.min_p_ik else None
        carried = tuple(one.head for name, one in heads.items() if name in used or name == routing)
        probes = tuple(dict(step.probes) for step in steps)
        own = watcher if observe(map(SIGNALS.get, used)) else None
        stored = StoredProfile(
            spec, _step_spec(steps[0]).scorer, stats, probes, learned.familiarity, carried, own
        )
        return Profile(stored)

    def meanwhile(place: Path, learned: Learned) -> None:
        run_folder.write(place, profile_of(learned), learned.records)
        if progress:  # No figure is shown, so that nobody is led to pick the luckier of two tests.
            announce(
                f"A profile from the free signals is ready to use: {place / run_folder.PROFILE}. "
                "You can stop here, or wait to see whether a paid signal improves it."
            )

    with run_folder.claimed(run_dir), closing(Store()) as store:
        collector = Collector(setup, store, progress, marker)
        early = None if run_dir is None else partial(meanwhile, Path(run_dir))
        learned = learn(collector, steps, wanted, sample, split, target, rng, early)
        profile = profile_of(learned)
        if run_dir is not None:
            run_folder.write(Path(run_dir), profile, learned.records)
    return profile


def _observer(
    source: ObserverSource | None, named: Sequence[Signal] | None, rows: Sequence[Row]
) -> ObserverHeads | None:
    """The shipped one joins in unasked where it can, unless it was trained on these rows."""
    asked = source is not None or observe(named or ())
    if not asked and (named or not all(map(has_sources, rows))):
        return None
    if not any(map(has_sources, rows)):
        raise InputError("An observer needs sources, and no row has any. Add a 'context' column.")
    heads = shipped_heads() if source is None else read_observer(source)[0]
    if asked:
        remedy = "That would void the guarantee. Calibrate on other questions."
        require_unseen("The observer", heads.trained_on, rows, remedy)
    return heads if heads.trained_on.isdisjoint(map(question_digest, rows)) else None


def _step_spec(step: PolicyStep) -> StepSpec:
    assert isinstance(step.scorer, Scorer)
    model = step.setup.model
    return StepSpec(step.rule, model.identity, model.precision, step.setup.task, step.scorer)
