"""Checks that need only a judge: support by a context, a tool call, and the fields of JSON."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from ptrue.data.json_fields import json_fields
from ptrue.data.records import Row, ToolCall
from ptrue.data.tools import Tool, call_text
from ptrue.models.jobs import together
from ptrue.models.protocol import Job, Missing, ModelOutput
from ptrue.observer.tool_use import unfit_call
from ptrue.signals.measuring import measure
from ptrue.signals.p_true import question_text
from ptrue.signals.signal import Attempt, PaidSignal, Setup, verdict_signal
from ptrue.signals.support import SUPPORT, best_verdict
from ptrue.signals.tool_call import TOOL_CALL


def check_support(setup: Setup, row: Row) -> Job[float | Missing]:
    return _judged(setup, row, SUPPORT)


def call_row(row: Row, call: ToolCall, tools: Sequence[Tool]) -> Row:
    """The row as the `tool_call` signal reads it. The tools go first, since requests share them."""
    described = "\n".join(tool.text for tool in tools)
    context = "\n\n".join(filter(None, [described, row.context]))
    return replace(row, context=context, answer=call_text(call), calls=(), fields=None)


def check_call(
    setup: Setup, row: Row, call: ToolCall, tools: Sequence[Tool]
) -> Job[float | Missing]:
    """`row` holds the request. It is given the call and the tools here."""
    if fault := unfit_call(call, tools):
        return fault
    return (yield from _judged(setup, call_row(row, call, tools), TOOL_CALL))


def check_fields(setup: Setup, row: Row) -> Job[dict[str, float | Missing]]:
    fields = json_fields(row.answer or "")
    signals = [verdict_signal(path, path, partial(_field, path, x)) for path, x in fields.items()]
    values = yield from together([_judged(setup, row, signal) for signal in signals])
    return dict(zip(fields, values, strict=True))


def _field(path: str, value: str, attempt: Attempt) -> Job[float]:
    case = (
        f"Question: {question_text(attempt.row)}\nProposed Answer: {attempt.answer}\n"
        f"One field of the proposed answer: {path} = {value}"
    )
    options = " (A) True\n (B) False\nThe field is: ("
    return best_verdict(attempt, case, "Is this field correct?", options=options)


def _judged(setup: Setup, row: Row, signal: PaidSignal) -> Job[float | Missing]:
    answer = (row.answer or "").strip()
    if not answer:
        return Missing("the answer is empty")
    values = yield from measure(Attempt(row, setup, answer, ModelOutput(text=answer)), [signal], {})
    return values[signal.name]
