"""Getting a row's answer, and its signals."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from ptrue.data.records import Row
from ptrue.models.protocol import Job, Missing, Reading
from ptrue.signals.signal import (
    Attempt,
    FreeSignal,
    PaidSignal,
    ProbeSignal,
    Signal,
    Unmeasurable,
    without_thinking,
)
from ptrue.signals.task import Task
from ptrue.stats.arrays import sigmoid
from ptrue.stats.linear import Linear

Values = dict[str, float | Missing]


@dataclass(frozen=True)
class Incomplete(Missing):
    """An attempt that left no whole answer. It is never graded, scored or accepted."""

    text: str = ""


def attempt_row(row: Row, task: Task) -> Job[Attempt | Incomplete]:
    if row.answer is not None and not row.answer.strip():
        return Incomplete("the answer is empty")
    request = task.request(row)
    (reply,) = yield [request]
    if isinstance(reply, Missing):
        return Incomplete(reply.reason, row.answer or "")
    answer = without_thinking(reply.text) if row.answer is None else row.answer.strip()
    if not reply.finished:
        reason = f"the answer was cut off at {task.max_tokens} tokens; raise --max-tokens"
        return Incomplete(reason, answer)
    if not answer:
        return Incomplete("the model gave no answer")
    return Attempt(row, task, answer, reply, {request: reply})


def measure(
    attempt: Attempt, signals: Iterable[Signal], probes: Mapping[str, Linear]
) -> Job[Values]:
    values: Values = {}
    for signal in signals:
        try:
            if isinstance(signal, PaidSignal):
                value = yield from signal.measure(attempt)
            elif isinstance(signal, FreeSignal):
                value = signal.read(attempt.reading)
            else:
                assert isinstance(signal, ProbeSignal)
                value = read_probe(signal, attempt.reading, probes)
            if not math.isfinite(value):
                raise Unmeasurable(f"its value is {value}")
            values[signal.name] = value
        except Unmeasurable as error:
            values[signal.name] = Missing(str(error))
    return values


def read_probe(signal: ProbeSignal, reading: Reading, probes: Mapping[str, Linear]) -> float:
    states = signal.states(reading)
    if states is None or signal.name not in probes:
        raise Unmeasurable("this probe has not been fitted; calibrate with it")
    return float(sigmoid(probes[signal.name](states.reshape(1, -1)))[0])


def known(values: Values) -> dict[str, float | None]:
    """For JSON, where a missing signal is null."""
    return {name: None if isinstance(v, Missing) else v for name, v in values.items()}
