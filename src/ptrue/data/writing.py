"""Writing a table, in the format that the file's suffix names."""

import gzip
import os
import pickle
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from ptrue.data.cells import at, plain
from ptrue.data.formats import delimited, json_rows
from ptrue.data.layout import Repeatable, check_distinct
from ptrue.data.scanning import Scan
from ptrue.data.tables import Table, is_gzip, suffix_of
from ptrue.files import HIDDEN, check_writable, replacing, writing


def check_output(path: str | os.PathLike[str], *, like: Table | Scan | None = None) -> None:
    """Refuse a path before long work: its suffix, its folder, or cells of `like` that won't fit."""
    path = Path(path)
    check_writable(path)
    if suffix_of(path) == ".xlsx" and like is not None:
        from ptrue.data.formats import xlsx

        with at(f"Cannot write {path}"):
            xlsx.check(like.columns, list(islice(like.records, xlsx.MAX_ROWS + 1)))


def write_table(
    path: str | os.PathLike[str],
    columns: Sequence[str],
    records: Iterable[Mapping[str, Any]],
    *,
    like: Table | Scan | None = None,
) -> None:
    """Write the whole file or nothing. A key that a record lacks gives an empty cell.

    `like` is the table that the records came from, whose Parquet types are then kept exactly.
    Memory is constant, except for a workbook, and for Parquet if `records` can be read only once.
    """
    path = Path(path)
    suffix = suffix_of(path)
    with replacing(path) as scratch, at(f"Cannot write {path}"):
        check_distinct(plain(columns))
        if suffix == ".parquet" and isinstance(records, Iterator):
            records = list(records)
        rows = Repeatable(
            lambda: (plain({n: record.get(n) for n in columns}) for record in records)
        )
        if suffix == ".parquet":
            from ptrue.data.formats import parquet

            parquet.write(scratch, columns, rows, like.types if like else {})
        elif suffix == ".xlsx":
            from ptrue.data.formats import xlsx

            xlsx.check(columns, whole := list(rows))
            xlsx.write(scratch, columns, whole)
        elif suffix in (".json", ".jsonl"):
            json_rows.write(scratch, rows, lines=suffix == ".jsonl")
        else:
            delimited.write(scratch, columns, rows, "\t" if suffix == ".tsv" else ",")
        if is_gzip(path):
            _compress(scratch)


def _compress(path: Path) -> None:
    with path.open("r+b") as file, tempfile.TemporaryFile(prefix=HIDDEN, dir=path.parent) as whole:
        shutil.copyfileobj(file, whole)
        whole.seek(file.truncate(file.seek(0)))
        with gzip.GzipFile("", "wb", 6, file, mtime=0) as packed:
            shutil.copyfileobj(whole, packed)


class Spool:
    """Its file lies beside `output` and has no name: nobody else can reach it, or inherit it."""

    def __init__(self, output: Path) -> None:
        self._output = output
        self._size = 0
        with writing(output):
            self._file = tempfile.TemporaryFile(prefix=HIDDEN, dir=output.parent)  # noqa: SIM115

    def append(self, record: Any) -> None:
        with writing(self._output):
            pickle.dump(record, self._file)
        self._size += 1

    def __iter__(self) -> Iterator[Any]:
        with writing(self._output):
            self._file.seek(0)
        return (pickle.load(self._file) for _ in range(self._size))

    def close(self) -> None:
        with suppress(OSError):  # On a full disk, it would try the failed write again.
            self._file.close()
