"""A table that is read again for each pass over it, so that its size does not matter."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from ptrue.data.exports import is_export
from ptrue.data.formats import delimited, json_rows
from ptrue.data.layout import Origin, Repeatable, Table, check_limit, tidied, under_header
from ptrue.data.paths import followed, paths_among
from ptrue.data.tables import (
    UNREADABLE,
    Source,
    as_table,
    is_gzip,
    open_text,
    read_evaluation,
    suffix_of,
)
from ptrue.errors import InputError
from ptrue.files import expanded


@dataclass(frozen=True)
class Scan:
    """Like a `Table`, but its records need not be in memory."""

    name: str
    columns: tuple[str, ...]
    size: int
    placed: Iterable[tuple[str, dict[str, Any]]]
    """Each record after its place. It may be read many times."""
    decimal_comma: bool = False
    types: Mapping[str, Any] = field(default_factory=dict)
    origin: Origin | None = None

    @classmethod
    def of(cls, table: Table) -> "Scan":
        placed = Repeatable(lambda: zip(table.places, table.records, strict=True))
        details = table.decimal_comma, table.types, table.origin
        return cls(table.name, table.columns, len(table.records), placed, *details)

    def with_paths(self, names: Iterable[str | None]) -> "Scan":
        """With a further column for each of the names that is a dotted path."""
        if not (paths := paths_among(names, self.columns, Repeatable(lambda: self.records))):
            return self
        placed = Repeatable(lambda: ((at, followed(record, paths)) for at, record in self.placed))
        return replace(self, columns=(*self.columns, *paths), placed=placed)

    @property
    def records(self) -> Iterator[dict[str, Any]]:
        return (record for _, record in self.placed)

    def head(self, limit: int | None) -> "Scan":
        check_limit(limit)
        placed = Repeatable(lambda: islice(self.placed, limit))
        return replace(self, size=min(self.size, limit or self.size), placed=placed)


def scan_table(source: Source, columns: Mapping[str, str] | None = None) -> Scan:
    """The table that `as_table` gives. CSV, TSV, JSON Lines and Parquet files stay on disk."""
    if isinstance(source, str | os.PathLike):
        if log := read_evaluation(expanded(source), columns):
            return Scan.of(log).with_paths((columns or {}).values())
        # The whole reader knows more layouts of JSON, and says what is wrong with a bad file.
        with suppress(InputError, UnicodeError, *UNREADABLE):
            if (path := expanded(source).absolute()).is_file() and (scan := _scan_file(path)):
                return scan.with_paths((columns or {}).values())
    return Scan.of(as_table(source, columns))


def _scan_file(path: Path) -> Scan | None:
    name, suffix = path.name, suffix_of(path)
    if suffix == ".jsonl":
        opened = partial(open_text, path, "utf-8", "\n")
        return _surveyed(name, Repeatable(partial(json_rows.by_line, name, opened)))
    if suffix == ".parquet" and not is_gzip(path):
        from ptrue.data.formats import parquet

        placed = Repeatable(partial(parquet.by_row, name, path))
        return _surveyed(name, placed, types=parquet.types_in(name, path))
    if suffix in (".csv", ".tsv"):
        opened = partial(open_text, path, "utf-8-sig", "")
        with opened() as file:
            if "\0" in file.read(2):  # UTF-16
                return None
        rows, separator = delimited.grid(name, opened, "\t" if suffix == ".tsv" else ",")
        return _surveyed(name, under_header(name, rows), decimal_comma=separator == ";")
    return None


def _surveyed(name: str, placed: Iterable[tuple[str, Any]], **details: Any) -> Scan | None:
    """One pass checks the layout and finds the columns, which may first appear on any line."""
    empty: dict[str, None] = {}
    size = 0
    for _, record in tidied(placed):
        empty |= dict.fromkeys(record)
        if (size := size + 1) == 1 and is_export(empty):
            return None
    if is_export(empty):
        return None

    def again() -> Iterator[tuple[str, dict[str, Any]]]:
        """Rows that were added since, as to a log, are left for another run."""
        missing = size
        with suppress(InputError, UnicodeError, *UNREADABLE):
            for place, record in islice(tidied(placed), size):
                missing -= 1
                yield place, {column: record.get(column) for column in empty}
        if missing:
            raise InputError(f"{name} was changed or removed while it was in use. Start again.")

    return Scan(name, tuple(empty), size, Repeatable(again), **details) if size else None
