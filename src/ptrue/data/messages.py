"""A question or a conversation, checked and in one form."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from ptrue.data.cells import as_text, at, plain, show, to_json
from ptrue.data.json_text import dumps
from ptrue.data.records import Message, Row, ToolCall, is_custom
from ptrue.errors import InputError

Question = str | Sequence[Mapping[str, Any]]
"""Text, or a conversation as a list of messages that ends with the user's turn."""
Context = str | Sequence[str | Mapping[str, Any]] | Mapping[str, Any]
"""Sources: text, a list of passages or of JSON records, or one record."""
_Use = Literal["scored", "answered", "relayed"]
"""Only text is scored. A gateway's client may send more, for a model or only to be passed on."""

_TEXT_KEYS = ("page_content", "text", "content")
_OF_TOOLS, _THINKING = ("tool_use", "tool_result"), ("thinking", "redacted_thinking")
_NOT_SAID = (*_OF_TOOLS, *_THINKING, "refusal")
_READ_KEYS = ("role", "content", "tool_calls", "tool_call_id", "name")
_IN_PLACE_OF_CONTENT = ("tool_calls", "refusal", "function_call", "audio")
_ROLES = {role: role for role in ("system", "user", "assistant", "tool")} | {"developer": "system"}
_EXAMPLE = '{"role": "user", "content": "..."}'


def to_row(question: Question, context: Context | None, *answer: str, group: object = None) -> Row:
    """A caller's question, with the answer to judge if there is one."""
    text, passages = _sources(context)
    turns = to_messages(question, may_be_blank=bool(answer and text))
    row = _row(turns, text, passages, group)
    return replace(row, answer=_text(answer[0], "answer")) if answer else row


def chat_row(messages: object, context: Context | None, *, group: object, relayed: bool) -> Row:
    """A gateway client's conversation. If it is `relayed`, ptrue only reads a copy.

    Whether such a one makes sense is then for the model's server to say.
    """
    turns = _turns(messages, "relayed" if relayed else "answered")
    if not relayed:
        _require_question(turns, ("user", "tool", "system"))
    elif all(turn.role != "user" for turn in turns):
        first = next((i for i, turn in enumerate(turns) if turn.role != "system"), len(turns))
        turns = (*turns[:first], Message("user", ""), *turns[first:])
    return _row(turns, *_sources(context), group)


def _sources(context: Context | None) -> tuple[str | None, tuple[str, ...]]:
    passages = passages_in(context) if isinstance(context, list | tuple | Mapping) else ()
    whole = "\n\n".join(passages) if isinstance(context, list | tuple | Mapping | None) else context
    return _text(whole, "context").strip() or None, passages


def _row(
    turns: Sequence[Message], context: str | None, passages: tuple[str, ...], group: object
) -> Row:
    last = replace(turns[-1], content=turns[-1].content.strip())
    return Row((*turns[:-1], last), context=context, group=group_name(group), passages=passages)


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
    _require_question(turns, ("user", "tool"), may_be_blank)
    return turns


def _require_question(
    turns: Sequence[Message], endings: Sequence[str], may_be_blank: bool = False
) -> None:
    if turns and turns[-1].role not in endings:
        raise InputError(
            f"The conversation ends with a turn by the {turns[-1].role}. "
            "End it with the user's question, and give any answer separately."
        )
    asked = next((turn for turn in reversed(turns) if turn.role == "user"), None)
    if not asked or not (asked.content.strip() or asked.unread or may_be_blank):
        raise InputError("The question is blank. Give some text to ask.")


def to_turns(turns: object) -> tuple[Message, ...]:
    """Checked turns in OpenAI's shape or Anthropic's, whoever speaks last."""
    return _turns(turns, "scored")


def _turns(turns: object, use: _Use) -> tuple[Message, ...]:
    if not isinstance(turns, Sequence) or isinstance(turns, str | bytes):
        raise InputError(f"{show(turns)} is not a conversation. Give a list like [{_EXAMPLE}].")
    messages: list[Message] = []
    for i, turn in enumerate(turns, 1):
        with at(f"Message {i}"):
            messages += _messages(turn, use)
    return tuple(messages)


def to_reply(reply: object) -> Message:
    """An assistant's turn: text, a message, or the list of its parts."""
    if isinstance(reply, str | list):
        reply = {"role": "assistant", "content": reply}
    if (turn := _messages(reply, "scored")[-1]).role != "assistant":
        raise InputError(f"The answer is a turn by the {turn.role}. Give the assistant's.")
    return turn


def _messages(given: Any, use: _Use) -> list[Message]:
    """Anthropic puts tools' results inside a user's turn. Here each is a turn of its own."""
    turn = given = plain(given.to_dict() if isinstance(given, Message) else _dumped(given))
    if isinstance(turn, dict):
        turn = {key.strip().lower(): value for key, value in turn.items()}
        if use == "relayed" or any(map(turn.get, _IN_PLACE_OF_CONTENT)):
            turn.setdefault("content", "")
    if not isinstance(turn, dict) or not {"role", "content"} <= turn.keys():
        raise InputError(f"{show(turn)} needs a role and a content. Write it like {_EXAMPLE}.")
    named = str(turn["role"]).strip().lower()
    role = "tool" if (named, use) == ("function", "relayed") else _ROLES.get(named)
    if role is None:
        raise InputError(
            f"the role {show(turn['role'])} is unknown. Use system, user, assistant or tool."
        )
    parts = list(map(_dumped, turn["content"])) if isinstance(turn["content"], list) else None
    results = [
        _message("tool", part.get("content"), use, {}, tool_call_id=_name(part.get("tool_use_id")))
        for part in parts or ()
        if _kind(part) == "tool_result"
    ]
    used = [_as_openai(part) for part in parts or () if _kind(part) == "tool_use"]
    calls = turn.get("tool_calls") or used
    own = _message(
        role,
        parts or turn["content"],
        use,
        _extras(given) if use == "answered" else {},
        tool_calls=_checked_calls(calls) if calls else (),
        tool_call_id=_name(turn.get("tool_call_id")),
        name=_name(turn.get("name")),
    )
    return results if results and not (own.text.strip() or own.unread) else [*results, own]


def _message(role: str, content: Any, use: _Use, extras: dict[str, Any], **rest: Any) -> Message:
    unread = bool(extras.get("audio"))
    if isinstance(content, list) and use != "scored":
        if use == "answered" and (parts := _rich_parts(content)):
            extras = extras | {"content": parts}
        texts = [part for part in content if not _is_media(part)]
        content, unread = texts, unread or len(texts) < len(content)
    return Message(role, _content(content), **rest, extras=extras or None, unread=unread)


def _name(value: Any) -> str | None:
    return None if value is None else as_text(value) or None


def _extras(turn: dict[str, Any]) -> dict[str, Any]:
    """The fields that ptrue does not read, but for the empty ones that client libraries add."""
    extras = {
        key: value
        for key, value in turn.items()
        if key.strip().lower() not in _READ_KEYS and value not in (None, [])
    }
    silent = turn.get("content") is None and any(map(extras.get, _IN_PLACE_OF_CONTENT))
    return extras | {"content": None} if silent else extras


def _rich_parts(parts: list[Any]) -> list[Any]:
    """The parts for a chat server, if their text alone would lose something."""
    if any(_kind(part) in _OF_TOOLS for part in parts):  # Anthropic's turn, which is translated.
        parts = [part for part in parts if _kind(part) not in (*_OF_TOOLS, *_THINKING)]
    kept = [
        part
        if _kind(part) in ("text", *_NOT_SAID) or _is_media(part)
        else {"type": "text", "text": _text_part(part)}
        for part in parts
    ]
    return kept if any(part.keys() != {"type", "text"} for part in kept) else []


def _is_media(part: Any) -> bool:
    """Whether the part is an image, a sound, a file or any other kind that holds no text."""
    kind = _kind(part)
    if not isinstance(kind, str) or kind in ("text", "search_result", *_NOT_SAID):
        return False
    return not (isinstance(part.get("text"), str) or _is_text_document(part))


def _is_text_document(part: Any) -> bool:
    return bool(_kind(part) == "document" and _kind(part.get("source")) == "text")


def _content(content: Any) -> str:
    if not isinstance(content, list):
        return as_text(content)
    return "\n".join(_text_part(part) for part in content if _kind(part) not in _NOT_SAID)


def _kind(part: Any) -> Any:
    return part.get("type") if isinstance(part, dict) else None


def _as_openai(call: dict[str, Any]) -> dict[str, Any]:
    function = {"name": call.get("name"), "arguments": to_json(call.get("input") or {})}
    return {"id": call.get("id"), "type": "function", "function": function}


def _checked_calls(calls: Any) -> tuple[ToolCall, ...]:
    listed: list[Any] = calls if isinstance(calls, list) else [None]
    for call in listed:
        is_call = isinstance(call, dict)
        function = call.get("custom" if is_custom(call) else "function") if is_call else None
        if not isinstance(function, dict) or not isinstance(function.get("name"), str):
            raise InputError(
                f"{show(calls)} is not a list of tool calls. Write each like "
                '{"id": "...", "function": {"name": "...", "arguments": "{}"}}.'
            )
    return tuple(map(ToolCall.of, json.loads(dumps(calls, default=str))))


def _text_part(part: Any) -> str:
    if _kind(part) == "search_result":
        return f"Search result:\n{as_text(part.get('title'))}\n{_content(part.get('content'))}\n"
    if _is_text_document(part):
        return f"Document:\n{as_text(part['source'].get('data'))}\n"
    text = part.get("text") if isinstance(part, dict) else part
    if not isinstance(text, str):
        raise InputError(f"only text can be scored, not {show(part)}. Remove that part.")
    return text
