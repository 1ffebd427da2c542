"""A log of answers as `audit` and `certify` read it, with one row for each answer."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from ptrue.data.audits import CLIENT, NOT_REACHED, ORIGIN, read_audits
from ptrue.data.cells import as_label, as_text, at, is_blank
from ptrue.data.columns import find_columns, named_column
from ptrue.data.paths import with_paths
from ptrue.data.questions import RowReader, find_roles, unused
from ptrue.data.records import Row, calls_text
from ptrue.data.row_parsing import read_question
from ptrue.data.scanning import Scan
from ptrue.data.split import conversation_ids
from ptrue.data.tables import Table
from ptrue.errors import InputError

Record = Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class AnswerLog:
    table: Table
    rows: list[Row]
    records: list[Record]
    """One for each row."""
    found: Mapping[str, str]
    """The column of each role. That of `correct` is read only where a label is asked for."""
    notes: tuple[str, ...] = ()

    @property
    def has_text(self) -> bool:
        return not self.found.keys().isdisjoint(("answer", "messages", "tool_calls"))

    @cached_property
    def keys(self) -> list[str]:
        """Rows with no text are told apart by their cells."""
        return numbered(
            map(content_digest, self.rows) if self.has_text else map(_digest, self.records)
        )

    @cached_property
    def conversations(self) -> list[int]:
        return conversation_ids(self.rows)

    def label(self, index: int) -> bool | None:
        with at(f"{self.rows[index].where}, column {self.found['correct']!r}"):
            return as_label(self.records[index][self.found["correct"]])

    def only(self, kept: Sequence[bool], note: str = "") -> Self:
        places = [index for index, keep in enumerate(kept) if keep]
        rows, records = [self.rows[i] for i in places], [self.records[i] for i in places]
        noted = [f"{note}: {len(kept) - len(places):,}."] * bool(note and not all(kept))
        return replace(self, rows=rows, records=records, notes=(*self.notes, *noted))


def is_export(table: Table) -> bool:
    """Whether these are a gateway's audits."""
    return all(named_column(table.columns, name) for name in ORIGIN)


def column_of(role: str, table: Table, columns: Mapping[str, str]) -> str | None:
    """None if there is no such column, or if it is blank throughout."""
    table = with_paths(table, columns.values())
    with at(table.name):
        named = {k: v for k, v in columns.items() if k.strip().lower() == role}
        taken = {name for key, name in columns.items() if key not in named}
        name = find_columns([n for n in table.columns if n not in taken], [role], named).get(role)
    return name if name and not all(is_blank(one[name]) for one in table.records) else None


def read_log(table: Table, columns: Mapping[str, str], reader: RowReader) -> AnswerLog:
    table = with_paths(table, columns.values())
    others = {role: name for role, name in columns.items() if role.strip().lower() != "correct"}
    found = find_roles(Scan.of(table), others | {"correct": ""}, "score", reader)
    pairs = zip(table.records, table.places, strict=True)
    rows = [reader.parse(x, place, found, "score", table.decimal_comma) for x, place in pairs]
    labels = column_of("correct", table, columns)
    found |= {"correct": labels} if labels else {}
    notes = (*(table.origin.notes if table.origin else ()), *unused(Scan.of(table), found, columns))
    log = AnswerLog(table, rows, list(table.records), found, notes)
    if is_export(table):
        return _audits(log)
    if labels and "labelled_by" in table.columns:
        marks = ((record["labelled_by"], record[labels]) for record in table.records)
        log = log.only([by != NOT_REACHED or not is_blank(label) for by, label in marks])
    return _one_answer_each(log) if any(row.turns for row in rows) else log


def content_digest(row: Row) -> str:
    content = [[turn.to_dict() for turn in row.messages], row.context, row.answer]
    return _digest([*content, calls_text(row.calls)] if row.calls else content)


def numbered(digests: Iterable[str]) -> list[str]:
    """Keys by content, so that a saved verdict finds its row after a file is sorted or extended."""
    copies: Counter[str] = Counter()
    keys = []
    for digest in digests:
        copies[digest] += 1
        keys.append(f"{digest}-{copies[digest]}")
    return keys


def _digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:32]


def _audits(log: AnswerLog) -> AnswerLog:
    audits = read_audits(log.rows, log.table, live=False)
    weights = {row.where: row.weight for row in audits.rows}
    log = log.only([row.where in weights for row in log.rows])
    column = named_column(log.table.columns, "author") or ""
    authors = (as_text(record[column]).strip() for record in log.records)
    rows = [
        replace(row, weight=weights[row.where], turns=(), author=None if by in ("", CLIENT) else by)
        for row, by in zip(log.rows, authors, strict=True)
    ]
    return replace(log, rows=rows, notes=audits.notes)


def _one_answer_each(log: AnswerLog) -> AnswerLog:
    """A whole conversation gives a row for each reply, unless its label or score is for one.

    The history of a single request gives none: its earlier replies were requests of their own.
    """
    whole = log.found.keys().isdisjoint(("correct", "confidence"))
    column = log.found.get("messages") or log.found.get("question", "")
    rows, records, seen = [], [], set()
    for row, record, number in zip(log.rows, log.records, log.conversations, strict=True):
        turns = [replace(row, turns=())]
        if whole and len(row.turns) > 1 and _holds_reply(row, record[column]):
            turns = [replace(x, where=f"{row.where}, turn {n}") for n, x in enumerate(row.turns, 1)]
        for turn in turns:
            key = number, content_digest(turn)
            if len(turns) == 1 or key not in seen:
                seen.add(key)
                rows.append(replace(turn, conversation_id=str(number + 1)))
                records.append(record if len(turns) == 1 else {**record, **_cells(turn, column)})
    return replace(log, rows=rows, records=records)


def _holds_reply(row: Row, cell: Any) -> bool:
    try:
        chat = read_question(cell)
    except InputError:
        return False
    given, before = (sum(turn.role == "assistant" for turn in x) for x in (chat, row.messages))
    return given > before


def _cells(turn: Row, column: str) -> dict[str, Any]:
    calls = [dict(call.sent or {}) for call in turn.calls]
    return {
        column: [x.to_dict() for x in turn.messages],
        "answer": turn.answer,
        "tool_calls": calls,
    }
