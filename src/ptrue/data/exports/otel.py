"""OpenTelemetry's spans, as OTLP JSON or as the Python SDK prints them.

A model's call may follow the GenAI conventions, their earlier numbered form, or OpenInference.
"""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ptrue.data.exports.chats import as_turns, reply_in, request_in
from ptrue.data.exports.rows import Record, field, flattened, rebuilt
from ptrue.data.layout import Table
from ptrue.data.paths import opened

PROGRAM = "OpenTelemetry"
SIGNS = ("resourceSpans", "name context kind parent_id attributes")
_MESSAGES = re.compile(
    r"gen_ai\.(?:(?:in|out)put\.messages|prompt\.\d|completion\.\d|system_instr|tool\.definitions)"
    r"|llm\.(?:(?:in|out)put_messages|tools)\.|(?:in|out)put\.value"
)
_REMEDY = (
    "Have the instrumentation record messages, as with "
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY."
)


def convert(table: Table, _: Path | None) -> Table:
    pairs = zip(table.places, table.records, strict=True)
    placed = (one for pair in pairs for one in _spans(*pair))
    return rebuilt(table.name, PROGRAM, placed, _row, "spans with no whole messages", _REMEDY)


def _spans(place: str, record: Record) -> Iterator[tuple[str, Record]]:
    if (resources := field(record, "resourceSpans")) is None:
        yield place, record
    for resource in resources or ():
        for scope in field(resource, "scopeSpans") or ():
            for span in scope.get("spans") or ():
                yield f"{place}, span {field(span, 'spanId')}", span


def _row(span: Record) -> Record | None:
    about: dict[str, Any] = {}
    for holder in (*(field(span, "events") or ()), span):
        about |= _attributes(field(holder, "attributes") or {})
    asked = _turns(about, "gen_ai.input.messages", "gen_ai.prompt", "llm.input_messages")
    given = _turns(about, "gen_ai.output.messages", "gen_ai.completion", "llm.output_messages")
    if not (asked and (reply := reply_in([{"role": "assistant"} | one for one in given[:1]]))):
        return None
    offered = [opened(one["tool"]["json_schema"]) for one in _numbered(about, "llm.tools")]
    request = {
        "messages": as_turns(asked),
        "system": opened(about.get("gen_ai.system_instructions")),
        "tools": opened(about.get("gen_ai.tool.definitions")) or offered,
    }
    ids = field(span, "context") or span
    models = map(about.get, ("gen_ai.response.model", "gen_ai.request.model", "llm.model_name"))
    row = {"id": field(ids, "spanId"), **request_in(request), **reply}
    row |= {"model": next(filter(None, models), None), "trace_id": field(ids, "traceId")}
    # The calls of one trace depend on each other, as those of one session do.
    session = about.pop("session.id", None) or about.get("gen_ai.conversation.id")
    rest = {key: value for key, value in about.items() if not _MESSAGES.match(key)}
    row |= {"conversation_id": session or row["trace_id"], "name": span.get("name")}
    return flattened(rest, "span") | row


def _attributes(given: Any) -> dict[str, Any]:
    if isinstance(given, Mapping):
        return dict(given)
    return {one["key"]: _value(one.get("value") or {}) for one in given}


def _value(typed: Mapping[str, Any]) -> Any:
    if not typed:
        return None
    kind, value = next(iter(typed.items()))
    if kind.startswith("array"):
        return list(map(_value, value.get("values") or ()))
    if kind.startswith("kvlist"):
        return _attributes(value.get("values") or [])
    return int(value) if kind.startswith("int") else value


def _turns(about: Record, whole: str, numbered: str, openinference: str) -> list[Any]:
    if listed := opened(about.get(whole)):
        return listed if isinstance(listed, list) else []  # A limit on length may have cut it.
    turns = _numbered(about, numbered) or [
        one["message"] for one in _numbered(about, openinference)
    ]
    for turn in turns:
        if parts := _numbered(turn, "contents"):
            turn["content"] = [one["message_content"] for one in parts]
        turn["tool_calls"] = [one.get("tool_call", one) for one in _numbered(turn, "tool_calls")]
    return turns


def _numbered(about: Record, prefix: str) -> list[dict[str, Any]]:
    """The objects that were spread over keys such as PREFIX.0.role, or nested as those say."""
    nested: dict[str, Any] = dict(about.get(prefix) or {}) if "." not in prefix else {}
    for key, value in about.items():
        if key.startswith(f"{prefix}."):
            *steps, last = key.removeprefix(f"{prefix}.").split(".")
            inner = nested
            for step in steps:
                inner = inner.setdefault(step, {})
            inner[last] = value
    return [nested[key] for key in sorted(filter(str.isdecimal, nested), key=int)]
