"""CSV and TSV."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from ptrue.data.formats.text import flat
from ptrue.data.layout import HEADER_SEARCH, Table, count_known, find_header, from_grid
from ptrue.errors import InputError

_SEP_LINE = re.compile(r'"?sep=([^\r\n"])"?[,;\t ]*(?=[\r\n])', re.IGNORECASE)
# A spreadsheet runs such text unless an apostrophe precedes it. Text that already has apostrophes
# there gains one more, so that the reader can always take one off.
_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")
_NUMBER = re.compile(r"-\d*[.,]?\d+([eE][+-]?\d+)?")


def read(name: str, text: str, usual: str) -> Table:
    """Read `text`, whose separator is `usual` unless its first rows show another."""
    with long_cells():
        if declared := _SEP_LINE.match(text):
            text, separator = text[declared.end() :], declared[1]
        else:
            separator = max(usual + ",;\t|", key=lambda separator: _fit(text, separator))
        header, _ = _top(text, separator)
        spaced = len(header) > 1 and all(cell.startswith(" ") for cell in header[1:] if cell)
        spaced = spaced and any(header[1:])
        try:
            rows = list(_rows(name, text, delimiter=separator, skipinitialspace=spaced))
        except InputError:
            # Many programs write TSV with no quoting, so that a cell may start with a quotation.
            if separator != "\t" or any(line.count('"') % 2 for line in text.split("\n")):
                raise
            rows = list(_rows(name, text, delimiter=separator, quoting=csv.QUOTE_NONE))
    return replace(from_grid(name, rows), decimal_comma=separator == ";")


def write(
    path: Path, columns: Sequence[str], records: Sequence[Mapping[str, Any]], separator: str
) -> None:
    # Without the byte-order mark, Excel garbles every accent.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, delimiter=separator)
        writer.writerow(map(_guarded, columns))
        writer.writerows([_guarded(flat(record[name])) for name in columns] for record in records)


def _guarded(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def unguarded(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def _rows(name: str, text: str, **dialect: Any) -> Iterator[tuple[str, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), strict=True, **dialect)
    line = 1
    try:
        for cells in reader:
            yield f"{name}, line {line}", [unguarded(cell) for cell in cells]
            line = reader.line_num + 1
    except csv.Error:
        raise InputError(
            f"{name}, line {line}: a double quote opens a cell but does not close it at its end. "
            'Put quotes around the whole cell, and double those inside: "Who wrote ""Emma""?"'
        ) from None


def _top(text: str, separator: str) -> tuple[list[str], list[list[str]]]:
    """The header and the first rows under it, if this is the separator."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
    rows = list(islice((row for row in reader if "".join(row).strip()), HEADER_SEARCH))
    header, *body = rows[find_header(rows) :] or [[]]
    return header, body


def _fit(text: str, separator: str) -> tuple[int, int, int]:
    header, body = _top(text, separator)
    regular = sum(len(row) == len(header) > 1 for row in body)
    return count_known(header), regular, len(header)


@contextmanager
def long_cells() -> Iterator[None]:
    """Lift the csv module's limit of 128 KB a cell, which is global, for the block only."""
    before = csv.field_size_limit(2**31 - 1)
    try:
        yield
    finally:
        csv.field_size_limit(before)
