"""Judging an assistant's turn as a whole: its calls, any that it lacks, and its text."""

import json
from collections.abc import Sequence
from dataclasses import replace

from ptrue.data.allowance import TooCostly
from ptrue.data.records import Row, ToolCall
from ptrue.data.tools import Tool, call_text, read_tools, schema_fault
from ptrue.errors import InputError
from ptrue.models.protocol import Job, Missing, OutOfScope, Rejected
from ptrue.observer.arguments import Argument
from ptrue.observer.call_head import read_turn
from ptrue.observer.findings import ScoredSpan, Spanned
from ptrue.observer.grounding import FLAGGED_BELOW, check_text
from ptrue.observer.language import is_english
from ptrue.observer.observer import Observer
from ptrue.observer.records import as_record
from ptrue.observer.sources import MOST_CHARACTERS, NO_SOURCES

MOST_CALLS, MOST_TOOLS = 64, 256


def uses_tools(row: Row) -> bool:
    earlier = any(turn.tool_calls for turn in row.messages)
    return bool(row.calls or earlier or row.field("tools"))


def written(text: str, calls: Sequence[ToolCall]) -> str:
    """A turn as a result shows it, and as its spans count it."""
    return "\n".join(filter(None, [text, *map(call_text, calls)]))


def unfit_call(call: ToolCall, tools: Sequence[Tool]) -> Missing | None:
    """Why a call is not worth judging: it breaks its schema, or that could not be checked."""
    try:
        fault = schema_fault(call, tools)
    except TooCostly as error:
        return OutOfScope(str(error).rstrip("."), "too_long")
    return Rejected(fault) if fault else None


def check_turn(observer: Observer, row: Row) -> Job[Spanned | Missing]:
    """The probability that the row's calls are the right ones, and that its text is supported."""
    offered, head = row.field("tools"), observer.heads.calls
    if not (offered or row.calls):
        return (yield from check_text(observer, row))
    assert head is not None
    try:
        tools = read_tools(offered) if offered else ()
        if fault := _unfit(row, tools):
            return fault
    except TooCostly as error:
        return OutOfScope(f"the tools cannot be read: {error}", "too_long")
    except InputError as error:
        return Missing(f"the tools cannot be read: {error}")
    if isinstance(turn := (yield from read_turn(observer.matcher, row, tools)), Missing):
        return turn
    text = Spanned(1.0, ()) if not row.answer else (yield from check_text(observer, row))
    if text == NO_SOURCES:  # The choice of calls can still be judged, and a caveat says so.
        text = Spanned(1.0, ())
    if isinstance(text, Missing):
        return text
    each, complete = head.sound(turn)
    spans, shown = list(text.spans), written(row.answer or "", row.calls)
    start = len(row.answer) + 1 if row.answer else 0
    for call, sound, arguments in zip(row.calls, each, turn.arguments, strict=True):
        spans.append(_span(call_text(call), start, sound, arguments))
        start = spans[-1].end + 1
    if complete < FLAGGED_BELOW:
        reason = "the request seems to need a call that was not made"
        spans.append(ScoredSpan(len(shown), len(shown), "", complete, reason=reason))
    return Spanned(head.whole([*each, complete]) * text.value, tuple(spans))


def _unfit(row: Row, tools: Sequence[Tool]) -> Missing | None:
    texts = [*(turn.text for turn in row.messages), *(call.arguments for call in row.calls)]
    for size, most, noun in (
        (len(row.calls), MOST_CALLS, "calls"),
        (len(tools), MOST_TOOLS, "tools"),
        (sum(map(len, texts)) + len(row.context or ""), MOST_CHARACTERS, "characters"),
    ):
        if size > most:
            return OutOfScope(f"there are {size:,} {noun}, and the limit is {most:,}", "too_long")
    for call in row.calls:
        if tools and (fault := unfit_call(call, tools)):
            return fault
        if not isinstance(as_record(call.arguments), dict):
            return Rejected("the arguments of a call are not a JSON object")
    if not is_english(row.question):
        reason = "the request is not in English, the only language that this observer knows"
        return OutOfScope(reason, "other_language")
    return None


def _span(text: str, start: int, sound: float, arguments: list[Argument]) -> ScoredSpan:
    span = ScoredSpan(start, start + len(text), text, sound)
    if sound >= FLAGGED_BELOW:
        return span
    values = [json.dumps(one.value, ensure_ascii=False) for one in arguments if one.support < 0.5]
    places = {(text.find(f" {value}") + 1 or text.find(value), len(value)) for value in values}
    if found := tuple((start + at, start + at + size) for at, size in sorted(places) if at > 0):
        reason = f"nothing in the conversation supports {', '.join(dict.fromkeys(values))}"
        return replace(span, unsupported=found, reason=reason)
    reason = "the request does not seem to need this call"
    return replace(span, unsupported=((span.start, span.end),), reason=reason)
