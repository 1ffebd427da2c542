"""Putting models, a profile and a policy together."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ptrue.errors import InputError
from ptrue.guard.engine import Engine
from ptrue.guard.gate import Gate, check_threshold
from ptrue.guard.guard import Guard
from ptrue.guard.scope import of_guard
from ptrue.models.opening import DEFAULT_MODEL
from ptrue.models.pool import ModelOptions, ModelPool, is_same, model_name
from ptrue.models.protocol import ANY_MODEL
from ptrue.models.server import CONCURRENCY, TIMEOUT
from ptrue.observer.observer import Observer, ObserverHeads
from ptrue.policy.gain import GAIN
from ptrue.policy.run import PolicyStep
from ptrue.policy.spec import Policy, PolicySource, Rule, read_policy
from ptrue.profiles.assembly import assemble, changed_model, open_judge, open_panel, stored_policy
from ptrue.profiles.heads import HeadSource, beside_profile, open_heads, read_heads
from ptrue.profiles.observers import ObserverSource, read_observer, shipped, shipped_heads
from ptrue.profiles.profile import DEFAULT, Profile, StoredProfile, read_profile
from ptrue.signals.availability import raw_scorer
from ptrue.signals.catalogue import SIGNALS, find_signals, require_added
from ptrue.signals.knowing import has_p_ik
from ptrue.signals.observed import GROUNDED, TOOL_USE, observe
from ptrue.signals.signal import ProbeSignal, Setup, Signal
from ptrue.signals.task import AS_SENT, SELF_SCORING, SHORT_ANSWERS
from ptrue.signals.task_options import PromptOptions


def load(
    profile: Profile | str | os.PathLike[str] | None = None,
    *,
    model: str | os.PathLike[str] | None = None,
    base_url: str | None = None,
    api_key: str | None = None,
    judge: str | os.PathLike[str] | None = None,
    judge_base_url: str | None = None,
    head: HeadSource = None,
    observer: ObserverSource | None = None,
    policy: PolicySource | None = None,
    threshold: float | None = None,
    signals: str | Iterable[str] | None = None,
    system: str | None = None,
    prompt_file: str | os.PathLike[str] | None = None,
    max_tokens: int | None = None,
    extra_body: Mapping[str, Any] | None = None,
    seed: int = 0,
    prices: Mapping[str, tuple[float, float]] | None = None,
    concurrency: int = CONCURRENCY,
    timeout: float = TIMEOUT,
    device: str | None = None,
    precision: str | None = None,
    low_memory: bool = False,
    ray: str | None = None,
) -> Guard:
    """A guard for a profile, for the default model and its shipped profile, or for a bare model.

    A bare model's confidence is plain P(True), uncalibrated. With a profile, `model` and `base_url`
    may point to another copy of the same model, and a different model is refused. `threshold` gates
    by hand, uncertified. `policy` replaces the profile's. Weights load at the first question.
    `head` is the folder of a trained head, or several. With no profile, a head gives the
    confidence, under the model and prompt that it was trained for.

    The shipped profile "smollm3" is for SmolLM3-3B, a stronger model than the default.
    The shipped profiles "grounded" and "tools" judge any model's answers with an observer, a small
    local model. `observer` names another: a trained one's folder, or a classifier or tagger.
    """
    check_threshold(threshold)
    allowed = None if signals is None else find_signals(signals)
    plan = None if policy is None else read_policy(policy)
    name = None if model is None else os.fspath(model)
    given = [saved.head for saved in read_heads(head)]
    plain = name in (None, DEFAULT_MODEL) and base_url is None and judge is None
    stored = None if profile is None else read_profile(profile)
    stored, watcher, observing = _observer_for(stored, observer, allowed)
    if observing:
        _refuse_beside_observer({"A judge": judge, "A head": head}, plan)
        allowed = allowed or (None if stored else [GROUNDED])
    elif profile is None and plain and not given:
        stored = read_profile(DEFAULT)
    spec = stored.spec if stored else None
    for scorer in stored.scorers if stored else ():
        require_added(scorer.signals)
    prompt = PromptOptions(system, prompt_file, max_tokens, extra_body, seed)
    origin = spec or (given[0].spec if given else None)
    task = prompt.over(origin.task if origin else AS_SENT if observing else SHORT_ANSWERS)

    options = ModelOptions(api_key, concurrency, timeout, device, precision, low_memory, ray)
    pool = ModelPool(options, prices or {}, task.fields)
    if observing:
        backend = pool.main(name or ANY_MODEL.name, base_url)
    elif origin:
        backend = pool.main(name or origin.model.name, base_url, origin.model, origin.precision)
    else:
        backend = pool.main(model_name(name, base_url, DEFAULT_MODEL), base_url)
        if backend.self_scoring:
            task = prompt.over(SELF_SCORING)
    if spec and not observing and not is_same(backend, spec.model):
        raise changed_model(spec.model, backend)
    second = open_judge(pool, judge, judge_base_url, spec)
    heads = open_heads(beside_profile(given, stored) if stored else given, backend, pool, second)
    panel = open_panel(pool, judge_base_url, stored)
    read_in = precision or (spec.observer_precision if spec else None)
    opened = Observer.open(watcher, device, read_in) if watcher else None
    setup = Setup(task, backend, second or backend, panel, heads, opened, observing)
    # A head that has seen the answer knows more of it, so it goes first.
    shown = [SIGNALS[h.spec.signal] for h in sorted(given, key=lambda h: h.spec.kind == "ik")]
    shown = allowed or shown

    probes = stored.probes[0] if stored else {}
    applied = stored if stored and _allows(allowed, stored) else None
    if applied:
        _check_judge(applied, setup)
        first = PolicyStep(Rule(), setup, applied.scorer, probes)
    else:
        _check_raw(allowed, probes)
        cause = "the profile's signals are left out" if stored else "there is no profile"
        cause = "no head was trained for this observer" if observing and not stored else cause
        first = PolicyStep(
            Rule(), setup, raw_scorer(setup, shown[0] if shown else None, cause), probes
        )
    own = plan is None and applied is not None
    plan = plan or (stored_policy(applied.spec) if applied else Policy())
    steps, fitted = assemble(first, plan, pool, applied, own)
    pool.check_prices()
    departures = tuple(of_guard(applied.spec, steps, fitted)) if applied else ()
    gate = Gate(steps, plan.ending, applied, fitted, departures, threshold)
    if policy is not None:
        _check_policy(gate)
    return Guard(Engine(gate, shown, task if origin else prompt.over(AS_SENT)))


def _observer_for(
    profile: StoredProfile | None, source: ObserverSource | None, signals: Sequence[Signal] | None
) -> tuple[StoredProfile | None, ObserverHeads | None, bool]:
    """The profile to use, any observer, and whether that observer judges alone."""
    alone = all(observe([signal]) for signal in signals or ())
    if profile and profile.spec.model == ANY_MODEL and not alone:
        raise InputError(
            "This profile has only an observer, whose signals are grounded and tool_use. "
            "Leave out the other signals, or the profile."
        )
    own = profile.observer if profile else None
    heads, trained = (own, None) if source is None else read_observer(source)
    if profile and heads and not (own and own.same_as(heads)):
        if profile.spec.population != "training_data":
            raise InputError(
                "This profile was not calibrated with that observer, so its numbers would mean "
                "nothing. Leave one of them out, or pass the observer to `ptrue calibrate`."
            )
        return trained, heads, True
    if profile:
        wanted = shipped_heads() if not heads and observe(signals or ()) else heads
        return profile, wanted, profile.spec.model == ANY_MODEL
    if heads is None and signals and observe(signals):
        trained = shipped("tools" if TOOL_USE in signals else "grounded")
        heads = trained.observer
    return trained if alone else None, heads, alone and heads is not None


def _refuse_beside_observer(options: Mapping[str, object], policy: Policy | None) -> None:
    given = {**options, "A policy with several steps": policy and policy.orders[1:]}
    if unused := [name for name, value in given.items() if value]:
        raise InputError(
            f"{unused[0]} cannot be used where an observer judges alone. Leave it out, or pass "
            "it to `ptrue calibrate`, which combines the observer with other signals."
        )


def _allows(signals: Sequence[Signal] | None, profile: StoredProfile) -> bool:
    return signals is None or {signal.name for signal in signals}.issuperset(profile.scorer.signals)


def _check_raw(signals: Sequence[Signal] | None, probes: Mapping[str, object]) -> None:
    """Without the profile's signals, the first one named is the confidence."""
    if not signals:
        return
    signal = signals[0]
    if signal.scale not in ("probability", "share") or (
        isinstance(signal, ProbeSignal) and signal.name not in probes
    ):
        raise InputError(
            f"{signal.name} is not a confidence until it is calibrated. Name p_true first, "
            f"or make a profile with `ptrue calibrate --signals {signal.name}`."
        )


def _check_judge(profile: StoredProfile, setup: Setup) -> None:
    spec = profile.spec
    known = spec.judge or spec.model
    if any(scorer.needs_judge for scorer in profile.scorers) and not is_same(setup.judge, known):
        raise changed_model(known, setup.judge)


def _check_policy(gate: Gate) -> None:
    first = gate.steps[0]
    if first.rule.min_p_ik and not has_p_ik(first.setup, first.probes):
        raise InputError(
            "min_p_ik needs P(IK), and this guard has none. Pass a head from `ptrue train ik`, "
            "calibrate a local model with p_ik among the signals, or remove min_p_ik."
        )
    if first.router and (GAIN not in first.probes or gate.fitted_steps < 2):
        raise InputError(
            "skip_from_gain needs the expected gain, which is learned for one pair of steps. "
            "Pass this policy to `ptrue calibrate`."
        )
    if gate.threshold is None and len(gate.steps) > 1 and not gate.profile:
        raise InputError(
            "A policy acts when confidence is under a threshold, and there is none. "
            "Pass the policy to `ptrue calibrate`, or set --threshold."
        )
