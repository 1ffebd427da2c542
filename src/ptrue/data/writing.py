"""Writing a table, in the format that the file's suffix names."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ptrue.data.cells import at, plain
from ptrue.data.formats import delimited, json_rows
from ptrue.data.layout import check_distinct
from ptrue.data.tables import Table, suffix_of
from ptrue.files import check_writable, replacing


def check_output(path: str | os.PathLike[str], *, like: Table | None = None) -> None:
    """Refuse a path before long work: its suffix, its folder, or cells of `like` that won't fit."""
    path = Path(path)
    check_writable(path)
    if suffix_of(path) == ".xlsx" and like is not None:
        from ptrue.data.formats import xlsx

        with at(f"Cannot write {path}"):
            xlsx.check(like.columns, like.records)


def write_table(
    path: str | os.PathLike[str],
    columns: Sequence[str],
    records: Iterable[Mapping[str, Any]],
    *,
    like: Table | None = None,
) -> None:
    """Write the whole file or nothing. A key that a record lacks gives an empty cell.

    `like` is the table that the records came from, whose Parquet types are then kept exactly.
    """
    path = Path(path)
    suffix = suffix_of(path)
    with replacing(path) as scratch, at(f"Cannot write {path}"):
        check_distinct(plain(columns))
        rows = [plain({name: record.get(name) for name in columns}) for record in records]
        if suffix == ".parquet":
            from ptrue.data.formats import parquet

            parquet.write(scratch, columns, rows, like.types if like else {})
        elif suffix == ".xlsx":
            from ptrue.data.formats import xlsx

            xlsx.check(columns, rows)
            xlsx.write(scratch, columns, rows)
        elif suffix in (".json", ".jsonl"):
            json_rows.write(scratch, rows, lines=suffix == ".jsonl")
        else:
            delimited.write(scratch, columns, rows, "\t" if suffix == ".tsv" else ",")
