"""The tables in which signals and other tools' estimators are compared."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from benchmarks.signal_study import SEED, Line
from benchmarks.trivia import table
from ptrue import InputError, metrics
from ptrue.stats.arrays import Floats, Ints

Metric = Callable[[Floats, Floats], float]


@dataclass(frozen=True)
class Judged:
    """Figures on the reported rows, with 95% intervals from resampling whole groups."""

    correct: Floats
    groups: Ints
    resamples: int

    def figure(self, metric: Metric, ours: Floats, theirs: Floats | None = None) -> str:
        """With `theirs`, our figure minus theirs, on the rows that both have."""
        known = ~np.isnan(ours if theirs is None else ours + theirs)

        def on(rows: Ints) -> float:
            value = metric(ours[rows], self.correct[rows])
            return value if theirs is None else value - metric(theirs[rows], self.correct[rows])

        rows = np.flatnonzero(known)
        groups, member = np.unique(self.groups[rows], return_inverse=True)
        rng, drawn = np.random.default_rng(SEED), []
        count = len(groups)
        for _ in range(self.resamples if count else 0):
            times = np.bincount(rng.integers(count, size=count), minlength=count)
            with suppress(InputError):  # The resample has only right answers, or only wrong ones.
                drawn.append(on(np.repeat(rows, times[member])))
        if not drawn:
            return "too few"
        low, high = np.quantile(drawn, [0.025, 0.975])
        form = ".3f" if theirs is None else "+.3f"
        return f"{on(rows):{form}} ({low:{form}} to {high:{form}})"

    def cells(self, line: Line, base: Line) -> list[object]:
        known = ~np.isnan(line.confidence)
        plain = [""] * 3
        with suppress(InputError):
            scores = (line.ranking, line.confidence, line.confidence)
            pairs = zip((metrics.prr, metrics.brier, metrics.ece), scores, strict=True)
            plain = [f"{metric(x[known], self.correct[known]):.3f}" for metric, x in pairs]
        gaps = [""] * 3
        if line is not base:
            gaps = [
                self.figure(metrics.auroc, line.ranking, base.ranking),
                self.figure(metrics.prr, line.ranking, base.ranking),
                self.figure(metrics.brier, line.confidence, base.confidence),
            ]
        auroc = self.figure(metrics.auroc, line.ranking)
        return [line.name, known.sum(), line.missing, auroc, *plain, f"{line.tokens:.0f}", *gaps]

    def lead(self, line: Line, base: Line) -> float:
        """In AUROC. It makes signals that ran on different rows comparable."""
        known = ~np.isnan(line.ranking + base.ranking)
        if len(set(correct := self.correct[known])) < 2:
            return -np.inf
        return metrics.auroc(line.ranking[known], correct) - metrics.auroc(
            base.ranking[known], correct
        )

    def ranked(self, lines: Sequence[Line], base: Line) -> list[Line]:
        return sorted(lines, key=lambda line: -self.lead(line, base))


def report_all(judged: Judged, whole: Line, others: Sequence[Line]) -> None:
    gaps = [f"{metric}, minus the combination's" for metric in ("AUROC", "PRR", "Brier")]
    header = ["Method", "Rows", "Missing", "AUROC", "PRR", "Brier", "ECE", "Extra tokens", *gaps]
    table(header, [judged.cells(line, whole) for line in (whole, *judged.ranked(others, whole))])


def report_peers(judged: Judged, whole: Line, peers: Sequence[Line]) -> None:
    kinds = {
        "Free, on all rows": [line for line in peers if not line.tokens],
        "Costly": [line for line in peers if line.tokens],
    }
    lines = []
    for kind, among in kinds.items():
        for best in judged.ranked(among, whole)[:1]:
            ours = np.where(np.isnan(best.ranking), np.nan, whole.ranking)
            aurocs = [judged.figure(metrics.auroc, ranking) for ranking in (best.ranking, ours)]
            gap = judged.figure(metrics.auroc, ours, best.ranking)
            lines.append([kind, best.name, np.isfinite(ours).sum(), *aurocs, gap])
    print("\nThe best peers, chosen in hindsight on the reported rows, which favours them:")
    table(["Among", "Peer", "Rows", "AUROC", "The combination's", "The combination's lead"], lines)


def report_best(judged: Judged, best: Line, combinations: Sequence[Line]) -> None:
    print(f"\nThe best single signal on the fitting rows is {best.name}.")
    lines = [
        [
            line.name,
            ", ".join(line.signals),
            judged.figure(metrics.auroc, line.ranking),
            judged.figure(metrics.auroc, line.ranking, best.ranking),
        ]
        for line in combinations
    ]
    table(["Method", "Signals kept", "AUROC", f"AUROC, minus that of {best.name}"], lines)


def report_draws(judged: Judged, best: Line, draws: Sequence[Line]) -> None:
    """The same combination, fitted on different labels."""

    def spread(values: Sequence[float], form: str) -> str:
        return f"{np.mean(values):{form}} ({min(values):{form}} to {max(values):{form}})"

    leads = [judged.lead(line, best) for line in draws]
    if not np.isfinite(leads).all():
        return
    known = [~np.isnan(line.ranking) for line in draws]
    aurocs = [
        metrics.auroc(line.ranking[rows], judged.correct[rows])
        for line, rows in zip(draws, known, strict=True)
    ]
    header = ["Method", "Disjoint draws", "AUROC: mean (range)", f"Minus that of {best.name}"]
    table(header, [[draws[0].name, len(draws), spread(aurocs, ".3f"), spread(leads, "+.3f")]])
