"""What one cell means: text, a label, or accepted answers. Callers add the cell's place."""

import ast
import datetime as dt
import json
import math
import re
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ptrue.data.json_text import dumps
from ptrue.errors import InputError

MAX_DEPTH = 50
TOO_DEEP = f"values are nested more than {MAX_DEPTH} deep. Flatten them."
MISSING = {"", "na", "n/a", "#n/a", "null", "none"}
"""How exports spell a missing label or number. In any other column these are ordinary text."""

_RIGHT = {"true", "t", "yes", "y", "correct", "right", "pass", "wahr", "vrai", "verdadero", "✓"}
_WRONG = {"false", "f", "no", "n", "incorrect", "wrong", "fail", "falsch", "faux", "falso", "✗"}
_SURROGATE = re.compile("[\ud800-\udfff]")
_STRETCH = 100_000  # Characters to search at once, since other threads wait meanwhile.
_STARTS_LIST = re.compile(r"""\[\s*["'“‘]""")  # noqa: RUF001
_QUOTED = re.compile(r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\"""")
_WORDS_ONLY = re.compile(r"\[(?:\s*(?:true|false|null|none)\s*(?:[,;]|(?=\])))+\]", re.IGNORECASE)
_PROBABILITY = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+))(?:e([+-]?\d{1,4}))?\s*(%?)")


class Typed(float):
    """A number that remembers its spelling, so that version 3.10 is not taken for 3.1."""

    def __init__(self, spelling: str) -> None:
        self.spelling = spelling


@contextmanager
def at(place: str) -> Iterator[None]:
    """Put `place` in front of the message of any InputError."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{place}: {error}") from None


def show(value: object) -> str:
    """A value, short enough for a message."""
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def plain(value: Any, depth: int = 0) -> Any:
    """`value` in built-in types, checked so that it can be tokenised and written again."""
    if depth > MAX_DEPTH:
        raise InputError(TOO_DEEP)
    if hasattr(value, "tolist"):  # NumPy arrays and scalars
        value = value.tolist()
    if isinstance(value, str):
        return value if value.isascii() else _whole(value)
    if isinstance(value, (dict, Mapping)):  # The first test is the quicker.
        return {plain(str(key)): plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        items = sorted(value, key=str) if isinstance(value, set | frozenset) else value
        return [plain(item, depth + 1) for item in items]
    return value


def _whole(text: str) -> str:
    for start in range(0, len(text), _STRETCH):
        if half := _SURROGATE.search(text, start, start + _STRETCH):
            raise InputError(
                f"the text holds half of a character (the lone surrogate {half[0]!r}), "
                "as when an emoji is cut in two. Remove it."
            )
    return text


def is_nan(value: object) -> bool:
    return isinstance(value, float) and math.isnan(value)


def is_blank(value: object) -> bool:
    return value is None or is_nan(value) or (isinstance(value, str) and not value.strip())


def as_text(value: object) -> str:
    """The text that a person sees in a cell: 1969, not 1969.0. A blank cell gives ""."""
    if is_blank(value):
        return ""
    if isinstance(value, list | dict | bytes):
        raise InputError(f"expected text, but found {show(value)}. Put plain text in this cell.")
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        return str(int(value))
    if isinstance(value, dt.datetime) and value.timetz() == dt.time():
        return value.date().isoformat()
    if isinstance(value, float):  # a spreadsheet shows 15 digits, so 0.1 + 0.2 is 0.3
        return value.spelling if isinstance(value, Typed) else f"{value:.15g}"
    return str(value)


def as_label(value: object) -> bool | None:
    """Whether the cell says right or wrong. None means unlabelled."""
    text = as_text(value).strip().casefold()
    if text in MISSING or text == "nan":
        return None
    if text in _RIGHT or re.fullmatch(r"1([.,]0+)?", text):
        return True
    if text in _WRONG or re.fullmatch(r"0([.,]0+)?", text):
        return False
    raise InputError(
        f"{show(value)} is not a label. Use true or false, 1 or 0, yes or no, or leave it blank. "
        "If the column means something else, pass --column correct= to ignore it."
    )


def as_probability(value: object) -> float | None:
    if isinstance(value, float) and 0 <= value <= 1:
        return abs(float(value))
    text = repr(value) if isinstance(value, float) else as_text(value)
    text = unicodedata.normalize("NFKC", text).strip().lower()
    if text in MISSING:
        return None
    if match := _PROBABILITY.fullmatch(text.replace(",", ".")):
        digits, exponent, percent = match.groups()
        # Moving the exponent, unlike dividing by 100, makes 8.2% exactly 0.082.
        number = float(f"{digits}e{int(exponent or 0) - (2 if percent else 0)}")
        if 0 <= number <= 1:
            return abs(number)
    raise InputError(
        f"{show(value)} is not a probability. Give a number from 0 to 1, "
        "a percentage with its sign (85%), or a blank cell to skip the row."
    )


def decoded(text: str) -> Any:
    """The value that `text` spells in JSON, or in Python as pandas writes it. Otherwise None."""
    with_commas = text
    if re.fullmatch(r"\[[\s_]*\]", _QUOTED.sub("_", text)):
        # NumPy prints ['a' 'b'], which Python would read as ['ab'].
        with_commas = _QUOTED.sub(r"\g<0>,", text)
    for parse, source in (_parse_json, text), (ast.literal_eval, with_commas):
        try:
            value = parse(source)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
        return plain(value)
    return None


def _parse_json(text: str) -> Any:
    if _WORDS_ONLY.fullmatch(text):  # as a spreadsheet's user types them: [TRUE, FALSE]
        text = text.lower().replace("none", "null").replace(";", ",")
    return json.loads(text, parse_float=Typed)


def as_list(value: object) -> list[Any] | None:
    """The answers in a cell that holds a list of them, or None if it holds something else."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        value = decoded(value.strip())
    if isinstance(value, dict):
        if isinstance(value.get("aliases"), list):  # TriviaQA; the main answer goes first
            return [value.get("value"), *value["aliases"]]
        value = value.get("text")  # SQuAD
    return value if isinstance(value, list) else None


def as_references(value: object) -> tuple[str, ...]:
    """The accepted answers in a cell: a list, or text with `|` between answers."""
    items = as_list(value)
    if items is None:
        text = as_text(value).strip()
        if _STARTS_LIST.match(text):
            raise InputError(
                f"{show(text)} starts like a list but is not one. "
                'Write ["first", "second"] with straight quotes, or first | second.'
            )
        items = _split_at_bars(text)
    return tuple(dict.fromkeys(filter(None, (as_text(item).strip() for item in items))))


def _split_at_bars(text: str) -> list[str]:
    """Split "a | b", but not P(A|B), |x|, a || b or text of several lines."""
    parts = text.split("|")
    whole = all(
        part.strip() and sum(map(part.count, "([{")) == sum(map(part.count, ")]}"))
        for part in parts
    )
    return parts if whole and "\n" not in text else [text]


def to_json(value: Any) -> str:
    return dumps(value, ensure_ascii=False, default=str)


def flat(value: Any) -> str:
    """Text for one cell, with nothing lost. Lists and mappings become JSON."""
    if isinstance(value, Typed):
        return value.spelling
    if isinstance(value, bool | list | dict):
        return to_json(value)
    return "" if value is None else str(value)
