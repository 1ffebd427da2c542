"""The judge answers the question itself, which needs nothing of the model that wrote the answer."""

from dataclasses import replace

from ptrue.data.normalise import words
from ptrue.data.records import Row
from ptrue.models.protocol import Generate, Job, ModelOutput
from ptrue.signals.heads import head_reading
from ptrue.signals.samples import overlap
from ptrue.signals.signal import Attempt, PaidSignal, Unmeasurable, without_thinking
from ptrue.signals.task import SHORT_ANSWERS


def _asked(row: Row) -> Row:
    """Without the application's own prompt and settings, which may ask for a long answer."""
    return Row(tuple(turn for turn in row.messages if turn.role != "system"), context=row.context)


def _own_answer(attempt: Attempt) -> Job[tuple[str, ModelOutput]]:
    (reading,) = yield from attempt.ask_judge([SHORT_ANSWERS.request(_asked(attempt.row))])
    if not (answer := without_thinking(reading.text)):
        raise Unmeasurable("the judge gave no answer of its own")
    return answer, reading


def _agreement(attempt: Attempt) -> Job[float]:
    """An answer may be a whole sentence, so words that repeat the question do not count."""
    own, _ = yield from _own_answer(attempt)
    new = set(words(own)) - set(words(attempt.row.question))
    return len(new & set(words(attempt.answer))) / len(new) if new else overlap(attempt.answer, own)


def _confidence(attempt: Attempt) -> Job[float]:
    own, reading = yield from _own_answer(attempt)
    return (yield from _read(attempt, own, reading))


def _read(attempt: Attempt, answer: str, reading: ModelOutput | None = None) -> Job[float]:
    setup, row = attempt.setup, replace(_asked(attempt.row), answer=answer)
    return head_reading(attempt, setup.judge_head, setup.judge, SHORT_ANSWERS, row, reading)


SIGNALS = (
    PaidSignal(
        "judge_agreement",
        "share of the judge's own answer that the answer holds",
        "share",
        _agreement,
        Generate,
        "with_second",
    ),
    PaidSignal(
        "judge_confidence",
        "the judge's head on the judge's own answer, which shows how easy the question is",
        "probability",
        _confidence,
        Generate,
        "with_second",
        uses=("judge_head",),
    ),
    PaidSignal(
        "judge_head",
        "P(True): the judge's trained head on the answer",
        "probability",
        lambda attempt: _read(attempt, attempt.answer),
        Generate,
        "with_second",
        uses=("judge_head",),
    ),
)
