"""Whether the context backs the answer, which is not whether the answer is true."""

from ptrue.data.records import Row
from ptrue.models.protocol import Choose, Generate, Job
from ptrue.signals.p_true import read_verdict
from ptrue.signals.signal import Attempt, PaidSignal, Unmeasurable
from ptrue.signals.verbalised import stated_confidence


def transcript(row: Row, label: str) -> str:
    """The conversation without its context, and with `label` on the last user turn."""
    lines = [f"{turn.role.title()}: {turn.content}{turn.tool_calls or ''}" for turn in row.messages]
    lines[row.asked_at] = f"{label}: {row.question}"
    return "\n".join(lines)


def best_verdict(attempt: Attempt, case: str, query: str, options: str) -> Job[float]:
    """The probability of option A if the judge can give it, and otherwise a stated confidence."""
    if Choose in attempt.setup.judge.operations:
        return read_verdict(attempt, Choose(f"{case}\n{query}\n{options}", ("A", "B")))
    return stated_confidence(attempt, case, query)


def _support(attempt: Attempt) -> Job[float]:
    row = attempt.row
    if not row.context or not row.context.strip():
        raise Unmeasurable("there is no context to support the answer")
    case = (
        f"Context: {row.context}\n\n{transcript(row, 'Question')}\n"
        f"Proposed Answer: {attempt.answer}"
    )
    query = "Does the context support this answer to the question?"
    return (
        yield from best_verdict(attempt, case, query, " (A) True\n (B) False\nThe verdict is: (")
    )


SUPPORT = PaidSignal(
    "support",
    "whether the context backs the answer",
    "probability",
    _support,
    Generate,
    "with_context",
)
SIGNALS = (SUPPORT,)
