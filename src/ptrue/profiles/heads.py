"""Giving trained heads to a guard or a calibration, and refusing those that do not belong."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from ptrue.data.cells import show
from ptrue.errors import InputError
from ptrue.models.opening import open_embedder
from ptrue.models.pool import LOCAL, ModelPool, is_same
from ptrue.models.protocol import Model
from ptrue.profiles.head_folder import SavedHead, read_head
from ptrue.profiles.profile import DEFAULT, SHIPPED, StoredProfile, read_profile
from ptrue.signals.head_features import EMBEDDER, FeatureExtractor
from ptrue.signals.heads import Head, OpenHead

HeadSource: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None


def read_heads(source: HeadSource) -> list[SavedHead]:
    paths = source if isinstance(source, Iterable) and not isinstance(source, str) else [source]
    found: dict[str, SavedHead] = {}
    for path in () if source is None else paths:
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"The head is {show(path)}. Give the folder of a trained head.")
        saved = read_head(path)
        first = found.setdefault(name := saved.head.spec.signal, saved)
        if not first.head.same_as(saved.head):
            raise InputError(f"{first.folder} and {saved.folder} would both be {name}. Keep one.")
    return list(found.values())


def beside_profile(given: Sequence[Head], profile: StoredProfile) -> list[Head]:
    """The given heads, then the profile's. None may stand in for one that it was certified with."""
    own = {head.spec.signal: head for head in profile.heads}
    scored = {name for scorer in profile.scorers for name in scorer.signals}
    added = []
    for head in given:
        name = head.spec.signal
        if name in own and own[name].same_as(head):
            own[name] = head  # Its folder may have moved.
        elif name in scored or (head.spec.kind == "ik" and profile.spec.first_rule.min_p_ik):
            raise InputError(
                f"This profile was calibrated with another {name if name in scored else 'P(IK)'} "
                "than the given head. Leave the head out, or pass it to `ptrue calibrate`."
            )
        else:
            own.pop(name, None)
            added.append(head)
    return [*added, *own.values()]


def shipped_head(model: Model) -> Head | None:
    """The `true` head of a shipped profile, if one is for these very weights."""
    profiles = () if model.remote else map(read_profile, (DEFAULT, SHIPPED["smollm3"]))
    heads = (head for profile in profiles for head in profile.heads if head.spec.kind == "true")
    return next((head for head in heads if is_same(model, head.spec.model)), None)


def open_heads(
    heads: Sequence[Head], answerer: Model, pool: ModelPool, judge: Model | None = None
) -> dict[str, OpenHead]:
    owners = [judge if head.spec.of_judge and judge else answerer for head in heads]
    for spec, model in zip((head.spec for head in heads), owners, strict=True):
        if not is_same(model, spec.model):
            other = "other files of that name" if model.name == spec.model.name else model.name
            raise InputError(
                f"This head was trained for {spec.model.name}, and would mean nothing for "
                f"{other}. Use that model, or run `ptrue train {spec.kind}` on this one."
            )
    embeds = [head.spec.mode == "embedding" for head in heads]
    embedder = open_embedder(EMBEDDER, device=pool.options.device) if any(embeds) else None
    opened = {}
    for head, model, embedding in zip(heads, owners, embeds, strict=True):
        extractor = FeatureExtractor(head.spec.kind, head.spec.mode, _tuned(head, model, pool))
        extractor = replace(extractor, embedder=embedder if embedding else None)
        opened[head.spec.signal] = OpenHead(head, extractor)
    return opened


def _tuned(head: Head, model: Model, pool: ModelPool) -> Model | None:
    if (known := head.spec.tuned) is None:
        return None
    if not Path(known.name).is_dir():
        raise InputError(
            f"The head's tuned model is not at {known.name}. "
            "If the head's folder has moved, pass it with --head."
        )
    tuned = pool.other(known.name, LOCAL, None, known, model.precision)
    if not is_same(tuned, known):
        raise InputError(
            f"The files in {known.name} have changed since the head was trained. "
            "Restore them, or train it again."
        )
    return tuned
