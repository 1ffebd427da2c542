"""Whether a tool call is right for the request. The context describes the tools."""

from ptrue.models.protocol import Generate, Job
from ptrue.signals.signal import Attempt, PaidSignal, Unmeasurable
from ptrue.signals.support import best_verdict, transcript


def _tool_call(attempt: Attempt) -> Job[float]:
    row = attempt.row
    if not row.context or not row.context.strip():
        raise Unmeasurable("there is no context that describes the tools")
    case = f"{row.context}\n\n{transcript(row, 'Request')}\nProposed Call: {attempt.answer}"
    query = "Is this the right call for the request, with the right arguments?"
    return (
        yield from best_verdict(attempt, case, query, " (A) True\n (B) False\nThe verdict is: (")
    )


TOOL_CALL = PaidSignal(
    "tool_call",
    "whether a tool call suits the request",
    "probability",
    _tool_call,
    Generate,
    "on_request",
)
SIGNALS = (TOOL_CALL,)
