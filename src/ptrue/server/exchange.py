"""What a gateway promises, and what became of one answer."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ptrue.data.records import Row
from ptrue.guard.result import Result
from ptrue.models.protocol import Missing, ModelOutput
from ptrue.policy.run import StepResult
from ptrue.server.desk import CORRECT


@dataclass(frozen=True)
class Promise:
    """What a guard stands for, and so what a monitor holds it to."""

    key: str
    """Changes whenever the profile, the threshold or the policy does."""
    model: str
    risk: float | None
    """None unless a certified threshold is in force."""
    threshold: float | None
    confidences: tuple[float, ...]
    """Of the profile's certifying rows."""
    served_as: str | None
    first_key: str = ""
    """The key under which a ledger of version 1 knows it."""
    scorer: str = ""
    """Stays the same when only the threshold changes."""
    question: str = CORRECT
    """What a reviewer's verdict answers."""
    route: str = ""
    """Its name in a gateway with several."""


@dataclass(frozen=True)
class Exchange:
    row: Row
    result: Result
    reading: ModelOutput | None
    """The reply that the answer came from."""
    failure: Missing | None
    """Set if no answer could be had at all."""
    held: bool
    """Whether the reply must be kept from the client."""
    served_as: str | None
    fields: Mapping[str, Any] = field(default_factory=dict)
    """What a request for each field's confidence adds to the result."""
    steps: tuple[StepResult, StepResult] | None = None
    """The first and the one that stands, unless the client brought the answer."""
    sampled: bool = True
    """False for an answer that was left unscored by chance. It is counted, and no more."""
    failed_sentences: int | None = None
    """How many did not pass, if it was checked by the sentence."""
    release: str = ""
    """How the text was changed on its way to the client, if it was checked by the sentence."""

    def public(self, id: str) -> dict[str, Any]:
        """The result for the client, with no text that the gate turned down."""
        shown = self.result.to_dict() | dict(self.fields)
        del shown["thinking"]
        for step in shown["trail"]:
            del step["answer"]
        if self.held:
            shown |= {"answer": None, "spans": []}
        if self.failed_sentences is not None:
            shown["failed_sentences"] = self.failed_sentences
        return shown | {"id": id, "held": self.held}
