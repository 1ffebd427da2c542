"""The options in a user's file, and which of them its answer key means.

If two meanings fit every row and disagree, as positions 1 and 2 among three options do, the file is
refused. Options are shuffled only if ten or more rows all have the right one in the same position.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from ptrue.data.benchmarks.parts import LETTERS, one_line
from ptrue.data.cells import as_list, as_text, at, show
from ptrue.data.columns import named_column
from ptrue.errors import InputError

_LABELLED = re.compile(r"\(?([A-Za-z])(?:[).:]+ ?(.*))?")


@dataclass(frozen=True)
class Offer:
    """One row's options, where a blank keeps its place, and its key as written."""

    where: str
    options: tuple[str, ...]
    key: str


Reading = Callable[[Offer], int | None]
"""The index of the right option, if the key can be read in this way."""


def lettered_columns(names: Sequence[str]) -> list[str]:
    """A, B, C and so on, or option_a, option_b."""
    for prefix in ("", "option", "choice"):
        found = takewhile(bool, (named_column(names, prefix + letter) for letter in LETTERS))
        if len(columns := [*filter(None, found)]) > 1:
            return columns
    return []


def offer(where: str, record: Mapping[str, Any], columns: Sequence[str], key: str) -> Offer:
    """`columns` holds one option each, unless there is only one, which holds them all."""
    with at(where):
        cells = [record[column] for column in columns]
        if len(cells) == 1:
            cells = as_list(cells[0]) or as_text(cells[0]).split("|")
        options = _unlabelled([one_line(as_text(cell)) for cell in cells])
        filled = [*filter(None, options)]
        if not 2 <= len(set(filled)) == len(filled) <= len(LETTERS):
            raise InputError(
                f"the options are {show(filled)}. Give 2 to 26 different ones, "
                'written like ["first", "second"] if they share a cell.'
            )
        return Offer(where, tuple(options), one_line(as_text(record[key])))


def read_key(offers: Iterable[Offer]) -> Reading:
    """The one way of reading the key that fits every row. A row alone may fit several."""
    fitting = dict(_READINGS)
    disputes: dict[tuple[str, str], Offer] = {}
    for one in offers:
        meant = {name: index for name, read in fitting.items() if (index := read(one)) is not None}
        if not meant:
            raise InputError(
                f"{one.where}: the right answer {show(one.key)} is not {' or '.join(fitting)}. "
                "Give one option, in the same way on every row."
            )
        fitting = {name: fitting[name] for name in meant}
        for pair in ((a, b) for a in meant for b in meant if meant[a] < meant[b]):
            disputes.setdefault(pair, one)
    for pair, one in disputes.items():
        if fitting.keys() >= set(pair):
            raise InputError(
                f"{one.where}: the right answer {show(one.key)} could be {' or '.join(pair)}, "
                "and no other row settles it. Write each as a letter in brackets, such as (B)."
            )
    return next(iter(fitting.values()))


def _unlabelled(options: list[str]) -> list[str]:
    """Without the labels of "A. Paris", "B. Lyon", since a prompt adds its own."""
    texts = []
    for letter, option in zip(LETTERS, options, strict=False):
        if (found := _LABELLED.fullmatch(option)) and found[1].upper() == letter and found[2]:
            texts.append(found[2])
    return texts if len(texts) == len(options) else options


def _by_text(one: Offer) -> int | None:
    for form in (str, str.casefold):
        same = [index for index, text in enumerate(one.options) if form(text) == form(one.key)]
        if len(same) == 1:
            return _checked(one, same[0])
    return None


def _by_letter(one: Offer) -> int | None:
    if not (found := _LABELLED.fullmatch(one.key)):
        return None
    index = _checked(one, LETTERS.index(found[1].upper()))
    return index if index is not None and found[2] in (None, "", one.options[index]) else None


def _by_number(first: int) -> Reading:
    def read(one: Offer) -> int | None:
        found = re.fullmatch(r"(\d{1,2})(?:[.,]0+)?", one.key)
        return _checked(one, int(found[1]) - first) if found else None

    return read


def _checked(one: Offer, index: int) -> int | None:
    return index if 0 <= index < len(one.options) and one.options[index] else None


_READINGS: dict[str, Reading] = {
    "an option's text": _by_text,
    "an option's letter": _by_letter,
    "a position counted from 0": _by_number(0),
    "a position counted from 1": _by_number(1),
}
