"""JSON records rewritten as short lines, which a language model reads far better."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from ptrue.data.cells import decoded, flat
from ptrue.errors import InputError

_LINE = 240
"""A record that fits in this many characters stays on one line, so its fields stay together."""
_HUMP = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z]{2})|(?<=[a-z])(?=\d)|[_.]")


class Field(NamedTuple):
    name: str
    value: Any


def as_record(text: str) -> Any:
    """The object or list that a text spells, or None if it is prose."""
    if (text := text.strip()).startswith(("{", "[")):
        with suppress(InputError):
            if isinstance(value := decoded(text), dict | list):
                return value
    return None


def spaced(name: str) -> str:
    """`OutdoorSeating` and `outdoor_seating` are both "outdoor seating"."""
    return _HUMP.sub(" ", name).lower().strip()


def lines_of(value: Any, name: str = "") -> Iterator[str]:
    """A null says nothing, so it is left out."""
    line = _inline(value, name)
    if len(line) <= _LINE or not isinstance(value, dict | list):
        yield from filter(None, [line])
        return
    plain = ""
    for key, item in _members(value, name):
        if isinstance(item, dict | list) or len(part := _inline(item, key)) > _LINE:
            yield from filter(None, [plain])
            plain = ""
            yield from lines_of(item, key)
        elif part:
            plain = f"{plain}; {part}" if plain else part
    yield from filter(None, [plain])


def fields_of(value: Any, name: str = "") -> Iterator[Field]:
    if isinstance(value, dict | list):
        for key, item in _members(value, name):
            yield from fields_of(item, key)
    else:
        yield Field(name, value)


def _members(value: dict[str, Any] | list[Any], name: str) -> list[tuple[str, Any]]:
    if isinstance(value, dict):
        return [(spaced(key), item) for key, item in value.items()]
    return [(name, item) for item in value]


def _inline(value: Any, name: str) -> str:
    if isinstance(value, bool):
        return f"{'has' if value else 'no'} {name}" if name else flat(value)
    if isinstance(value, dict):
        text = "; ".join(filter(None, (_inline(item, spaced(key)) for key, item in value.items())))
    elif isinstance(value, list):
        text = ", ".join(filter(None, (_inline(item, "") for item in value)))
    else:
        text = " ".join(flat(value).split())
    return f"{name}: {text}" if name and text else text
