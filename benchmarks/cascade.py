"""What a cascade keeps of a paid signal's worth, for half its cost.

On short answers, the free signals together leave a paid one little to add. So the default here
is a narrower set: the question probe, which is free, and agreement among samples, which is not.

A certified threshold depends much on which rows happen to certify, so figures are means over
several splits of the calibration rows. Each is measured on the same held-out questions.
"""

import argparse

import numpy as np

import ptrue
from benchmarks.trivia import FIT_ROWS, SMALL_MODEL, graded, table, trivia
from ptrue.data.records import Row
from ptrue.stats.fitting import widest_coverage


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=SMALL_MODEL)
    parser.add_argument("--signals", default="p_ik,agreement")
    parser.add_argument("--risk", type=float, default=0.6)
    parser.add_argument("--rows", type=int, default=500, help="how many held-out questions")
    parser.add_argument("--splits", type=int, default=20)
    options = parser.parse_args()
    held_out = trivia(FIT_ROWS, options.rows)
    fitting = [
        {"question": r.question, "reference": list(r.references)} for r in trivia(0, FIT_ROWS)
    ]
    settings = {"model": options.model, "signals": options.signals, "risk": options.risk}
    settings |= {"precision": "float32", "grader": "match", "progress": False}

    figures: dict[str, list[list[float]]] = {}
    for split in range(options.splits):
        # The order changes the split. Another seed would also draw other samples.
        rows = [fitting[i] for i in np.random.default_rng(split).permutation(FIT_ROWS)]
        full = ptrue.calibrate(rows, **settings)
        curve = full.stats.cost_curve
        half = curve[-1].extra_cost / 2 if curve else 0  # With no curve, nothing paid was kept.
        for name, profile in (
            ("Paid signals on every answer", full),
            ("Cascade", ptrue.calibrate(rows, budget=half, **settings)),
            ("Free signals", ptrue.calibrate(rows, budget=0, **settings)),
        ):
            figures.setdefault(name, []).append(measure(profile, held_out, options.risk))

    lines, full_coverage = [], np.array(figures["Paid signals on every answer"])[:, 3]
    for name, runs in reversed(figures.items()):
        cost, auroc, widest, accepted, wrong = np.mean(runs, axis=0)
        gaps = 100 * (np.array(runs)[:, 3] - full_coverage)
        margin = 2 * gaps.std(ddof=1) / np.sqrt(len(gaps))
        cells = [f"{cost:.2f}", f"{auroc:.3f}", f"{widest:.1%}", f"{accepted:.1%}"]
        risk = f"{wrong / accepted:.1%}" if accepted else "n/a"
        lines.append([name, *cells, f"{gaps.mean():+.1f} ± {margin:.1f}", risk])
    header = ["Profile", "Extra cost", "AUROC", f"Coverage at {options.risk:.0%} wrong"]
    table([*header, "Certified coverage", "Less the full one's", "Wrong among them"], lines)


def measure(profile: ptrue.Profile, rows: list[Row], risk: float) -> list[float]:
    results = ptrue.load(profile).ask_many([row.question for row in rows], resume=True)
    correct = graded(rows, results)
    confidence = np.array([result.confidence for result in results], dtype=float)
    scored = ~np.isnan(confidence)
    accepted = np.array([result.decision == "accept" for result in results])
    return [
        profile.stats.extra_cost,
        ptrue.metrics.auroc(confidence[scored], correct[scored]),
        widest_coverage(confidence[scored], correct[scored], risk) * scored.mean(),
        accepted.mean(),
        (accepted & ~correct).mean(),
    ]


if __name__ == "__main__":
    main()
