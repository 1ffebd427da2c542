"""What each signal of a profile means, and why calibration kept or dropped it."""

from ptrue.profiles.stats import CalibrationStats
from ptrue.signals.catalogue import SIGNALS
from ptrue.signals.observed import observe
from ptrue.signals.signal import PaidSignal

_MOST_MISSING = 0.05
"""The share of rows above which calibration drops a signal for being missing."""
GLOSS = (
    "P(True) is the probability that a model gives to 'True' when asked if the answer is right, "
    "and P(IK) that it knows the answer. Entropy is how widely it spreads its bets. A probe is a "
    "small classifier that reads the model's hidden states."
)


def meaning(name: str) -> str:
    about = SIGNALS[name].about if name in SIGNALS else "your own signal"
    return f"{about[:1].upper()}{about[1:]}"


def reason(name: str, stats: CalibrationStats, helps: bool) -> str:
    """By the rules of `select_signals`. `helps` is whether the profile clearly beats chance."""
    one, signal = stats.signals[name], SIGNALS.get(name)
    paid = isinstance(signal, PaidSignal) and not observe([signal])
    if one.kept and not helps and sum(other.kept for other in stats.signals.values()) == 1:
        return "Yes: the best there is"
    if one.kept:
        return "Yes: it adds enough for its cost" if paid else "Yes: free, and it beats chance"
    if one.missing > _MOST_MISSING * one.rows:
        return f"No: missing in {one.missing:,} rows"
    if paid and one.auroc is None:
        return "No: given up early. Name it in --signals for a full trial"
    if paid:
        return "No: too little gain for its cost" + ", or over budget" * bool(stats.cost_curve)
    return "No: near chance, or the rest do better without it"
