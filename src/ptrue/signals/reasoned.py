"""P(True) after the judge has reasoned about the answer."""

from ptrue.data.records import Message
from ptrue.models.protocol import Choose, Generate, Job
from ptrue.signals.p_true import question_text, read_verdict
from ptrue.signals.signal import Attempt, PaidSignal, Unmeasurable, without_thinking

_REASON = "Check the proposed answer step by step, in at most three sentences."
_DECIDE = "Is the proposed answer True or False? Reply with one word."
_MOST_TOKENS = 128


def _reasoned(attempt: Attempt) -> Job[float]:
    case = f"Question: {question_text(attempt.row)}\nProposed Answer: {attempt.answer}"
    asked = Message("user", f"{case}\n\n{_REASON}")
    (reading,) = yield from attempt.ask_judge([Generate((asked,), _MOST_TOKENS)])
    # Reasoning that runs into the limit still informs the verdict, which is asked for separately.
    if not (reasoning := without_thinking(reading.text)):
        raise Unmeasurable("the judge gave no reasoning")
    turns = (asked, Message("assistant", reasoning), Message("user", _DECIDE))
    return (yield from read_verdict(attempt, Choose(turns, ("True", "False"))))


SIGNALS = (
    PaidSignal(
        "p_true_reasoned",
        "P(True) after the judge has reasoned",
        "probability",
        _reasoned,
        Choose,
        applies="on_request",
    ),
)
