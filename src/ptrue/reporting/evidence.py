"""The labelled rows behind a report, wherever they came from."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from zipfile import is_zipfile

import numpy as np

from ptrue.calibration import run_folder
from ptrue.data import inspect_log
from ptrue.data.results import Results, read_results
from ptrue.data.tables import Source, is_table
from ptrue.errors import InputError
from ptrue.files import expanded
from ptrue.profiles.profile import Profile, StoredProfile, find_profile, read_profile


@dataclass(frozen=True, eq=False)
class TableSource:
    """Where a table's rows can be read again."""

    source: Source
    columns: Mapping[str, str]
    limit: int | None = None

    def read(self, by: str | None) -> Results:
        # Sources and conversations are only quoted, so the figures do without them.
        columns = {k: v for k, v in self.columns.items() if k not in ("context", "messages")}
        return read_results(self.source, columns=columns, limit=self.limit, by=by)


@dataclass(frozen=True, eq=False)
class Evidence:
    name: str
    results: Results
    profile: StoredProfile | None = None
    """The profile whose certifying rows these are."""
    own_groups: bool = False
    """Whether the groups are those that the profile was calibrated by."""
    origin: TableSource | None = None
    path: str | None = None
    """Of the table or the profile, as a command would name it."""

    @property
    def rows(self) -> int:
        """What every share of answers is a share of: those with no confidence count too."""
        if self.profile:
            return self.profile.stats.certify_rows
        return len(self.results.correct) + self.results.unscored

    @property
    def title(self) -> str:
        if self.profile is None:
            return self.name
        return f"{self.profile.spec.model.name} on {self.profile.spec.description}"


def gather(
    source: Profile | Source,
    columns: Mapping[str, str] | None = None,
    limit: int | None = None,
    by: str | None = None,
) -> Evidence:
    name, rows, typed = "Results", None, None
    chosen = {role.strip().lower(): column.strip() for role, column in (columns or {}).items()}
    if isinstance(source, Profile):
        name, profile = source.model, read_profile(source)
    elif not isinstance(source, str | os.PathLike):
        table = TableSource(source, chosen, limit)
        return Evidence(name, table.read(by), origin=table)
    else:
        name, typed = (path := expanded(source)).name or str(path), os.fspath(source)
        if is_plain_table(path):
            table = TableSource(source, chosen, limit)
            return Evidence(name, table.read(by), origin=table, path=typed)
        rows = path / "rows.jsonl" if find_profile(path).is_dir() else None
        profile = run_folder.read(path) if rows else read_profile(path)
        typed = str(Path(typed, "profile.ptrue")) if rows else typed
    if columns or limit is not None:
        raise InputError("A profile has no columns or rows to choose. Leave those options out.")
    stats = profile.stats
    results = Results(np.array(stats.confidence), np.array(stats.correct), 0)
    own_groups = bool(stats.groups) and by in (None, "group", profile.spec.by)
    if origin := TableSource(rows, {}) if rows is not None and rows.is_file() else None:
        results = origin.read("group" if own_groups else by)
    elif by is not None and not own_groups:
        raise InputError(
            "A profile holds no columns to group by. Calibrate with --by, or report on a table."
        )
    skipped = stats.unscored + stats.unlabelled
    results = replace(results, skipped=skipped, unscored=stats.unscored)
    return Evidence(name, results, profile, own_groups, origin, typed)


def is_plain_table(source: Profile | Source) -> bool:
    """Whether the source has columns to choose."""
    if isinstance(source, str | os.PathLike):
        return not (expanded(source).is_dir() or _is_profile(expanded(source)))
    return not isinstance(source, Profile)


def _is_profile(path: Path) -> bool:
    if path.suffix == ".ptrue" or find_profile(path) != path:
        return True
    other = is_table(path) or path.suffix == ".eval"
    return not other and is_zipfile(path) and not inspect_log.is_archive(path)
