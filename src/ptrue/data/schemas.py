"""A tool's JSON Schema, checked once and then ready to check arguments."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

from jsonschema import Draft202012Validator, FormatChecker, SchemaError, ValidationError
from jsonschema.exceptions import UnknownType
from jsonschema.validators import validator_for
from referencing import Registry, Specification
from referencing.exceptions import Unresolvable
from referencing.jsonschema import specification_with

from ptrue.data.allowance import TooCostly, seconds_left
from ptrue.data.cells import show
from ptrue.data.json_fields import strict_json
from ptrue.data.json_text import dumps, is_within
from ptrue.data.patterns import compiled, matches
from ptrue.data.validators import bounded, resolvers
from ptrue.errors import InputError

MOST_LABELS = 500
_LABELS = ("$id", "id", "$anchor", "$dynamicAnchor")
_SMALL = 20_000  # Characters. Many such schemas are kept, and few larger ones.
_MALFORMED = (ValueError, TypeError, AttributeError, LookupError, UnknownType)
_UNUSABLE = (*_MALFORMED, SchemaError, Unresolvable, RecursionError)
_TEXTS = ("description", "title", "format", "$ref", "$comment")
_BOUNDS = ("minimum", "maximum")
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems")


@dataclass(frozen=True)
class Schema:
    validator: Any
    resolvers: Mapping[int, Any]
    names: frozenset[str]
    """Of the arguments that it lists. `patterns` match further ones."""
    patterns: tuple[str, ...]
    is_open: bool
    """Whether it explicitly allows any other argument."""

    def fault(self, arguments: dict[str, Any]) -> str | None:
        """How a call with these arguments goes wrong. None if it does not."""
        token = resolvers.set(self.resolvers)
        try:
            if not all(map(self._admits, arguments)):
                return "has an argument that its schema does not list"
            violation = next(self.validator.iter_errors(arguments), None)
        except OverflowError:
            return "has a number too large to check against its schema"
        except MemoryError:
            raise TimeoutError from None
        except _UNUSABLE as error:
            raise _unusable(error) from None
        finally:
            resolvers.reset(token)
        return None if violation is None else f"does not fit its schema: {_explain(violation)}"

    def _admits(self, name: str) -> bool:
        return self.is_open or name in self.names or any(matches(p, name) for p in self.patterns)


def read_schema(text: str) -> Schema:
    return (_small if len(text) <= _SMALL else _large)(text)


def _read(text: str) -> Schema:
    try:
        schema = strict_json(text)
        if not isinstance(schema, dict) or not isinstance(schema.get("$schema", ""), str):
            raise SchemaError("it must be an object, and its $schema text")
        kind: Any = validator_for(schema, default=Draft202012Validator)
        draft = specification_with(kind.ID_OF(kind.META_SCHEMA))
        checked: dict[int, dict[str, Any]] = {}
        _check(schema, kind, draft, checked)
        if sum(not part.keys().isdisjoint(_LABELS) for part in checked.values()) > MOST_LABELS:
            raise TooCostly(
                f"more than {MOST_LABELS:,} parts of its schema have an $id or an $anchor. "
                "Refer to them by their place under $defs."
            )
        # Given a registry of its own, jsonschema never fetches a reference.
        root = draft.create_resource(schema)
        registry: Registry[Any] = Registry().with_resource(root.id() or "", root).crawl()
        found: dict[int, Any] = {}
        waiting = [(schema, registry.resolver(root.id() or ""))]
        while waiting:
            part, resolver = waiting.pop()
            if isinstance(part, dict) and id(part) not in found:
                _check(part, kind, draft, checked)  # A reference may lead anywhere in the schema.
                found[id(part)] = resolver
                waiting += _next_to(part, resolver, draft)
        whole = list(_parts(schema, found, set()))
        further = ("additionalProperties", "unevaluatedProperties")
        return Schema(
            bounded(kind)(schema, registry=registry, _resolver=found[id(schema)]),
            found,
            frozenset(name for part in whole for name in _names(part)),
            tuple(pattern for part in whole for pattern in part.get("patternProperties", ())),
            any(part.get(keyword, False) is not False for part in whole for keyword in further),
        )
    except _UNUSABLE as error:
        raise _unusable(error) from None


_small, _large = lru_cache(maxsize=1024)(_read), lru_cache(maxsize=16)(_read)


def _check(part: Any, kind: Any, draft: Specification[Any], checked: dict[int, Any]) -> None:
    """jsonschema takes a third of a millisecond for a part, and most parts have one outline."""
    seconds_left()
    if id(part) in checked:
        return
    checked[id(part)] = part
    inner: dict[int, Any] = {}
    with suppress(*_MALFORMED):  # The outline is then the whole part, and its check says why.
        inner = {id(one): one for one in draft.subresources_of(part) if isinstance(one, dict)}
    outline = {key: _outline(key, value, inner) for key, value in part.items()}
    if is_within(outline, 50, 1000):
        _check_common(json.dumps(outline), kind)
    else:
        _check_outline(outline, kind)
    for one in inner.values():
        _check(one, kind, draft, checked)


def _outline(keyword: str, value: Any, inner: Mapping[int, Any]) -> Any:
    """A plainer value that is valid only if this one is, given that its inner parts are."""
    if id(value) in inner:
        return {}
    if keyword in ("default", "const") or (keyword in _TEXTS and isinstance(value, str)):
        return ""
    if isinstance(value, list) and value:
        if keyword == "examples" or (keyword in ("enum", "required") and _are_names(value)):
            return [""]
        return [{}] if all(id(item) in inner for item in value) else value
    if isinstance(value, dict) and keyword != "patternProperties":
        return {name: item for name, item in value.items() if id(item) not in inner}
    if keyword in _BOUNDS and isinstance(value, int | float) and not isinstance(value, bool):
        return 0
    return 0 if keyword in _COUNTS and type(value) is int and value > 0 else value


def _are_names(items: list[Any]) -> bool:
    return all(isinstance(item, str) for item in items) and len(set(items)) == len(items)


@lru_cache(maxsize=4096)
def _check_common(outline: str, kind: Any) -> None:
    _check_outline(json.loads(outline), kind)


def _check_outline(outline: Any, kind: Any) -> None:
    for error in _metaschema(kind).iter_errors(outline):
        raise SchemaError(error.message)


@cache
def _metaschema(kind: Any) -> Any:
    formats = FormatChecker(())
    formats.checks("regex")(lambda text: not isinstance(text, str) or bool(compiled(text)))
    return bounded(kind)(kind.META_SCHEMA, format_checker=formats)


def _next_to(
    part: dict[str, Any], resolver: Any, draft: Specification[Any]
) -> Iterator[tuple[Any, Any]]:
    """The parts that it refers to or holds, each with what looks up its own references."""
    for keyword in part.keys() & {"$ref", "$dynamicRef"}:
        target = resolver.lookup(part[keyword])
        if not isinstance(target.contents, dict | bool):
            raise SchemaError(f"a {keyword} points to something that is not a schema")
        yield target.contents, target.resolver
    for one in (one for one in draft.subresources_of(part) if isinstance(one, dict)):
        yield one, resolver.in_subresource(draft.create_resource(one))


def _parts(schema: Any, found: Mapping[int, Any], seen: set[int]) -> Iterator[dict[str, Any]]:
    """Those that describe the arguments as a whole."""
    if not isinstance(schema, dict) or id(schema) in seen:
        return
    seen.add(id(schema))
    yield schema
    branches = [schema.get("then"), schema.get("else")]
    branches += schema.get("dependentSchemas", {}).values()
    if "$ref" in schema and id(schema) in found:
        branches.append(found[id(schema)].lookup(schema["$ref"]).contents)
    for keyword in ("allOf", "anyOf", "oneOf"):
        branches += schema.get(keyword, ())
    for branch in branches:
        yield from _parts(branch, found, seen)


def _names(part: dict[str, Any]) -> list[str]:
    required = part.get("required")
    return [*part.get("properties", ()), *(required if isinstance(required, list) else ())]


def _unusable(error: Exception) -> InputError:
    if isinstance(error, TooCostly):
        return error
    if isinstance(error, Unresolvable):
        return InputError(
            f"its schema refers to {show(error.ref)}, which is not part of it. "
            "References are never fetched, so put the definition under $defs."
        )
    endless = isinstance(error, RecursionError)
    cause = "it refers to itself without end" if endless else getattr(error, "message", error)
    if isinstance(error, UnknownType):  # Its own words quote the arguments.
        cause = f"{show(error.type)} is not a type"
    return InputError(f"its parameters are not a valid JSON Schema ({cause!s:.200}). Correct them.")


def _explain(violation: ValidationError) -> str:
    """Where and which rule. jsonschema's own message quotes the value, and a key may be data."""
    named = list(violation.absolute_schema_path)
    steps = [
        f"[{step}]" if isinstance(step, int) else f".{step}" if step in named else ".*"
        for step in violation.absolute_path
    ]
    place = "".join(steps).removeprefix(".")
    rule: Any = violation.validator_value
    if violation.validator == "required" and isinstance(rule, list):
        present: Any = violation.instance
        absent = next(name for name in rule if name not in present)
        return f"{place}{'.' if place else ''}{absent} is required"
    stated = {violation.validator: rule} if violation.validator else False
    return f"{place or 'the arguments'} must meet {dumps(stated, ensure_ascii=False):.200}"
