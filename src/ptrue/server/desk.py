"""What the review page needs from a queue: the gateway's ledger, or a file being labelled."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol


@dataclass(frozen=True, kw_only=True)
class Item:
    id: str
    place: int
    """Its place in the queue."""
    messages: list[dict[str, Any]]
    context: str | None
    answer: str
    references: list[str]
    audit: bool
    """Whether it was drawn at random. Its confidence and decision are then left out."""
    tool_call: bool = False
    time: float | None = None
    where: str | None = None
    confidence: float | None = None
    decision: str | None = None
    reason: str | None = None
    unsupported: Sequence[Sequence[int]] = ()
    """Where an observer's marks start and end in the answer. An audit shows none."""


class Desk(Protocol):
    def waiting(self) -> int: ...

    def next_item(self, after: int | None = None, audits_only: bool = False) -> Item | None:
        """The first unlabelled item past the place `after`."""

    def label(self, id: str, correct: bool | None, correction: str | None = None) -> bool:
        """Save a verdict, or take it back with None. False if there is no such item."""
