"""Giving an observer to a guard or a calibration, and the profiles that hold nothing else."""

import os
from collections.abc import Sequence
from dataclasses import replace

from ptrue.errors import InputError
from ptrue.files import expanded
from ptrue.models import classifier
from ptrue.models.protocol import ANY_MODEL
from ptrue.observer.observer import ObserverHeads, telling_label
from ptrue.profiles.profile import (
    SHIPPED,
    Profile,
    ProfileSpec,
    StoredProfile,
    find_profile,
    read_profile,
)
from ptrue.profiles.stats import CalibrationStats
from ptrue.signals.scorer import Scorer
from ptrue.signals.task import AS_SENT
from ptrue.stats.calibrators import Temperature
from ptrue.stats.features import Stage

ObserverSource = Profile | str | os.PathLike[str]


def shipped(name: str = "grounded") -> StoredProfile:
    """Whatever files of that name the user has."""
    return read_profile(SHIPPED[name])


def shipped_heads() -> ObserverHeads:
    heads = shipped().observer
    assert heads
    return heads


def read_observer(source: ObserverSource) -> tuple[ObserverHeads, StoredProfile | None]:
    """A trained one, with its profile, or else a classifier or tagger as it is."""
    if isinstance(source, Profile) or find_profile(expanded(source)).is_file():
        if (profile := read_profile(source)).observer is None:
            raise InputError(
                f"{source} is a profile with no observer. Pass it as the profile instead, or "
                "give a folder from `ptrue train observer`."
            )
        return profile.observer, profile if profile.spec.model == ANY_MODEL else None
    telling_label(reader := classifier.describe(os.fspath(source)))
    return ObserverHeads(reader, calls=shipped_heads().calls), None


def plain_profile(heads: ObserverHeads | None = None, column: str | None = None) -> StoredProfile:
    """For a classifier's own verdict, or a column of scores. Nobody has calibrated either."""
    spec = ProfileSpec(ANY_MODEL, "none", AS_SENT, (), "given", "nothing", 0, 0, 0.5)
    spec = replace(spec, population="training_data", column=column, probabilities=False)
    scorer = Scorer(Stage({"grounded": 1.0} if heads else {}, 0.0, Temperature(1.0)))
    return StoredProfile(spec, scorer, CalibrationStats.of(), ({},), observer=heads)


def trained_profile(
    heads: ObserverHeads,
    signal: str,
    description: str,
    threshold: float,
    held_out: tuple[Sequence[float], Sequence[bool]],
) -> Profile:
    """`held_out` has the confidences that cross-validation gave, and their labels."""
    confidence, correct = tuple(round(float(p), 4) for p in held_out[0]), tuple(held_out[1])
    passed = [right for p, right in zip(confidence, correct, strict=True) if p >= threshold]
    spec = ProfileSpec(ANY_MODEL, "none", AS_SENT, (), "given", description, 0, 0, threshold)
    stats = CalibrationStats.of(confidence, correct)
    stats = replace(stats, accepted=len(passed), wrong=len(passed) - sum(passed))
    scorer = Scorer(Stage({signal: 1.0}, 0.0, Temperature(1.0)))
    spec = replace(spec, population="training_data")
    return Profile(StoredProfile(spec, scorer, stats, ({},), observer=heads))
