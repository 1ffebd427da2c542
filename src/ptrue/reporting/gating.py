"""Which of a report's rows pass, and how many of those may be wrong."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ptrue.errors import InputError
from ptrue.profiles.profile import StoredProfile
from ptrue.reporting.evidence import Evidence
from ptrue.stats.arrays import require_fraction
from ptrue.stats.tally import Tally


@dataclass(frozen=True, eq=False)
class Gating:
    source: Literal["certified", "profile", "decision", "hand"]
    """`certified` is a profile's threshold on its own rows, and `profile` on other rows."""
    threshold: float | None
    """None for a column of decisions."""
    passed: NDArray[np.bool_]
    rows: int
    """Those that could not be scored are counted too."""
    accepted: int
    wrong: int

    @property
    def coverage(self) -> float:
        return self.accepted / self.rows

    @property
    def observed_risk(self) -> float | None:
        return self.wrong / self.accepted if self.accepted else None

    def __str__(self) -> str:
        subject = {
            "decision": "The decision column",
            "hand": f"A threshold of {self.threshold}, which is uncertified,",
        }.get(self.source, "The profile's threshold")
        if not self.accepted:
            return f"{subject} accepts none of these answers."
        return (
            f"{subject} accepts {self.coverage:.1%} of these answers, and {self.wrong:,} of those "
            f"{self.accepted:,} are wrong ({self.observed_risk:.1%})."
        )


def check_options(threshold: float | None, risk: float | None) -> None:
    if threshold is not None and not 0 <= threshold <= 1:
        raise InputError(f"The threshold is {threshold}. Give a probability from 0 to 1.")
    if risk is not None:
        require_fraction(risk, "risk")


def find_gating(
    evidence: Evidence, held_to: StoredProfile | None, threshold: float | None
) -> Gating | None:
    results, own = evidence.results, evidence.profile
    rows = own.stats.certify_rows if own else len(results.correct) + results.unscored
    source: Literal["profile", "decision", "hand"]
    if threshold is not None:
        source, passed = "hand", results.confidence >= threshold
    elif held_to is not None and not (held_to.spec.by and results.accepted is not None):
        if (threshold := held_to.spec.threshold) is None:
            raise InputError("That profile certified no threshold. Give one with --threshold.")
        source, passed = "profile", results.confidence >= threshold
    elif own is not None and own.spec.population == "training_data":
        threshold = own.spec.threshold
        source, passed = "profile", results.confidence >= (threshold or 0)
    elif own is not None and own.spec.threshold is not None:
        passed, stats = results.confidence >= own.spec.threshold, own.stats
        return Gating("certified", own.spec.threshold, passed, rows, stats.accepted, stats.wrong)
    elif results.accepted is not None:
        source, passed = "decision", results.accepted
    else:
        return None
    wrong = int((passed & ~results.correct).sum())
    return Gating(source, threshold, passed, rows, int(passed.sum()), wrong)


def advice(tally: Tally, risk: float) -> str:
    """The loosest threshold at which these rows keep to the risk, in hindsight."""
    curve = tally.risk_coverage()
    enough = curve.coverage * tally.n >= min(20, tally.n)
    if not len(within := np.flatnonzero((curve.risk <= risk) & enough)):
        return f"On these rows, no threshold keeps the share wrong to {risk * 100:g}%."
    point = within[-1]
    return (
        f"On these rows, a threshold of {shortest(curve.thresholds, point)} keeps the share wrong "
        f"to {risk * 100:g}% and accepts {curve.coverage[point]:.0%}, with no guarantee."
    )


def shortest(thresholds: NDArray[np.float64], index: int) -> float:
    """The number with the fewest digits that accepts the same rows. `thresholds` descend."""
    value = float(thresholds[index])
    below = thresholds[index + 1] if index + 1 < len(thresholds) else -1
    cuts = (float(np.floor(round(value * 10**digits, 6)) / 10**digits) for digits in range(2, 16))
    return next((cut for cut in cuts if below < cut <= value), value)
