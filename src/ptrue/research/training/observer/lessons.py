"""A labelled answer, with the observer's reading of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ptrue.data.cells import decoded, is_blank, show
from ptrue.data.records import Row
from ptrue.errors import InputError
from ptrue.models.classifier import Classifier
from ptrue.models.protocol import Description, Job, Missing, ModelOutput
from ptrue.observer.grounding import prepare, readings
from ptrue.observer.reading import Statement
from ptrue.stats.arrays import Floats

Stretches = tuple[tuple[int, int], ...]


@dataclass(frozen=True, eq=False)
class Lesson:
    statements: Sequence[Statement]
    outputs: Sequence[ModelOutput]
    sound: bool
    faults: Stretches | None
    """Where the answer is unsupported, if that was marked."""
    source: str
    """Lessons of one source stay together in cross-validation."""
    domain: str = ""
    """One domain's labels may be stricter than another's. The head is calibrated for ""."""
    weight: float = 1.0

    def at_fault(self, places: Sequence[tuple[int, int]], shift: int = 0) -> Floats:
        """1 for each place in the answer that touches a marked fault."""
        starts, ends = np.array(places).reshape(-1, 2).T + shift
        touched = [(starts < end) & (ends > start) for start, end in self.faults or ()]
        return np.asarray(np.any([np.zeros(len(places)), *touched], axis=0), dtype=np.float64)

    @property
    def faulty_sentences(self) -> Floats | None:
        """None if it is not known which they are."""
        found = self.at_fault([statement.span for statement in self.statements])
        return found if self.sound or found.any() else None


def read_lesson(
    reader: Classifier, known: Description, row: Row, faults: Stretches | None, source: str
) -> Job[Lesson | Missing]:
    if isinstance(prepared := prepare(row, only_english=True), Missing):
        return prepared
    if not prepared.statements:
        return Missing("the answer states nothing")
    outputs = yield from readings(reader, known.labels, prepared.statements, states=True)
    if isinstance(outputs, Missing):
        return outputs
    return Lesson(prepared.statements, outputs, bool(row.correct), faults, source)


def read_faults(value: Any, answer: str) -> Stretches | None:
    """A list of [start, end], of objects with those keys, or of the unsupported texts."""
    if is_blank(value):
        return None
    listed = decoded(value) if isinstance(value, str) and value.startswith("[") else value
    listed = listed if isinstance(listed, list) else [value]
    if any(isinstance(one, dict) and "confidence" in one for one in listed):
        return None  # `score` wrote these, and they are nobody's labels.
    return tuple(_stretch(one, answer) for one in listed)


def _stretch(given: Any, answer: str) -> tuple[int, int]:
    if isinstance(given, dict):
        given = [given.get("start"), given.get("end")] if "start" in given else given.get("text")
    if isinstance(given, str) and (text := given.strip()):
        if (count := answer.count(text)) != 1:
            raise InputError(
                f"{show(text)} is in the answer {count} times. "
                "Quote words that are there once, or give [start, end]."
            )
        return answer.index(text), answer.index(text) + len(text)
    match given:
        case [int(start), int(end)] if 0 <= start < end <= len(answer):
            return start, end
    raise InputError(
        f"{show(given)} is not a span of the answer, which has {len(answer):,} characters. "
        "List each as [start, end], or as its text."
    )
