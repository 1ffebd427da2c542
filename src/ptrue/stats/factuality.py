"""Conformal factuality (Mohri and Hashimoto 2024): a bar that keeps false claims out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from ptrue.stats.arrays import Floats, require_fraction


@dataclass(frozen=True, eq=False)
class Marked:
    """One answer's claims. A claim with no score holds -inf, and so is never kept."""

    scores: Floats
    false: NDArray[np.bool_]


@dataclass(frozen=True)
class Filtered:
    """What a threshold does to some answers. `valid` alone flatters: an empty answer is valid."""

    valid: float
    """The share of answers with no false claim left."""
    kept: float
    """The share of all claims that is kept."""
    emptied: float
    """The share of answers with no claim left."""


def fewest_answers(risk: float) -> int:
    """With fewer, `conformal_bar` keeps nothing whatever the scores."""
    return math.ceil(1 / _exact(risk)) - 1


def conformal_bar(answers: Sequence[Marked], risk: float) -> float:
    """Keep claims scoring strictly above this, and with probability 1 - `risk` none is false.

    The probability is over a new answer and these answers together, so one set of answers may
    give a bar that does worse. It needs the new answer to be exchangeable with these, and the
    scores to have been fixed without their labels.
    """
    rank = math.ceil((len(answers) + 1) * (1 - _exact(risk)))
    if rank > len(answers):
        return math.inf
    return sorted(float(one.scores[one.false].max(initial=-np.inf)) for one in answers)[rank - 1]


def filtered(answers: Sequence[Marked], threshold: float) -> Filtered:
    """The effect of keeping the claims that score at least `threshold`."""
    kept = [(one.scores >= threshold) & np.isfinite(one.scores) for one in answers]
    spoilt = sum(bool(own[one.false].any()) for one, own in zip(answers, kept, strict=True))
    return Filtered(
        valid=1 - spoilt / len(answers),
        kept=sum(int(own.sum()) for own in kept) / max(1, sum(map(len, kept))),
        emptied=sum(not own.any() for own in kept) / len(answers),
    )


def _exact(risk: float) -> Fraction:
    """In floats, 10 * (1 - 0.7) is just over 3, and the rank would be one too high."""
    require_fraction(risk, "risk")
    return Fraction(str(float(risk)))
