"""The observer's time and memory, beside one pass of ModernBERT-base, LettuceDetect's size.

Real answers and their sources are cut to 150 and 500 of ModernBERT's tokens. Nothing is read from
the store or from any cache. The contenders take turns, and loading is not timed.
"""

import argparse
import resource
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForTokenClassification, AutoTokenizer

import ptrue
from benchmarks.grounding_sets import reporting, sample
from benchmarks.support import cells
from benchmarks.trivia import table

PEER = "answerdotai/ModernBERT-base"
SOURCE_TOKENS, ANSWER_TOKENS = 500, 150


def cases(tokenizer: Any) -> Iterator[tuple[str, str]]:
    """Prose only, since half a record is not what an application would send."""
    records = [record for record in reporting("ragtruth") if record["task"] != "Data2txt"]
    seen = set()
    for record in sample(records, len(records)):
        texts = "\n\n".join(record["context"]), record["answer"]
        sources, answer = tokenizer(texts, add_special_tokens=False, verbose=False).input_ids
        long = len(sources) >= SOURCE_TOKENS and len(answer) >= ANSWER_TOKENS
        if long and record["source_id"] not in seen:
            seen.add(record["source_id"])
            yield (
                tokenizer.decode(sources[:SOURCE_TOKENS]),
                tokenizer.decode(answer[:ANSWER_TOKENS]),
            )


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20)
    tokenizer, options = AutoTokenizer.from_pretrained(PEER), parser.parse_args()
    warm, *found = list(cases(tokenizer))[: options.rows + 1]
    guard = ptrue.load("grounded")

    def observe(sources: str, answer: str) -> None:
        if (result := guard.score("", answer, context=sources)).confidence is None:
            raise SystemExit(f"An answer was not scored: {result.reason}.")

    observe(*warm)
    wide = []
    for index, (_, answer) in enumerate(found):  # Marks keep each text out of the caches.
        parts = (found[(index + step) % len(found)][0] for step in range(10))
        wide.append(seconds(partial(observe, f" ({index})\n\n".join(parts), answer)))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    network = AutoModelForTokenClassification.from_pretrained(PEER, dtype=torch.float32).eval()

    def tag(sources: str, answer: str) -> None:
        with torch.inference_mode():
            network(**tokenizer(sources, answer, return_tensors="pt"))

    tag(*warm)
    own, peer = np.array([[seconds(partial(f, *one)) for f in (observe, tag)] for one in found]).T
    times, rows = {"ModernBERT-base": peer, "grounded": own}, range(len(found))
    times["grounded, ten times the sources"] = np.array(wide)
    lines = [
        [name, *cells([lambda x, _: x.mean(), lambda x, y: x.sum() / y.sum()], rows, one, peer)]
        for name, one in times.items()
    ]
    table(["Contender", "Seconds an answer", "Share of ModernBERT's time"], lines)
    print(f"\n{len(found)} answers, {torch.get_num_threads()} threads. Peak: {peak:.2f} GB.")


if __name__ == "__main__":
    main()
