"""The model's side of a calibration: answers, signals and their cost, through the store."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from ptrue.data.records import Row
from ptrue.models.protocol import Job, Missing, Model
from ptrue.runs.driver import run_jobs
from ptrue.runs.progress import in_order
from ptrue.runs.store import Store
from ptrue.signals.measuring import Incomplete, attempt_row, measure
from ptrue.signals.signal import Attempt, Signal
from ptrue.signals.task import Task

T = TypeVar("T")

_COSTED_ROWS = 40


@dataclass(frozen=True)
class Bench:
    model: Model
    store: Store
    task: Task
    progress: bool

    def run(self, jobs: Iterable[Job[T]], total: int, label: str = "") -> list[T]:
        results = run_jobs(self.model, jobs, self.store)
        return in_order(results, total, label, self.progress and bool(label))

    def answer(self, rows: Sequence[Row], label: str) -> list[Attempt | Incomplete]:
        return self.run((attempt_row(row, self.task) for row in rows), len(rows), label)

    def measure(
        self, signal: Signal, attempts: Sequence[Attempt], label: str = ""
    ) -> list[float | Missing]:
        jobs = (measure(attempt, [signal], {}) for attempt in attempts)
        return [values[signal.name] for values in self.run(jobs, len(attempts), label)]

    def extra_tokens(self, signals: Sequence[Signal], attempts: Sequence[Attempt]) -> float:
        """What these signals add to an answer. They have been measured, so this is all stored."""
        sample = [answer_only(attempt) for attempt in attempts[:_COSTED_ROWS]]
        alone = self.tokens(sample)
        self.run((measure(attempt, signals, {}) for attempt in sample), len(sample))
        return self.tokens(sample) - alone

    def tokens(self, attempts: Sequence[Attempt]) -> float:
        """Per attempt, for the calls that it has made. A prefix that all share is not counted."""
        # The attempt with the most calls goes first, and pays for those prefixes.
        first, *rest = sorted(attempts, key=lambda attempt: -len(attempt.calls))
        total = self.model.cost(call for one in attempts for call in one.calls.items())
        return (total - self.model.cost(first.calls.items())) / max(1, len(rest))


def answer_only(attempt: Attempt) -> Attempt:
    return replace(attempt, calls={attempt.task.request(attempt.row): attempt.reading})
