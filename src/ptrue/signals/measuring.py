"""Getting a row's answer, and its signals."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from ptrue.data.records import Row
from ptrue.models.protocol import Generate, Job, Missing, ModelOutput, Reply, Request, Routed
from ptrue.observer.findings import Spanned
from ptrue.observer.tool_use import written
from ptrue.signals.custom import CustomSignal
from ptrue.signals.heads import HeadSignal, read_head
from ptrue.signals.signal import (
    Attempt,
    FreeSignal,
    PaidSignal,
    ProbeSignal,
    Setup,
    Signal,
    Unmeasurable,
    without_thinking,
)
from ptrue.stats.arrays import sigmoid
from ptrue.stats.linear import Linear

Values = dict[str, float | Missing]

_CALLED = "the model called a tool instead of answering"


@dataclass(frozen=True)
class Incomplete(Missing):
    """An attempt that left no whole answer. It is never graded, scored or accepted."""

    text: str = ""
    reply: Reply | None = None


def attempt_row(row: Row, setup: Setup) -> Job[Attempt | Incomplete]:
    if row.answer is not None and not (row.answer.strip() or row.calls):
        return Incomplete("the answer is empty")
    if row.answer is not None and (setup.observing or row.calls):
        given = ModelOutput(text=row.answer.strip(), tool_calls=row.calls)
        if not setup.observing:
            return Incomplete(_CALLED, given.text, given)
        return Attempt(row, setup, written(given.text, row.calls), given)
    request = setup.task.request(row)
    if isinstance(request, Generate) or type(request) in setup.model.operations:
        (reply,) = yield [Routed(setup.model, request)]
    else:  # A chat API cannot read an answer that it did not write.
        reply = ModelOutput(text=request.text)
    return attempt_from(row, setup, request, reply)


def attempt_from(row: Row, setup: Setup, request: Request, reply: Reply) -> Attempt | Incomplete:
    if isinstance(reply, Missing):
        return Incomplete(reply.reason, row.answer or "", reply)
    answer = without_thinking(reply.text) if row.answer is None else row.answer.strip()
    if reply.cause or not reply.finished:
        return Incomplete(reply.cause or _cut_off(row, setup, reply), answer, reply)
    if reply.tool_calls and setup.observing:
        answer = written(answer, reply.tool_calls)
    elif reply.tool_calls:
        return Incomplete(_CALLED, answer, reply)
    if not answer:
        return Incomplete("the model gave no answer", reply=reply)
    return Attempt(row, setup, answer, reply, {Routed(setup.model, request): reply})


def _cut_off(row: Row, setup: Setup, reply: ModelOutput) -> str:
    """Which limit the reply met. One among the request's fields replaces the task's."""
    fields, limit = setup.task.fields_for(row), setup.task.max_tokens
    thinking = reply.thinking and not (reply.text or reply.tool_calls)
    what = "the model's thinking" if thinking else "the answer"
    for name in ("max_completion_tokens", "max_output_tokens", "max_tokens"):
        if fields.get(name):
            return f"{what} was cut off at the request's {name} of {fields[name]}; raise it"
    if not limit:
        return f"{what} was cut off by the model's length limit"
    return f"{what} was cut off{f' at {limit} tokens' * (not thinking)}; raise --max-tokens"


def measure(
    attempt: Attempt, signals: Iterable[Signal], probes: Mapping[str, Linear]
) -> Job[Values]:
    values: Values = {}
    for signal in signals:
        try:
            if isinstance(signal, PaidSignal):
                value = yield from signal.measure(attempt)
            elif isinstance(signal, FreeSignal):
                value = signal.read(attempt.own_reading())
            elif isinstance(signal, CustomSignal):
                value = yield from signal.measure(attempt)
            elif isinstance(signal, HeadSignal):
                value = yield from read_head(signal.name, attempt)
            else:
                assert isinstance(signal, ProbeSignal)
                value = read_probe(signal, attempt.reading, probes)
            if isinstance(value, Spanned):
                attempt.spans.extend(value.spans)
                value = value.value
            if not (isinstance(value, Missing) or math.isfinite(value)):
                raise Unmeasurable(f"its value is {value}")
            values[signal.name] = value
        except Unmeasurable as error:
            values[signal.name] = Missing(str(error))
    return values


def read_probe(signal: ProbeSignal, reading: ModelOutput, probes: Mapping[str, Linear]) -> float:
    states = signal.states(reading)
    if states is None or signal.name not in probes:
        raise Unmeasurable("this probe has not been fitted; calibrate with it")
    return float(sigmoid(probes[signal.name](states.reshape(1, -1)))[0])


def known(values: Values) -> dict[str, float | None]:
    """For JSON, where a missing signal is null."""
    return {name: None if isinstance(v, Missing) else v for name, v in values.items()}
