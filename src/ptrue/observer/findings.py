"""What a signal found in an answer, part by part."""

from collections.abc import Iterable
from dataclasses import dataclass

from pydantic import TypeAdapter, ValidationError

from ptrue.data.cells import as_list
from ptrue.errors import InputError


@dataclass(frozen=True)
class ScoredSpan:
    """A part of an answer, `answer[start:end]`, with the probability that it is sound."""

    start: int
    end: int
    text: str
    confidence: float
    passage: str | None = None
    """The sentence or record of the sources that supports it best, if any bears on it."""
    unsupported: tuple[tuple[int, int], ...] = ()
    """Where in the answer its doubtful words start and end. Empty unless it is flagged."""
    reason: str | None = None
    """A fault that a rule found, such as a citation of the wrong passage."""


_SPANS = TypeAdapter(list[ScoredSpan])


@dataclass(frozen=True)
class Spanned:
    """A signal's value, with the parts of the answer that it rests on."""

    value: float
    spans: tuple[ScoredSpan, ...]


def spans_from(cell: object) -> list[ScoredSpan]:
    """As `score` wrote them. A column of that name may be another program's, which gives none."""
    if not cell:
        return []
    try:
        return _SPANS.validate_python(as_list(cell) or [])
    except (InputError, ValidationError):
        return []


def doubtful_in(spans: Iterable[ScoredSpan]) -> list[tuple[int, int]]:
    return [stretch for span in spans for stretch in span.unsupported]


def marked(answer: str, stretches: Iterable[tuple[int, int]]) -> list[tuple[str, bool]]:
    """The whole answer in pieces, each with whether one of the stretches covers it."""
    pieces, done = [], 0
    for start, end in sorted(stretches):
        if done <= start < end:
            pieces += [(answer[done:start], False), (answer[start:end], True)]
            done = end
    return [piece for piece in (*pieces, (answer[done:], False)) if piece[0]]
