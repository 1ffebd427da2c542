"""From a policy to the steps that carry it out."""

import os
from dataclasses import replace

from ptrue.errors import InputError
from ptrue.models.opening import open_embedder
from ptrue.models.pool import JUDGE_KEY, ModelPool, is_same
from ptrue.models.protocol import Identity, Model, is_served
from ptrue.observer.observer import Observer
from ptrue.policy.gain import Router
from ptrue.policy.retrieval import open_search
from ptrue.policy.run import PolicyStep
from ptrue.policy.spec import Order, Policy
from ptrue.profiles.heads import open_heads
from ptrue.profiles.profile import ProfileSpec, StepSpec, StoredProfile, read_profile
from ptrue.signals.availability import raw_scorer
from ptrue.signals.catalogue import require_added
from ptrue.signals.head_features import EMBEDDER
from ptrue.signals.signal import Setup
from ptrue.signals.task import Task


def stored_policy(spec: ProfileSpec) -> Policy:
    rules = (spec.first_rule, *(step.rule for step in spec.ladder))
    return Policy(tuple(map(Order, rules)), spec.ending)


def assemble(
    first: PolicyStep,
    policy: Policy,
    pool: ModelPool,
    profile: StoredProfile | None = None,
    own: bool = False,
) -> tuple[tuple[PolicyStep, ...], int]:
    """The steps, and how many of them `profile` has calibrated. `own`: the policy is its own."""
    steps = [replace(first, rule=policy.orders[0].rule)]
    if steps[0].rule.skip_from_gain is not None:
        steps[0] = replace(
            steps[0], router=Router(open_embedder(EMBEDDER, device=pool.options.device))
        )
    spec = profile.spec if profile else None
    fitted = int(spec is not None)
    for index, order in enumerate(policy.orders[1:], 1):
        stored = spec.ladder[index - 1] if spec and index <= len(spec.ladder) else None
        step = replace(steps[-1], rule=order.rule, search=None, router=None)
        if order.rule.action == "retrieve":
            rule, search = open_search(order)
            step = replace(step, rule=rule, search=search)
        elif order.rule.action == "escalate":
            moved = not own or bool(spec and stored and _together(stored.model, spec.model))
            step = _escalation(order, first.setup, pool, stored, moved)
        if profile and stored and fitted == index and _matches(step, stored):
            task = first.setup.task if stored.task == profile.spec.task else stored.task
            setup = replace(step.setup, task=task)
            step = replace(step, setup=setup, scorer=stored.scorer, probes=profile.probes[index])
            fitted += 1
        elif own and stored:
            raise changed_model(stored.model, step.setup.model)
        steps.append(step)
    return tuple(steps), fitted


def open_judge(
    pool: ModelPool, judge: str | os.PathLike[str] | None, url: str | None, spec: ProfileSpec | None
) -> Model | None:
    """The judge that is named, or else the profile's. None leaves each model to judge itself."""
    name = os.fspath(judge) if judge else None
    known = spec.judge if spec else None
    if spec and known:
        beside = _together(known, spec.model) or name not in (None, known.name)
        return pool.other(name or known.name, url, JUDGE_KEY, known, spec.judge_precision, beside)
    if name is None and url is not None and not (spec and spec.panel):
        raise InputError("A judge's address is given, but no judge. Name it with --judge.")
    return pool.other(name, url, JUDGE_KEY) if name else None


def open_panel(
    pool: ModelPool, url: str | None, profile: StoredProfile | None
) -> tuple[Model, ...]:
    """The profile's further judges, if it uses them."""
    if not profile or not any("panel" in scorer.signals for scorer in profile.scorers):
        return ()
    spec, members = profile.spec, []
    for known in spec.panel:
        precision, beside = spec.panel_precision, _together(known, spec.model)
        members.append(pool.other(known.name, url, JUDGE_KEY, known, precision, beside))
        if not is_same(members[-1], known):
            raise changed_model(known, members[-1])
    return tuple(members)


def changed_model(known: Identity, model: Model) -> InputError:
    changed = model.name == known.name and not is_served(model) and not known.base_url
    other = model.name if model.name != known.name else "the model of that name run another way"
    found = "whose files have changed since" if changed else f"not {other}"
    return InputError(
        f"This profile was calibrated for {known.name}, {found}, so its numbers would "
        "mean nothing. Use the original model, or run `ptrue calibrate` on this one."
    )


def _escalation(
    order: Order, base: Setup, pool: ModelPool, stored: StepSpec | None, beside_main: bool
) -> PolicyStep:
    rule, task = order.rule, base.task
    known, precision = (stored.model, stored.precision) if stored else (None, None)
    fields = known.fields if known and rule.base_url in (None, known.base_url) else None
    profile = read_profile(order.profile) if order.profile else None
    if profile:
        spec = profile.spec
        require_added(profile.scorer.signals)
        known, precision, task, beside_main = spec.model, spec.precision, spec.task, False
        fields = task.fields
    name = rule.model or (known.name if known else "")
    model = pool.other(
        name, rule.base_url, order.api_key_env, known, precision, beside_main, fields
    )
    setup = _setup(task, model, base)
    rule = replace(rule, model=model.name, base_url=None)
    if profile is None:
        return PolicyStep(rule, setup, raw_scorer(setup, None, "the stronger model has no profile"))
    if not is_same(model, profile.spec.model):
        raise changed_model(profile.spec.model, model)
    if profile.spec.judge != (None if setup.judge is model else setup.judge.identity) and (
        profile.scorer.needs_judge
    ):
        raise InputError(
            f"{order.profile} was calibrated with another judge than this guard's. "
            "Escalate to its model instead, and calibrate the policy as a whole."
        )
    setup = replace(setup, heads=open_heads(profile.heads, model, pool, setup.judge))
    if profile.observer:
        opened = Observer.open(
            profile.observer, pool.options.device, profile.spec.observer_precision
        )
        setup = replace(setup, observer=opened)
    return PolicyStep(rule, setup, profile.scorer, profile.probes[0])


def _setup(task: Task, model: Model, base: Setup) -> Setup:
    judge = model if base.judge is base.model else base.judge
    return Setup(task, model, judge, base.panel, observer=base.observer)


def _together(one: Identity, other: Identity) -> bool:
    return one.base_url == other.base_url


def _matches(step: PolicyStep, stored: StepSpec) -> bool:
    return step.rule.same_as(stored.rule) and is_same(step.setup.model, stored.model)
