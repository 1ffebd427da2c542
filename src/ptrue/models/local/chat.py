"""OpenAI's request fields and tool calls, for a model that only continues text.

Tools use the Hermes tags, on which Qwen, SmolLM and many other open models were trained.
"""

import hashlib
import json
import re
from dataclasses import dataclass, replace
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError

from ptrue.data.records import Message, ToolCall
from ptrue.errors import InputError
from ptrue.models.protocol import Generate, ModelOutput, Prompt, Request

_OPEN_LIMIT = 1024  # Tokens, when a request sets no limit.
_TOOLS = (
    "You may call these functions:\n<tools>\n{}\n</tools>\n\n"
    "To call one, reply with:\n<tool_call>\n"
    '{{"name": "function name", "arguments": {{"argument": "value"}}}}\n</tool_call>'
)
_CALL = re.compile(r"<tool_call>(.*?)(?:</tool_call>|\Z)", re.DOTALL)


class _Format(BaseModel):
    type: Literal["text"]


class _Fields(BaseModel):
    """Those that a local model follows, or must not silently ignore."""

    max_tokens: int | None = Field(None, ge=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    temperature: float | None = Field(None, ge=0, le=2)
    seed: int | None = None
    stop: str | list[str] | None = None
    tools: list[dict[str, Any]] | None = None
    tool_choice: Literal["auto", "none"] | None = None
    response_format: _Format | None = None
    logprobs: Literal[False] | None = None

    @property
    def offered(self) -> list[dict[str, Any]]:
        return [] if self.tool_choice == "none" else self.tools or []


@dataclass(frozen=True)
class Writing:
    max_tokens: int
    temperature: float = 0.0
    seed: int = 0
    stop: tuple[str, ...] = ()
    tools: bool = False

    def stopped(self, text: str) -> str | None:
        """The text before the first stop sequence, if it holds one."""
        ends = [text.index(stop) for stop in self.stop if stop in text]
        return text[: min(ends)] if ends else None


def writing_of(request: Generate, room: int) -> Writing:
    fields = _fields(request)
    limit = fields.max_completion_tokens or fields.max_tokens or request.max_tokens
    stop = [fields.stop] if isinstance(fields.stop, str) else fields.stop or []
    return Writing(
        max_tokens=limit or max(1, min(room, _OPEN_LIMIT)),
        temperature=request.temperature if fields.temperature is None else fields.temperature,
        seed=request.seed if fields.seed is None else fields.seed,
        stop=tuple(filter(None, stop)),
        tools=bool(fields.offered),
    )


def prompt_of(request: Request) -> Prompt:
    """The prompt, with any tools, calls and results written out as text."""
    if isinstance(request.prompt, str):
        return request.prompt
    if any(turn.unread for turn in request.prompt):
        raise InputError(
            "The conversation has an image, a sound or a file, and a local model reads only text. "
            "Remove that part, or serve a model that reads it and pass --base-url."
        )
    turns = list(map(_as_text, request.prompt))
    if isinstance(request, Generate) and (tools := _fields(request).offered):
        own = [turns.pop(0).content] if turns[0].role == "system" else []
        offer = _TOOLS.format("\n".join(map(json.dumps, tools)))
        turns.insert(0, Message("system", "\n\n".join([*own, offer])))
    return tuple(turns)


def with_tool_calls(reading: ModelOutput) -> ModelOutput:
    """Move the calls out of a reply's text. A garbled one gets no name, and so fits no tool."""
    calls = []
    for block in _CALL.findall(reading.text):
        try:
            parsed = json.loads(block)
            listed = parsed if isinstance(parsed, list) else [parsed]
            calls += [(str(call["name"]), json.dumps(call["arguments"])) for call in listed]
        except (ValueError, LookupError, TypeError, RecursionError):
            calls.append(("", block))
    if not calls:
        return reading
    tag = hashlib.sha256(repr((reading.text, reading.logprobs)).encode()).hexdigest()[:20]
    shaped = [
        {"id": f"call_{tag}{i}", "type": "function", "function": {"name": name, "arguments": text}}
        for i, (name, text) in enumerate(calls)
    ]
    rest = _CALL.sub("", reading.text).strip()
    return replace(reading, text=rest, tool_calls=tuple(map(ToolCall.of, shaped)))


def _as_text(turn: Message) -> Message:
    if turn.role == "tool":
        return Message("user", f"<tool_response>\n{turn.content}\n</tool_response>")
    if not turn.tool_calls:
        return turn
    calls = (
        f'{{"name": {json.dumps(c.name)}, "arguments": {c.arguments}}}' for c in turn.tool_calls
    )
    blocks = [f"<tool_call>\n{call}\n</tool_call>" for call in calls]
    return Message(turn.role, "\n".join(filter(None, [turn.content, *blocks])))


def _fields(request: Generate) -> _Fields:
    try:
        return _Fields.model_validate(dict(request.fields or {}))
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(
            f"A local model cannot follow the field {first['loc'][0]!r}: {first['msg']}. "
            "Change it, or serve the model with llama.cpp or vLLM and pass --base-url."
        ) from error
