"""A table in batches of rows, so that a large file need not be held in memory.

Only regular files are streamed. Anything else raises `Irregular`, and is left to `read_table`,
which understands more layouts and explains what is wrong.
"""

import csv
import json
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from ptrue.data.cells import is_blank
from ptrue.data.formats.delimited import long_cells, unguarded
from ptrue.data.layout import count_known
from ptrue.data.tables import is_gzip, suffix_of

Batch = tuple[Sequence[int], Mapping[str, Sequence[Any]]]
"""The numbers of some rows, and each wanted column's cells in them."""
_Batches = Generator[Batch, None, None]
_BATCH = 250
_PARQUET_BATCH = 50_000


class Irregular(Exception):
    pass


@dataclass(frozen=True)
class Stream:
    name: str
    columns: Sequence[str]
    batches: Callable[[Sequence[str]], _Batches]
    """Takes the names of the columns that are wanted."""
    place: Callable[[int], str]
    """Where the row with this number is, for a message."""
    notes: tuple[str, ...] = ()
    """What a reader of the report should know about these rows."""
    guessed: bool = False
    """Whether the file may have other columns than these."""


def of_records(
    name: str,
    records: Sequence[Mapping[str, Any]],
    places: Sequence[str],
    notes: Iterable[str] = (),
) -> Stream:
    columns = list(dict.fromkeys(chain.from_iterable(records)))
    batches = partial(_batched, enumerate(records))
    return Stream(name, columns, batches, places.__getitem__, tuple(notes))


def of_file(path: Path) -> Iterator[Stream]:
    """Ways to stream the file, the quickest first."""
    suffix = None if is_gzip(path) else suffix_of(path)
    with suppress(Irregular):
        if suffix == ".parquet":
            yield _parquet(path)
        elif suffix in (".csv", ".tsv"):
            yield _delimited(path, "\t" if suffix == ".tsv" else ",")
        elif suffix in (".json", ".jsonl"):
            yield from _json(path)


def _batched(numbered: Iterator[tuple[int, Mapping[str, Any]]], wanted: Sequence[str]) -> _Batches:
    while chunk := list(islice(numbered, _BATCH)):
        numbers, records = zip(*chunk, strict=True)
        yield numbers, {name: [record.get(name) for record in records] for name in wanted}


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

    def rows(file: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
        reader, start = csv.reader(file, delimiter=separator, strict=True), 1
        for cells in reader:
            if cells != header and any(map(str.strip, cells)):
                if len(cells) != len(header):
                    raise Irregular
                yield start, cells
            start = reader.line_num + 1

    def batches(wanted: Sequence[str]) -> _Batches:
        try:
            with long_cells(), path.open(encoding="utf-8-sig", newline="") as file:
                numbered = rows(file)
                while chunk := list(islice(numbered, _BATCH)):
                    numbers, grid = zip(*chunk, strict=True)
                    columns = dict(zip(names, zip(*grid, strict=True), strict=True))
                    yield numbers, {name: _as_written(columns[name]) for name in wanted}
        except (OSError, UnicodeError, csv.Error) as error:
            raise Irregular from error

    guessed = not count_known(header)  # It may be a title.
    return Stream(path.name, names, batches, lambda n: f"{path.name}, line {n}", guessed=guessed)


def _as_written(cells: Sequence[str]) -> Sequence[str]:
    return list(map(unguarded, cells)) if "\n'" in "\n".join(("", *cells)) else cells


def _json(path: Path) -> Iterator[Stream]:
    """JSON Lines, or one array of records. An array is parsed whole."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            listed = file.read(4096).lstrip().startswith("[")
            file.seek(0)
            array = json.load(file) if listed else None
    except (OSError, ValueError, RecursionError) as error:
        raise Irregular from error

    def records(known: Set[str] | None = None) -> Iterator[tuple[int, dict[str, Any]]]:
        try:
            with path.open(encoding="utf-8-sig", newline="\n") as file:
                for number, record in _lines(file) if array is None else enumerate(array, 1):
                    if not isinstance(record, dict) or (known and not known >= record.keys()):
                        raise Irregular
                    if not all(map(is_blank, record.values())):
                        yield number, record
        except (OSError, ValueError, RecursionError) as error:
            raise Irregular from error

    if len(list(islice(records(), 2))) < 2:  # One object may be a wrapper around the rows.
        raise Irregular
    unit = "record" if listed else "line"
    # A column may first appear on any line. If one comes late, a pass of its own finds them all.
    for head in (_BATCH, None):
        names = dict.fromkeys(chain.from_iterable(one for _, one in islice(records(), head)))
        _check_names(list(names))
        batches = partial(_batched, records(set(names) if head else None))
        yield Stream(
            path.name, list(names), batches, lambda n: f"{path.name}, {unit} {n}", (), bool(head)
        )


def _lines(file: Iterable[str]) -> Iterator[tuple[int, Any]]:
    """Lines are parsed many at a time, so that they share their keys."""
    numbered = ((number, line) for number, line in enumerate(file, 1) if not line.isspace())
    while chunk := list(islice(numbered, _BATCH)):
        numbers, lines = zip(*chunk, strict=True)
        yield from zip(numbers, json.loads(f"[{','.join(lines)}]"), strict=True)


def _parquet(path: Path) -> Stream:
    import polars as pl

    failures = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)
    try:
        frame = pl.scan_parquet(path, glob=False)
        names, rows = frame.collect_schema().names(), frame.select(pl.len()).collect().item()
    except failures as error:
        raise Irregular from error
    _check_names(names)

    def batches(wanted: Sequence[str]) -> _Batches:
        chosen = frame.select(pl.nth([names.index(name) for name in wanted]))
        try:
            for start in range(0, rows, _PARQUET_BATCH):
                batch = chosen.slice(start, _PARQUET_BATCH).collect()
                yield range(start + 1, start + 1 + len(batch)), batch.to_dict(as_series=False)
        except failures as error:
            raise Irregular from error

    return Stream(path.name, names, batches, lambda row: f"{path.name}, row {row}")


def _check_names(names: Sequence[str]) -> None:
    tidy = all(name and name == name.strip() for name in names)
    if not tidy or len(set(names)) < max(len(names), 2):
        raise Irregular
