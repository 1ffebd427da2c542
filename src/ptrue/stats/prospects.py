"""Whether a signal will prove worth keeping, judged from the few rows that say most about it."""

import math

import numpy as np
from scipy.special import ndtr

from ptrue.stats.arrays import Floats, Ints, sigmoid
from ptrue.stats.linear import fit_logistic
from ptrue.stats.metrics import log_loss

_PENALTY = 0.1


def telling_order(correct: Floats, known: Floats) -> Ints:
    """Rows, right and wrong by turns, each likelier to come early the more it surprises `known`.

    This is local case-control sampling (Fithian and Hastie, 2014). `known` is log-odds, and cannot
    tell the first rows' labels apart, so those say the most about what another signal adds. The
    rows must be in random order, since their places stand in for random draws.
    """
    surprise = np.abs(correct - sigmoid(known))
    draws = (np.arange(len(correct)) + 0.5) / np.maximum(surprise, 1e-9)
    ranks = np.empty(len(correct))
    for label in (0, 1):
        ranks[correct == label] = draws[correct == label].argsort().argsort()
    return np.argsort(ranks, kind="stable")


def evidence_of(column: Floats, correct: Floats, known: Floats) -> float:
    """Standard errors by which it adds to the columns `known`: the signed root of the deviance."""
    if not 0 < correct.sum() < len(correct):
        return 0.0
    both = np.column_stack([known, column])
    before, after = (fit_logistic(x, correct, _PENALTY) for x in (known, both))
    gain = log_loss(sigmoid(before(known)), correct) - log_loss(sigmoid(after(both)), correct)
    return float(np.sign(after.weights[-1]) * np.sqrt(2 * len(correct) * max(gain, 0)))


def information(correct: Floats, known: Floats) -> float:
    """What the columns `known` leave open about these labels. Evidence grows with its root."""
    if not 0 < correct.sum() < len(correct):
        return 0.0
    p = sigmoid(fit_logistic(known, correct, _PENALTY)(known))
    return float(p @ (1 - p))


def chance_of_reaching(bar: float, evidence: float, seen: float) -> float:
    """That evidence ends above `bar`, once a share `seen` of the information has given this much.

    This is a trial's predictive power, under a flat prior on the effect.
    """
    return float(ndtr((evidence - bar * math.sqrt(seen)) / math.sqrt(1 - seen)))
