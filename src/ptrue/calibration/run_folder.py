"""A calibration's run folder: its profile, and every row with its answer and label."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from ptrue.data.records import Row
from ptrue.data.writing import write_table
from ptrue.errors import InputError
from ptrue.files import HIDDEN, check_folder, exclusive, replacing, write_whole
from ptrue.formats import require_version
from ptrue.models.protocol import Missing
from ptrue.policy.run import StepResult
from ptrue.profiles.profile import Profile, StoredProfile, read_profile
from ptrue.signals.measuring import Incomplete, known
from ptrue.signals.signal import Attempt

VERSION = 1
PROFILE = "profile.ptrue"
_COLUMNS = (
    *("id", "conversation_id", "question", "messages", "context", "reference", "answer"),
    *("correct", "split", "confidence", "signals", "reason", "group"),
)


def check(folder: Path) -> None:
    """Refuse a place that holds something else, before the run is paid for."""
    check_folder(folder, "run.json", "is not a run folder", ignoring=HIDDEN)


def claimed(folder: str | os.PathLike[str] | None) -> AbstractContextManager[None]:
    """Keep a second calibration into this folder from starting, and from paying for the same."""
    return nullcontext() if folder is None else exclusive(Path(folder))


def records(
    rows: Sequence[Row],
    attempts: Sequence[Attempt | Incomplete],
    labels: Sequence[bool | Missing],
    finals: Mapping[int, StepResult],
) -> Iterator[dict[str, Any]]:
    """Only certifying rows get a confidence: on the rows it was fitted to, it would flatter."""
    for index, (row, attempt, label) in enumerate(zip(rows, attempts, labels, strict=True)):
        final = finals.get(index)
        confidence, values = (final.confidence, final.values) if final else (None, {})
        failure = label if isinstance(label, Missing) else confidence
        yield {
            "id": row.id,
            "conversation_id": row.conversation_id,
            "question": row.question,
            "messages": [m.to_dict() for m in row.messages] if len(row.messages) > 1 else None,
            "context": row.context,
            "reference": list(row.references),
            "answer": attempt.text if isinstance(attempt, Incomplete) else attempt.answer,
            "correct": label if isinstance(label, bool) else None,
            "split": "certify" if final else "fit",
            "confidence": confidence if isinstance(confidence, float) else None,
            "signals": known(values),
            "reason": failure.reason if isinstance(failure, Missing) else None,
            "group": row.group,
        }


def write(folder: Path, profile: Profile, rows: Iterator[dict[str, Any]]) -> None:
    """The folder must be claimed."""
    write_whole(folder / "run.json", json.dumps({"version": VERSION, "kind": "calibration"}) + "\n")
    # Both are written before either is replaced, so a full disk leaves an earlier run whole.
    with replacing(folder / PROFILE) as scratch:
        profile.save(scratch)
        write_table(folder / "rows.jsonl", _COLUMNS, rows)


def read(folder: Path) -> StoredProfile:
    if (folder / "studies.json").is_file():
        raise InputError(
            f"{folder} holds studies, whose figures are in its README.md. For a report on one, "
            f"give its rows: {folder / 'NAME/rows.parquet'} --by condition."
        )
    try:
        version = int(json.loads((folder / "run.json").read_bytes())["version"])
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"{folder} is not a run folder: it has no readable run.json. "
            "Give a folder that `ptrue calibrate` wrote, a profile, or a file of results."
        ) from error
    require_version(version, VERSION, folder)
    return read_profile(folder / PROFILE)
