"""OpenAI's request fields, for a model that only continues text."""

import json
from dataclasses import dataclass
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, ValidationError, model_validator

from ptrue.data.records import Fields
from ptrue.errors import InputError
from ptrue.models.local.calls import with_system
from ptrue.models.protocol import Generate, Prompt, Request

_OPEN_LIMIT = 1024  # Tokens, when a request sets no limit.
_SCHEMA = "Reply with JSON that fits this schema:\n{}"


class _Schema(BaseModel):
    body: dict[str, Any] = Field({"type": "object"}, alias="schema")


class _Format(BaseModel):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: _Schema | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.type == "json_schema" and not self.json_schema:
            raise ValueError("the type json_schema needs a json_schema")
        return self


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
    def offered(self) -> tuple[Fields, ...]:
        return () if self.tool_choice == "none" else tuple(map(Fields, self.tools or ()))

    @property
    def shape(self) -> str | None:
        if not self.response_format or self.response_format.type == "text":
            return None
        given = self.response_format.json_schema or _Schema.model_validate({})
        return json.dumps(given.body, ensure_ascii=False)


@dataclass(frozen=True)
class Writing:
    max_tokens: int
    temperature: float = 0.0
    seed: int = 0
    stop: tuple[str, ...] = ()
    tools: tuple[Fields, ...] = ()
    schema: str | None = None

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
        tools=fields.offered,
        schema=fields.shape,
    )


def prompt_of(request: Request) -> Prompt:
    """The prompt, with the schema that the reply must fit."""
    if isinstance(request.prompt, str):
        return request.prompt
    if any(turn.unread for turn in request.prompt):
        raise InputError(
            "The conversation has an image, a sound or a file, and a local model reads only text. "
            "Remove that part, or serve a model that reads it and pass --base-url."
        )
    if isinstance(request, Generate) and (schema := _fields(request).shape):
        return with_system(request.prompt, _SCHEMA.format(schema))
    return request.prompt


def tools_of(request: Request) -> tuple[Fields, ...]:
    return _fields(request).offered if isinstance(request, Generate) else ()


def _fields(request: Generate) -> _Fields:
    try:
        return _Fields.model_validate(dict(request.fields or {}))
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(
            f"A local model cannot follow the field {first['loc'][0]!r}: {first['msg']}. "
            "Change it, or serve the model with llama.cpp or vLLM and pass --base-url."
        ) from error
