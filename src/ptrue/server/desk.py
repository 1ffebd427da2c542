"""What the review page needs from a queue: the gateway's ledger, or a file being labelled."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from ptrue.errors import PtrueError

Verdict = bool | Literal["skip"] | None
Seen = tuple[Verdict, str | None]
"""The verdict and the correction that a reviewer was shown."""

EARLIER = 20
"""How many earlier verdicts are listed at a time."""
LEASE_SECONDS = 90
"""An open page renews its lease, and a browser slows a hidden one to once a minute."""
CORRECT = "Is the answer correct, with no false claim?"
SUPPORTED = "Do the passages and the conversation support everything that the answer says?"


@dataclass(frozen=True, kw_only=True)
class Item:
    id: str
    place: int
    """Its place in the queue."""
    messages: list[dict[str, Any]]
    context: str | None
    passages: Sequence[str] = ()
    answer: str
    references: list[str]
    audit: bool
    """Whether its label may certify. Its confidence and decision are then left out."""
    tool_call: bool = False
    time: float | None = None
    where: str | None = None
    confidence: float | None = None
    decision: str | None = None
    reason: str | None = None
    unsupported: Sequence[Sequence[int]] = ()
    """Where an observer's marks start and end in the answer. An audit has none until judged."""
    verdict: Verdict = None
    correction: str | None = None
    question: str | None = None
    """What its verdict answers, if not the question of the whole queue."""
    route: str = ""


class Desk(Protocol):
    def waiting(self) -> int: ...

    def next_item(
        self, after: int | None = None, audits_only: bool = False, reviewer: str | None = None
    ) -> Item | None:
        """The first unlabelled item past the place `after` that no other reviewer holds.

        `reviewer` then holds it for a while, in place of any other.
        """

    def renew(self, reviewer: str) -> None:
        """Let the reviewer hold their item for longer."""

    def earlier(self, start: int = 0) -> list[Item]:
        """Items that have a verdict, the latest first."""

    def label(
        self, id: str, correct: Verdict, correction: str | None = None, seen: Seen | None = None
    ) -> bool:
        """Save a verdict, or take it back with None. False if there is no such item."""


class Conflict(PtrueError):
    def __init__(self, current: Seen) -> None:
        words = {True: "marked it right", False: "marked it wrong", "skip": "skipped it"}
        did = "took its verdict back" if current[0] is None else words[current[0]]
        super().__init__(f"Not saved: meanwhile, someone {did}. Choose again to replace that.")
        self.current = current


def require_seen(seen: Seen | None, current: Seen) -> None:
    if seen is not None and seen != current:
        raise Conflict(current)


def question_for(observed: bool) -> str:
    """What "Right" says yes to."""
    return SUPPORTED if observed else CORRECT
