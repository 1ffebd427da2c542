"""Confidences and labels from a table or an evaluation's log, for a report that needs no model."""

import heapq
import os
import re
import unicodedata
from array import array
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ptrue.data import inspect_log, lm_eval_log, streaming
from ptrue.data.cells import MISSING, as_label, as_text, at, show
from ptrue.data.columns import find_columns, missing_column, named_column, role_of
from ptrue.data.formats.text import flat
from ptrue.data.tables import Source, as_table
from ptrue.errors import InputError
from ptrue.files import expanded

ROLES = ("confidence", "correct")
EXTRA_ROLES = ("id", "question", "answer", "reference", "decision", "certified", "reason")
MOST_GROUPS = 1000
MISTAKES = 10
STREAMED_FROM = 2**20
"""The size in bytes from which a file is read row by row."""

_NUMBER = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+))(?:e([+-]?\d{1,4}))?\s*(%?)")
_PLAIN = re.compile(r"0\.[0-9]+")
_DECISIONS = {"accept": 1, "abstain": 0, "review": 0, "": 0}
_MOST_REASONS = 1000

_T = TypeVar("_T")


@dataclass(frozen=True)
class Mistake:
    confidence: float
    question: str
    answer: str
    reference: str
    place: str


@dataclass(frozen=True, eq=False)
class Results:
    """Each array has one value for each row that was kept, or is None without its column."""

    confidence: NDArray[np.float64]
    correct: NDArray[np.bool_]
    skipped: int
    """How many rows were left out for a blank confidence or label."""
    unscored: int = 0
    """How many of those have a label."""
    ids: NDArray[np.int64] | None = None
    """Hashes, like `questions` and `answers`: only comparable in one process. 0 is a blank."""
    questions: NDArray[np.int64] | None = None
    answers: NDArray[np.int64] | None = None
    accepted: NDArray[np.bool_] | None = None
    groups: NDArray[np.int64] | None = None
    """Indices into `group_names`."""
    group_names: tuple[str, ...] = ()
    reasons: Mapping[str, int] = field(default_factory=dict)
    """How many rows, skipped ones too, are marked uncertified for each reason."""
    mistakes: tuple[Mistake, ...] = ()
    """The most confident wrong answers, if there is text to show."""
    notes: tuple[str, ...] = ()


def read_results(
    source: Source,
    *,
    columns: Mapping[str, str] | None = None,
    limit: int | None = None,
    by: str | None = None,
) -> Results:
    """The rows, among the first `limit`, that have both a confidence and a label."""
    if limit is not None and limit < 1:
        raise InputError(f"The limit is {limit}. Give 1 or more, or leave it out.")
    chosen = {role.strip().lower(): name.strip() for role, name in (columns or {}).items()}
    if isinstance(source, str | os.PathLike) and (path := expanded(source)).is_file():
        for importer in (inspect_log, lm_eval_log):
            if log := importer.read(path, chosen):
                return _gather(log, chosen, limit, by)
        if path.stat().st_size >= STREAMED_FROM:
            with suppress(streaming.Irregular):
                return _gather(streaming.of_file(path), chosen, limit, by, tentative=True)
    return _gather(streaming.of_table(as_table(source)), chosen, limit, by)


def _find(names: Sequence[str], chosen: Mapping[str, str], by: str | None) -> dict[str, str]:
    # The extra columns only add detail, so two that could have one role are no error.
    extra = {role: "" for role in EXTRA_ROLES if role not in chosen}
    found = find_columns(names, (*ROLES, *EXTRA_ROLES), extra | dict(chosen))
    for role in ROLES:
        if role not in found:
            raise missing_column(names, role)
    free = [name for name in names if name not in found.values()]
    for role in extra:
        named = [name for name in free if name.lower() == role]
        if candidates := named or [name for name in free if role_of(name) == role]:
            found[role] = candidates[0]
    if by is not None:
        if (group := named_column(names, by)) is None:
            listed = ", ".join(map(show, names[:30]))
            raise InputError(f"--by {show(by)} names no column. Use one of {listed}.")
        found["group"] = group
    return found


def _gather(
    stream: streaming.Stream,
    chosen: Mapping[str, str],
    limit: int | None,
    by: str | None,
    tentative: bool = False,
) -> Results:
    try:
        with at(stream.name):
            found = _find(stream.columns, chosen, by)
    except InputError:
        if tentative and not any(map(role_of, stream.columns)):  # It may be a title row.
            raise streaming.Irregular from None
        raise
    rows = _Rows(stream, found)
    with closing(stream.records(list(dict.fromkeys(found.values())))) as records:
        for number, record in islice(records, limit):
            rows.add(number, record)
    if not rows.labels:
        raise InputError(
            f"{stream.name}: no row has both a confidence and a label. "
            f"Fill in the columns {found['confidence']!r} and {found['correct']!r}."
        )
    return rows.results()


class _Rows:
    """Keeps a few numbers for each row, and the text of only the worst mistakes."""

    def __init__(self, stream: streaming.Stream, found: Mapping[str, str]) -> None:
        self.stream, self.found = stream, found
        self.confidences, self.labels = array("d"), array("b")
        self.hashes = {role: array("q") for role in ("id", "question", "answer") if role in found}
        self.decisions, self.groups = array("b"), array("q")
        self.group_names: dict[str, int] = {}
        self.reasons: Counter[str] = Counter()
        self.worst: list[tuple[float, int, Mapping[str, Any]]] = []
        self.skipped = self.unscored = 0

    def add(self, number: int, record: Mapping[str, Any]) -> None:
        found = self.found
        confidence = self._parsed(_probability, "confidence", number, record)
        label = self._parsed(_label, "correct", number, record)
        if "certified" in found and "reason" in found:
            self._count_reason(record)
        if confidence is None or label is None:
            self.skipped += 1
            self.unscored += label is not None
            return
        self.confidences.append(confidence)
        self.labels.append(label)
        for role, hashes in self.hashes.items():
            hashes.append(hash(_text(record.get(found[role]))))
        if "decision" in found:
            self.decisions.append(_DECISIONS.get(_text(record.get(found["decision"])).lower(), -1))
        if "group" in found:
            self.groups.append(self._group(_text(record.get(found["group"]))))
        if not label and len(self.worst) < MISTAKES:
            heapq.heappush(self.worst, (confidence, -number, record))
        elif not label and confidence > self.worst[0][0]:
            heapq.heapreplace(self.worst, (confidence, -number, record))

    def results(self) -> Results:
        hashes = {role: np.array(values) for role, values in self.hashes.items()}
        # Another program's decisions, in other words than ours, say nothing about a gate.
        gated = bool(self.decisions) and min(self.decisions) >= 0
        has_text = "question" in self.found or "answer" in self.found
        return Results(
            np.array(self.confidences),
            np.array(self.labels, dtype=bool),
            self.skipped,
            self.unscored,
            ids=hashes.get("id"),
            questions=hashes.get("question"),
            answers=hashes.get("answer"),
            accepted=np.array(self.decisions, dtype=bool) if gated else None,
            groups=np.array(self.groups) if self.groups else None,
            group_names=tuple(self.group_names),
            reasons=self.reasons,
            mistakes=tuple(
                map(self._mistake, sorted(self.worst, reverse=True) if has_text else ())
            ),
            notes=self.stream.notes,
        )

    def _parsed(
        self, parse: Callable[[object], _T], role: str, number: int, record: Mapping[str, Any]
    ) -> _T:
        try:
            return parse(record.get(self.found[role]))
        except InputError as error:
            place = f"{self.stream.place(number)}, column {self.found[role]!r}"
            raise InputError(f"{place}: {error}") from None

    def _count_reason(self, record: Mapping[str, Any]) -> None:
        reason = _text(record.get(self.found["reason"]))
        if reason and (reason in self.reasons or len(self.reasons) < _MOST_REASONS):
            with suppress(InputError):
                self.reasons[reason] += _label(record.get(self.found["certified"])) is False

    def _group(self, name: str) -> int:
        index = self.group_names.setdefault(name, len(self.group_names))
        if index >= MOST_GROUPS:
            raise InputError(
                f"{self.stream.name}: the column {self.found['group']!r} has more than "
                f"{MOST_GROUPS:,} different values. Give --by a column of categories."
            )
        return index

    def _mistake(self, entry: tuple[float, int, Mapping[str, Any]]) -> Mistake:
        confidence, order, record = entry
        cells = (
            record.get(self.found.get(role, "")) for role in ("question", "answer", "reference")
        )
        question, answer, reference = (
            " | ".join(map(_text, cell)) if isinstance(cell, list) else _text(cell)
            for cell in cells
        )
        return Mistake(confidence, question, answer, reference, self.stream.place(-order))


def _text(value: object) -> str:
    if isinstance(value, str):
        return value.strip()
    return flat(value) if isinstance(value, list | dict | bytes) else as_text(value)


_remembered_label = lru_cache(64, typed=True)(as_label)


def _label(value: object) -> bool | None:
    return _remembered_label(value) if isinstance(value, str | int | float) else as_label(value)


def _probability(value: object) -> float | None:
    if isinstance(value, float) and 0 <= value <= 1:
        return abs(float(value))
    if isinstance(value, str) and _PLAIN.fullmatch(value):
        return float(value)
    text = repr(value) if isinstance(value, float) else as_text(value)
    text = unicodedata.normalize("NFKC", text).strip().lower()
    if text in MISSING:
        return None
    if match := _NUMBER.fullmatch(text.replace(",", ".")):
        digits, exponent, percent = match.groups()
        # Moving the exponent, unlike dividing by 100, makes 8.2% exactly 0.082.
        number = float(f"{digits}e{int(exponent or 0) - (2 if percent else 0)}")
        if 0 <= number <= 1:
            return abs(number)
    raise InputError(
        f"{show(value)} is not a probability. Give a number from 0 to 1, "
        "a percentage with its sign (85%), or a blank cell to skip the row."
    )
