"""The records that cross module boundaries."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Self

from pydantic import Field, PlainSerializer, PlainValidator
from pydantic_core import CoreSchema, core_schema

from ptrue.data.json_text import dumps

_TURN = ("role", "content", "tool_calls", "tool_call_id", "name")


class Fields(Mapping[str, Any]):
    """A JSON object that can be hashed, for what only a provider need understand."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self._values = dict(values)
        self.text = dumps(self._values, default=str)
        """As files and keys hold it."""

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fields) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> CoreSchema:
        return core_schema.no_info_plain_validator_function(
            lambda text: cls(json.loads(text)),
            serialization=core_schema.plain_serializer_function_ser_schema(lambda own: own.text),
        )


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: str
    """As the model wrote them, so perhaps not JSON."""
    sent: Fields | None = None
    """The whole call in OpenAI's shape, with its id and whatever else a provider put in."""

    @classmethod
    def of(cls, sent: Mapping[str, Any]) -> Self:
        if is_custom(sent):
            text = json.dumps({"input": sent["custom"].get("input", "")}, default=str)
            return cls(sent["custom"]["name"], text, Fields(sent))
        given = sent["function"].get("arguments", "{}")
        arguments = given if isinstance(given, str) else json.dumps(given, default=str)
        return cls(sent["function"]["name"], arguments, Fields(sent))


def is_custom(call: Mapping[str, Any]) -> bool:
    """Whether the call is of a tool that takes free text, which is read as the argument `input`."""
    return "custom" in call and not call.get("function")


def calls_text(calls: Sequence[ToolCall]) -> str:
    """As judges are shown them, and as files and keys hold them."""
    return f"[{', '.join(call.sent.text for call in calls if call.sent)}]" if calls else ""


def calls_in(text: str | None) -> tuple[ToolCall, ...]:
    return tuple(map(ToolCall.of, json.loads(text or "[]")))


@dataclass(frozen=True)
class Message:
    """One turn of a conversation. `role` is system, user, assistant or tool."""

    role: str
    content: str
    tool_calls: Annotated[
        tuple[ToolCall, ...],
        PlainValidator(calls_in),
        PlainSerializer(lambda calls: calls_text(calls) or None),
    ] = ()
    tool_call_id: str | None = None
    name: str | None = None
    extras: Annotated[Mapping[str, Any] | None, Field(exclude=True)] = field(
        default=None, compare=False, repr=False
    )
    """What else a gateway's client put in the turn. No file, key or judge gets it."""
    unread: Annotated[bool, Field(exclude=True)] = field(default=False, repr=False)
    """Whether the turn had parts that are not text, such as images, which `content` lacks."""

    @property
    def text(self) -> str:
        return self.content + calls_text(self.tool_calls)

    def to_dict(self) -> dict[str, Any]:
        """The turn as OpenAI's API takes it, without its extras."""
        turn = {key: value for key in _TURN if (value := getattr(self, key)) not in (None, ())}
        if self.tool_calls:
            calls = [dict(call.sent or {}) for call in self.tool_calls]
            turn |= {"content": self.content or None, "tool_calls": calls}
        return turn

    def as_sent(self) -> dict[str, Any]:
        """The turn for the model that answers."""
        return self.to_dict() | dict(self.extras or {})

    def after(self, context: str) -> Self:
        extras = self.extras
        if extras and (parts := extras.get("content")):
            extras = {**extras, "content": [{"type": "text", "text": f"{context}\n\n"}, *parts]}
        return replace(self, content=f"{context}\n\n{self.content}", extras=extras)


@dataclass(frozen=True)
class Row:
    """One question, with whatever is known about its answer."""

    messages: tuple[Message, ...]
    """The conversation. It has a user turn, and only a gateway's may end in a system's or reply."""
    references: tuple[str, ...] = ()
    answer: str | None = None
    """An answer to score as it is. None asks the model for one."""
    correct: bool | None = None
    """The label of `answer`. None means unlabelled."""
    context: str | None = None
    id: str | None = None
    conversation_id: str | None = None
    where: str = ""
    """The row's place in its file, for messages: "questions.csv, line 7"."""
    group: str | None = None
    """For a profile with a threshold for each group."""
    fields: Fields | None = None
    """A gateway client's further request fields."""
    weight: float = 1.0
    """How much of the traffic it stands for: the inverse of its chance of being drawn."""
    repeat: int = 0
    """How many earlier rows of a calibration ask the same."""
    audited: tuple[str, bool] | None = None
    """The answer that a gateway ended with, and its label, whichever step gives it again."""
    passages: tuple[str, ...] = ()
    """The parts of `context`, if it was given as a list, which citations count."""
    calls: tuple[ToolCall, ...] = ()
    """The tool calls that came with `answer`."""
    turns: tuple["Row", ...] = ()
    """Each assistant turn of a logged conversation, for an observer to judge."""
    author: str | None = None
    """The model that wrote `answer`, if a log says."""
    confidence: float | None = None
    """What another tool made of `answer`."""

    @property
    def question(self) -> str:
        return self.messages[self.asked_at].content

    def field(self, name: str) -> Any:
        return self.fields.get(name) if self.fields else None

    @property
    def asked_at(self) -> int:
        """The index of the last user turn."""
        turns = self.messages
        return next(i for i in reversed(range(len(turns))) if turns[i].role == "user")

    @property
    def unread(self) -> bool:
        """Whether any turn had parts that are not text."""
        return any(turn.unread for turn in self.messages)
