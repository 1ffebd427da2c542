"""Which of a call's arguments the conversation supports, and which of its values no call uses."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from ptrue.data.cells import flat
from ptrue.data.records import ToolCall
from ptrue.observer.records import as_record, spaced
from ptrue.observer.terms import terms_in, words_in

_SCALES = (100, 1000, 10**6, 10**9, 60, 12)
_PLACEHOLDER = re.compile(
    r"<.*>|unknown|n/?a|none|null|string|your[ _].*|.*example\.com|todo|", re.I
)
_CODE = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w@.#-]{4,}")
_NAME = re.compile(r"""(?<=[\w,] )[A-Z][\w-]+(?: [A-Z][\w-]+)*|(?<=\s["'])[^"']{2,40}(?=["'])""")


@dataclass(frozen=True)
class Said:
    """A text in which values are looked for."""

    text: str
    terms: frozenset[str]
    numbers: frozenset[float]


@dataclass(frozen=True)
class Argument:
    value: Any
    required: bool
    support: float
    """From 0 to 1, how much of it was said or is listed in its schema."""
    kind: str
    """number, code, text or placeholder"""


@lru_cache(512)
def said(text: str) -> Said:
    terms = terms_in(text.replace("\\n", " ")) | terms_in(re.sub(r"[,:-]", " ", text))
    numbers = {float(term) for term in terms if re.fullmatch(r"\d{1,30}(?:\.\d+)?", term)}
    scaled = {x for n in numbers for scale in _SCALES for x in (n * scale, n / scale)}
    return Said(text.casefold(), frozenset(terms), frozenset(map(_rounded, numbers | scaled)))


def arguments_of(call: ToolCall, schema: Mapping[str, Any], known: list[Said]) -> list[Argument]:
    """True, false and a schema's own choices and defaults need no support, and are left out."""
    given, found = as_record(call.arguments), []
    for name, whole in given.items() if isinstance(given, dict) else ():
        listed = said(json.dumps(schema.get("properties", {}).get(name, {}), ensure_ascii=False))
        required = name in schema.get("required", [name])
        for value in _leaves(whole):
            support, kind = _support(value, known)
            if support == 1 or _support(value, [listed])[0] < 1:
                found.append(Argument(value, required, support, kind))
    return found


def unused(request: str, calls: list[ToolCall], tools: str) -> dict[str, tuple[int, int]]:
    """Of the request's numbers and of its names: how many no call holds, and how many there are."""
    used = said(" ".join(f"{spaced(call.name)} {as_record(call.arguments)}" for call in calls))
    numbers = {word.term for word in words_in(request) if word.is_number}
    names = {frozenset(terms_in(name)) for name in _NAME.findall(request)} - {frozenset()}
    names = {name for name in names if not name <= said(tools).terms}

    def is_used(term: str) -> bool:
        return term in used.terms or (":" not in term and _rounded(float(term)) in used.numbers)

    return {
        "numbers": (sum(not is_used(term) for term in numbers), len(numbers)),
        "names": (sum(name.isdisjoint(used.terms) for name in names), len(names)),
    }


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif value is not None and not isinstance(value, bool):
        yield value


def _support(value: Any, known: list[Said]) -> tuple[float, str]:
    if isinstance(value, int | float):
        size = _rounded(min(abs(value), 1e300))
        return float(size in (0, 1) or any(size in one.numbers for one in known)), "number"
    text = flat(value).strip()
    whole = bool(text) and any(text.casefold() in one.text for one in known)
    if _CODE.fullmatch(text) and not re.match(r"\d{4}-\d\d|\d+[a-z]*$", text):
        return float(whole), "code"
    if not whole and _PLACEHOLDER.fullmatch(text):
        return 0.0, "placeholder"
    terms = terms_in(spaced(text))
    held = sum(any(term in one.terms for one in known) for term in terms)
    return 1.0 if whole or not terms else held / len(terms), "text"


def _rounded(number: float) -> float:
    return float(f"{number:.9g}")
