"""What a cascade keeps of a paid signal's worth, for half its cost.

On short answers, the free signals together leave a paid one little to add. So the default here
is a narrower set: the question probe, which is free, and agreement among samples, which is not.
"""

import argparse

import numpy as np

import ptrue
from benchmarks.trivia import FIT_ROWS, SMALL_MODEL, graded, table, trivia
from ptrue.guard.cascade import widest_coverage


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=SMALL_MODEL)
    parser.add_argument("--signals", default="p_ik,agreement")
    parser.add_argument("--risk", type=float, default=0.6)
    parser.add_argument("--rows", type=int, default=1000, help="how many held-out questions")
    options = parser.parse_args()

    def calibrate(budget: float | None) -> ptrue.Profile:
        return ptrue.calibrate(
            "triviaqa",
            model=options.model,
            signals=options.signals,
            risk=options.risk,
            limit=FIT_ROWS,
            budget=budget,
            precision="float32",
        )

    full = calibrate(None)
    curve = ptrue.report(full).to_dict()["cost_curve"]
    if not curve:
        raise SystemExit("Calibration did not keep both a free and a paid signal: no cascade.")
    profiles = {
        "Free signals": calibrate(0),
        "Cascade": calibrate(curve[-1]["extra_cost"] / 2),
        "Paid signals on every answer": full,
    }
    rows, lines = trivia(FIT_ROWS, options.rows), []
    paid = set(full.signals) - set(profiles["Free signals"].signals)
    # The dearest first: the others then find all their replies in the store.
    for name, profile in reversed(profiles.items()):
        questions = [row.question for row in rows]
        results = ptrue.load(profile).ask_many(questions, progress=True, resume=True)
        correct = graded(rows, results)
        confidence = np.array([result.confidence for result in results], dtype=float)
        scored = ~np.isnan(confidence)
        accepted = np.array([result.decision == "accept" for result in results])
        consulted = np.mean([bool(paid & result.signals.keys()) for result in results])
        widest = widest_coverage(confidence[scored], correct[scored], options.risk)
        lines.append(
            [
                name,
                f"{consulted:.1%}",
                f"{ptrue.report(profile).to_dict()['extra_cost']:.2f}",
                f"{ptrue.metrics.auroc(confidence[scored], correct[scored]):.3f}",
                f"{accepted.mean():.1%}",
                f"{1 - correct[accepted].mean():.1%}" if accepted.any() else "n/a",
                f"{widest * scored.mean():.1%}",
            ]
        )
    header = ["Profile", "Answers paid for", "Extra cost", "AUROC", "Accepted", "Wrong among them"]
    table([*header, f"Coverage at {options.risk:.0%} wrong"], lines[::-1])


if __name__ == "__main__":
    main()
