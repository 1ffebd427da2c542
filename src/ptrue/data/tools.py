"""Tools, calls of them, and whether a call fits its tool's JSON Schema."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from ptrue.data.allowance import TooCostly, allowing, seconds_left
from ptrue.data.cells import at, plain, show
from ptrue.data.json_fields import NotJson, strict_json
from ptrue.data.json_text import dumps, is_within
from ptrue.data.records import ToolCall, is_custom
from ptrue.data.schemas import read_schema
from ptrue.errors import InputError

MOST_VALUES, MOST_CHARACTERS = 100_000, 2_000_000
"""In all the tools of one request."""
LONGEST_ARGUMENTS = 500_000
READING_SECONDS, CHECKING_SECONDS = 1.0, 0.5
"""Of processor time: for all the tools of one request, and for one call."""

_FEWER = "Offer fewer tools, or simpler ones."
_TOOL = '{"type": "function", "function": {"name": "...", "parameters": {...}}}'
_SCHEMAS = ("parameters", "input_schema")
_FREE_TEXT = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}
_ANY_ARGUMENTS = {"type": "object", "additionalProperties": True}
_CALL = '{"name": "...", "arguments": {...}}'


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: str
    """Its JSON Schema. Text, so that a tool can be hashed."""

    @property
    def text(self) -> str:
        """The function's definition, as one line of JSON."""
        described = {"description": self.description} if self.description else {}
        return f'{_json({"name": self.name, **described})[:-1]}, "parameters": {self.parameters}}}'


def call_text(call: ToolCall) -> str:
    """`name({"argument": 1})`, the same however the arguments were spaced and escaped."""
    try:
        return f"{call.name}({_json(strict_json(call.arguments))})"
    except NotJson:
        return f"{call.name}({call.arguments})"


def read_tools(tools: object) -> tuple[Tool, ...]:
    """Tools in OpenAI's shape, or bare function definitions. Their schemas are checked.

    A provider's own tool takes any arguments. One with no name is left out, as no call names it.
    """
    if not isinstance(tools, Sequence) or isinstance(tools, str | bytes) or not tools:
        raise InputError(f"{show(tools)} is not a list of tools. Give a list like [{_TOOL}].")
    found: dict[str, Tool] = {}
    if not is_within(listed := list(map(_dumped, tools)), MOST_VALUES, MOST_CHARACTERS):
        raise TooCostly(
            f"The tools have more than {MOST_VALUES:,} JSON values or {MOST_CHARACTERS:,} "
            f"characters in all. {_FEWER}"
        )
    with _reading():
        for i, given in enumerate(listed, 1):
            seconds_left()
            with at(f"Tool {i}"):
                if (tool := given if isinstance(given, Tool) else _tool(given)) is None:
                    continue
                if tool.name in found:
                    raise InputError(f"another tool is named {show(tool.name)} too. Rename one.")
                read_schema(tool.parameters)
            found[tool.name] = tool
    return tuple(found.values())


def read_call(call: object) -> ToolCall:
    """A call as OpenAI, Anthropic or LangChain gives it, or a name and arguments."""
    call = _dumped(dict(call.sent or vars(call)) if isinstance(call, ToolCall) else call)
    function = _function(call)
    if function and isinstance(call, Mapping) and is_custom(call):
        return ToolCall(function["name"], _json({"input": function.get("input", "")}))
    keys = [key for key in ("arguments", "args", "input") if key in function]
    # Arguments under some other key must not pass for a call with none.
    if "name" not in function or (not keys and function.keys() - {"name", "id", "type"}):
        raise InputError(f"This is not one call of a function. Write it like {_CALL}.")
    arguments = function[keys[0]] if keys else None
    if not isinstance(arguments, str):
        arguments = _json({} if arguments is None else arguments)
    return ToolCall(function["name"], arguments.strip() or "{}")


def schema_fault(call: ToolCall, tools: Sequence[Tool]) -> str | None:
    """Why the call cannot be run, or None if it fits its tool's schema.

    The text reaches clients from whom the call is withheld, so it quotes the tools alone.
    Raises TooCostly if the check was given up, which leaves the call neither passed nor failed.
    """
    tool = next((tool for tool in tools if tool.name == call.name), None)
    if tool is None:
        known = ", ".join(tool.name for tool in tools) or "one that was offered"
        return f"the call is of an unknown tool, not of {known}"
    with at(f"Tool {tool.name}"):
        with _reading():
            schema = read_schema(tool.parameters)
        if len(call.arguments) > LONGEST_ARGUMENTS:
            raise TooCostly(
                f"the call's arguments have more than {LONGEST_ARGUMENTS:,} characters, which is "
                "too many to check. Have the model write less in one call."
            )
        try:
            arguments = strict_json(call.arguments)
        except NotJson as error:
            return f"the arguments of {tool.name} are not valid JSON: they have {error}"
        if not isinstance(arguments, dict):
            return f"the arguments of {tool.name} are not a JSON object"
        complaint = (
            f"checking the call against its schema takes more than {CHECKING_SECONDS:g} s. "
            "Simplify the schema's patterns and branches."
        )
        with allowing(CHECKING_SECONDS, complaint):
            fault = schema.fault(arguments)
    return fault and f"the call of {tool.name} {fault}"


def _reading() -> AbstractContextManager[None]:
    complaint = f"reading the schemas takes more than {READING_SECONDS:g} s. {_FEWER}"
    return allowing(READING_SECONDS, complaint)


def _dumped(item: Any) -> Any:
    return item.model_dump() if hasattr(item, "model_dump") else item


def _function(item: Any) -> dict[str, Any]:
    """The fields of the function in a tool or a call. Empty unless it has a name."""
    function = None
    if isinstance(item, Mapping):
        function = item["custom"] if is_custom(item) else item.get("function", item)
    name = function.get("name") if isinstance(function, Mapping) else None
    if not isinstance(function, Mapping) or not isinstance(name, str):
        return {}
    # A schema is checked as it is read, which is only once.
    return {key: value if key in _SCHEMAS else plain(value) for key, value in function.items()}


def _tool(given: object) -> Tool | None:
    function = _function(given)
    kind = given.get("type") if isinstance(given, Mapping) else None
    providers = isinstance(kind, str) and kind not in ("function", "custom")
    if providers and not function:
        return None
    description = function.get("description") or ""
    if not function.get("name") or not isinstance(description, str):
        raise InputError(f"{show(given)} is not a function's definition. Write it like {_TOOL}.")
    schema = function.get("parameters", function.get("input_schema"))
    if schema is None:
        schema = _ANY_ARGUMENTS if providers else _FREE_TEXT if kind == "custom" else {}
    try:
        text = dumps(schema, ensure_ascii=False)
    except (TypeError, ValueError, RecursionError):  # It may hold a set, or NumPy's numbers.
        text = _json(plain(schema))
    return Tool(function["name"], description, text)


def _json(value: Any) -> str:
    try:
        return dumps(value, ensure_ascii=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{error}. Use only values that JSON can hold.") from None
