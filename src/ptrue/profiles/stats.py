"""What a calibration found. Numbers only: a profile carries them, and no user's text."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from ptrue.models.jobs import Cost
from ptrue.stats.fitting import CostPoint


@dataclass(frozen=True)
class SignalMetrics:
    """One signal, measured on fitting rows."""

    auroc: float | None
    rows: int
    tokens: float
    """What it adds to an answer's cost, once any shared prefix is cached."""
    kept: bool
    missing: int = 0
    reason: str | None = None
    """Why it was missing, in the first row where it was."""


@dataclass(frozen=True)
class StepCounts:
    """One step of a policy, on the certifying rows at the certified threshold."""

    action: str
    model: str
    reached: int
    accepted: int
    wrong: int


@dataclass(frozen=True)
class GroupCounts:
    """One group's certifying rows, at its own threshold."""

    rows: int
    threshold: float | None
    accepted: int
    wrong: int


@dataclass(frozen=True)
class Reached:
    """A certified threshold, and what it does to the log."""

    risk: float
    threshold: float
    coverage: float
    tested: int
    wrong: int
    """Among the labels that tested it."""
    withheld_right: float
    """An estimate of the share of the right answers that it turns down."""


@dataclass(frozen=True)
class InquiryStats:
    """What `certify` found. Its labels favour confident answers, so they give no metrics."""

    rows: int
    labels: int
    skipped: int
    baseline: tuple[float, ...]
    """Confidences of rows drawn at random, for the monitor."""
    reached: Reached | None = None
    fallback: Reached | None = None
    more_labels: int | None = None
    """About how many would certify a first threshold, or a looser one."""
    short: bool = False
    """Whether more rows would help."""


@dataclass(frozen=True)
class CalibrationStats:
    fit_rows: int
    certify_rows: int
    """Those that could not be scored are counted too: they are never accepted."""
    unlabelled: int
    unscored: int
    unscored_reason: str | None
    accepted: int
    wrong: int
    answer_tokens: float
    extra_cost: float
    """Spent on signals in the certifying rows, as a multiple of answering alone."""
    signals: dict[str, SignalMetrics]
    cost_curve: tuple[CostPoint, ...]
    confidence: tuple[float, ...]
    """Of each certifying row that was scored. `correct` holds their labels."""
    correct: tuple[bool, ...]
    steps: tuple[StepCounts, ...] = ()
    spent: Cost | None = None
    """On the servers' replies that the calibration used, stored ones included."""
    notes: tuple[str, ...] = ()
    groups: dict[str, GroupCounts] = field(default_factory=dict)
    largest: float = 1.0
    """The rows in the longest conversation, each at its weight."""
    inquiry: InquiryStats | None = None

    @classmethod
    def of(cls, confidence: Sequence[float] = (), correct: Sequence[bool] = ()) -> Self:
        """For a scorer that no calibration chose."""
        rows = len(correct)
        return cls(rows, rows, 0, 0, None, 0, 0, 0, 0, {}, (), tuple(confidence), tuple(correct))

    @property
    def accepts(self) -> bool:
        """Whether any answer passed. With groups, only their own thresholds count."""
        return any([one.accepted for one in self.groups.values()] or [self.accepted])

    @property
    def baseline(self) -> tuple[float, ...]:
        return self.inquiry.baseline if self.inquiry else self.confidence
