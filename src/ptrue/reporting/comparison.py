"""Two runs side by side."""

from contextlib import suppress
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
    warning: str | None = None
    """Why the ids are not to be trusted, if the runs could not be paired for that."""
    clashes: int = 0
    """How many ids that both runs have stand for different questions."""

    @property
    def reading(self) -> str:
        """`better`, `worse`, `mixed` or `unclear`."""
        clear = {one.outcome for one in self.differences} - {"unclear"}
        return "mixed" if len(clear) > 1 else next(iter(clear), "unclear")

    @property
    def headline(self) -> str:
        name = self.other.name
        if self.warning:
            return f"This run and {name} have the same ids but different questions."
        if self.reading == "unclear":
            return f"This run is not clearly different from {name}."
        rest = ", and clearly worse in nothing" * (self.reading == "better")
        return f"Against {name}, this run is {self._finding}{rest}."

    @property
    def _finding(self) -> str:
        findings = [
            f"{outcome} in {' and '.join(', '.join(labels).rsplit(', ', 1))}"
            for outcome in ("worse", "better")
            if (labels := [one.metric.label for one in self.differences if one.outcome == outcome])
        ]
        return " but ".join(findings) or "not clearly different"

    def to_dict(self) -> dict[str, Any]:
        return {
            "against": self.other.name,
            "matched_by": self.matched_by,
            "n": self.rows[0],
            "other_n": self.rows[1],
            "unmatched": self.unmatched,
            "reading": self.reading,
            "warning": self.warning,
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
            basis = "unpaired" + ", as a profile holds no questions to match" * (not self.warning)
        elif self.unmatched:
            basis += f" ({self.unmatched:,} are in only one run)"
        said = f"Against {self.other.name}, {basis}, this run is {self._finding}."
        if self.warning:
            return f"Warning: {self.warning} {said}"
        note = f" Ids that stand for different questions in the two runs: {self.clashes:,}."
        return said + note * bool(self.clashes)


def compare(this: Evidence, other: Evidence, seed: int) -> Comparison:
    ours, theirs = this.results, other.results
    matched_by, here, there = _match(this, other, ("id", "question"))
    clashes, warning = _clashes(ours, theirs, here, there) if matched_by == "id" else 0, None
    if 2 * clashes > (pairs := len(here)):  # Such ids only number the rows.
        with suppress(InputError):
            matched_by, here, there = _match(this, other, ("question",))
        if matched_by != "question" or 2 * len(here) < pairs:
            matched_by, here, there = None, *(np.arange(len(x.correct)) for x in (ours, theirs))
            warning = (
                f"{clashes:,} of the {pairs:,} ids that both runs have stand for different "
                "questions, so a difference may come from the questions. If they were only "
                "reworded, pair the rows with --column question=."
            )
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
    rows = len(here), len(there)
    return Comparison(other, matched_by, rows, unmatched, differences, tallies, warning, clashes)


def _clashes(ours: Results, theirs: Results, here: NDArray[Any], there: NDArray[Any]) -> int:
    if ours.questions is None or theirs.questions is None:
        return 0
    first, second = ours.questions[here], theirs.questions[there]
    return int(((first != second) & (first != 0) & (second != 0)).sum())


def _outcome(metric: Metric, gap: Interval) -> str:
    if gap.low <= 1e-12 and gap.high >= -1e-12:
        return "unclear"
    return "better" if gap.value * BETTER[metric.key] > 0 else "worse"


def _match(
    this: Evidence, other: Evidence, kinds: tuple[str, ...]
) -> tuple[str | None, NDArray[Any], NDArray[Any]]:
    """What the rows are matched by, and their indices in each run."""
    ours, theirs = _keys(this.results), _keys(other.results)
    shared = [kind for kind in kinds if kind in ours and kind in theirs]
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
