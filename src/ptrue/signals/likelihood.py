"""How probable the model finds the answer's tokens. The choice to stop counts as a token."""

from statistics import fmean

from ptrue.signals.signal import FreeSignal

SIGNALS = (
    FreeSignal(
        "likelihood",
        "mean log-probability of the answer's tokens",
        "logprob",
        lambda reading: fmean(reading.logprobs),
    ),
    FreeSignal(
        "total_likelihood",
        "log-probability of the whole answer",
        "logprob",
        lambda reading: sum(reading.logprobs),
    ),
    FreeSignal(
        "weakest_token",
        "log-probability of the answer's least likely token",
        "logprob",
        lambda reading: min(reading.logprobs),
    ),
)
