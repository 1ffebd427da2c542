"""What an observer makes of an answer. It needs only the text, so any model may have written it."""

from collections.abc import Iterable
from dataclasses import replace

from ptrue.data.records import Fields, Row
from ptrue.models.protocol import Job, Missing
from ptrue.observer.findings import Spanned
from ptrue.observer.grounding import check_text
from ptrue.observer.sources import has_sources
from ptrue.observer.tool_use import check_turn
from ptrue.signals.signal import Attempt, PaidSignal, Signal, without_thinking
from ptrue.signals.task import Task


def as_seen(row: Row, task: Task) -> Row:
    """With the tools that the task offers, and any sources in its system prompt."""
    system = tuple(turn for turn in task.preamble if turn.role == "system")
    if row.messages[0].role != "system" and has_sources(Row(system)):
        row = replace(row, messages=(*system, *row.messages))
    return replace(row, fields=Fields(task.fields_for(row))) if task.fields else row


def observe(signals: Iterable[Signal | None]) -> bool:
    """Whether any of these needs an observer."""
    return any(signal in SIGNALS for signal in signals)


def _grounded(attempt: Attempt) -> Job[Spanned | Missing]:
    if attempt.reading.tool_calls:
        return _tool_use(attempt)
    assert attempt.setup.observer
    return check_text(attempt.setup.observer, _turn(attempt))


def _tool_use(attempt: Attempt) -> Job[Spanned | Missing]:
    assert attempt.setup.observer
    return check_turn(attempt.setup.observer, _turn(attempt))


def _turn(attempt: Attempt) -> Row:
    calls = attempt.reading.tool_calls
    text = without_thinking(attempt.reading.text) if calls else attempt.answer
    return replace(as_seen(attempt.row, attempt.setup.task), answer=text, calls=calls)


GROUNDED = PaidSignal(
    "grounded",
    "the observer's probability that the sources support the whole answer",
    "probability",
    _grounded,
    applies="with_sources",
    uses=("observer",),
)
TOOL_USE = PaidSignal(
    "tool_use",
    "the observer's probability that a turn's calls and text are right",
    "probability",
    _tool_use,
    applies="on_request",
    uses=("observer",),
)
SIGNALS = (GROUNDED, TOOL_USE)
