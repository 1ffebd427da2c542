"""A question or a conversation, checked and in one form."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ptrue.data.cells import as_text, at, plain, show, to_json
from ptrue.data.records import Message, Row, ToolCall
from ptrue.errors import InputError

Question = str | Sequence[Mapping[str, Any]]
"""Text, or a conversation as a list of messages that ends with the user's turn."""
Context = str | Sequence[str | Mapping[str, Any]] | Mapping[str, Any]
"""Sources: text, a list of passages or of JSON records, or one record."""

_TEXT_KEYS = ("page_content", "text", "content")
_NOT_TEXT = ("tool_use", "tool_result", "thinking", "redacted_thinking")
_ROLES = {role: role for role in ("system", "user", "assistant", "tool")} | {"developer": "system"}
_EXAMPLE = '{"role": "user", "content": "..."}'


def to_row(question: Question, context: Context | None, *answer: str, group: object = None) -> Row:
    """A caller's question, with the answer to judge if there is one."""
    passages = passages_in(context) if isinstance(context, list | tuple | Mapping) else ()
    whole = "\n\n".join(passages) if isinstance(context, list | tuple | Mapping | None) else context
    text = _text(whole, "context").strip() or None
    *history, last = to_messages(question, may_be_blank=bool(answer and text))
    return Row(
        (*history, replace(last, content=last.content.strip())),
        context=text,
        answer=_text(answer[0], "answer") if answer else None,
        group=group_name(group),
        passages=passages,
    )


def passages_in(context: Any) -> tuple[str, ...]:
    """The texts of a list of passages or records, or of one record."""
    items = context if isinstance(context, list | tuple) else [context]
    return tuple(filter(None, map(_passage, items)))


def _passage(item: Any) -> str:
    """A retriever's document is its other fields as a record, and then its text."""
    item = plain(_dumped(item))
    if not isinstance(item, dict | list):
        return as_text(item)
    if isinstance(item, dict):
        for key in (key for key in _TEXT_KEYS if isinstance(item.get(key), str)):
            rest = {name: v for name, v in item.items() if name != key and v not in (None, {}, [])}
            return f"{to_json(rest)}\n{item[key]}" if rest else as_text(item[key])
    return to_json(item) if item else ""


def _dumped(item: Any) -> Any:
    """The objects of OpenAI's, Anthropic's and LangChain's libraries become dictionaries."""
    return item.model_dump() if hasattr(item, "model_dump") else item


def group_name(value: object) -> str | None:
    """The same whatever its letter case and spacing. A blank is no group."""
    return " ".join(as_text(value).split()).casefold() or None


def with_context(row: Row) -> Row:
    if not row.context:
        raise InputError("There is no context to support the answer. Give the retrieved text.")
    return row


def _text(value: object, name: str) -> str:
    if not isinstance(value, str):
        raise InputError(f"The {name} must be text, not {type(value).__name__}. Pass a string.")
    return str(plain(value))


def to_messages(
    question: str | Sequence[Mapping[str, Any] | Message], may_be_blank: bool = False
) -> tuple[Message, ...]:
    """The conversation that asks `question`. It ends with a user turn, or with tools' results."""
    turns = (Message("user", plain(question)),) if isinstance(question, str) else to_turns(question)
    if turns and turns[-1].role not in ("user", "tool"):
        raise InputError(
            f"The conversation ends with a turn by the {turns[-1].role}. "
            "End it with the user's question, and give any answer separately."
        )
    asked = [turn.content for turn in turns if turn.role == "user"]
    if not asked or not (asked[-1].strip() or may_be_blank):
        raise InputError("The question is blank. Give some text to ask.")
    return turns


def to_turns(turns: object) -> tuple[Message, ...]:
    """Checked turns in OpenAI's shape or Anthropic's, whoever speaks last."""
    if not isinstance(turns, Sequence) or isinstance(turns, str | bytes):
        raise InputError(f"{show(turns)} is not a conversation. Give a list like [{_EXAMPLE}].")
    messages: list[Message] = []
    for i, turn in enumerate(turns, 1):
        with at(f"Message {i}"):
            messages += _messages(turn)
    return tuple(messages)


def to_reply(reply: object) -> Message:
    """An assistant's turn: text, a message, or the list of its parts."""
    if isinstance(reply, str | list):
        reply = {"role": "assistant", "content": reply}
    if (turn := _messages(reply)[-1]).role != "assistant":
        raise InputError(f"The answer is a turn by the {turn.role}. Give the assistant's.")
    return turn


def _messages(turn: Any) -> list[Message]:
    """Anthropic puts tools' results inside a user's turn. Here each is a turn of its own."""
    turn = plain(turn.to_dict() if isinstance(turn, Message) else _dumped(turn))
    if isinstance(turn, dict):
        turn = {key.strip().lower(): value for key, value in turn.items()}
        if turn.get("tool_calls"):
            turn.setdefault("content", "")
    if not isinstance(turn, dict) or not {"role", "content"} <= turn.keys():
        raise InputError(f"{show(turn)} needs a role and a content. Write it like {_EXAMPLE}.")
    role = _ROLES.get(str(turn["role"]).strip().lower())
    if role is None:
        raise InputError(
            f"the role {show(turn['role'])} is unknown. Use system, user, assistant or tool."
        )
    parts = list(map(_dumped, turn["content"])) if isinstance(turn["content"], list) else None
    results = [
        Message("tool", _content(part.get("content")), (), as_text(part.get("tool_use_id")) or None)
        for part in parts or ()
        if _kind(part) == "tool_result"
    ]
    used = [_as_openai(part) for part in parts or () if _kind(part) == "tool_use"]
    calls = turn.get("tool_calls") or used
    own = Message(
        role,
        _content(parts or turn["content"]),
        tool_calls=_checked_calls(calls) if calls else (),
        tool_call_id=as_text(turn.get("tool_call_id")) or None,
        name=as_text(turn.get("name")) or None,
    )
    return results if results and not own.text.strip() else [*results, own]


def _content(content: Any) -> str:
    if not isinstance(content, list):
        return as_text(content)
    return "\n".join(_text_part(part) for part in content if _kind(part) not in _NOT_TEXT)


def _kind(part: Any) -> Any:
    return part.get("type") if isinstance(part, dict) else None


def _as_openai(call: dict[str, Any]) -> dict[str, Any]:
    function = {"name": call.get("name"), "arguments": to_json(call.get("input") or {})}
    return {"id": call.get("id"), "type": "function", "function": function}


def _checked_calls(calls: Any) -> tuple[ToolCall, ...]:
    for call in calls if isinstance(calls, list) else [None]:
        function = call.get("function") if isinstance(call, dict) else None
        if not isinstance(function, dict) or not isinstance(function.get("name"), str):
            raise InputError(
                f"{show(calls)} is not a list of tool calls. Write each like "
                '{"id": "...", "function": {"name": "...", "arguments": "{}"}}.'
            )
    return tuple(map(ToolCall.of, json.loads(json.dumps(calls, default=str))))


def _text_part(part: Any) -> str:
    if _kind(part) == "search_result":
        return f"Search result:\n{as_text(part.get('title'))}\n{_content(part.get('content'))}\n"
    if _kind(part) == "document" and _kind(source := part.get("source")) == "text":
        return f"Document:\n{as_text(source.get('data'))}\n"
    text = part.get("text") if isinstance(part, dict) else part
    if not isinstance(text, str):
        raise InputError(f"only text can be scored, not {show(part)}. Remove that part.")
    return text
