"""Heads from `ptrue train ik` and `ptrue train true`: linear readouts of a question or answer."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ptrue.data.records import Row
from ptrue.models.jobs import recorded
from ptrue.models.protocol import Identity, Job, Missing, Model, ModelOutput
from ptrue.signals.head_features import TUNED, FeatureExtractor, Kind, Mode
from ptrue.signals.signal import Attempt, HeadReader, PaidSignal, Signal, Unmeasurable
from ptrue.signals.task import Task
from ptrue.stats.arrays import sigmoid
from ptrue.stats.linear import Linear


@dataclass(frozen=True)
class HeadSpec:
    kind: Kind
    mode: Mode
    model: Identity
    """Whose answers it learned from."""
    precision: str
    task: Task
    tuned: Identity | None = None
    """The trained copy of the model, in the modes that have one."""
    of_judge: bool = False
    """In a profile: whether its model is the judge, and not the one that answers."""

    def __post_init__(self) -> None:
        if (self.mode in TUNED) != (self.tuned is not None):
            raise ValueError(f"its mode, {self.mode}, does not go with its trained model")

    @property
    def signal(self) -> str:
        if self.of_judge:
            return "judge_head"
        return f"tuned_{self.kind}_head" if self.tuned else f"{self.kind}_head"


@dataclass(frozen=True, eq=False)
class Head:
    spec: HeadSpec
    readout: Linear
    """From the flattened features to calibrated log-odds."""
    trained_on: frozenset[int] = frozenset()
    """The questions' digests. A profile before version 6 does not hold them."""

    def same_as(self, other: "Head") -> bool:
        """Wherever its folder may have moved."""

        def marks(head: Head) -> tuple[object, ...]:
            spec = head.spec
            return (
                spec.kind,
                spec.mode,
                spec.tuned and spec.tuned.fingerprint,
                head.readout.bias,
            )

        weights = self.readout.weights, other.readout.weights
        return marks(self) == marks(other) and np.array_equal(*weights)


@dataclass(frozen=True, eq=False)
class OpenHead:
    """A head with whatever further model it reads."""

    head: Head
    extractor: FeatureExtractor

    def probability(
        self, model: Model, task: Task, row: Row, reading: ModelOutput | None = None
    ) -> Job[float | Missing]:
        """That `model` will answer rightly or, for `true`, that `row.answer` is right."""
        try:
            flat = (yield from self.extractor.features(model, task, row, reading)).flat
        except Unmeasurable as error:
            return Missing(str(error))
        if not np.isfinite(flat).all():
            return Missing("the model's output is not a number")
        return float(sigmoid(self.head.readout(flat[None]))[0])


NO_HEAD = "no such head is given; train one with `ptrue train`, and pass it with --head"


@dataclass(frozen=True)
class HeadSignal(Signal):
    """A head that asks nothing more of the language model."""


def read_head(name: str, attempt: Attempt) -> Job[float]:
    setup, row = attempt.setup, replace(attempt.row, answer=attempt.answer)
    return head_reading(
        attempt, setup.heads.get(name), setup.model, setup.task, row, attempt.reading
    )


def head_reading(
    attempt: Attempt,
    head: HeadReader | None,
    model: Model,
    task: Task,
    row: Row,
    reading: ModelOutput | None,
) -> Job[float]:
    """Any calls that it makes count as the attempt's."""
    if head is None:
        raise Unmeasurable(NO_HEAD)
    value, calls = yield from recorded(head.probability(model, task, row, reading))
    attempt.calls.update(calls)
    if isinstance(value, Missing):
        raise Unmeasurable(value.reason)
    return value


def _tuned(name: str, about: str) -> PaidSignal:
    return PaidSignal(name, about, "probability", partial(read_head, name), None)


SIGNALS = (
    HeadSignal("ik_head", "P(IK): trained head on the question", "probability"),
    HeadSignal("true_head", "P(True): trained head on question and answer", "probability"),
    _tuned("tuned_ik_head", "P(IK), by a tuned copy of the model"),
    _tuned("tuned_true_head", "P(True), by a tuned copy of the model"),
)
