"""A profile on the 1,000 TriviaQA questions after those it was calibrated on.

Replies are stored as they come, so an interrupted run resumes.
"""

import argparse
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.stats import binomtest

import ptrue
from benchmarks.trivia import FIT_ROWS, graded, table, trivia
from ptrue import metrics
from ptrue.data.records import Row
from ptrue.signals.catalogue import SIGNALS

METRICS: tuple[Callable[..., float], ...] = (metrics.auroc, metrics.ece, metrics.brier)


def line(name: str, numbers: Sequence[float | None], correct: Any) -> list[object]:
    values = np.array(numbers, dtype=float)
    known = ~np.isnan(values)
    found = [metrics.interval(metric, values[known], correct[known]) for metric in METRICS]
    cells = [f"{x.value:.3f} ({x.low:.3f} to {x.high:.3f})" for x in found]
    return [name, known.sum(), f"{correct[known].mean():.1%}", *cells]


def signals_alone(results: Sequence[ptrue.Result], correct: Any) -> str:
    found = []
    for name in dict.fromkeys(name for result in results for name in result.signals):
        values = np.array([result.signals.get(name) for result in results], dtype=float)
        known = ~np.isnan(values)
        auroc = metrics.auroc(SIGNALS[name].direction * values[known], correct[known])
        found.append(f"{name} {auroc:.3f}")
    return f"AUROC of each signal alone: {', '.join(found)}."


def gate(name: str, rows: Sequence[Row], results: Sequence[ptrue.Result]) -> str:
    accepted = np.array([result.decision == "accept" for result in results])
    if not accepted.any():
        return f"{name}: nothing is accepted."
    wrong = int((~graded(rows, results))[accepted].sum())
    low, high = binomtest(wrong, int(accepted.sum())).proportion_ci()
    return (
        f"{name}: {accepted.sum()} of {len(rows)} accepted, {wrong} of them wrong: "
        f"{wrong / accepted.sum():.1%} ({low:.1%} to {high:.1%})."
    )


def paired(*runs: tuple[str, Sequence[ptrue.Result], Any]) -> str:
    """The first run less the second, on questions drawn again and again."""
    names, results, correct = zip(*runs, strict=True)
    numbers = np.array([[one.confidence for one in own] for own in results], dtype=float)
    right, known = np.array(correct), ~np.isnan(numbers)

    def gaps(drawn: Any) -> Any:
        scored = (drawn[known[i, drawn]] for i in (0, 1))
        aurocs = [metrics.auroc(numbers[i, own], right[i, own]) for i, own in enumerate(scored)]
        return np.subtract(*np.transpose([aurocs, right[:, drawn].mean(1)]))

    count = numbers.shape[1]
    draws = np.random.default_rng(0).integers(count, size=(2000, count))
    low, high = np.quantile(list(map(gaps, draws)), [0.025, 0.975], axis=0)
    figures = zip(("AUROC", "accuracy"), gaps(np.arange(count)), low, high, strict=True)
    shown = ", ".join("{} {:+.3f} ({:+.3f} to {:+.3f})".format(*one) for one in figures)
    same = sum(a.answer == b.answer for a, b in zip(*results, strict=True))
    return f"{names[0]} less {names[1]}: {shown}. {same} of {count} answers are the same."


def rebatched(guard: ptrue.Guard, before: Sequence[ptrue.Result]) -> str:
    """In the opposite order, in smaller steps, and with nothing read from the store."""
    after = guard.ask_many([one.question for one in reversed(before)], progress=True)[::-1]
    numbers = np.array([[one.confidence for one in own] for own in (before, after)], dtype=float)
    gaps = np.where(np.isnan(numbers).all(0), 0, np.abs(np.subtract(*numbers)))
    return (
        f"In other batches, {(gaps < 0.01).sum()} of {len(gaps)} confidences move by under 0.01, "
        f"and {(gaps == 0).sum()} not at all. The largest change is {gaps.max():.1e}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--profile", help="by default, the shipped one")
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--precisions", nargs="+", default=["int8", "float32"])
    parser.add_argument("--rebatch", type=int, default=0, help="rows to ask again in other batches")
    parser.add_argument("--alone", action="store_true", help="also plain P(True) and each signal")
    options = parser.parse_args()
    rows = trivia(FIT_ROWS, options.rows)
    lines, gates, runs = [], [], []
    for precision in options.precisions:
        first = options.alone and not lines
        results = ptrue.load(options.profile, precision=precision).ask_many(
            [row.question for row in rows], explain=first, progress=True, resume=True
        )
        correct = graded(rows, results)
        runs.append((precision, results, correct))
        lines.append(line(f"Profile, {precision}", [r.confidence for r in results], correct))
        if first:
            lines.append(line("Plain P(True)", [r.signals.get("p_true") for r in results], correct))
            gates.append(signals_alone(results, correct))
        gates.append(gate(precision, rows, results))
    table(["Confidence", "Scored", "Right", "AUROC", "ECE", "Brier"], lines)
    gates += [paired(runs[0], other) for other in runs[1:]]
    print("", *gates, sep="\n", flush=True)
    if options.rebatch:
        guard = ptrue.load(options.profile, precision=runs[0][0], low_memory=True)
        print(rebatched(guard, runs[0][1][: options.rebatch]))


if __name__ == "__main__":
    main()
