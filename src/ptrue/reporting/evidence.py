"""The labelled rows behind a report, wherever they came from."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from zipfile import is_zipfile

import numpy as np

from ptrue.data import inspect_log
from ptrue.data.results import Results, read_results
from ptrue.data.tables import Source, is_table
from ptrue.errors import InputError
from ptrue.files import expanded
from ptrue.guard import run_folder
from ptrue.guard.profile import Profile, read_profile


@dataclass(frozen=True, eq=False)
class Evidence:
    name: str
    results: Results
    profile: Profile | None = None
    """The profile whose certifying rows these are."""
    own_groups: bool = False
    """Whether the groups are those that the profile was calibrated by."""

    @property
    def title(self) -> str:
        if self.profile is None:
            return self.name
        return f"{self.profile.model} on {self.profile._terms.description}"


def gather(
    source: Profile | Source,
    columns: Mapping[str, str] | None = None,
    limit: int | None = None,
    by: str | None = None,
) -> Evidence:
    name, rows = "Results", None
    if isinstance(source, Profile):
        name = source.model
    elif isinstance(source, str | os.PathLike):
        path = expanded(source)
        name = path.name or str(path)
        if path.is_dir():
            source, rows = run_folder.read(path), path / "rows.jsonl"
        elif _is_profile(path):
            source = read_profile(path)
    if not isinstance(source, Profile):
        return Evidence(name, read_results(source, columns=columns, limit=limit, by=by))
    if columns or limit is not None:
        raise InputError("A profile has no columns or rows to choose. Leave those options out.")
    findings = source._findings
    results = Results(np.array(findings.confidence), np.array(findings.correct), 0)
    own_groups = bool(findings.groups) and by in (None, "group", source._terms.by)
    if rows is not None and rows.is_file():
        results = read_results(rows, by="group" if own_groups else by)
    elif by is not None and not own_groups:
        raise InputError(
            "A profile holds no columns to group by. Calibrate with --by, or report on a table."
        )
    skipped = findings.unscored + findings.unlabelled
    results = replace(results, skipped=skipped, unscored=findings.unscored)
    return Evidence(name, results, source, own_groups)


def is_plain_table(source: Profile | Source) -> bool:
    """Whether the source has columns to choose."""
    if isinstance(source, str | os.PathLike):
        return not (expanded(source).is_dir() or _is_profile(expanded(source)))
    return not isinstance(source, Profile)


def _is_profile(path: Path) -> bool:
    if path.suffix == ".ptrue":
        return True
    other = is_table(path) or path.suffix == ".eval"
    return not other and is_zipfile(path) and not inspect_log.is_archive(path)
