"""How spread out the model's choice was at each token of the answer, in nats."""

from statistics import fmean

from ptrue.signals.signal import FreeSignal

SIGNALS = (
    FreeSignal(
        "entropy",
        "mean entropy over the answer's tokens",
        "entropy",
        lambda reading: fmean(reading.entropies),
    ),
    FreeSignal(
        "peak_entropy",
        "entropy at the answer's most uncertain token",
        "entropy",
        lambda reading: max(reading.entropies),
    ),
)
