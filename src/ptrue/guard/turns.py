"""A logged conversation, judged turn by turn."""

from collections.abc import Sequence
from dataclasses import replace

from ptrue.data.records import Row
from ptrue.guard import scope
from ptrue.guard.gate import Gate, Outcome
from ptrue.guard.result import Result
from ptrue.models.jobs import Cost, together
from ptrue.models.protocol import Job, Rejected
from ptrue.observer.sources import NO_SOURCES
from ptrue.signals.signal import Signal


def judge_turns(gate: Gate, row: Row, extra: Sequence[Signal] = ()) -> Job[Result]:
    """The weakest turn's result, with all of them in `turns`."""
    if not row.turns or (gate.spec and gate.spec.column):
        return (yield from gate.decide(row, extra))
    outcomes = yield from together([gate.run(turn, extra) for turn in row.turns])
    # Many a conversation opens before there is any source. That alone should not void the rest.
    judged = [one for one in outcomes if one.final.confidence != NO_SOURCES] or outcomes
    weakest = min(judged, key=_rank)
    found = list(weakest.caveats)
    if weakest.result.confidence is not None:
        found += scope.of_turns(len(outcomes), len(outcomes) - len(judged))
    results = [one.result for one in outcomes]
    cost = sum((one.cost for one in results), Cost())
    return replace(weakest.result, **scope.standing(found, gate.spec), turns=results, cost=cost)


def _rank(one: Outcome) -> tuple[bool, float]:
    return not isinstance(one.final.confidence, Rejected), one.final.rank[0]
