"""What a trained head reads of a claim that has no sources. Saved heads depend on this prompt."""

from collections.abc import Sequence

import numpy as np

from ptrue.data.records import Row
from ptrue.data.sentences import Span
from ptrue.models.jobs import together
from ptrue.models.protocol import Inspect, Job, Missing, States
from ptrue.signals.signal import Attempt, Unmeasurable
from ptrue.signals.support import transcript
from ptrue.stats.arrays import sigmoid
from ptrue.stats.linear import Linear


def claim_requests(row: Row, text: str) -> list[Inspect]:
    """At the end of `text`, which is the answer up to the claim's end, and before a verdict."""
    said = f"{transcript(row, 'Question')}\nAnswer: {text.strip()}"
    return [Inspect(said), Inspect(f"{said}\nTrue or false? That is")]


def claim_states(attempt: Attempt, spans: Sequence[Span]) -> Job[list[States | Missing]]:
    def read(span: Span) -> Job[States | Missing]:
        try:
            found = yield from attempt.ask_judge(
                claim_requests(attempt.row, attempt.answer[: span.end])
            )
        except Unmeasurable as error:
            return Missing(str(error))
        return np.concatenate([one.prompt_states for one in found if one.prompt_states is not None])

    return together([read(span) for span in spans])


def head_score(head: Linear, states: States | Missing) -> float | Missing:
    return states if isinstance(states, Missing) else float(sigmoid(head(states.reshape(1, -1)))[0])
