"""A reply that arrives as events: who hears them, and the chat completion that they add up to."""

from contextvars import ContextVar
from copy import deepcopy
from typing import Any, Protocol, TypeAlias

Json: TypeAlias = dict[str, Any]

# Some servers repeat these in every chunk. Any other text is a piece of a longer one.
_WHOLE = frozenset(("role", "id", "type", "name", "format", "finish_reason"))


class Gathering(Protocol):
    reply: Json
    """As much of it as has come."""

    @property
    def ended(self) -> bool: ...

    def add(self, event: Json) -> None: ...


class Listener(Protocol):
    gathering: Gathering

    async def hear(self, event: Json) -> None:
        """Called once the event has been gathered."""


listening: ContextVar[Listener | None] = ContextVar("listening", default=None)
"""Set around a request for an answer, to have the answer streamed."""


class Chunks:
    def __init__(self, choices: int = 1) -> None:
        self.reply: Json = {}
        self._expected = choices

    @property
    def ended(self) -> bool:
        choices = self.reply.get("choices", ())
        return len(choices) >= self._expected and all(one["finish_reason"] for one in choices)

    def add(self, event: Json) -> None:
        choices = self.reply.get("choices", [])
        self.reply |= {name: value for name, value in event.items() if value}
        self.reply |= {"object": "chat.completion", "choices": choices}
        for given in event.get("choices") or ():
            index = range(128)[given.get("index") or 0]
            for place in range(len(choices), index + 1):
                message = {"role": "assistant", "content": None}
                choices.append({"index": place, "message": message, "finish_reason": None})
            choice = choices[index]
            _extend(choice["message"], given.get("delta") or {})
            _merge(choice, {"logprobs": given.get("logprobs")})
            choice |= {k: v for k, v in given.items() if v and k not in ("delta", "logprobs")}


def _extend(message: Json, delta: Json) -> None:
    """Mistral sends content as lists of parts while it thinks, and then as plain text."""
    old, new = message["content"], delta.get("content")
    if isinstance(old, list) or isinstance(new, list):
        parts = message["content"] = _as_parts(old)
        for part in _as_parts(new):
            kind = part.get("type")
            if parts and kind in ("text", "thinking") and kind == parts[-1].get("type"):
                _merge(parts[-1], part)
            else:
                parts.append(deepcopy(part))
        delta = delta | {"content": None}
    _merge(message, delta)


def _as_parts(content: str | list[Json] | None) -> list[Json]:
    if isinstance(content, list):
        return content
    return [{"type": "text", "text": content}] if content else []


def _merge(whole: Json, delta: Json) -> None:
    for name, value in delta.items():
        if isinstance(value, dict):
            _merge(whole.setdefault(name, {}), value)
        elif isinstance(value, list) and name in ("tool_calls", "reasoning_details"):
            for item in value:
                _merge(_continued(whole.setdefault(name, []), item), item)
        elif isinstance(value, list):
            whole[name] = [*(whole.get(name) or ()), *value]
        elif isinstance(value, str) and name not in _WHOLE:
            whole[name] = (whole.get(name) or "") + value
        elif value not in (None, ""):
            whole[name] = value


def _continued(items: list[Json], piece: Json) -> Json:
    """Gemini gives parallel calls one index, or none, so a new id also begins a new call."""
    for item in reversed(items):
        if item.get("index") == piece.get("index"):
            if all(piece.get(key) in (None, "", item.get(key)) for key in ("id", "type")):
                return item
            break
    items.append({})
    return items[-1]
