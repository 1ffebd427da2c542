"""The profile: all that a guard needs to repeat a calibration's scoring, in one file."""

import hashlib
import json
import os
import zipfile
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
import safetensors.numpy
from pydantic import TypeAdapter, ValidationError

from ptrue.data.records import Message
from ptrue.errors import InputError
from ptrue.files import replacing
from ptrue.guard.findings import Findings
from ptrue.guard.scorer import Scorer
from ptrue.models.protocol import Identity
from ptrue.signals.catalogue import SIGNALS
from ptrue.signals.signal import ProbeSignal
from ptrue.signals.task import Task
from ptrue.stats.linear import Linear

VERSION = 1
_MOST_BYTES = 256 * 2**20

AnswerSource = Literal["generated", "given", "mixed"]


@dataclass(frozen=True)
class Terms:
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


def system_digest(prompt: tuple[Message, ...]) -> str:
    texts = [turn.content for turn in prompt if turn.role == "system"]
    return hashlib.sha256(json.dumps(texts).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class _Document:
    terms: Terms
    scorer: Scorer
    findings: Findings


@dataclass(frozen=True, eq=False)
class Profile:
    """A model's calibration on one task. Made by `calibrate`, and used through `load`."""

    _terms: Terms
    _scorer: Scorer = field(repr=False)
    _findings: Findings = field(repr=False)
    _probes: dict[str, Linear] = field(repr=False)

    @property
    def model(self) -> str:
        return self._terms.model.name

    @property
    def threshold(self) -> float | None:
        """The least confidence that is accepted. None if no threshold could be certified."""
        return self._terms.threshold

    @property
    def signals(self) -> list[str]:
        return self._scorer.signals

    def __repr__(self) -> str:
        return f"Profile(model={self.model!r}, signals={self.signals}, threshold={self.threshold})"

    def save(self, path: str | os.PathLike[str]) -> None:
        document = _Document(self._terms, self._scorer, self._findings)
        content = {"version": VERSION, **TypeAdapter(_Document).dump_python(document)}
        arrays = {name: np.append(p.weights, p.bias) for name, p in self._probes.items()}
        members = {
            "profile.json": json.dumps(content, indent=1).encode(),
            "probes.safetensors": safetensors.numpy.save(arrays),
        }
        with replacing(Path(path).expanduser()) as scratch, zipfile.ZipFile(scratch, "w") as file:
            for name, data in members.items():
                # A bare ZipInfo has a fixed date, so equal profiles are equal files.
                file.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)


def read_profile(path: str | os.PathLike[str]) -> Profile:
    path = Path(path).expanduser()
    if not path.is_file():
        raise InputError(
            f"There is no profile at {path}. Check the path, or make one with `ptrue calibrate`."
        )
    try:
        with zipfile.ZipFile(path) as file:
            if sum(member.file_size for member in file.infolist()) > _MOST_BYTES:
                raise ValueError(f"it unpacks to more than {_MOST_BYTES // 2**20} MiB")
            text, arrays = file.read("profile.json"), file.read("probes.safetensors")
        version = json.loads(text)["version"]
        if version <= VERSION:
            return _checked(TypeAdapter(_Document).validate_json(text), arrays)
    except (
        *(OSError, EOFError, zipfile.BadZipFile, zlib.error, safetensors.SafetensorError),
        *(LookupError, TypeError, ValueError, RuntimeError),
    ) as error:
        raise InputError(
            f"{path} is damaged, or is not a profile ({_cause(error)}). "
            "Restore it from a copy, or run `ptrue calibrate` again."
        ) from error
    raise InputError(f"{path} has format {version}, from a newer ptrue. Upgrade ptrue to read it.")


def _checked(document: _Document, arrays: bytes) -> Profile:
    vectors = safetensors.numpy.load(arrays)
    terms, scorer = document.terms, document.scorer
    for name in scorer.signals:
        if name not in SIGNALS:
            raise ValueError(f"it uses {name!r}, a signal that this version of ptrue lacks")
        if isinstance(SIGNALS[name], ProbeSignal) and name not in vectors:
            raise ValueError(f"the probe {name} is absent")
    stages = filter(None, (scorer.first, scorer.second))
    weights = [value for stage in stages for value in (stage.bias, *stage.weights.values())]
    if not np.isfinite(np.concatenate([weights, *vectors.values()])).all():
        raise ValueError("a weight is not a finite number")
    shares = (terms.risk, terms.delta, terms.threshold or 0, scorer.low, scorer.high)
    if not all(0 <= share <= 1 for share in shares):
        raise ValueError("a threshold or risk lies outside 0 to 1")
    probes = {name: Linear(vector[:-1], float(vector[-1])) for name, vector in vectors.items()}
    return Profile(terms, scorer, document.findings, probes)


def _cause(error: Exception) -> str:
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    return str(error)
