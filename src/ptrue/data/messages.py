"""A question or a conversation, checked and in one form."""

from collections.abc import Mapping, Sequence
from typing import Any

from ptrue.data.cells import as_text, at, plain, show
from ptrue.data.records import Message
from ptrue.errors import InputError

_ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}
_EXAMPLE = '{"role": "user", "content": "..."}'


def to_messages(question: str | Sequence[Mapping[str, Any] | Message]) -> tuple[Message, ...]:
    """The conversation that asks `question`. It ends with a user turn that is not blank."""
    turns = (Message("user", plain(question)),) if isinstance(question, str) else to_turns(question)
    if turns and turns[-1].role != "user":
        raise InputError(
            f"The conversation ends with a turn by the {turns[-1].role}. "
            "End it with the user's question, and give any answer separately."
        )
    if not turns or not turns[-1].content.strip():
        raise InputError("The question is blank. Give some text to ask.")
    return turns


def to_turns(turns: object) -> tuple[Message, ...]:
    """Checked turns, whoever speaks last."""
    if not isinstance(turns, Sequence) or isinstance(turns, str | bytes):
        raise InputError(f"{show(turns)} is not a conversation. Give a list like [{_EXAMPLE}].")
    messages = []
    for i, turn in enumerate(turns, 1):
        with at(f"Message {i}"):
            messages.append(_message(turn))
    return tuple(messages)


def _message(turn: Any) -> Message:
    turn = plain(vars(turn) if isinstance(turn, Message) else turn)
    if isinstance(turn, dict):
        turn = {key.strip().lower(): value for key, value in turn.items()}
    if not isinstance(turn, dict) or not {"role", "content"} <= turn.keys():
        raise InputError(f"{show(turn)} needs a role and a content. Write it like {_EXAMPLE}.")
    role = _ROLES.get(str(turn["role"]).strip().lower())
    if role is None:
        raise InputError(
            f"the role {show(turn['role'])} is unknown. Use system, user or assistant."
        )
    if turn.get("tool_calls"):
        raise InputError("tool calls cannot be scored. Keep only the turns that are text.")
    content = turn["content"]
    parts = map(_text_part, content) if isinstance(content, list) else [as_text(content)]
    return Message(role, "\n".join(parts))


def _text_part(part: Any) -> str:
    text = part.get("text") if isinstance(part, dict) else part
    if not isinstance(text, str):
        raise InputError(f"only text can be scored, not {show(part)}. Remove that part.")
    return text
