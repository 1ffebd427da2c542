"""Two runs side by side."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ptrue.data.results import Results
from ptrue.errors import InputError
from ptrue.reporting.evidence import Evidence
from ptrue.reporting.summary import METRICS, Metric
from ptrue.stats.bootstrap import Interval, evaluate
from ptrue.stats.paired import paired_differences, unpaired_differences
from ptrue.stats.tally import Tally

BETTER = {"accuracy": 1, "auroc": 1, "prr": 1, "brier": -1, "ece": -1}
"""The metrics that are compared, and the sign of an improvement in each."""
_FEWEST_TO_JUDGE = 30


@dataclass(frozen=True)
class Difference:
    metric: Metric
    this: float
    other: float
    interval: Interval
    """Of this run's value minus the other's."""
    outcome: str


@dataclass(frozen=True, eq=False)
class Comparison:
    other: Evidence
    matched_by: str | None
    """None if the rows cannot be matched, as a profile's cannot."""
    rows: tuple[int, int]
    """How many rows of each run are compared."""
    unmatched: int
    differences: tuple[Difference, ...]
    tallies: tuple[Tally, Tally]

    def to_dict(self) -> dict[str, Any]:
        return {
            "against": self.other.name,
            "matched_by": self.matched_by,
            "n": self.rows[0],
            "other_n": self.rows[1],
            "unmatched": self.unmatched,
            "metrics": {
                one.metric.key: {
                    "this": one.this,
                    "other": one.other,
                    "difference": one.interval.value,
                    "interval": [one.interval.low, one.interval.high],
                    "outcome": one.outcome,
                }
                for one in self.differences
            },
        }

    def __str__(self) -> str:
        basis = f"on {self.rows[0]:,} rows matched by {self.matched_by}"
        if self.matched_by is None:
            basis = "unpaired, as a profile holds no questions to match"
        elif self.unmatched:
            basis += f" ({self.unmatched:,} are in only one run)"
        findings = [
            f"{outcome} in {', '.join(labels)}"
            for outcome in ("better", "worse")
            if (labels := [one.metric.label for one in self.differences if one.outcome == outcome])
        ]
        finding = " and ".join(findings) or "not clearly different"
        return f"Against {self.other.name}, {basis}, this run is {finding}."


def compare(this: Evidence, other: Evidence, seed: int) -> Comparison:
    ours, theirs = this.results, other.results
    matched_by, here, there = _match(this, other)
    first, second = (
        (run.confidence[rows], run.correct[rows]) for run, rows in ((ours, here), (theirs, there))
    )
    metrics = [metric for metric in METRICS if metric.key in BETTER]
    statistics = [metric.statistic for metric in metrics]
    differ = paired_differences if matched_by else unpaired_differences
    tallies = Tally.of(*first), Tally.of(*second)
    enough = min(len(here), len(there)) >= _FEWEST_TO_JUDGE
    differences = tuple(
        Difference(metric, float(a), float(b), gap, _outcome(metric, gap) if enough else "unclear")
        for metric, a, b, gap in zip(
            metrics,
            *(evaluate(statistics, tally) for tally in tallies),
            differ(statistics, first, second, seed),
            strict=True,
        )
        if gap is not None
    )
    unmatched = len(ours.correct) + len(theirs.correct) - len(here) - len(there)
    return Comparison(other, matched_by, (len(here), len(there)), unmatched, differences, tallies)


def _outcome(metric: Metric, gap: Interval) -> str:
    if gap.low <= 1e-12 and gap.high >= -1e-12:
        return "unclear"
    return "better" if gap.value * BETTER[metric.key] > 0 else "worse"


def _match(this: Evidence, other: Evidence) -> tuple[str | None, NDArray[Any], NDArray[Any]]:
    """What the rows are matched by, and their indices in each run."""
    ours, theirs = _keys(this.results), _keys(other.results)
    shared = [kind for kind in ours if kind in theirs]
    for kind in shared:
        _, here, there = np.intersect1d(ours[kind], theirs[kind], return_indices=True)
        if len(here):
            order = np.argsort(here)  # Hashes differ from one process to the next.
            return kind, here[order], there[order]
    if shared:
        raise InputError(
            f"{this.name} and {other.name} have no {' or '.join(shared)} in common. "
            "Compare runs on the same questions; for calibrations, use the same --seed."
        )
    if not any(run.profile and not keys for run, keys in ((this, ours), (other, theirs))):
        raise InputError(
            f"The rows of {this.name} and {other.name} cannot be matched. Give both an id or a "
            "question column, or name one with --column id=NAME."
        )
    return None, np.arange(len(this.results.correct)), np.arange(len(other.results.correct))


def _keys(results: Results) -> dict[str, NDArray[np.int64]]:
    """A column counts only if it is filled in on every row."""
    keys = {}
    if results.ids is not None and results.ids.all():
        keys["id"] = _numbered(results.ids)
    if results.questions is not None and results.questions.all():
        keys["question"] = _numbered(results.questions)
    return keys


def _numbered(hashes: NDArray[np.int64]) -> NDArray[np.int64]:
    """Made distinct, so that a key's second row matches its second row in the other run."""
    order = np.argsort(hashes, kind="stable")
    ranked = hashes[order]
    repeat = np.empty_like(hashes)
    repeat[order] = np.arange(len(hashes)) - np.searchsorted(ranked, ranked)
    return hashes + repeat * 0x1E3779B97F4A7C15
