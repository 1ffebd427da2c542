"""A report with no metrics of confidence: an audit, or what `certify` found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ptrue.reporting.limits import Check
from ptrue.reporting.quotes import Quotes
from ptrue.reporting.tables import Grid


class Tile(NamedTuple):
    caption: str
    value: str
    detail: str


@dataclass(frozen=True)
class Excerpt:
    """A doubtful sentence."""

    place: str
    question: str
    text: str
    confidence: float
    unsupported: tuple[tuple[int, int], ...]
    """Counted from the start of `text`."""
    passage: str | None
    reason: str | None
    times: int = 1


@dataclass(frozen=True, eq=False)
class Brief:
    title: str
    headline: str
    sentences: Sequence[str]
    figures: Mapping[str, Any]
    tiles: Sequence[Tile] = ()
    grids: Mapping[str, Grid] = field(default_factory=dict)
    """By their headings."""
    excerpts: Sequence[Excerpt] = ()
    quotes: Quotes = field(default_factory=Quotes)
    steps: Sequence[str] = ()
    """What to do next."""
    checks: tuple[Check, ...] = ()
