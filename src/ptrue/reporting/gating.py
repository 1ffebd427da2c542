"""Which of a report's rows pass, and how many of those may be wrong."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ptrue.data.messages import group_name
from ptrue.errors import InputError
from ptrue.profiles.profile import ProfileSpec, StoredProfile
from ptrue.reporting.evidence import Evidence
from ptrue.reporting.rounding import shortest, typable
from ptrue.stats.arrays import require_fraction
from ptrue.stats.tally import Tally

FEWEST_ACCEPTED = 20
"""A threshold that accepts fewer rows is never suggested."""
_Kind = Literal["certified", "profile", "decision", "hand", "suggested"]


@dataclass(frozen=True, eq=False)
class Gating:
    source: _Kind
    """`certified` is a profile's threshold on its own rows, and `profile` on other rows."""
    threshold: float | None
    """None for a column of decisions, or a threshold for each group."""
    shown: str | None
    """The threshold, as every part of a report writes it."""
    passed: NDArray[np.bool_] | None
    """None if that depends on groups, and the rows' groups are not known."""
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

    def exceeds(self, risk: float) -> bool:
        return (self.observed_risk or 0) > risk + 1e-12

    def __str__(self) -> str:
        own = f"The profile's threshold of {self.shown}" if self.shown else "By group, the profile"
        subject = {
            "decision": "The decision column",
            "hand": f"A threshold of {self.shown}, which is uncertified,",
            "suggested": f"This report uses a threshold of {self.shown} for it, picked on these "
            "rows and with no guarantee. That",
        }.get(self.source, own)
        if not self.accepted:
            return f"{subject} accepts none of these answers."
        return (
            f"{subject} accepts {self.coverage:.1%} of all {self.rows:,} answers, and "
            f"{self.wrong:,} of those {self.accepted:,} are wrong ({self.observed_risk:.1%})."
        )


def check_options(threshold: float | None, risk: float | None) -> None:
    if threshold is not None and not 0 <= threshold <= 1:
        raise InputError(f"The threshold is {threshold}. Give a probability from 0 to 1.")
    if risk is not None:
        require_fraction(risk, "risk")


def find_gating(
    evidence: Evidence,
    tally: Tally,
    held_to: StoredProfile | None,
    threshold: float | None,
    risk: float | None,
) -> Gating | None:
    """`risk` is the one that the user asked for."""
    results, own = evidence.results, evidence.profile

    def gate(source: _Kind, bar: float | None, passed: NDArray[np.bool_]) -> Gating:
        shown = None if bar is None else typable(bar, tally.values)
        counts = int(passed.sum()), int((passed & ~results.correct).sum())
        return Gating(source, bar, shown, passed, evidence.rows, *counts)

    def at(source: _Kind, bar: float) -> Gating:
        return gate(source, bar, results.confidence >= bar)

    if threshold is not None:
        return at("hand", threshold)
    if held_to is not None and not (held_to.spec.by and results.accepted is not None):
        column = "group" if own else held_to.spec.by
        if (passed := _passed_by_group(evidence, held_to.spec, column)) is not None:
            return gate("profile", None, passed)
        if held_to.spec.threshold is None:
            raise InputError("That profile certified no threshold. Give one with --threshold.")
        return at("profile", held_to.spec.threshold)
    if results.accepted is not None:
        return gate("decision", None, results.accepted)
    kept = own and own.spec.risk == risk and _certified(own)
    if risk is not None and not kept and (bar := suggested(tally, risk)) is not None:
        return at("suggested", bar)
    if own is None:
        return None
    if own.spec.population == "training_data":
        return at("profile", own.spec.threshold or 0)
    if groups := own.stats.groups.values():
        accepted, wrong = sum(one.accepted for one in groups), sum(one.wrong for one in groups)
        passed = _passed_by_group(evidence, own.spec, "group")
        return Gating("certified", None, None, passed, evidence.rows, accepted, wrong)
    if (bar := own.spec.threshold) is None:
        return None
    shown, passed = typable(bar, tally.values), results.confidence >= bar
    return Gating(
        "certified", bar, shown, passed, evidence.rows, own.stats.accepted, own.stats.wrong
    )


def _certified(profile: StoredProfile) -> bool:
    return profile.spec.population != "training_data" and profile.stats.accepts


def _passed_by_group(
    evidence: Evidence, spec: ProfileSpec, column: str | None
) -> NDArray[np.bool_] | None:
    if not (spec.group_thresholds and column and evidence.origin):
        return None
    with suppress(InputError):  # The rows may have no such column.
        rows = evidence.results if evidence.own_groups else evidence.origin.read(column)
        bars = [spec.threshold_for(group_name(name)) for name in rows.group_names]
        each = np.array([np.inf if bar is None else bar for bar in bars])[rows.groups]
        return np.asarray(rows.confidence >= each)
    return None


def loosest(tally: Tally, risks: ArrayLike) -> NDArray[np.intp]:
    """For each risk, the last point of the curve that keeps to it, or -1."""
    enough = np.cumsum(tally.rows[::-1]) >= min(FEWEST_ACCEPTED, tally.n)
    usable = np.where(enough, tally.risk_coverage().risk, np.inf)
    least_from_here = np.minimum.accumulate(usable[::-1])[::-1]
    ends = np.searchsorted(least_from_here, np.atleast_1d(risks) + 1e-12, side="right")
    return np.asarray(ends - 1, dtype=np.intp)


def suggested(tally: Tally, risk: float) -> float | None:
    """The loosest threshold at which these rows keep to the risk, in hindsight."""
    point = int(loosest(tally, risk)[0])
    return shortest(tally.values[::-1], point) if point >= 0 else None


def advice(tally: Tally, risk: float, rows: int) -> str:
    """`rows` includes those that have no confidence."""
    if (bar := suggested(tally, risk)) is None:
        return f"On these rows, no threshold keeps the share wrong to {risk * 100:g}%."
    return (
        f"On these rows, a threshold of {bar} keeps the share wrong to {risk * 100:g}% and "
        f"accepts {tally.rows[tally.values >= bar].sum() / rows:.0%}, with no guarantee."
    )
