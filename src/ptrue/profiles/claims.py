"""The calibration of one judge's claim scores, and its JSON file."""

import json
import os
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, FiniteFloat, TypeAdapter

from ptrue.data.records import Row
from ptrue.errors import InputError
from ptrue.files import expanded, write_whole
from ptrue.formats import require_version, undamaged
from ptrue.models.protocol import Choose, Identity, Model
from ptrue.stats.calibrators import Calibrator
from ptrue.stats.linear import Linear

VERSION = 2
_FORMAT = "ptrue-claims"
_MOST_BYTES = 8 * 2**20

_Share = Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True)
class Scale:
    """From a judge's raw scores to confidences, and the least confidence that is kept."""

    claim: Calibrator
    answer: Calibrator
    """From the weakest claim's score to the probability that no claim is false."""
    threshold: Annotated[float, Field(ge=0, le=2)]
    """Above 1 if nothing can be kept."""


@dataclass(frozen=True)
class Judging:
    """How the scores were had. The scale holds only for scores that are had the same way."""

    judge: Identity
    precision: str
    stated: bool
    with_context: bool

    @classmethod
    def of(cls, judge: Model, row: Row) -> Self:
        stated = Choose not in judge.operations
        return cls(judge.identity, judge.precision, stated, with_context=bool(row.context))


@dataclass(frozen=True)
class Figures:
    fit_answers: int
    certify_answers: int
    claims: int
    unlabelled_claims: int
    unscored_claims: int
    auroc: _Share | None
    """This and the shares below are of the certifying answers."""
    share_kept: _Share
    share_emptied: _Share


@dataclass(frozen=True)
class StoredClaims:
    judging: Judging
    risk: _Share
    scale: Scale
    figures: Figures
    head: tuple[FiniteFloat, ...] | None = None
    """From version 2: the weights, and then the bias, of a head that replaces the verdicts."""

    def head_for(self, row: Row) -> Linear | None:
        return Linear.of(np.array(self.head)) if self.head and not row.context else None


@dataclass(frozen=True)
class ClaimCalibration:
    """Made by `calibrate_claims`, and used through `Guard.claims`. It holds no user's text."""

    _stored: StoredClaims

    def to_dict(self) -> dict[str, Any]:
        return {
            "judge": self._stored.judging.judge.name,
            "target_risk": self._stored.risk,
            "threshold": self._stored.scale.threshold,
            "trained_head": self._stored.head is not None,
            **vars(self._stored.figures),
        }

    def save(self, path: str | os.PathLike[str]) -> None:
        content = TypeAdapter(StoredClaims).dump_python(self._stored)
        text = json.dumps({"format": _FORMAT, "version": VERSION, **content}, indent=1)
        write_whole(expanded(path), text + "\n")

    def __repr__(self) -> str:
        text = "ClaimCalibration(judge={judge!r}, risk={target_risk}, threshold={threshold})"
        return text.format_map(self.to_dict())

    def __str__(self) -> str:
        judging, risk, scale, figures, head = vars(self._stored).values()
        lines = [
            f"Calibrated {judging.judge.name} on {figures.fit_answers:,} answers, "
            f"and set the threshold on {figures.certify_answers:,} others.",
            f"Keeping claims of confidence {min(scale.threshold, 1):.3f} and up leaves a "
            f"false one in at most {100 * risk:g}% of answers like these, "
            "on average over calibrations.",
            f"That keeps {figures.share_kept:.0%} of the claims, "
            f"and leaves {figures.share_emptied:.0%} of the answers with none.",
        ]
        if head:
            lines.append("A head that was trained on these labels beat the judge's own verdicts.")
        if figures.auroc is not None:
            lines.append(f"The claims' AUROC is {figures.auroc:.2f}, where 0.5 is chance.")
        if figures.share_kept < 0.1:
            lines.append("To keep more, use a stronger judge, give contexts, or raise the risk.")
        if figures.unlabelled_claims:
            lines.append(
                f"Of {figures.claims:,} claims, {figures.unlabelled_claims:,} have no label. "
                "The guarantee takes them not to be false."
            )
        if figures.unscored_claims:
            lines.append(f"Claims that the judge could not score: {figures.unscored_claims:,}.")
        return "\n".join(lines)


CalibrationSource = ClaimCalibration | str | os.PathLike[str]


def read_calibration(source: CalibrationSource) -> StoredClaims:
    if isinstance(source, ClaimCalibration):
        return source._stored
    remedy = "make one with `ptrue claims --fit`"
    if not isinstance(source, str | os.PathLike):
        kind = type(source).__name__
        raise InputError(f"A {kind} is not a calibration of claims. Give its path, or {remedy}.")
    path = expanded(source)
    if not path.is_file():
        raise InputError(f"There is no calibration at {path}. Check the path, or {remedy}.")
    fault = f"{path} is damaged, or is not a calibration of claims"
    with undamaged(fault, f"Restore it from a copy, or {remedy}."):
        if path.stat().st_size > _MOST_BYTES:
            raise ValueError(f"it is larger than {_MOST_BYTES // 2**20} MiB")
        content = json.loads(text := path.read_text(encoding="utf-8-sig"))
        if not isinstance(content, dict) or content.get("format") != _FORMAT:
            raise ValueError(f"its format is not {_FORMAT!r}")
        require_version(content["version"], VERSION, path)
        return TypeAdapter(StoredClaims).validate_json(text)
