"""Putting a model and a profile together."""

import os
from collections.abc import Iterable
from pathlib import Path

from ptrue.errors import InputError
from ptrue.guard.gate import Gate
from ptrue.guard.guard import Guard
from ptrue.guard.profile import Profile, read_profile
from ptrue.guard.tasks import with_options
from ptrue.models.opening import DEFAULT_MODEL, open_model
from ptrue.signals.catalogue import find_signals
from ptrue.signals.signal import ProbeSignal
from ptrue.signals.task import SHORT_ANSWERS

SHIPPED_PROFILE = Path(__file__).with_name("default.ptrue")


def load(
    profile: Profile | str | os.PathLike[str] | None = None,
    *,
    model: str | os.PathLike[str] | None = None,
    threshold: float | None = None,
    signals: str | Iterable[str] | None = None,
    system: str | None = None,
    prompt_file: str | os.PathLike[str] | None = None,
    max_tokens: int | None = None,
    seed: int = 0,
    device: str | None = None,
    precision: str | None = None,
    low_memory: bool = False,
) -> Guard:
    """A guard for a profile, for the default model and its shipped profile, or for a bare model.

    A bare model's confidence is plain P(True), uncalibrated. With a profile, `model` may point to
    another copy of the same weights, and a different model is refused. `threshold` gates by hand,
    uncertified. Weights load at the first question.
    """
    if threshold is not None and not 0 <= threshold <= 1:
        raise InputError(f"The threshold is {threshold}. Give a probability from 0 to 1.")
    allowed = None if signals is None else find_signals(signals)
    name = None if model is None else os.fspath(model)
    if profile is None and name in (None, DEFAULT_MODEL):
        profile = SHIPPED_PROFILE
    if profile is not None and not isinstance(profile, Profile):
        profile = read_profile(profile)
    terms = profile._terms if profile else None
    task = with_options(
        terms.task if terms else SHORT_ANSWERS, system, prompt_file, max_tokens, seed
    )

    revision = None
    if terms:
        precision = precision or terms.precision
        if name in (None, terms.model.name):
            name, revision = terms.model.name, terms.model.revision
    assert name is not None
    backend = open_model(
        name, revision=revision, device=device, precision=precision, low_memory=low_memory
    )
    if terms and backend.identity.fingerprint != terms.model.fingerprint:
        found = "whose files have changed since" if name == terms.model.name else f"not {name}"
        raise InputError(
            f"This profile was calibrated for {terms.model.name}, {found}, so its numbers would "
            "mean nothing. Use the original model, or run `ptrue calibrate` on this one."
        )
    gate = Gate(task, backend.precision, profile, allowed, threshold)
    if not gate.applied:
        _check_raw(gate)
    return Guard(backend, gate)


def _check_raw(gate: Gate) -> None:
    signal = gate.raw_signal
    if signal.scale not in ("probability", "share") or (
        isinstance(signal, ProbeSignal) and signal.name not in gate.probes
    ):
        raise InputError(
            f"{signal.name} is not a confidence until it is calibrated. Name p_true first, "
            f"or make a profile with `ptrue calibrate --signals {signal.name}`."
        )
