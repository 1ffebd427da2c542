"""The leaves of a JSON answer, by path."""

import json
import math
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from ptrue.data.cells import MAX_DEPTH, Typed, plain
from ptrue.errors import InputError

MAX_FIELDS = 200
_FENCE = re.compile(r"^[ \t]*```[\w+-]*|```[ \t\r]*$", re.MULTILINE)


class NotJson(ValueError):
    """Says what is wrong with the text, and quotes none of it."""


def strict_json(text: str) -> Any:
    """The value in `text`, unless two parsers might read it differently."""
    try:
        value = json.loads(
            text, object_pairs_hook=_object, parse_float=_finite, parse_constant=_finite
        )
        return plain(value)
    except NotJson:
        raise
    except json.JSONDecodeError as error:
        raise NotJson(f"bad syntax at line {error.lineno}, column {error.colno}") from None
    except (InputError, RecursionError):
        raise NotJson(f"half of a character, or nesting more than {MAX_DEPTH} deep") from None
    except ValueError:
        raise NotJson("a number with too many digits") from None


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise NotJson("a key that appears twice")
    return found


def _finite(spelling: str) -> float:
    if not math.isfinite(number := Typed(spelling)):
        raise NotJson("a number that is NaN or infinite")
    return number


def json_fields(answer: str) -> dict[str, str]:
    """Each leaf as JSON text, in order. An empty list or object is a leaf, and the root is `$`.

    >>> json_fields('{"items": [{"price": 9.90}], "a.b": null}')
    {'items[0].price': '9.90', '["a.b"]': 'null'}
    """
    # A fence cannot begin or end a line of JSON, so one inside a string is never taken for it.
    parts = _FENCE.split(answer.removeprefix("\ufeff"))
    try:
        value = strict_json(
            parts[1] if len(parts) == 3 else parts[0] if len(parts) == 1 else answer
        )
    except NotJson as error:
        raise InputError(
            f"The answer is not JSON: it has {error}. "
            "Give one JSON value, bare or in one code fence."
        ) from None
    fields = dict(islice(_leaves(value, ""), MAX_FIELDS + 1))
    if len(fields) > MAX_FIELDS:
        raise InputError(f"The answer has more than {MAX_FIELDS} fields. Score it in parts.")
    return fields


def _leaves(value: Any, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict) and value:
        for key, item in value.items():
            step = f"{'.' if path else ''}{key}" if key.isidentifier() else f"[{_text(key)}]"
            yield from _leaves(item, path + step)
    elif isinstance(value, list) and value:
        for index, item in enumerate(value):
            yield from _leaves(item, f"{path}[{index}]")
    else:
        yield path or "$", _text(value)


def _text(value: Any) -> str:
    return value.spelling if isinstance(value, Typed) else json.dumps(value, ensure_ascii=False)
