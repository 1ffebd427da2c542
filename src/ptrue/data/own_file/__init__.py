"""A user's questions as a suite."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from ptrue.data.benchmarks import is_benchmark, open_benchmark
from ptrue.data.benchmarks.parts import SHOTS, shuffled
from ptrue.data.cells import as_text, at, show
from ptrue.data.columns import find_columns, missing_column, named_column, option
from ptrue.data.messages import group_name
from ptrue.data.own_file.options import Offer, lettered_columns, offer, read_key
from ptrue.data.own_file.spool import Spool
from ptrue.data.questions import ROLES, scan_rows
from ptrue.data.records import Row
from ptrue.data.scanning import scan_table
from ptrue.data.suite import Item, Part, Suite
from ptrue.data.tables import Source
from ptrue.errors import InputError

_FURTHER_ROLES = {
    "options": ("options", "choices"),
    "task": ("task", "subject"),
    "solution": ("solution",),
    "split": ("split",),
}
_KEYS = ("answer", "answer_key", "answer_index", "correct_option", "correct", "label")
"""Beside options, and with no reference column, these name the right one."""
_SPLITS: dict[str, Part | None] = {"": None, "train": "train", "test": "test", "validation": "test"}
_TELLING = 10
"""This many right options in the same position are no coincidence."""
_Pairs = Iterable[tuple[Row, Mapping[str, Any]]]


def open_suite(
    source: Source, *, data_dir: Path | None = None, columns: Mapping[str, str] | None = None
) -> Suite:
    """A benchmark, or a user's questions. Every row is checked now, and none is kept in memory."""
    if isinstance(source, str | os.PathLike) and is_benchmark(source):
        return open_benchmark(str(source), data_dir)
    source = list(source) if isinstance(source, Iterator) else source
    table = scan_table(source, columns)
    chosen = {role.strip().lower(): name for role, name in (columns or {}).items()}
    with at(table.name):
        found, options = _roles(table.columns, chosen)
    roles = {role: name for role, name in chosen.items() if role in ROLES}
    if "reference" in found:  # A model's answers and their labels play no part.
        roles |= {"reference": found["reference"], "answer": "", "correct": ""}
    pairs, _ = scan_rows(source, columns=roles, purpose="calibrate", paths=chosen.values())
    items = _choices(pairs, options, found["reference"]) if options else _short(pairs)
    spool = Spool((_finished(*pair, found) for pair in items), SHOTS if options else 0)
    if options:
        return Suite(table.name, "choice", "choice", spool.items)
    return Suite(table.name, "short", "match", spool.items)


def _roles(names: Sequence[str], chosen: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """Each role's column, and the columns that hold options."""
    found = find_columns(names, (*ROLES, *_FURTHER_ROLES), {"answer": "", "correct": "", **chosen})
    free = [name for name in names if name not in found.values()]
    for role, usual in _FURTHER_ROLES.items():
        if role not in chosen and (column := _one_of(free, usual, role)):
            found[role] = column
    lettered = [] if "options" in chosen else lettered_columns(free)
    options = [found["options"]] if "options" in found else lettered
    if options and "reference" not in found:
        if (key := _one_of(free, _KEYS, "reference")) is None:
            raise missing_column(names, "reference")
        found["reference"] = key
    return found, options


def _one_of(names: Sequence[str], usual: Sequence[str], role: str) -> str | None:
    columns = [column for name in usual if (column := named_column(names, name))]
    if len(columns) > 1 and role != "task":
        raise InputError(
            f"{' and '.join(map(repr, columns))} could each be the {role} column. "
            f"Pass {' or '.join(option(role, name) for name in columns)}."
        )
    return next(iter(columns), None)


def _short(pairs: _Pairs) -> Iterator[tuple[Item, Mapping[str, Any]]]:
    for row, record in pairs:
        if not row.references:
            raise InputError(f"{row.where}: there is no reference. Add the right answer.")
        yield Item(row), record


def _choices(
    pairs: _Pairs, columns: Sequence[str], key: str
) -> Iterator[tuple[Item, Mapping[str, Any]]]:
    def offers() -> Iterator[Offer]:
        return (offer(row.where, record, columns, key) for row, record in pairs)

    read = read_key(offers())
    first = [*map(read, islice(offers(), _TELLING))]
    leaks = len(first) == _TELLING and all(read(one) == first[0] for one in offers())
    for row, record in pairs:
        one = offer(row.where, record, columns, key)
        index = read(one)
        assert index is not None
        item = Item(replace(row, references=(one.options[index],)), (*filter(None, one.options),))
        yield shuffled(item) if leaks else item, record


def _finished(
    item: Item, record: Mapping[str, Any], found: Mapping[str, str]
) -> tuple[Item, Part | None]:
    with at(item.row.where):
        task, solution, split = (
            record[found[role]] if role in found else None for role in ("task", "solution", "split")
        )
        if (part := as_text(split).strip().lower()) not in _SPLITS:
            raise InputError(
                f"the split is {show(split)}. Write train or test, "
                f"or pass {option('split', '')} to ignore that column."
            )
        row = replace(item.row, answer=None, correct=None, group=group_name(task))
        reply = as_text(solution).strip() or row.references[0]
    return Item(row, item.options, reply), _SPLITS[part]
