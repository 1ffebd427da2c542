"""Langfuse's exports of traces, observations and data sets, and the pages of its API."""

from collections.abc import Mapping
from contextlib import suppress
from json import loads
from pathlib import Path
from typing import Any

from ptrue.data.cells import flat, is_blank
from ptrue.data.columns import named_column, role_of
from ptrue.data.exports.chats import reply_in, request_in
from ptrue.data.exports.rows import Record, field, flattened, rebuilt
from ptrue.data.layout import Table
from ptrue.data.paths import opened

PROGRAM = "Langfuse"
SIGNS = (
    "input output traceId type startTime",
    "input output timestamp userId sessionId release",
    "input expectedOutput sourceTraceId",
)
_LISTS = ("tags", "traceTags", "comments", "observations", "scores")


def convert(table: Table, _: Path | None) -> Table:
    kinds = {_kind(record) for record in table.records}
    answered = named_column(table.columns, "output")
    asked = named_column(table.columns, "input") or ""
    expected = named_column(table.columns, "expectedOutput")
    lists = {named_column(table.columns, name) for name in _LISTS}

    def row(record: Record) -> Record | None:
        if "GENERATION" in kinds and _kind(record) != "GENERATION":
            return None
        given, reply = _decoded(record[asked]), _decoded(record.get(answered or ""))
        if is_blank(given) or (answered and is_blank(reply) and not record.get("tool_calls")):
            return None
        cells = {name: v if name in lists else _score(v) for name, v in record.items()}
        own = _request(given) | (_reply(reply) if answered else {})
        cells[asked] = own.pop("question")
        if answered:
            cells[answered] = own.pop("answer")
        if expected:
            cells[expected] = _part(_decoded(record[expected]), "reference", "answer")
        inner = {n: v for n, v in ((asked, given), (answered, reply)) if n and isinstance(v, dict)}
        return own | cells | flattened(inner, PROGRAM)

    placed = zip(table.places, table.records, strict=True)
    return rebuilt(table.name, PROGRAM, placed, row, "steps that give no answer")


def _kind(record: Record) -> str:
    return str(field(record, "type")).strip().upper()


def _decoded(value: Any) -> Any:
    """An export may hold JSON as text, and a CSV file as the JSON of that text."""
    for _ in range(2):
        if isinstance(value, str) and value.startswith('"'):
            with suppress(ValueError):
                value = loads(value)
    return opened(value)


def _score(value: Any) -> Any:
    """Each score is a list, in case it was given twice."""
    listed = opened(value)
    single = isinstance(listed, list) and len(listed) == 1
    return listed[0] if single and not isinstance(listed[0], dict | list) else value


def _request(given: Any) -> dict[str, Any]:
    if isinstance(given, Mapping) and given.keys() == {"args", "kwargs"}:  # of a traced function
        given = dict(enumerate(given["args"])) | given["kwargs"]
        given = {"question" if key == 0 else str(key): value for key, value in given.items()}
    request = request_in(given) or request_in(_part(given, "question", "messages"))
    return {"question": given} | request | {"context": _named(given, "context")}


def _reply(reply: Any) -> dict[str, Any]:
    found = reply_in(reply) or reply_in(inner := _part(reply, "answer")) or {"answer": flat(inner)}
    return found | ({"context": context} if (context := _named(reply, "context")) else {})


def _part(value: Any, *roles: str) -> Any:
    """The field of an object that is named for a role, or its only one. Or else all of it."""
    only = list(value.values()) if isinstance(value, Mapping) and len(value) == 1 else []
    return next(filter(None, (*(_named(value, role) for role in roles), *only)), value)


def _named(value: Any, role: str) -> Any:
    names = [key for key in value if role_of(key) == role] if isinstance(value, Mapping) else []
    return value[names[0]] if len(names) == 1 else None
