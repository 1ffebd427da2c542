"""Results for what is judged and not answered: support, tool calls, fields and rival answers."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ptrue.data.records import Row
from ptrue.data.tools import Call, Tool, schema_fault
from ptrue.guard import checks
from ptrue.guard.gate import Gate
from ptrue.guard.result import Result
from ptrue.guard.standing import Doubt
from ptrue.models.jobs import Cost, metered, together
from ptrue.models.protocol import Job, Missing
from ptrue.signals.support import SUPPORT
from ptrue.signals.tool_call import TOOL_CALL


def support(gate: Gate, row: Row) -> Job[Result]:
    if _is_for(gate, SUPPORT.name):
        return (yield from gate.decide(row))
    value, cost = yield from metered(checks.check_support(gate.setup, row))
    return _plain(gate, row, SUPPORT.name, value, cost)


def tool_call(gate: Gate, row: Row, call: Call, tools: Sequence[Tool]) -> Job[Result]:
    judged = checks.call_row(row, call, tools)
    if _is_for(gate, TOOL_CALL.name) and not schema_fault(call, tools):
        return (yield from gate.decide(judged))
    value, cost = yield from metered(checks.check_call(gate.setup, row, call, tools))
    return _plain(gate, judged, TOOL_CALL.name, value, cost)


def fields(gate: Gate, row: Row, texts: Mapping[str, str]) -> Job[dict[str, Result]]:
    """The fields are judged together, so each result shows the cost of them all."""
    values, cost = yield from metered(checks.check_fields(gate.setup, row))
    return {
        path: _plain(gate, replace(row, answer=texts[path]), "p_true", value, cost)
        for path, value in values.items()
    }


def triage(gate: Gate, rows: Mapping[str, Row]) -> Job[dict[str, Result]]:
    outcomes = yield from together([gate.run(row) for row in rows.values()])
    ranked = sorted(zip(rows, outcomes, strict=True), key=lambda pair: -pair[1].final.rank[0])
    caveat = "picking the best of several answers inflates its confidence"
    return {
        name: replace(
            outcome.result,
            certified=False,
            reason="; ".join(filter(None, [outcome.result.reason, caveat])),
        )
        for name, outcome in ranked
    }


def _is_for(gate: Gate, signal: str) -> bool:
    return gate.profile is not None and gate.profile.signals == [signal]


def _plain(gate: Gate, row: Row, signal: str, value: float | Missing, cost: Cost) -> Result:
    doubts = [Doubt(f"this is plain {signal}, which no profile calibrates here", grave=True)]
    result = gate.result(row, row.answer or "", value, {signal: value}, doubts, gate.threshold)
    return replace(result, cost=cost, calibrated_on=None)
