"""Numbers shown with few digits, yet with the same effect when they are typed back."""

from collections.abc import Sequence
from decimal import ROUND_FLOOR, Context, Decimal

import numpy as np
from numpy.typing import NDArray


def shortest(thresholds: NDArray[np.float64], index: int) -> float:
    """The number with the fewest digits that accepts the same rows. `thresholds` descend."""
    value = float(thresholds[index])
    below = thresholds[index + 1] if index + 1 < len(thresholds) else -1
    cuts = (float(np.floor(round(value * 10**digits, 6)) / 10**digits) for digits in range(2, 16))
    return next((cut for cut in cuts if below < cut <= value), value)


def typable(threshold: float, confidences: Sequence[float] | NDArray[np.float64]) -> str:
    """A given threshold, cut to four figures or as many more as accept the same confidences.

    It is never rounded up, which would turn down every answer that is tied at the threshold.
    """
    values, exact = np.asarray(confidences, dtype=np.float64), Decimal(repr(float(threshold)))
    below = values[values < threshold].max(initial=-1)
    if len(exact.as_tuple().digits) > 6:
        cuts = (float(Context(figures, ROUND_FLOOR).plus(exact)) for figures in range(4, 18))
        threshold = next((cut for cut in cuts if below < cut), threshold)
    return repr(float(threshold)).removesuffix(".0")


def beside(confidence: float, *bars: float) -> str:
    """With two decimals, or as many as leave it on its own side of each bar."""
    texts = (f"{confidence:.{digits}f}" for digits in range(2, 18))
    same = (text for text in texts if all((float(text) < x) == (confidence < x) for x in bars))
    return next(same, repr(float(confidence)))
