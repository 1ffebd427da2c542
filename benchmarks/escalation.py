"""Accuracy against cost when a small model shares its questions with a large one.

Escalating asks the small model first, and routing asks only one of the two. Each is compared with
routing at random, at equal cost. Cost is tokens times parameters, as a share of asking the large
model alone, and leaves out the prompt's shared start. Replies are stored, so a run resumes.
"""

import argparse
from contextlib import closing
from typing import Any

import numpy as np

import ptrue
from benchmarks.trivia import FIT_ROWS, SMALL_MODEL, graded, table, trivia
from ptrue.calibration.collect import Collector
from ptrue.data.messages import to_row
from ptrue.data.records import Row
from ptrue.models.opening import DEFAULT_MODEL, open_model
from ptrue.models.protocol import ModelOutput
from ptrue.runs.store import Store
from ptrue.signals.signal import Attempt, Setup
from ptrue.signals.task import SHORT_ANSWERS

SMALLEST = "HuggingFaceTB/SmolLM2-135M-Instruct"
PARAMETERS = {SMALLEST: 0.135, SMALL_MODEL: 0.362, DEFAULT_MODEL: 1.711}  # Billions.
EMBEDDER_PARAMETERS = 0.023
THRESHOLDS = (0.02, 0.05, 0.1)


def alone(name: str, rows: list[Row]) -> tuple[Any, Any]:
    """Whether each answer is right, and its cost."""
    model = open_model(name, precision="int8")
    with closing(Store()) as store:
        collector = Collector(Setup(SHORT_ANSWERS, model, model), store, progress=True)
        attempts = collector.answer(rows, "Answering")
        right = [label is True for label in collector.labels(attempts)]
    start = [(SHORT_ANSWERS.request(to_row("~", None)), ModelOutput())]
    replies = [one.reading if isinstance(one, Attempt) else one.reply for one in attempts]
    calls = zip(map(SHORT_ANSWERS.request, rows), replies, strict=True)
    tokens = np.array([model.cost([*start, call]) for call in calls]) - model.cost(start)
    return np.array(right, dtype=float), PARAMETERS[name] * tokens


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", choices=[SMALLEST, SMALL_MODEL], default=SMALLEST)
    parser.add_argument("--training", type=int, default=3000, help="questions for calibrate")
    parser.add_argument("--gain", type=float, default=0.25, help="the policy's skip_from_gain")
    options = parser.parse_args()
    rows = trivia(FIT_ROWS, 1000)
    (small, cheap), (large, dear) = (alone(name, rows) for name in (options.small, DEFAULT_MODEL))
    full, cheapest = dear.mean(), cheap.mean() / dear.mean()
    draws = np.random.default_rng(0).integers(len(rows), size=(2000, len(rows)))

    def line(name: str, guard: ptrue.Guard, overhead: Any = 0) -> list[str]:
        results = guard.ask_many([row.question for row in rows], progress=True, resume=True)
        first = np.array(["not asked" not in (one.trail[0].reason or "") for one in results])
        second, correct = np.array([len(one.trail) > 1 for one in results]), graded(rows, results)
        spent = (overhead + first * cheap + second * dear).mean() / full
        share = min(1, (spent - cheapest) / (1 - cheapest))
        gain = correct - (at_random := share * large + (1 - share) * small)
        low, high = 100 * np.quantile(gain[draws].mean(axis=1), [0.025, 0.975])
        return [
            *(name, f"{second.mean():.0%}", f"{spent:.2f}", f"{correct.mean():.1%}"),
            *(f"{at_random.mean():.1%}", f"{100 * gain.mean():+.1f} ({low:+.1f} to {high:+.1f})"),
        ]

    def calibrated(*first: dict[str, Any]) -> ptrue.Profile:
        return ptrue.calibrate(
            "triviaqa:train",
            limit=options.training,
            model=options.small,
            policy=[*first, {"action": "escalate", "model": DEFAULT_MODEL}],
            signals="total_likelihood",
            risk=0.3,
            grader="match",
            precision="int8",
        )

    escalating = calibrated()
    routing = calibrated({"action": "accept", "skip_from_gain": options.gain})
    embedding = cheap * EMBEDDER_PARAMETERS / PARAMETERS[options.small]  # It reads fewer tokens.
    table(
        ["Policy", "Sent to the large model", "Cost", "Right", "Random, same cost", "Lead, points"],
        [
            ["The small model alone", "0%", f"{cheapest:.2f}", f"{small.mean():.1%}", "", ""],
            *(line(f"Escalate under {x}", ptrue.load(escalating, threshold=x)) for x in THRESHOLDS),
            line("Route by expected gain", ptrue.load(routing, threshold=0), embedding),
            ["The large model alone", "100%", "1.00", f"{large.mean():.1%}", "", ""],
        ],
    )


if __name__ == "__main__":
    main()
