"""A guard as the gateway uses it: one chat request in, one gated reply out."""

from dataclasses import dataclass
from typing import Any

from ptrue.data.records import Row
from ptrue.guard.result import Result
from ptrue.models.protocol import Missing, Reading


@dataclass(frozen=True)
class Promise:
    """What a guard stands for, and so what a monitor holds it to."""

    key: str
    """Changes whenever the profile, the threshold or the ladder does."""
    model: str
    risk: float | None
    """None unless a certified threshold is in force."""
    threshold: float | None
    confidences: tuple[float, ...]
    """Of the profile's certifying rows."""
    served_as: str | None


@dataclass(frozen=True)
class Exchange:
    row: Row
    result: Result
    reading: Reading | None
    """The reply that the answer came from."""
    failure: Missing | None
    """Set if no answer could be had at all."""
    held: bool
    """Whether the reply must be kept from the client."""
    served_as: str | None

    def public(self) -> dict[str, Any]:
        """The result for the client, with no text that the gate turned down."""
        shown = self.result.to_dict()
        del shown["thinking"]
        for step in shown["trail"]:
            del step["answer"]
        if self.held:
            shown["answer"] = None
        return shown
