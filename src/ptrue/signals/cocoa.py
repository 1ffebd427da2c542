"""CoCoA (arXiv 2502.04964): the answer's surprise, times how far the samples stray from it.

Full agreement makes it 0 whatever the likelihood, so the combiner is offered both factors too.
"""

from collections.abc import Callable
from functools import partial

from ptrue.models.protocol import Job
from ptrue.signals.agreement import agreement
from ptrue.signals.signal import Attempt, PaidSignal
from ptrue.signals.similarity import similarity


def _cocoa(alike: Callable[[Attempt], Job[float]], attempt: Attempt) -> Job[float]:
    surprise = abs(sum(attempt.own_reading().logprobs))
    return surprise * (1 - (yield from alike(attempt)))


SIGNALS = (
    PaidSignal(
        "cocoa",
        "CoCoA: the answer's surprise times its distance from the samples, in words",
        "entropy",
        partial(_cocoa, agreement),
        None,
        uses=("answer_logprobs",),
        factors=("total_likelihood", "agreement"),
    ),
    PaidSignal(
        "cocoa_nli",
        "CoCoA, with the distance from an NLI model",
        "entropy",
        partial(_cocoa, similarity),
        None,
        applies="on_request",
        uses=("answer_logprobs", "nli"),
        factors=("total_likelihood", "similarity_nli"),
    ),
)
