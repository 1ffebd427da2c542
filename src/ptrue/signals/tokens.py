"""How sure the model was at each token of the answer, in nats. The choice to stop is a token.

In a given answer, a token counts with its surprise where that exceeds the entropy, so that being
sure of another answer does not favour this one.
"""

from collections.abc import Callable, Sequence
from operator import attrgetter
from statistics import fmean

from ptrue.models.protocol import ModelOutput
from ptrue.signals.signal import FreeSignal, Scale


def _uncertainties(reading: ModelOutput) -> list[float]:
    """Each token's entropy, or its surprise where that is greater.

    For the model's first choice it never is. For a given answer, low entropy may only mean that
    the model was sure of something else, which must not count in the answer's favour.
    """
    pairs = zip(reading.entropies, reading.logprobs, strict=True)
    return [max(entropy, -logprob) for entropy, logprob in pairs]


def _pooled(
    name: str, about: str, scale: Scale, pool: Callable[[Sequence[float]], float]
) -> FreeSignal:
    each = _uncertainties if scale == "entropy" else attrgetter("logprobs")
    return FreeSignal(name, about, scale, lambda reading: pool(each(reading)))


SIGNALS = (
    _pooled("likelihood", "mean log-probability of the answer's tokens", "logprob", fmean),
    _pooled("total_likelihood", "log-probability of the whole answer", "logprob", sum),
    _pooled("weakest_token", "log-probability of the answer's least likely token", "logprob", min),
    _pooled("entropy", "mean entropy over the answer's tokens", "entropy", fmean),
    _pooled("peak_entropy", "entropy at the answer's most uncertain token", "entropy", max),
)
