"""An answer with its confidence and decision."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

Decision = Literal["accept", "abstain", "review"]


@dataclass(frozen=True, kw_only=True)
class Result:
    question: str
    answer: str
    confidence: float | None
    """The probability that the answer is right. None if scoring failed; `reason` says why."""
    decision: Decision
    """`review` when there is no threshold. An answer with no confidence is never accepted."""
    signals: dict[str, float | None]
    """Raw values, with None for one that is missing. `missing` holds the causes."""
    missing: dict[str, str]
    calibrated: bool
    certified: bool
    """Whether the profile's guarantee covers this decision. If not, `reason` says why."""
    reason: str | None
    calibrated_on: str | None
    """The kind of questions that the profile knows. On others, the number may be off."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)
