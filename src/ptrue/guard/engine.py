"""What runs a guard's jobs, for its methods, the commands and the gateway."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import TypeVar

from ptrue.calibration.collect import Collector
from ptrue.data.records import Row
from ptrue.errors import InputError
from ptrue.guard.gate import Gate, Outcome
from ptrue.guard.result import Result
from ptrue.models.protocol import Job, is_served
from ptrue.runs.progress import in_order
from ptrue.runs.scheduler import Arrivals, run_jobs
from ptrue.runs.store import Store
from ptrue.signals import heads, tokens
from ptrue.signals.availability import obstacle
from ptrue.signals.catalogue import SIGNALS
from ptrue.signals.p_true import P_TRUE
from ptrue.signals.signal import Signal
from ptrue.signals.task import Task
from ptrue.signals.task_options import check_fit

T = TypeVar("T")


@dataclass(frozen=True)
class Engine:
    gate: Gate
    signals: Sequence[Signal]
    """Those to show in every result."""
    chat_task: Task
    """For a gateway's clients, who may bring their own prompt."""
    arrivals: Arrivals = field(default_factory=Arrivals)

    def extra(self, explain: bool) -> list[Signal]:
        if not explain or self.gate.setup.observing:
            return list(self.signals)
        fitted = (SIGNALS[name] for name in self.gate.steps[0].probes if name in SIGNALS)
        more = [*tokens.SIGNALS, *fitted, *heads.SIGNALS, P_TRUE]
        return [*self.signals, *(one for one in more if not obstacle(one, self.gate.setup))]

    def start(self) -> None:
        """Open any observer now, so that long work does not fail row by row."""
        if observer := self.gate.setup.observer:
            observer.reader.start()

    def require_logged(self) -> None:
        """Refuse a log, if the profile's signals come only with the writing of an answer."""
        setup, names = self.gate.setup, self.gate.steps[0].scorer.signals
        if setup.observing or self.gate.profile is None:
            return
        for signal in filter(None, map(SIGNALS.get, names)):
            if (cause := obstacle(signal, setup, given=True)) and not obstacle(signal, setup):
                raise InputError(
                    f"This profile cannot score logged answers: it uses {signal.name}, and "
                    f"{cause}. Calibrate on a log with the columns 'answer' and 'correct', or "
                    "with --signals p_true,verbalised,agreement."
                )

    def job(self, row: Row, explain: bool) -> Job[Outcome]:
        check_fit(self.gate.setup, [row])
        return self.gate.run(row, self.extra(explain))

    def results(
        self, rows: list[Row], explain: bool, label: str = "", resume: bool = False
    ) -> list[Result]:
        check_fit(self.gate.setup, rows)
        extra = self.extra(explain)
        return self.all((self.gate.decide(row, extra) for row in rows), len(rows), label, resume)

    def one(self, job: Job[T]) -> T:
        self.gate.require_scorer()
        return self.all([job], 1)[0]

    def all(
        self, jobs: Iterable[Job[T]], total: int, label: str = "", resume: bool = False
    ) -> list[T]:
        with closing(self.finishing(jobs, resume)) as results:
            return in_order(results, total, label, bool(label))

    def finishing(self, jobs: Iterable[Job[T]], resume: bool) -> Generator[tuple[int, T]]:
        with self.collecting(resume) as collector:
            yield from run_jobs(self.gate.setup.model, jobs, collector.store)

    @contextmanager
    def collecting(self, resume: bool, progress: bool = False) -> Iterator[Collector]:
        with (
            nullcontext() if all(map(is_served, self.gate.models)) else self.arrivals.lock,
            closing(Store()) if resume else nullcontext() as store,
        ):
            yield Collector(self.gate.setup, store, progress)
