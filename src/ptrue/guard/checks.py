"""Results for what is judged and not answered: support, tool calls, fields and rival answers."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ptrue.data.records import Row, ToolCall
from ptrue.data.tools import Tool, call_text
from ptrue.data.turns import offering
from ptrue.errors import InputError
from ptrue.guard.gate import Gate
from ptrue.guard.result import Result
from ptrue.guard.scope import BEST_OF, uncalibrated
from ptrue.models.jobs import Cost, metered, together
from ptrue.models.protocol import ANY_MODEL, Job, Missing
from ptrue.signals import checks
from ptrue.signals.support import SUPPORT
from ptrue.signals.tool_call import TOOL_CALL


def support(gate: Gate, row: Row) -> Job[Result]:
    if gate.setup.observing or _is_for(gate, SUPPORT.name):
        return (yield from gate.decide(row))
    value, cost = yield from metered(checks.check_support(gate.setup, row))
    return _plain(gate, row, SUPPORT.name, value, cost)


def tool_call(gate: Gate, row: Row, call: ToolCall, tools: Sequence[Tool]) -> Job[Result]:
    if gate.setup.observing or gate.steps[0].calibrates_calls:
        return (yield from gate.decide(offering(replace(row, answer="", calls=(call,)), tools)))
    value, cost = yield from metered(checks.check_call(gate.setup, row, call, tools))
    return _plain(gate, replace(row, answer=call_text(call)), TOOL_CALL.name, value, cost)


def fields(gate: Gate, row: Row, texts: Mapping[str, str]) -> Job[dict[str, Result]]:
    """The fields are judged together, so each result shows the cost of them all."""
    if gate.setup.judge.name == ANY_MODEL.name:
        raise InputError("An observer does not judge fields. Name a language model with -m.")
    values, cost = yield from metered(checks.check_fields(gate.setup, row))
    return {
        path: _plain(gate, replace(row, answer=texts[path]), "p_true", value, cost)
        for path, value in values.items()
    }


def triage(gate: Gate, rows: Mapping[str, Row]) -> Job[dict[str, Result]]:
    jobs = [gate.run(row, caveats=[BEST_OF]) for row in rows.values()]
    pairs = zip(rows, (yield from together(jobs)), strict=True)
    return {name: one.result for name, one in sorted(pairs, key=lambda p: -p[1].final.rank[0])}


def _is_for(gate: Gate, signal: str) -> bool:
    return gate.profile is not None and gate.profile.scorer.signals == [signal]


def _plain(gate: Gate, row: Row, signal: str, value: float | Missing, cost: Cost) -> Result:
    caveats = [uncalibrated(f"this is plain {signal}, which no profile calibrates here")]
    result = gate.result(row, row.answer or "", value, {signal: value}, caveats, gate.threshold)
    return replace(result, cost=cost, calibrated_on=None)
