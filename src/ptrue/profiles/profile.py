"""The profile: all that a guard needs to repeat a calibration's scoring, in one file.

It is a zip of at most 256 MiB unpacked:

- `profile.json`: `version`; `terms`: the model's name, commit and fingerprint, the precision,
  prompt, sampling settings, risk and threshold, and any judge and policy, with a scorer for each
  later step; `scorer`: the signals' weights, the calibrator and any cascade; `findings`: the
  signals' metrics and the certifying rows' confidences and labels or, from `certify`, its counts
  and up to 2,000 of the log's confidences; `observer`: the name and commit of any observer's model.
- `probes.safetensors`: One vector for each probe, its bias last. Those of a policy's later steps
  are named `1/p_ik` and so on. Under `familiar/` are the mean hidden state and hashed word counts
  of the fitting questions. Under `observer/` are an observer's heads, and digests of the questions
  that they were trained on. Trained heads are under `heads/`, and their questions' digests under
  `trained_on/`.

A profile of version 1 to 3 does not record whether its rows had contexts, so it is taken to have
had none unless it measured `support`, `claim_support` or `tool_call`.
"""

import hashlib
import json
import math
import os
import zipfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import TypeAdapter

from ptrue.data.keys import digest
from ptrue.errors import InputError
from ptrue.files import expanded, replacing
from ptrue.formats import require_version, undamaged
from ptrue.models.protocol import Description, Identity
from ptrue.observer.observer import ObserverHeads
from ptrue.observer.text_head import under, within
from ptrue.policy.gain import GAIN
from ptrue.policy.spec import Ending, Rule
from ptrue.profiles.prompts import Pattern
from ptrue.profiles.stats import CalibrationStats
from ptrue.signals import heads
from ptrue.signals.catalogue import SIGNALS
from ptrue.signals.custom import PREFIX
from ptrue.signals.heads import Head, HeadSpec
from ptrue.signals.observed import observe
from ptrue.signals.scorer import Scorer
from ptrue.signals.signal import ProbeSignal
from ptrue.signals.task import Task
from ptrue.stats.familiarity import Familiarity
from ptrue.stats.linear import Linear

VERSION = 6
OBSERVING = ("grounded", "tools")
SHIPPED = {name: Path(__file__).with_name(f"{name}.ptrue") for name in (*OBSERVING, "smollm3")}
DEFAULT = Path(__file__).with_name("default.ptrue")
IN_FOLDER = "observer.ptrue"
"""The profile in a folder from `ptrue train observer`."""
_OBSERVER = "observer"
_HEADS, _TRAINED_ON = "heads/", "trained_on/"
_FAMILIAR = "familiar/"
_MOST_BYTES = 256 * 2**20

AnswerSource = Literal["generated", "given", "mixed"]
Population = Literal["traffic", "distinct_questions", "training_data"]
"""The rows that a threshold was chosen on. Training data certify nothing."""
TurnKind = Literal["text", "tool_calls"]
BLANK = ""
"""The group of a row that names none."""


@dataclass(frozen=True)
class StepSpec:
    """A policy's step after the first, with the scorer that was fitted to its answers."""

    rule: Rule
    model: Identity
    precision: str
    task: Task
    scorer: Scorer


@dataclass(frozen=True)
class ProfileSpec:
    """The model, prompt and answers for which a profile holds, and what it promises of them."""

    model: Identity
    precision: str
    task: Task
    system_prompts: tuple[str, ...]
    """Digests of the system prompts that the rows ran under."""
    answers: AnswerSource
    description: str
    risk: float
    delta: float
    threshold: float | None
    own_answers: bool = False
    """The user's word that this model wrote the given answers, under this task."""
    judge: Identity | None = None
    judge_precision: str | None = None
    panel: tuple[Identity, ...] = ()
    panel_precision: str | None = None
    first_rule: Rule = field(default_factory=Rule)
    ladder: tuple[StepSpec, ...] = ()
    ending: Ending = "abstain"
    grader: str = "match"
    by: str | None = None
    """The column that names each row's group."""
    group_thresholds: dict[str, float | None] = field(default_factory=dict)
    population: Population = "distinct_questions"
    """Before version 4, a question counted once however often it was asked."""
    contexts: Literal["none", "some", "all"] = "none"
    """How many of the rows had a context."""
    prompt_pattern: Pattern = ()
    logged: bool = False
    """Whether `certify` made it for a scorer that reads any model's answers. The rest are its."""
    authors: tuple[str, ...] = ()
    """The models whose answers were certified. Empty for all."""
    turn_kinds: tuple[TurnKind, ...] = ("text",)
    """What those answers were."""
    column: str | None = None
    """Where rows bring their own confidence, in place of any signal."""
    probabilities: bool = True
    """False if the confidences only rank the answers."""
    release: str | None = None
    """How a gateway had checked each sentence of the labelled answers, as in "drop@0.6"."""
    observer_precision: str = "float32"
    own_tool_format: bool = False
    """Whether a local model got its tools in its template's form, or in the system prompt."""

    def threshold_for(self, group: str | None) -> float | None:
        """A group for which none qualified has nothing accepted: no confidence is infinite."""
        if (group or BLANK) not in self.group_thresholds:
            return self.threshold
        own = self.group_thresholds[group or BLANK]
        return math.inf if own is None else own


@dataclass(frozen=True)
class _Document:
    terms: ProfileSpec
    scorer: Scorer
    findings: CalibrationStats
    heads: tuple[HeadSpec, ...] = ()
    observer: Description | None = None


@dataclass(frozen=True, eq=False)
class StoredProfile:
    spec: ProfileSpec
    scorer: Scorer
    stats: CalibrationStats
    probes: tuple[dict[str, Linear], ...]
    """For each step."""
    familiarity: Familiarity | None = None
    heads: tuple[Head, ...] = ()
    observer: ObserverHeads | None = None

    @property
    def scorers(self) -> tuple[Scorer, ...]:
        return (self.scorer, *(step.scorer for step in self.spec.ladder))

    @property
    def scorer_key(self) -> str:
        """The same for profiles that give the same confidences, whatever their thresholds."""
        spec, seen = self.spec, self.observer
        parts = self.scorers, spec.model, spec.judge, spec.task, spec.column, seen and seen.reader
        weights = [array.tobytes() for _, array in sorted(self.arrays.items())]
        weights += [b"int8"] * (spec.observer_precision == "int8")
        return hashlib.sha256(digest(parts) + b"".join(weights)).hexdigest()[:16]

    @property
    def arrays(self) -> dict[str, NDArray[Any]]:
        arrays = {
            _prefix(index) + name: probe.vector
            for index, probes in enumerate(self.probes)
            for name, probe in probes.items()
        }
        arrays |= {_HEADS + head.spec.signal: head.readout.vector for head in self.heads}
        for head in (head for head in self.heads if head.trained_on):
            arrays[_TRAINED_ON + head.spec.signal] = np.array(sorted(head.trained_on), np.uint64)
        if self.familiarity:
            arrays |= {_FAMILIAR + name: array for name, array in vars(self.familiarity).items()}
        return arrays | (under(_OBSERVER, self.observer.arrays) if self.observer else {})


@dataclass(frozen=True, eq=False)
class Profile:
    """A scorer and its threshold. Made by `calibrate` or `certify`, and used through `load`."""

    _stored: StoredProfile

    @property
    def model(self) -> str:
        return self._stored.spec.model.name

    @property
    def threshold(self) -> float | None:
        """The least confidence that is accepted. None if no threshold could be certified."""
        return self._stored.spec.threshold

    @property
    def risk(self) -> float:
        """The share of accepted answers that may be wrong."""
        return self._stored.spec.risk

    @property
    def fallback(self) -> "Profile | None":
        """If `certify` could not reach the risk, a profile at the least risk that it did reach."""
        own = self._stored
        if not (found := own.stats.inquiry) or not (other := found.fallback):
            return None
        stats = replace(own.stats, inquiry=replace(found, reached=other, fallback=None))
        spec = replace(own.spec, risk=other.risk, threshold=other.threshold)
        return Profile(replace(own, spec=spec, stats=stats))

    @property
    def signals(self) -> list[str]:
        return self._stored.scorer.signals

    def __repr__(self) -> str:
        return f"Profile(model={self.model!r}, signals={self.signals}, threshold={self.threshold})"

    def save(self, path: str | os.PathLike[str]) -> None:
        own = self._stored
        specs = tuple(head.spec for head in own.heads)
        reader = own.observer.reader if own.observer else None
        document = _Document(own.spec, own.scorer, own.stats, specs, reader)
        content = {"version": VERSION, **TypeAdapter(_Document).dump_python(document)}
        members = {
            "profile.json": json.dumps(content, indent=1).encode(),
            "probes.safetensors": safetensors.numpy.save(own.arrays),
        }
        with replacing(expanded(path)) as scratch, zipfile.ZipFile(scratch, "w") as file:
            for name, data in members.items():
                # A bare ZipInfo has a fixed date, so equal profiles are equal files.
                file.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)


def find_profile(path: Path) -> Path:
    """A user's own file, or folder of a trained observer, wins over a shipped name."""
    own = next(filter(Path.is_file, (path, path / IN_FOLDER)), None)
    return own or SHIPPED.get(str(path), path)


def read_profile(source: Profile | str | os.PathLike[str]) -> StoredProfile:
    if isinstance(source, Profile):
        return source._stored
    path = find_profile(expanded(source))
    if not path.is_file():
        raise InputError(
            f"There is no profile at {path}. Check the path, or make one with `ptrue calibrate`. "
            f"The shipped ones are {', '.join(SHIPPED)}."
        )
    remedy = "Restore it from a copy, or run `ptrue calibrate` again."
    with undamaged(f"{path} is damaged, or is not a profile", remedy):
        with zipfile.ZipFile(path) as file:
            if sum(member.file_size for member in file.infolist()) > _MOST_BYTES:
                raise ValueError(f"it unpacks to more than {_MOST_BYTES // 2**20} MiB")
            text, arrays = file.read("profile.json"), file.read("probes.safetensors")
        require_version(version := json.loads(text)["version"], VERSION, path)
        document = TypeAdapter(_Document).validate_json(text)
        # Earlier versions do not record contexts, but only with one can these be measured.
        signs = map(document.findings.signals.get, ("support", "claim_support", "tool_call"))
        if version < 4 and any(one and one.rows for one in signs):
            document = replace(document, terms=replace(document.terms, contexts="some"))
        return _checked(document, arrays)


def _checked(document: _Document, arrays: bytes) -> StoredProfile:
    vectors, spec = safetensors.numpy.load(arrays), document.terms
    if not all(np.isfinite(vector).all() for vector in vectors.values()):
        raise ValueError("a weight is not a finite number")
    carried = {}
    for one in document.heads:
        digests = frozenset(map(int, vectors.get(_TRAINED_ON + one.signal, ())))
        carried[one.signal] = Head(one, Linear.of(vectors[_HEADS + one.signal]), digests)
    reader = document.observer
    observer = ObserverHeads.of(reader, within(_OBSERVER, vectors)) if reader else None
    probes = []
    for index, scorer in enumerate((document.scorer, *(step.scorer for step in spec.ladder))):
        keys = {name: _prefix(index) + name for name in (*SIGNALS, GAIN)}
        own = {name: vectors[key] for name, key in keys.items() if key in vectors}
        probes.append({name: Linear.of(v) for name, v in own.items()})
        _check_scorer(scorer, {*probes[-1], *carried})
        if observe(map(SIGNALS.get, scorer.signals)) and not (observer and observer.calls):
            raise ValueError("the observer is absent")
    if spec.first_rule.skip_from_gain is not None and GAIN not in probes[0]:
        raise ValueError(f"the probe {GAIN} is absent")
    shares = (spec.risk, spec.delta, spec.threshold, *spec.group_thresholds.values())
    if not all(0 <= (share or 0) <= 1 for share in shares):
        raise ValueError("a threshold or risk lies outside 0 to 1")
    kept = {k.removeprefix(_FAMILIAR): v for k, v in vectors.items() if k.startswith(_FAMILIAR)}
    familiarity = Familiarity.from_arrays(kept) if kept else None
    parts = tuple(probes), familiarity, tuple(carried.values()), observer
    return StoredProfile(spec, document.scorer, document.findings, *parts)


def _check_scorer(scorer: Scorer, fitted: set[str]) -> None:
    for name in scorer.signals:
        if name.startswith(PREFIX):  # A report needs no function, so `load` checks for it.
            continue
        if name not in SIGNALS:
            raise ValueError(f"it uses {name!r}, a signal that this version of ptrue lacks")
        if isinstance(SIGNALS[name], ProbeSignal) and name not in fitted:
            raise ValueError(f"the probe {name} is absent")
        if SIGNALS[name] in heads.SIGNALS and name not in fitted:
            raise ValueError(f"the head {name} is absent")
    stages = filter(None, (scorer.first, scorer.second))
    if not np.isfinite(
        [x for stage in stages for x in (stage.bias, *stage.weights.values())]
    ).all():
        raise ValueError("a weight is not a finite number")
    if not (0 <= scorer.low <= 1 and 0 <= scorer.high <= 1):
        raise ValueError("a threshold or risk lies outside 0 to 1")


def _prefix(index: int) -> str:
    return f"{index}/" if index else ""
