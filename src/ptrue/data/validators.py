"""jsonschema's validators, changed so that each of their steps is short and counts its time."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from contextvars import ContextVar
from functools import cache
from typing import Any

from jsonschema import ValidationError
from jsonschema.validators import extend

from ptrue.data.allowance import seconds_left
from ptrue.data.patterns import matches

Errors = Iterator[ValidationError]

resolvers: ContextVar[Mapping[int, Any]] = ContextVar("resolvers")
"""For each part of the schema in use, by its `id`, what looks up its references."""

_MOST_UNEVALUATED = 2_000  # jsonschema takes time in the square of an array's length.


@cache
def bounded(kind: Any) -> Any:
    """The validator of the same draft. It stays in use where a part names a `$schema`."""
    own = {
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": _additional_properties,
        "unevaluatedProperties": _unevaluated_properties,
        "unevaluatedItems": _on_short_arrays(kind.VALIDATORS.get("unevaluatedItems")),
        "uniqueItems": _unique_items,
    }
    made: Any = extend(kind, {name: own[name] for name in own.keys() & kind.VALIDATORS})  # type: ignore[no-untyped-call]
    evolve = made.evolve

    def same_draft(validator: Any, **changes: Any) -> Any:
        schema = changes.get("schema", validator.schema)
        if isinstance(schema, dict) and "$schema" in schema:
            changes["schema"] = {key: value for key, value in schema.items() if key != "$schema"}
        return evolve(validator, **changes)

    made.evolve = _counted(same_draft)
    made.descend, made.iter_errors = _counted(made.descend), _counted(made.iter_errors)
    return made


def _counted(step: Callable[..., Any]) -> Callable[..., Any]:
    def counted(*arguments: Any, **options: Any) -> Any:
        seconds_left()
        return step(*arguments, **options)

    return counted


def _pattern(_: Any, pattern: str, value: Any, schema: Any) -> Errors:
    if isinstance(value, str) and not matches(pattern, value):
        yield ValidationError(f"a text does not match {pattern!r}")


def _pattern_properties(validator: Any, parts: Any, value: Any, schema: Any) -> Errors:
    for pattern, part in parts.items() if isinstance(value, dict) else ():
        for name in (name for name in value if matches(pattern, name)):
            yield from validator.descend(value[name], part, path=name, schema_path=pattern)


def _additional_properties(validator: Any, rule: Any, value: Any, schema: Any) -> Errors:
    if isinstance(value, dict):
        yield from _the_rest(validator, rule, value, _listed(schema, value))


def _unevaluated_properties(validator: Any, rule: Any, value: Any, schema: Any) -> Errors:
    if isinstance(value, dict):
        yield from _the_rest(validator, rule, value, _evaluated(validator, schema, value))


def _the_rest(validator: Any, rule: Any, value: dict[str, Any], known: set[str]) -> Errors:
    for name in (name for name in value if name not in known):
        if rule is False:
            yield ValidationError("an object has a key that its schema does not list")
            return
        yield from validator.descend(value[name], rule, path=name)


def _listed(schema: Any, value: dict[str, Any]) -> set[str]:
    named, patterns = schema.get("properties", ()), schema.get("patternProperties", ())
    return {name for name in value if name in named or any(matches(p, name) for p in patterns)}


def _evaluated(validator: Any, schema: Any, value: dict[str, Any]) -> set[str]:
    """The keys that the schema, or a branch of it that the value meets, says something of."""
    seconds_left()
    if "additionalProperties" in schema:
        return set(value)

    def is_met(part: Any) -> bool:
        errors = validator.descend(value, part, resolver=resolvers.get().get(id(part)))
        return next(errors, None) is None

    listed = (part for keyword in ("allOf", "anyOf", "oneOf") for part in schema.get(keyword, ()))
    parts = list(filter(is_met, listed))
    parts += [part for name, part in schema.get("dependentSchemas", {}).items() if name in value]
    if "if" in schema:
        parts += map(schema.get, ("if", "then") if is_met(schema["if"]) else ("else",))
    for keyword in schema.keys() & {"$ref", "$dynamicRef", "$recursiveRef"}:
        parts.append(resolvers.get()[id(schema)].lookup(schema[keyword]).contents)
    found = _listed(schema, value)
    for part in (part for part in parts if isinstance(part, dict)):
        found.update(
            value if "unevaluatedProperties" in part else _evaluated(validator, part, value)
        )
    return found


def _on_short_arrays(keyword: Any) -> Callable[..., Errors]:
    def check(validator: Any, rule: Any, value: Any, schema: Any) -> Errors:
        if isinstance(value, list) and len(value) > _MOST_UNEVALUATED:
            raise TimeoutError
        yield from keyword(validator, rule, value, schema)

    return check


def _unique_items(_: Any, wanted: bool, value: Any, schema: Any) -> Errors:
    if wanted and isinstance(value, list) and len(set(map(_frozen, value))) < len(value):
        yield ValidationError("a list has the same item twice")


def _frozen(value: Any) -> Hashable:
    """Numbers are spelled out, since ones that share a hash are easily made. 1.0 is 1, not true."""
    if isinstance(value, dict):
        return frozenset((key, _frozen(item)) for key, item in value.items())
    if isinstance(value, list):
        return tuple(map(_frozen, value))
    whole = isinstance(value, float) and value.is_integer()
    return repr(int(value) if whole else value)
