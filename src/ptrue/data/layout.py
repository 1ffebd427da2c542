"""The Table record, and how named values or a grid of cells become one."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, Generic, TypeVar

from ptrue.data.cells import as_text, at, is_blank, plain, show
from ptrue.data.columns import role_of
from ptrue.errors import InputError

HEADER_SEARCH = 20
"""How many rows from the top, empty ones aside, may hold the header."""
T = TypeVar("T")


@dataclass(frozen=True)
class Repeatable(Generic[T]):
    """Items that are made anew for each pass, and so need not fit in memory."""

    make: Callable[[], Iterable[T]]

    def __iter__(self) -> Iterator[T]:
        return iter(self.make())


@dataclass(frozen=True)
class Origin:
    """How another tool's file became a table."""

    notes: tuple[str, ...]
    advice: Mapping[str, str] = field(default_factory=dict)
    """For a role that no column fills, why that is and what to do."""


@dataclass(frozen=True)
class Table:
    """A file's rows. Values keep the file's types: all text in CSV, numbers in JSON."""

    name: str
    columns: tuple[str, ...]
    records: tuple[dict[str, Any], ...]
    """Each has every column as a key."""
    places: tuple[str, ...]
    """Each record's place in the file: "q.csv, line 7"."""
    decimal_comma: bool = False
    """Whether the file has semicolons between cells, so that 3,14 is a number."""
    types: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)
    """The Polars type of each column of a Parquet file."""
    origin: Origin | None = None

    def head(self, limit: int | None) -> "Table":
        check_limit(limit)
        return replace(self, records=self.records[:limit], places=self.places[:limit])


def check_limit(limit: int | None) -> None:
    if limit is not None and limit < 1:
        raise InputError(f"The limit is {limit}. Give 1 or more, or leave it out.")


def from_records(name: str, placed: Iterable[tuple[str, Any]]) -> Table:
    """A table from (place, mapping) pairs."""
    if not (kept := list(tidied(placed))):
        raise InputError(
            f"{name} has no rows of data. Add some, or check that it is the right one."
        )
    places, records = zip(*kept, strict=True)
    empty = dict.fromkeys(key for record in records for key in record)
    return Table(name, tuple(empty), tuple(empty | record for record in records), places)


def tidied(placed: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each mapping as a checked record. Those with nothing in them are dropped."""
    for place, item in placed:
        with at(place):
            if not isinstance(item, Mapping):
                raise InputError(
                    f"expected named values, but found {show(plain(item))}. "
                    'Write each row like {"question": "...", "reference": "..."}.'
                )
            record = {key.strip(): value for key, value in plain(item).items()}
            if len(record) < len(item):
                check_distinct([str(key).strip() for key in item])
        if not all(map(is_blank, record.values())):
            yield place, record


def from_grid(name: str, placed: Sequence[tuple[str, Sequence[Any]]]) -> Table:
    """A table from (place, cells) pairs, where a title may stand above the header."""
    return from_records(name, under_header(name, placed))


def under_header(
    name: str, placed: Iterable[tuple[str, Sequence[Any]]]
) -> Iterable[tuple[str, dict[str, Any]]]:
    """The rows of a grid as mappings. `placed` is read more than once."""
    filled = Repeatable(lambda: (row for row in placed if not all(map(is_blank, row[1]))))
    if not (first := list(islice(filled, HEADER_SEARCH))):
        raise InputError(f"{name} is empty. Add a header row and some rows of data.")
    top, header = first[start := find_header([cells for _, cells in first])]
    body = Repeatable(lambda: islice(filled, start + 1, None))
    names = [as_text(cell).strip() for cell in header]
    with at(top):
        check_distinct([name for name in names if name])
    needed = max(i for i, name in enumerate(names) if name) + 1
    # A separator at the end of every row is harmless. On one row, it betrays a split cell.
    padded = len({len(cells) for _, cells in body}) == 1
    for place, cells in body:
        extra = cells[len(names) :]
        if len(cells) < needed or (extra and (_filled(extra) or not padded)):
            raise InputError(
                f"{place}: the header has {needed} columns, but this row has {len(cells)}. Give it "
                "one cell per column, with double quotes around text that holds the separator."
            )
    kept = {}
    for i, column in enumerate(names):
        if column or any(_filled(cells[i : i + 1]) for _, cells in body):
            while not column or (not names[i] and column in names):
                column = f"{column}_" if column else f"column {i + 1}"
            kept[column] = i
    return Repeatable(
        lambda: (
            (place, {column: cells[i] if i < len(cells) else "" for column, i in kept.items()})
            for place, cells in body
            if cells != header or needed == 1  # joined files repeat their header
        )
    )


def find_header(rows: Sequence[Sequence[Any]]) -> int:
    """The index of the header among non-empty rows: the first that is not a title."""
    widths = [_filled(row) for row in rows]
    known = [count_known(row) for row in rows]
    for i, width in enumerate(widths):
        if width > 1 and known[i]:
            if known[i] > 1 or all(above < width for above in widths[:i]):
                return i
            break
    first_wide = next((i for i, width in enumerate(widths) if width > 1), None)
    return next((i for i, count in enumerate(known[:first_wide]) if count), first_wide or 0)


def count_known(cells: Sequence[Any]) -> int:
    """How many different roles the cells name."""
    return len({role_of(cell) for cell in cells if isinstance(cell, str)} - {None})


def check_distinct(names: Sequence[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        remedy = "Rename or remove one."
        if "Grader Reason" in repeated:  # Each of promptfoo's prompts has the same columns.
            remedy = "For several prompts, write JSON, with: promptfoo eval -o results.json"
        raise InputError(f"the name {show(repeated[0])} is used twice. {remedy}")


def _filled(cells: Sequence[Any]) -> int:
    return sum(not is_blank(cell) for cell in cells)
