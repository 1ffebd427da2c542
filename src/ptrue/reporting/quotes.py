"""Answers that a page shows whole, and which of them it has room for."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ptrue.data.results import MOST_GROUPS
from ptrue.observer.findings import ScoredSpan

_MOST_CHARACTERS = 4_000_000


@dataclass(frozen=True)
class Quote:
    place: str
    confidence: str
    """As it is shown."""
    question: str
    answer: str
    standing: str = ""
    """What became of it, such as "accepted"."""
    id: str = ""
    reference: str = ""
    sources: Sequence[str] = ()
    spans: Sequence[ScoredSpan] = ()
    """The flagged ones, counted from the start of `answer`."""
    groups: Mapping[str, str] = field(default_factory=dict)
    """By the name of their column."""

    @property
    def marks(self) -> list[tuple[int, int]]:
        return [stretch for span in self.spans for stretch in span.unsupported]


@dataclass(frozen=True)
class Quotes:
    heading: str = ""
    advice: str = ""
    shown: Sequence[Quote] = ()
    total: int = 0

    @property
    def groups(self) -> list[tuple[str, str]]:
        """Each column and name that some quote has. A page refers to them by their place here."""
        return sorted({pair for one in self.shown for pair in one.groups.items()})


def in_turns(worst_first: NDArray[Any], groups: NDArray[Any] | None) -> list[int]:
    """Each group's worst row, then each one's second worst, so that no group crowds one out."""
    if groups is not None:
        order = np.argsort(own := groups[worst_first], kind="stable")
        turn = np.empty(len(own), dtype=np.int64)
        turn[order] = np.arange(len(own)) - np.searchsorted(own[order], own[order])
        worst_first = worst_first[np.argsort(turn, kind="stable")]
    return list(worst_first[:MOST_GROUPS].tolist())


def fitting(quotes: Iterable[tuple[int, Quote]], worst_first: NDArray[Any]) -> list[Quote]:
    """As many of these rows' quotes as a page has room for, with none cut short."""
    kept, room = {}, _MOST_CHARACTERS
    for row, one in quotes:
        kept[row] = one
        if (room := room - sum(map(len, (one.question, one.answer, *one.sources)))) < 0:
            break
    return [kept[row] for row in worst_first[np.isin(worst_first, list(kept))].tolist()]


def flagged_in(answer: str, spans: Iterable[ScoredSpan]) -> list[ScoredSpan]:
    """A file may have gained or lost white space since its spans were counted."""
    found = []
    for span in (one for one in spans if one.unsupported or one.reason):
        start = span.start if answer.startswith(span.text, span.start) else answer.find(span.text)
        by = start - span.start
        marks = tuple((a + by, b + by) for a, b in span.unsupported) if start >= 0 else ()
        found.append(replace(span, unsupported=marks))
    return found
