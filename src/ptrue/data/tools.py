"""Tools, calls of them, and whether a call fits its tool's JSON Schema."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from jsonschema import Draft202012Validator, SchemaError, ValidationError
from jsonschema.protocols import Validator
from jsonschema.validators import validator_for
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from ptrue.data.cells import at, plain, show
from ptrue.data.json_fields import NotJson, strict_json
from ptrue.data.records import ToolCall, is_custom
from ptrue.errors import InputError

_TOOL = '{"type": "function", "function": {"name": "...", "parameters": {...}}}'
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
        return _json({"name": self.name, **described, "parameters": json.loads(self.parameters)})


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
    for i, given in enumerate(tools, 1):
        with at(f"Tool {i}"):
            if (tool := given if isinstance(given, Tool) else _tool(given)) is None:
                continue
            if tool.name in found:
                raise InputError(f"another tool is named {show(tool.name)} too. Rename one.")
            _compiled(tool.parameters)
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
    """
    tool = next((tool for tool in tools if tool.name == call.name), None)
    if tool is None:
        known = ", ".join(tool.name for tool in tools) or "one that was offered"
        return f"the call is of an unknown tool, not of {known}"
    with at(f"Tool {tool.name}"):
        validator, parts = _compiled(tool.parameters)
        try:
            arguments = strict_json(call.arguments)
        except NotJson as error:
            return f"the arguments of {tool.name} are not valid JSON: they have {error}"
        if not isinstance(arguments, dict):
            return f"the arguments of {tool.name} are not a JSON object"
        if not all(any(_admits(part, name) for part in parts) for name in arguments):
            return f"the call of {tool.name} has an argument that its schema does not list"
        try:
            violation = next(validator.iter_errors(arguments), None)
        except OverflowError:
            return f"the call of {tool.name} has a number too large to check against its schema"
        except (RecursionError, Unresolvable, re.error) as error:
            raise _unusable(error) from None
    if violation is None:
        return None
    return f"the call of {tool.name} does not fit its schema: {_explain(violation)}"


def _dumped(item: Any) -> Any:
    return item.model_dump() if hasattr(item, "model_dump") else item


def _function(item: Any) -> dict[str, Any]:
    """The fields of the function in a tool or a call. Empty unless it has a name."""
    function = None
    if isinstance(item, Mapping):
        function = item["custom"] if is_custom(item) else item.get("function", item)
    name = function.get("name") if isinstance(function, Mapping) else None
    return plain(function) if isinstance(name, str) else {}


def _tool(given: object) -> Tool | None:
    function = _function(given := _dumped(given))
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
    return Tool(function["name"], description, _json(schema))


def _json(value: Any) -> str:
    try:
        return json.dumps(value, ensure_ascii=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{error}. Use only values that JSON can hold.") from None


@lru_cache(maxsize=256)
def _compiled(parameters: str) -> tuple[Validator, list[dict[str, Any]]]:
    """The schema's validator, and those of its parts that describe the arguments as a whole."""
    try:
        schema = strict_json(parameters)
        if not isinstance(schema, dict) or not isinstance(schema.get("$schema", ""), str):
            raise SchemaError("it must be an object, and its $schema text")
        kind = validator_for(schema, default=Draft202012Validator)
        kind.check_schema(schema)
        # Given a registry of its own, jsonschema never fetches a reference.
        registry: Registry[Any] = Registry()
        root = Resource.from_contents(schema, default_specification=DRAFT202012)
        resolver = registry.resolver_with_root(root)
        _follow_references(root, resolver)
        return kind(schema, registry=registry), list(_parts(schema, resolver, set()))
    except (ValueError, SchemaError, Unresolvable, RecursionError) as error:
        raise _unusable(error) from None


def _unusable(error: Exception) -> InputError:
    if isinstance(error, Unresolvable):
        return InputError(
            f"its schema refers to {show(error.ref)}, which is not part of it. "
            "References are never fetched, so put the definition under $defs."
        )
    endless = isinstance(error, RecursionError)
    cause = "it refers to itself without end" if endless else getattr(error, "message", error)
    return InputError(f"its parameters are not a valid JSON Schema ({cause!s:.200}). Correct them.")


def _follow_references(resource: Resource[Any], resolver: Any) -> None:
    if isinstance(resource.contents, dict):
        for keyword in resource.contents.keys() & {"$ref", "$dynamicRef"}:
            target = resolver.lookup(resource.contents[keyword]).contents
            if not isinstance(target, dict | bool):
                raise SchemaError(f"a {keyword} points to something that is not a schema")
    for inner in resource.subresources():
        _follow_references(inner, resolver.in_subresource(inner))


def _parts(schema: Any, resolver: Any, seen: set[int]) -> Iterator[dict[str, Any]]:
    if not isinstance(schema, dict) or id(schema) in seen:
        return
    seen.add(id(schema))
    yield schema
    if "$ref" in schema:
        target = resolver.lookup(schema["$ref"])
        yield from _parts(target.contents, target.resolver, seen)
    branches = [
        schema.get("then"),
        schema.get("else"),
        *schema.get("dependentSchemas", {}).values(),
    ]
    for keyword in ("allOf", "anyOf", "oneOf"):
        branches += schema.get(keyword, ())
    for branch in branches:
        yield from _parts(branch, resolver, seen)


def _admits(schema: dict[str, Any], name: str) -> bool:
    return (
        name in schema.get("properties", ())
        or name in schema.get("required", ())
        or any(re.search(pattern, name) for pattern in schema.get("patternProperties", ()))
        or schema.get("additionalProperties", False) is not False
        or schema.get("unevaluatedProperties", False) is not False
    )


def _explain(violation: ValidationError) -> str:
    """Where and which rule. jsonschema's own message quotes the value, and a key may be data."""
    named = list(violation.absolute_schema_path)
    steps = [
        f"[{step}]" if isinstance(step, int) else f".{step}" if step in named else ".*"
        for step in violation.absolute_path
    ]
    place = "".join(steps).removeprefix(".")
    rule: Any = violation.validator_value
    if violation.validator == "required":
        present: Any = violation.instance
        absent = next(name for name in rule if name not in present)
        return f"{place}{'.' if place else ''}{absent} is required"
    stated = _json({violation.validator: rule} if violation.validator else False)
    return f"{place or 'the arguments'} must meet {stated:.200}"
