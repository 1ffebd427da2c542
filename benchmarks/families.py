"""Granite and SmolLM3 on the packed path, beside batched transformers in float32.

Run it on an idle machine with 15 GB free. Loading is not timed; tokenising is.
"""

import argparse
from collections.abc import Iterator
from typing import Any

from benchmarks.machine import processor
from benchmarks.options import positive
from benchmarks.processes import run_contender
from benchmarks.trivia import FIT_ROWS, table, trivia

MODELS = ("ibm-granite/granite-3.3-2b-instruct", "HuggingFaceTB/SmolLM3-3B")
HEADER = (
    *("Contender", "Seconds/question", "ptrue's lead", "Tokens/question", "Peak GB"),
    *("Same answers", "Largest gap in a log-probability"),
)


def race(model: str, options: argparse.Namespace) -> Iterator[list[object]]:
    count = options.questions
    questions = [row.question for row in trivia(FIT_ROWS, count)]
    job = {"model": model, "device": options.device, "count": count, "questions": questions}

    def run(precision: str | None, sizes: list[int]) -> Any:
        settings = {"precision": precision, "batch_sizes": sizes}
        return run_contender("ptrue", "families", job | settings)

    def line(name: str, timing: Any, lead: str = "", *agreement: str) -> list[object]:
        seconds, tokens = timing["seconds"] / count, timing["tokens"] / count
        peak = timing["peak_bytes"] / 1e9
        return [name, f"{seconds:.2f}", lead, f"{tokens:.0f}", f"{peak:.1f}", *agreement]

    peer = run(None, options.batch_sizes)
    yield line(f"transformers, batches of {peer['batch_size']}", peer, "", "", "")
    for precision in options.precisions:
        ours = run(precision, [0])
        pairs = zip(ours["records"], peer["records"], strict=True)
        same = [(a["logprobs"], b["logprobs"]) for a, b in pairs if a["answer"] == b["answer"]]
        gaps = [abs(x - y) for a, b in same for x, y in zip(a, b, strict=False)]
        agreement = f"{len(same)} of {count}", f"{max(gaps):.1e}" if gaps else "n/a"
        lead = f"{peer['seconds'] / ours['seconds']:.1f}x"
        yield line(f"ptrue, {precision}", ours, lead, *agreement)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--questions", type=positive, default=8)
    parser.add_argument("--precisions", nargs="+", default=["float32"], help="of ptrue")
    parser.add_argument(
        "--batch-sizes", nargs="+", type=positive, default=[8], help="transformers gets the best"
    )
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    print(processor())
    for model in options.models:
        print(f"\n{model}, {options.questions} questions")
        table(HEADER, list(race(model, options)))


if __name__ == "__main__":
    main()
