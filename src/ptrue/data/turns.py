"""A logged row as an observer reads it: each turn of the assistant, with all that it had seen."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from ptrue.data.cells import (
    as_label,
    as_probability,
    as_references,
    as_text,
    decoded,
    is_blank,
    show,
)
from ptrue.data.messages import to_reply, to_turns
from ptrue.data.questions import ROLES, RowReader
from ptrue.data.records import Fields, Message, Row, ToolCall
from ptrue.data.row_parsing import (
    is_chat,
    read_cell,
    read_context,
    read_conversation,
    read_question,
)
from ptrue.data.tools import Tool, read_call
from ptrue.errors import InputError

MOST_TURNS = 500
T = TypeVar("T")


def _parse(record: Mapping[str, Any], place: str, found: Mapping[str, str], *_: object) -> Row:
    """The last turn. If the row is a conversation, `turns` holds all that can be judged."""

    def cell(role: str, parse: Callable[[Any], T]) -> T:
        return read_cell(record, place, found, role, parse)

    shared = Row(
        (Message("user", ""),),
        answer="",
        id=cell("id", _name),
        conversation_id=cell("conversation_id", _name),
        where=place,
        author=cell("model", _name),
        confidence=cell("confidence", _stated),
    )
    if found.keys().isdisjoint(("question", "messages", "answer", "tool_calls")):
        return shared
    chat = cell("messages", read_conversation)
    turns = list(chat or cell("question", read_question))
    # The question and answer columns may then sum up a whole conversation.
    summed_up = bool(chat) and not set(cell("question", read_question)) <= {*chat[-2:]}
    is_conversation = bool(chat) or cell("question", is_chat)
    if (system := cell("system", _system)) and all(turn.role != "system" for turn in turns):
        turns.insert(0, system)
    reply = cell("answer", _reply)
    reply = replace(reply, tool_calls=reply.tool_calls or cell("tool_calls", _calls))
    (context, passages), tools = cell("context", read_context), cell("tools", _listed)
    if not _holds(turns, reply, summed_up):
        turns.append(reply)
    results = {turn.content.strip() for turn in turns if turn.role == "tool"}
    if results.issuperset(part.strip() for part in passages or [context or ""]):
        context, passages = None, ()  # A copy, which would show a turn the results of later calls.
    if all(turn.role != "user" for turn in turns):
        turns.insert(turns[0].role == "system", Message("user", ""))
    asked = next(i for i, turn in enumerate(turns) if turn.role == "user")
    own = [i for i, turn in enumerate(turns) if turn.role == "assistant" and i > asked]
    if not own or len(own) > MOST_TURNS:
        count = f"{len(own):,} turns by the assistant, and the limit is {MOST_TURNS}. Split it"
        none = "no answer to score. Add the assistant's turn, or an 'answer' column"
        raise InputError(f"{place}: the conversation has {count if own else none}.")
    shared = replace(shared, fields=Fields({"tools": tools}) if tools else None)
    *earlier, last = (with_reply(replace(shared, messages=(*turns[:i],)), turns[i]) for i in own)
    last = replace(last, context=context, passages=passages)
    if context:  # What was retrieved for the earlier answers is not in the log.
        earlier = [replace(one, answer="") for one in earlier if one.calls]
    earlier = [one for one in earlier if one.calls or (one.answer or "").strip()]
    last = replace(
        last, references=cell("reference", as_references), correct=cell("correct", as_label)
    )
    return replace(last, turns=(*earlier, last)) if is_conversation else last


LOGS = RowReader((*ROLES, "tools", "tool_calls", "system", "model"), _parse)


def stating(column: str) -> RowReader:
    """For rows that bring their own confidence. They need no text."""
    return RowReader((*LOGS.roles, "confidence"), _parse, confidence=column)


def with_reply(row: Row, reply: Message) -> Row:
    return replace(row, answer=reply.content, calls=tuple(map(read_call, reply.tool_calls)))


def offering(row: Row, tools: Sequence[Tool]) -> Row:
    return replace(row, fields=Fields({"tools": [json.loads(tool.text) for tool in tools]}))


def _holds(turns: Sequence[Message], reply: Message, summed_up: bool) -> bool:
    """Whether the conversation has the reply already, perhaps before a goodbye or a last call."""
    replies = [turn for turn in turns if turn.role == "assistant"]
    if not reply.text.strip():
        return bool(replies)
    if reply.tool_calls:
        return bool(turns and turns[-1].tool_calls)
    texts = [text for turn in replies if (text := turn.content.strip())]
    return (summed_up or turns[-1:] == replies[-1:]) and texts[-1:] == [reply.content.strip()]


def _name(value: Any) -> str | None:
    return None if isinstance(value, list | dict | None) else as_text(value).strip() or None


def _stated(value: Any) -> float | None:
    """Tools such as ragas write NaN where they failed."""
    return None if value is None or str(value).strip().lower() == "nan" else as_probability(value)


def _reply(value: Any) -> Message:
    return to_reply(value if isinstance(value, dict | list) else as_text(value))


def _system(value: Any) -> Message | None:
    is_text = isinstance(value, str | list) and not is_blank(value)
    return to_turns([{"role": "system", "content": value}])[0] if is_text else None


def _calls(value: Any) -> tuple[ToolCall, ...]:
    return tuple(map(read_call, _listed(value)))


def _listed(value: Any) -> list[Any]:
    """A column of that name may hold something else, such as a count or the tools' names."""
    text = value.strip() if isinstance(value, str) else ""
    if text.startswith("[{") and (value := decoded(text)) is None:
        raise InputError(f"{show(text)} is not valid JSON. Check its quotes and brackets.")
    return value if isinstance(value, list) and all(isinstance(v, dict) for v in value) else []
