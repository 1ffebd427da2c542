"""Confidences and labels from a table or an evaluation's log, for a report that needs no model."""

import os
import re
from array import array
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from itertools import compress, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ptrue.data import streaming
from ptrue.data.cells import as_label, as_list, as_probability, as_text, at, flat, show
from ptrue.data.columns import find_columns, missing_column, named_column, role_of
from ptrue.data.exports import is_export
from ptrue.data.layout import Origin, check_limit
from ptrue.data.paths import with_paths
from ptrue.data.tables import Source, as_table, is_table, read_evaluation
from ptrue.errors import InputError
from ptrue.files import expanded

ROLES = ("confidence", "correct")
EXTRA_ROLES = (
    "id",
    "question",
    "answer",
    "reference",
    "decision",
    "certified",
    "reason",
    "caveats",
    "spans",
)
MOST_GROUPS = 1000
MISTAKES = 10
STREAMED_FROM = 2**20
"""The size in bytes from which a file is read in batches."""

_PLAIN = re.compile(r"0\.[0-9]+")
_DECISIONS = {"accept": 1, "abstain": 0, "review": 0, "": 0}
# A file that was scored before there were codes holds only these words.
_WORDS = {
    "prompt_changed": "the prompt differs from the profile's",
    "settings_changed": "the request differs from the profile's|calibrated with max_tokens",
    "model_changed": "the server now reports the model",
    "precision_changed": r"the profile was calibrated in \S+, not",
    "policy_changed": "the policy differs from the profile's",
    "foreign_answer": "the profile was calibrated on the model's own answers",
}


class Unpaired(InputError):
    """There are scores but no labels, or labels but no scores."""


@dataclass(frozen=True)
class Mistake:
    confidence: float
    question: str
    answer: str
    reference: str
    place: str
    unsupported: tuple[tuple[int, int], ...] = ()
    """What an observer marked in the answer."""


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
    caveats: Mapping[frozenset[str], int] = field(default_factory=dict)
    """How many rows, skipped ones too, have each set of codes."""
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
    check_limit(limit)
    chosen = {role.strip().lower(): name.strip() for role, name in (columns or {}).items()}
    table, named = None, [*chosen.values(), by]
    if isinstance(source, str | os.PathLike) and (path := expanded(source)).is_file():
        table = read_evaluation(path, chosen)
        if table is None and path.stat().st_size >= STREAMED_FROM and is_table(path):
            for stream in streaming.of_file(path):
                paths = (name for name in named if name and re.search(r"[.\[]", name))
                if is_export(stream.columns) or not set(paths) <= set(stream.columns):
                    break
                with suppress(streaming.Irregular):
                    return _gather(stream, chosen, limit, by)
    table = with_paths(table or as_table(source), named)
    origin = table.origin or Origin(())
    for role in ("correct", "confidence"):
        if role in origin.advice and not named_column(table.columns, chosen.get(role) or role):
            raise InputError(f"{table.name}: {origin.advice[role]}")
    stream = streaming.of_records(table.name, table.records, table.places, origin.notes)
    return _gather(stream, chosen, limit, by)


def _find(names: Sequence[str], chosen: Mapping[str, str], by: str | None) -> dict[str, str]:
    # The extra columns only add detail, so two that could have one role are no error.
    extra = {role: "" for role in EXTRA_ROLES if role not in chosen}
    found = find_columns(names, (*ROLES, *EXTRA_ROLES), extra | dict(chosen))
    if absent := [role for role in ROLES if role not in found]:
        error = missing_column(names, absent[0])
        raise error if absent[1:] else Unpaired(str(error))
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
) -> Results:
    try:
        with at(stream.name):
            found = _find(stream.columns, chosen, by)
    except InputError:
        if stream.guessed:
            raise streaming.Irregular from None
        raise
    rows = _Rows(stream, found)
    with closing(stream.batches(list(dict.fromkeys(found.values())))) as batches:
        for numbers, cells in batches:
            room = None if limit is None else limit - len(rows.labels) - rows.skipped
            rows.add(numbers[:room], {role: cells[name][:room] for role, name in found.items()})
            if room is not None and room <= len(numbers):
                break
    if not rows.labels:
        raise Unpaired(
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
        self.caveats = Counter[frozenset[str]]()
        self.worst: list[tuple[float, int, Mapping[str, Any]]] = []
        self.skipped = self.unscored = 0

    def add(self, numbers: Sequence[int], cells: Mapping[str, Sequence[Any]]) -> None:
        """Whole columns at a time, which is much quicker than a loop over the rows."""
        confidence = self._parsed(_probabilities, "confidence", numbers, cells)
        label = self._parsed(_labels, "correct", numbers, cells)
        if (
            "certified" in cells
            and (role := "caveats" if "caveats" in cells else "reason") in cells
        ):
            self._count_caveats(role, _texts(cells[role]), _texts(cells["certified"]))
        kept = ~np.isnan(confidence + label)
        self.skipped += int((~kept).sum())
        self.unscored += int((~kept & ~np.isnan(label)).sum())
        self.confidences.extend(confidence[kept].tolist())
        self.labels.extend((label[kept] == 1).tolist())

        def texts(role: str) -> list[str]:
            return _texts(list(compress(cells[role], kept.tolist())) if role in cells else [])

        for role, hashes in self.hashes.items():
            hashes.extend(map(hash, texts(role)))
        self.decisions.extend(map(_DECISIONS.get, map(str.lower, texts("decision")), repeat(-1)))
        names = texts("group")
        indices = {name: self._group(name) for name in dict.fromkeys(names)}
        self.groups.extend(map(indices.__getitem__, names))
        wrong = np.flatnonzero(kept & (label == 0))
        for i in wrong[np.argsort(-confidence[wrong], kind="stable")[:MISTAKES]].tolist():
            shown = {role: column[i] for role, column in cells.items()}
            self.worst.append((float(confidence[i]), -numbers[i], shown))
        self.worst = sorted(self.worst, reverse=True)[:MISTAKES]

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
            caveats=self.caveats,
            mistakes=tuple(map(self._mistake, self.worst)) if has_text else (),
            notes=self.stream.notes,
        )

    def _parsed(
        self,
        parse: Callable[[Sequence[Any]], Sequence[float | None]],
        role: str,
        numbers: Sequence[int],
        cells: Mapping[str, Sequence[Any]],
    ) -> NDArray[np.float64]:
        """With NaN for a blank cell."""
        try:
            return np.array(parse(cells[role]), dtype=np.float64)
        except InputError:
            for number, cell in zip(numbers, cells[role], strict=True):
                with at(f"{self.stream.place(number)}, column {self.found[role]!r}"):
                    parse([cell])
            raise

    def _count_caveats(self, role: str, texts: Sequence[str], certified: Sequence[str]) -> None:
        for (text, mark), count in Counter(zip(texts, certified, strict=True)).items():
            codes = (
                c
                for c, words in _WORDS.items()
                if re.search(c if role == "caveats" else words, text)
            )
            with suppress(InputError):
                self.caveats[frozenset(codes)] += count * (as_label(mark) is False)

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
        cells = map(record.get, ("question", "answer", "reference"))
        question, answer, reference = (
            " | ".join(map(_text, cell)) if isinstance(cell, list) else _text(cell)
            for cell in cells
        )
        marks = _marks(record.get("spans"), answer)
        return Mistake(confidence, question, answer, reference, self.stream.place(-order), marks)


def _marks(cell: Any, answer: str) -> tuple[tuple[int, int], ...]:
    """A column of that name may be another program's."""
    found = []
    with suppress(InputError, LookupError, TypeError, ValueError):
        for span in as_list(cell) or ():
            by = answer.index(span["text"]) - span["start"]
            found += [(int(start + by), int(end + by)) for start, end in span["unsupported"]]
    return tuple(found)


def _texts(cells: Sequence[Any]) -> list[str]:
    kinds = set(map(type, cells))
    if kinds == {str}:
        return list(map(str.strip, cells))
    return list(map(str if kinds == {int} else _text, cells))


def _text(value: object) -> str:
    if isinstance(value, str):
        return value.strip()
    return flat(value) if isinstance(value, list | dict | bytes) else as_text(value)


def _labels(cells: Sequence[Any]) -> list[bool | None]:
    if not set(map(type, cells)) <= {str, bool, int, float, type(None)}:
        return list(map(as_label, cells))
    meanings = {cell: as_label(cell) for cell in set(cells)}
    return list(map(meanings.__getitem__, cells))


def _probabilities(cells: Sequence[Any]) -> Sequence[float | None]:
    return [
        float(cell) if type(cell) is str and _PLAIN.fullmatch(cell) else as_probability(cell)
        for cell in cells
    ]
