"""Accuracy against cost when a small model hands its doubtful questions to a large one.

Each point runs the policy at one threshold. Cost is tokens times parameters, as a share
of asking the large model alone. Random routing sends a share of the questions straight to the
large model, so it pays for one answer only, and is compared at equal cost.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import ptrue
from benchmarks.trivia import FIT_ROWS, SMALL_MODEL, graded, table, trivia
from ptrue.models.opening import DEFAULT_MODEL

PARAMETERS = {SMALL_MODEL: 0.362, DEFAULT_MODEL: 1.711}  # Billions.
THRESHOLDS = (0.02, 0.05, 0.1, 0.2, 0.3, 0.5)
SETTINGS = {"limit": FIT_ROWS, "budget": 0, "precision": "float32", "progress": False}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1000, help="how many held-out questions")
    parser.add_argument("--risk", type=float, default=0.3, help="for the certified ladder")
    options = parser.parse_args()
    rows = trivia(FIT_ROWS, options.rows)
    questions = [row.question for row in rows]

    def run(guard: ptrue.Guard) -> tuple[list[ptrue.Result], np.ndarray]:
        results = guard.ask_many(questions, progress=True, resume=True)
        return results, graded(rows, results)

    profiles = {name: ptrue.calibrate("triviaqa", model=name, **SETTINGS) for name in PARAMETERS}
    alone = {name: run(ptrue.load(profile)) for name, profile in profiles.items()}
    small, large = (alone[name][1].astype(float) for name in PARAMETERS)
    cost = {
        name: np.array([r.cost.input_tokens + r.cost.output_tokens for r in results]) * size
        for (name, size), (results, _) in zip(PARAMETERS.items(), alone.values(), strict=True)
    }
    full = cost[DEFAULT_MODEL].mean()
    cheapest = cost[SMALL_MODEL].mean() / full
    draws = np.random.default_rng(0).integers(len(rows), size=(2000, len(rows)))

    lines = [["The small model alone", "0%", f"{cheapest:.2f}", f"{small.mean():.1%}", "", ""]]
    with tempfile.TemporaryDirectory() as folder:
        profiles[DEFAULT_MODEL].save(stronger := Path(folder, "large.ptrue"))
        policy = [{"action": "escalate", "profile": stronger}]
        for threshold in THRESHOLDS:
            guard = ptrue.load(profiles[SMALL_MODEL], policy=policy, threshold=threshold)
            results, correct = run(guard)
            escalated = np.array([len(result.trail) > 1 for result in results])
            spent = (cost[SMALL_MODEL] + escalated * cost[DEFAULT_MODEL]).mean() / full
            share = min(1, (spent - cheapest) / (1 - cheapest))
            gain = correct - (at_random := share * large + (1 - share) * small)
            low, high = 100 * np.quantile(gain[draws].mean(axis=1), [0.025, 0.975])
            lines.append(
                [
                    *(f"Escalate under {threshold}", f"{escalated.mean():.0%}", f"{spent:.2f}"),
                    *(f"{correct.mean():.1%}", f"{at_random.mean():.1%}"),
                    f"{100 * gain.mean():+.1f} ({low:+.1f} to {high:+.1f})",
                ]
            )
    lines.append(["The large model alone", "100%", "1.00", f"{large.mean():.1%}", "", ""])
    table(["Policy", "Escalated", "Cost", "Right", "Random, same cost", "Gain, points"], lines)

    order = np.argsort([result.confidence or -1 for result in alone[SMALL_MODEL][0]])
    fifths = np.array_split(order, 5)
    table(
        ["Right, by the small model's confidence", "Lowest fifth", "2", "3", "4", "Highest"],
        [
            [name, *(f"{right[fifth].mean():.0%}" for fifth in fifths)]
            for name, right in (("Small", small), ("Large", large))
        ],
    )

    ladder = [{"action": "escalate", "model": DEFAULT_MODEL}]
    lines = []
    for name, model, steps in (
        ("The small model alone", SMALL_MODEL, None),
        ("Small, then large", SMALL_MODEL, ladder),
        ("The large model alone", DEFAULT_MODEL, None),
    ):
        profile = ptrue.calibrate(
            "triviaqa", model=model, policy=steps, risk=options.risk, **SETTINGS
        )
        results, correct = run(ptrue.load(profile))
        accepted = np.array([result.decision == "accept" for result in results])
        wrong = f"{1 - correct[accepted].mean():.1%}" if accepted.any() else "n/a"
        lines.append([name, f"{accepted.mean():.1%}", wrong])
    table([f"Certified at a risk of {options.risk}", "Accepted", "Wrong among them"], lines)


if __name__ == "__main__":
    main()
