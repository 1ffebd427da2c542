"""What a signal is, and the attempt that it reads."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from ptrue.data.records import Row
from ptrue.errors import PtrueError
from ptrue.models.protocol import (
    Call,
    Generate,
    Job,
    Missing,
    Model,
    ModelOutput,
    Request,
    Routed,
    States,
)
from ptrue.observer.findings import ScoredSpan, Spanned
from ptrue.observer.observer import Observer
from ptrue.signals.task import Task

Scale = Literal["probability", "share", "logprob", "entropy", "group_entropy", "score"]
Resource = Literal[
    "answer_logprobs",
    "sample_logprobs",
    "text_likelihood",
    "nli",
    "panel",
    "observer",
    "judge_head",
]
"""What a signal may need besides a judge. The first three come from the answerer."""


class Unmeasurable(PtrueError):
    """A signal has no value for this attempt. It is recorded as missing, with this message."""


class HeadReader(Protocol):
    """A trained head, as signals use it."""

    def probability(
        self, model: Model, task: Task, row: Row, reading: ModelOutput | None = None
    ) -> Job[float | Missing]: ...


@dataclass(frozen=True)
class Setup:
    """Who answers, under which prompt, and who gives verdicts. The judge may be the answerer."""

    task: Task
    model: Model
    judge: Model
    panel: tuple[Model, ...] = ()
    """The further judges, beside `judge`, whom the `panel` signal asks."""
    heads: Mapping[str, HeadReader] = field(default_factory=dict)
    """By the name of their signal."""
    observer: Observer | None = None
    observing: bool = False
    """Whether the observer alone judges, so that no model need read a given answer."""

    @property
    def ik_signal(self) -> str | None:
        """That of the head which gives P(IK) before an answer."""
        return next((name for name in self.heads if name.endswith("ik_head")), None)

    @property
    def judge_head_name(self) -> str:
        return "true_head" if self.judge is self.model else "judge_head"

    @property
    def judge_head(self) -> HeadReader | None:
        return self.heads.get(self.judge_head_name)


@dataclass(frozen=True)
class Attempt:
    """One answer to one question. Signals share it, and with it every call made so far."""

    row: Row
    setup: Setup
    answer: str
    reading: ModelOutput
    calls: dict[Routed, ModelOutput] = field(default_factory=dict)
    spans: list[ScoredSpan] = field(default_factory=list)

    def ask_judge(self, requests: Sequence[Request]) -> Job[list[ModelOutput]]:
        return self.ask(self.setup.judge, requests)

    def samples(self) -> Job[list[str]]:
        return [without_thinking(reading.text) for reading in (yield from self.sample_readings())]

    def sample_readings(self) -> Job[list[ModelOutput]]:
        task = self.setup.task
        seeds = range(task.seed * task.samples, (task.seed + 1) * task.samples)
        return self.ask(self.setup.model, [task.sample(self.row, seed) for seed in seeds])

    def own_reading(self) -> ModelOutput:
        """The pass that wrote or read the answer, for a signal that needs its log-probabilities."""
        if not self.reading.logprobs:
            raise Unmeasurable("the server gave no log-probabilities for this answer")
        return self.reading

    def ask(self, model: Model, requests: Sequence[Request]) -> Job[list[ModelOutput]]:
        wanted = [Routed(model, request) for request in requests]
        new = [call for call in wanted if call not in self.calls]
        for call, reply in zip(new, (yield new), strict=True):
            if isinstance(reply, Missing):
                raise Unmeasurable(reply.reason)
            self.calls[call] = reply
        return [self.calls[call] for call in wanted]


def readings_of(calls: Sequence[Call]) -> Job[list[ModelOutput]]:
    """Raises Unmeasurable if a reply is missing."""
    readings = []
    for reply in (yield calls):
        if isinstance(reply, Missing):
            raise Unmeasurable(reply.reason)
        readings.append(reply)
    return readings


def without_thinking(reply: str) -> str:
    """The answer in a reply. Thinking that never closes leaves none."""
    return reply.rpartition("</think>")[2].partition("<think>")[0].strip()


@dataclass(frozen=True)
class Signal:
    """A named measurement. Profiles refer to it by name, so its definition never changes."""

    name: str
    about: str
    scale: Scale

    @property
    def direction(self) -> int:
        """1 if higher means more likely right, and -1 if lower does."""
        return -1 if self.scale in ("entropy", "group_entropy") else 1

    def feature(self, value: float) -> float:
        """The value on a scale that is about linear in log-odds, higher meaning likelier right."""
        if self.scale == "probability":
            bounded = min(max(value, 1e-6), 1 - 1e-6)
            return math.log(bounded / (1 - bounded))
        if self.scale == "share":
            return value
        if self.scale == "group_entropy":  # A few steps from 0, which a logarithm would tear apart.
            return -value
        if self.scale == "score":  # Of unknown range, so its tails are drawn in.
            return math.asinh(value)
        # Differences among near-certain answers matter, down to a floor of rounding noise.
        return -math.log(abs(value) + 0.01)


@dataclass(frozen=True)
class FreeSignal(Signal):
    """Read off the pass that wrote or read the answer."""

    read: Callable[[ModelOutput], float]


@dataclass(frozen=True)
class ProbeSignal(Signal):
    """A linear probe on hidden states of that same pass. `calibrate` fits it."""

    states: Callable[[ModelOutput], States | None]


Measure = Callable[[Attempt], Job[float | Spanned | Missing]]


@dataclass(frozen=True)
class PaidSignal(Signal):
    """Costs further calls to the model."""

    measure: Measure
    needs: type[Request] | None = None
    """An operation that the judge must have. None if the judge is never asked."""
    applies: Literal[
        "always", "with_context", "with_sources", "with_panel", "with_second", "on_request"
    ] = "always"
    """When `calibrate` tries it without being asked to."""
    uses: tuple[Resource, ...] = ()
    factors: tuple[str, ...] = ()
    """Signals that it is the product of. Naming it names them too."""

    @property
    def judged(self) -> bool:
        return self.needs is not None


def verdict_signal(
    name: str, about: str, measure: Measure, needs: type[Request] = Generate, **more: Any
) -> PaidSignal:
    """A judge's probability, by default of any judge, whether or not it gives log-probabilities."""
    return PaidSignal(name, about, "probability", measure, needs, **more)
