"""Which column or path a user may have meant for a role."""

import re
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

from ptrue.data.columns import option, resembles, role_of
from ptrue.data.paths import leaves

_LOOKED_AT = 20  # rows
_PASSAGE = 5  # words
_TEXT_KEYS = ("text", "content", "value")


def suggested(role: str, records: Iterable[Mapping[str, Any]], taken: Iterable[str]) -> str | None:
    """A column that no role has taken, or a path into one, whose name and values suit the role."""
    used = set(taken)
    for record in islice(records, _LOOKED_AT):
        free = {name: value for name, value in record.items() if name not in used}
        named = [(path, value) for path, value in leaves(free) if _suits(role, path, value)]
        if named:
            return max(named, key=lambda one: role_of(one[0].rpartition(".")[2]) == role)[0]
    return None


def _suits(role: str, path: str, value: Any) -> bool:
    *parents, last = re.sub(r"\.\d+\b", "", path).split(".")
    if not resembles(parents[-1] if parents and last in _TEXT_KEYS else last, role):
        return False
    if role == "context":
        return isinstance(value, str | list) and len(str(value).split()) >= _PASSAGE
    return isinstance(value, bool if role == "correct" else str | list)


def inner_text(role: str, column: str, value: Any) -> str:
    """For a cell that holds an object where text was wanted, the option that reaches its text."""
    texts = [pair for pair in leaves(value, column) if isinstance(pair[1], str)]
    if not texts:
        return ""

    def fitness(pair: tuple[str, str]) -> tuple[bool, bool, int]:
        last = pair[0].rpartition(".")[2]
        return role_of(last) == role, last in _TEXT_KEYS, len(pair[1])

    return f" Or point to the text inside it, as with {option(role, max(texts, key=fitness)[0])}."
