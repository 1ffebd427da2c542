"""A table row by row, so that a large file need not be held in memory.

Only regular files are streamed. Anything else raises `Irregular`, and is left to `read_table`,
which understands more layouts and explains what is wrong.
"""

import csv
import json
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ptrue.data.cells import is_blank
from ptrue.data.formats.delimited import _long_cells, _unguarded
from ptrue.data.layout import Table, count_known
from ptrue.data.tables import suffix_of

_Numbered = Generator[tuple[int, Mapping[str, Any]], None, None]
_BATCH = 50_000


class Irregular(Exception):
    pass


@dataclass(frozen=True)
class Stream:
    name: str
    columns: Sequence[str]
    records: Callable[[Sequence[str]], _Numbered]
    """Numbered records that hold the named columns. A record may lack those that are blank."""
    place: Callable[[int], str]
    """Where the record with this number is, for a message."""
    notes: tuple[str, ...] = ()
    """What a reader of the report should know about these rows."""


def of_table(table: Table) -> Stream:
    def records(_: Sequence[str]) -> _Numbered:
        yield from enumerate(table.records)

    return Stream(table.name, table.columns, records, table.places.__getitem__)


def of_file(path: Path) -> Stream:
    suffix = suffix_of(path)
    if suffix == ".parquet":
        return _parquet(path)
    if suffix in (".csv", ".tsv"):
        return _delimited(path, "\t" if suffix == ".tsv" else ",")
    if suffix in (".json", ".jsonl"):
        return _json(path)
    raise Irregular


def _delimited(path: Path, usual: str) -> Stream:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            line = file.readline(2**16)
        headers = {one: next(csv.reader([line], delimiter=one)) for one in usual + ",;\t|"}
    except (OSError, ValueError, csv.Error) as error:
        raise Irregular from error
    separator = max(headers, key=lambda one: (count_known(headers[one]), len(headers[one])))
    header = headers[separator]
    _check_names(header[1:] if header[:1] == [""] else header)  # pandas leaves its index unnamed
    names = [name or "column 1" for name in header]

    def records(wanted: Sequence[str]) -> _Numbered:
        positions = [(name, names.index(name)) for name in wanted]
        try:
            with _long_cells(), path.open(encoding="utf-8-sig", newline="") as file:
                reader = csv.reader(file, delimiter=separator, strict=True)
                start = 1
                for cells in reader:
                    if cells != header and any(map(str.strip, cells)):
                        if len(cells) != len(header):
                            raise Irregular
                        yield start, {name: _unguarded(cells[i]) for name, i in positions}
                    start = reader.line_num + 1
        except (OSError, UnicodeError, csv.Error) as error:
            raise Irregular from error

    return Stream(path.name, names, records, lambda line: f"{path.name}, line {line}")


def _json(path: Path) -> Stream:
    """JSON Lines, or one array of records. An array is parsed whole."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            listed = file.read(4096).lstrip().startswith("[")
            file.seek(0)
            array = json.load(file) if listed else None
    except (OSError, ValueError, RecursionError) as error:
        raise Irregular from error

    def records(_: Sequence[str]) -> _Numbered:
        decode = json.JSONDecoder().decode
        try:
            with path.open(encoding="utf-8-sig", newline="\n") as file:
                lines = ((n, decode(line)) for n, line in enumerate(file, 1) if line.strip())
                for number, record in lines if array is None else enumerate(array, 1):
                    if not isinstance(record, dict):
                        raise Irregular
                    if not all(map(is_blank, record.values())):
                        yield number, record
        except (OSError, ValueError, RecursionError) as error:
            raise Irregular from error

    # A column may first appear on any line, so finding them all takes a pass of its own.
    known: dict[str, Any] = {}
    rows = 0
    for _, record in records(()):
        known.update(record)
        rows += 1
    if rows < 2:  # One object may be a wrapper around the rows.
        raise Irregular
    _check_names(list(known))
    unit = "record" if listed else "line"
    return Stream(path.name, list(known), records, lambda n: f"{path.name}, {unit} {n}")


def _parquet(path: Path) -> Stream:
    import polars as pl

    failures = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)
    try:
        frame = pl.scan_parquet(path, glob=False)
        names, rows = frame.collect_schema().names(), frame.select(pl.len()).collect().item()
    except failures as error:
        raise Irregular from error
    _check_names(names)

    def records(wanted: Sequence[str]) -> _Numbered:
        chosen = frame.select(pl.nth([names.index(name) for name in wanted]))
        try:
            for start in range(0, rows, _BATCH):
                batch = chosen.slice(start, _BATCH).collect()
                yield from enumerate(batch.iter_rows(named=True), start + 1)
        except failures as error:
            raise Irregular from error

    return Stream(path.name, names, records, lambda row: f"{path.name}, row {row}")


def _check_names(names: Sequence[str]) -> None:
    tidy = all(name and name == name.strip() for name in names)
    if not tidy or len(set(names)) < max(len(names), 2):
        raise Irregular
