"""A random sample of a file's answers, and the file that it becomes once labelled."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import chain, count, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from ptrue.data.answer_log import content_digest, numbered
from ptrue.data.audits import NOT_REACHED
from ptrue.data.columns import option, role_of
from ptrue.data.questions import QUESTIONS, ROLES, find_roles, load_rows
from ptrue.data.records import Row
from ptrue.data.scanning import Scan
from ptrue.data.tables import Table
from ptrue.data.writing import write_table
from ptrue.errors import InputError

PERSON = "person"
MODEL = "model:"
ADDED = ("correct", "labelled_by")


@dataclass(frozen=True)
class Label:
    correct: bool
    by: str


@dataclass(frozen=True)
class Sample:
    table: Table
    rows: list[Row]
    """All of the file's, one for each of the table's records."""
    drawn: dict[str, int]
    """Each drawn row's key and index, in the order drawn, so that any first part is random too."""
    columns: Mapping[str, str]
    """The roles that the user named."""
    found: Mapping[str, str]

    @property
    def empty(self) -> int:
        return sum(not row.answer for row in self.rows)

    @property
    def unlabelled(self) -> dict[str, Row]:
        rows = ((key, self.rows[index]) for key, index in self.drawn.items())
        return {key: row for key, row in rows if row.correct is None}

    def drawn_table(self) -> Table:
        records = tuple(self.table.records[index] for index in sorted(self.drawn.values()))
        return replace(self.table, records=records)

    def in_file_order(self) -> list[str]:
        return sorted(self.drawn, key=self.drawn.__getitem__)

    def write(
        self,
        path: Path,
        labels: Mapping[str, Label],
        by_person: bool = False,
        cells: Mapping[str, Mapping[str, Any]] = {},
    ) -> dict[str, bool | None]:
        """Gives the labels that were written. `cells` holds any further columns of each row."""
        ahead = set(takewhile(lambda key: by_person and key not in labels, reversed(self.drawn)))
        names, records = self._names(), {}
        for key in self.in_file_order():
            record, correct = self.table.records[i := self.drawn[key]], self.rows[i].correct
            by = None if correct is None else record.get("labelled_by")
            if key in labels:
                correct, by = labels[key].correct, labels[key].by
            elif correct is None and key in ahead:
                by = NOT_REACHED
            kept = {names[name]: value for name, value in record.items()}
            records[key] = {**kept, "correct": correct, "labelled_by": by, **cells.get(key, {})}
        columns = dict.fromkeys(chain(self.output_columns(), *cells.values()))
        write_table(path, list(columns), list(records.values()), like=self.table)
        return {key: record["correct"] for key, record in records.items()}

    def output_columns(self) -> list[str]:
        return list(dict.fromkeys([*self._names().values(), *ADDED]))

    def output_roles(self) -> dict[str, str]:
        """Read with these, the written file gives the same rows, whatever has been added to it."""
        names = self._names()
        own = {role: names[name] for role, name in self.found.items()}
        return dict.fromkeys(ROLES, "") | own | {"correct": "correct"}

    def calibrate_options(self) -> list[str]:
        """The --column options that `calibrate` needs for the written file."""
        named = {role.strip().lower() for role in self.columns} - {"correct"}
        return [option(role, self.output_roles()[role]) for role in sorted(named)]

    def _names(self) -> dict[str, str]:
        """A column that `calibrate` could take for ours becomes NAME_1, or the next one free."""
        roles = {name: role for role, name in self.found.items()}

        def kept_as(name: str) -> str:
            if name == "correct":
                clashes = roles.get(name) != "correct"
            elif name != "labelled_by" and name.lower() in ADDED:
                clashes = True
            else:
                clashes = role_of(name) == "correct" and roles.get(name, "correct") == "correct"
            free = (new for n in count(1) if (new := f"{name}_{n}") not in self.table.columns)
            return next(free) if clashes else name

        return {name: kept_as(name) for name in self.table.columns}


def draw(
    source: str, size: int, seed: int, columns: Mapping[str, str], limit: int | None = None
) -> Sample:
    """With the same seed, a larger sample starts with the smaller one."""
    rows, table = load_rows(source, columns=columns, limit=limit, purpose="score")
    answered = [index for index, row in enumerate(rows) if row.answer]
    if not answered:
        raise InputError(f"{table.name}: every answer is blank. Name the answers' --column.")
    found = find_roles(Scan.of(table), columns, "score", QUESTIONS)
    keys = numbered(map(content_digest, rows))
    chosen = np.random.default_rng(seed).permutation(answered)[:size].tolist()
    return Sample(table, rows, {keys[index]: index for index in chosen}, columns, found)
