"""The model's side of a calibration: answers, signals and their cost, through the store."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import TypeVar

from ptrue.data.records import Row
from ptrue.grading.choosing import BY_WORDS
from ptrue.grading.grader import Grader
from ptrue.grading.match import MATCH
from ptrue.models.jobs import by_model, recorded
from ptrue.models.protocol import Job, Missing, ModelOutput, Routed, is_served
from ptrue.runs.progress import TimeLeft, in_order
from ptrue.runs.scheduler import run_jobs
from ptrue.runs.store import Store
from ptrue.signals.measuring import Incomplete, attempt_row, measure
from ptrue.signals.signal import Attempt, Setup, Signal

T = TypeVar("T")

_COSTED_ROWS = 40
UNLABELLED = Missing("the answer has no label, and its row no reference")


@dataclass(frozen=True)
class Collector:
    setup: Setup
    store: Store | None = None
    progress: bool = False
    grader: Grader = MATCH
    _grades: dict[tuple[Row, str], bool | Missing] = field(default_factory=dict)
    bought: dict[Routed, ModelOutput] = field(default_factory=dict)
    """Every server's reply so far."""
    _left: TimeLeft = field(default_factory=TimeLeft)

    def run(self, jobs: Iterable[Job[T]], total: int, label: str = "", ahead: float = 0) -> list[T]:
        """`ahead` is the work that is expected to follow, as a multiple of this."""
        results = run_jobs(self.setup.model, map(self._noted, jobs), self.store)
        return in_order(
            results, total, label, self.progress and bool(label), self._left.anew(ahead)
        )

    def answer(
        self, rows: Sequence[Row], label: str, ahead: float = 0
    ) -> list[Attempt | Incomplete]:
        return self.run((attempt_row(row, self.setup) for row in rows), len(rows), label, ahead)

    def labels(self, attempts: Sequence[Attempt | Incomplete]) -> list[bool | Missing]:
        """A person's label for that very answer, or else the grader's. Each is graded once."""
        pairs = dict.fromkeys((one.row, one.answer) for one in attempts if isinstance(one, Attempt))
        given = {pair: _label(*pair) for pair in pairs if pair not in self._grades}
        self._grades.update((pair, label) for pair, label in given.items() if label is not None)
        new = [pair for pair, label in given.items() if label is None]
        jobs = (self.grader.grade(row, answer) for row, answer in new)
        label = "" if self.grader.name in BY_WORDS else "Grading"
        self._grades.update(zip(new, self.run(jobs, len(new), label), strict=True))
        return [self._grades[x.row, x.answer] if isinstance(x, Attempt) else x for x in attempts]

    def measure(
        self, signal: Signal, attempts: Sequence[Attempt], label: str = "", ahead: float = 0
    ) -> list[float | Missing]:
        jobs = (measure(attempt, [signal], {}) for attempt in attempts)
        return [values[signal.name] for values in self.run(jobs, len(attempts), label, ahead)]

    def extra_tokens(self, signals: Sequence[Signal], attempts: Sequence[Attempt]) -> float:
        """What these signals add to an answer. They have been measured, so this is all stored."""
        sample = [_answer_only(attempt) for attempt in attempts[:_COSTED_ROWS]]
        alone = self.tokens(sample)
        self.run((measure(attempt, signals, {}) for attempt in sample), len(sample))
        return self.tokens(sample) - alone

    def tokens_for(self, signals: Sequence[Signal], attempts: Sequence[Attempt]) -> float:
        """Like `extra_tokens`, once the answer's own prompt is no longer cached."""
        sample = [replace(attempt, calls={}) for attempt in attempts[:_COSTED_ROWS]]
        self.run((measure(attempt, signals, {}) for attempt in sample), len(sample))
        return self.tokens(sample)

    def answer_tokens(self, attempts: Sequence[Attempt]) -> float:
        return self.tokens(list(map(_answer_only, attempts)))

    def tokens(self, attempts: Sequence[Attempt]) -> float:
        """Per attempt, for the calls that it has made. A prefix that all share is not counted."""
        # The attempt with the most calls goes first, and pays for those prefixes.
        first, *rest = sorted(attempts, key=lambda attempt: -len(attempt.calls))
        return (total_tokens(attempts) - total_tokens([first])) / max(1, len(rest))

    def _noted(self, job: Job[T]) -> Job[T]:
        result, calls = yield from recorded(job)
        self.bought.update((call, reply) for call, reply in calls.items() if is_served(call.model))
        return result


def _label(row: Row, answer: str) -> bool | Missing | None:
    if row.audited and row.audited[0] == answer:
        return row.audited[1]
    return UNLABELLED if row.correct is None and not row.references else row.correct


def total_tokens(attempts: Sequence[Attempt]) -> int:
    calls = by_model(call for attempt in attempts for call in attempt.calls.items())
    return sum(model.cost(made) for model, made in calls.items())


def _answer_only(attempt: Attempt) -> Attempt:
    return replace(attempt, calls=dict(islice(attempt.calls.items(), 1)))
