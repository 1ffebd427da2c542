"""What the gateway needs of a wire format. Chat completions are the form in which it reads."""

import json
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from pydantic import BaseModel
from pydantic_core import to_json

from ptrue.models.remote.streams import Gathering, Json
from ptrue.server.errors import Refusal
from ptrue.server.sentences import Cut


@dataclass(frozen=True)
class Searched:
    """What a provider's own tools found, as far as its reply shows."""

    passages: Sequence[str] = ()
    hidden: bool = False
    """Whether they ran, and the reply holds none of their text."""


class Writer(Protocol):
    def write(self, reply: Json, final: bool) -> Iterator[Json]:
        """The events that take a client from what it has to `reply`, which only grows."""


class Api(Protocol):
    route: str
    prefix: str
    """Of an id."""
    body: type[BaseModel]

    def to_chat(self, request: Json, whole: bool) -> Json:
        """If `whole`, it is to be sent, and what chat cannot express is refused."""

    def read(self, reply: Json) -> Json:
        """The reply as a chat completion."""

    def searched(self, reply: Json) -> Searched: ...

    def from_chat(self, completion: Json, request: Json) -> Json: ...

    def texts(self, reply: Json) -> list[str]:
        """Each choice's answer so far."""

    def edited(self, reply: Json, cuts: Sequence[Cut]) -> Json:
        """What may be shown of each choice."""

    def gathering(self, request: Json) -> Gathering: ...

    def writer(self, request: Json) -> Writer: ...

    def parted(self, event: Json) -> tuple[Json | None, Json | None]:
        """What of an event can go at once, and what waits for the verdict."""

    def stamped(self, event: Json, verdicts: Sequence[Json]) -> Json:
        """With the verdict, if it is an event that opens or closes the reply."""

    def framed(self, event: Json | None) -> bytes:
        """None ends the stream."""

    def error_event(self, refusal: Refusal, number: int) -> Json: ...


class Growing:
    """A text that a client is given piece by piece."""

    def __init__(self) -> None:
        self._sent = ""

    def more(self, text: str) -> str:
        if not text.startswith(self._sent):
            message = "The model began its answer again. Send the request again."
            raise Refusal(502, "upstream_failed", message)
        new, self._sent = text[len(self._sent) :], text
        return new


def new_id(prefix: str) -> str:
    """Whoever holds an id can collect a reviewed answer, so it must not be guessable."""
    return prefix + secrets.token_hex(16)


def encoded(content: Any) -> bytes:
    try:
        return to_json(content, inf_nan_mode="null")
    except ValueError:  # An upstream's text can end in half of a character.
        mended = json.dumps(content, ensure_ascii=False).encode(errors="replace")
        return to_json(json.loads(mended), inf_nan_mode="null")


def data_line(event: Json) -> bytes:
    try:
        data = to_json(event, inf_nan_mode="null")
    except ValueError:  # The other half of the character may be in the next event.
        data = json.dumps(event).encode()
    return b"data: %s\n\n" % data


def named_event(event: Json | None) -> bytes:
    if event is None:
        return b""
    name = "".join(str(event.get("type", "message")).split())
    return b"event: %s\n%s" % (name.encode(errors="replace"), data_line(event))


def untranslatable(what: str) -> Refusal:
    return Refusal(
        400,
        "not_translatable",
        f"This model is reached through chat completions, which cannot express {what}. Leave "
        "that out, or serve an observer's profile over a server that speaks this API.",
    )


def chat_content(parts: list[Json]) -> str | list[Json]:
    """Plain text where that is all, since some servers take nothing else."""
    if all(part["type"] == "text" for part in parts):
        return "\n".join(part["text"] for part in parts)
    return parts


def chat_call(id: Any, name: str, arguments: Any) -> Json:
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    return {"id": id, "type": "function", "function": {"name": name, "arguments": text}}


def as_completion(reply: Json, message: Json, finish: str | None, usage: Json | None) -> Json:
    choice = {"index": 0, "message": {"role": "assistant"} | message, "finish_reason": finish}
    return {"id": reply.get("id"), "model": reply.get("model"), "choices": [choice], "usage": usage}


def present(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}
