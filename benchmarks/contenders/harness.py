"""What every contender shares. It imports nothing of ptrue, so it runs in any environment."""

import json
import resource
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

Work = Callable[[Sequence[int], int], list[dict[str, Any]]]
"""Handles the questions with these indices, in batches of this size: one record for each."""


def read_job() -> Any:
    return json.loads(Path(sys.argv[1]).read_text())


def count_tokens(network: Any) -> Callable[[], int]:
    """A counter of the positions that go through the network, padding included."""
    counts: list[int] = []
    network.get_input_embeddings().register_forward_pre_hook(
        lambda module, inputs: counts.append(inputs[0].numel())
    )
    return lambda: sum(counts)


def compete(job: Any, work: Work, tokens: Callable[[], int]) -> None:
    """Find the best of the job's batch sizes on a few questions, then time all of them."""

    def timed(count: int, size: int) -> tuple[float, list[dict[str, Any]]]:
        start = time.perf_counter()
        records = work(range(count), size)
        return time.perf_counter() - start, records

    sizes = job["batch_sizes"]
    trial = min(job["count"], max(sizes))
    size = sizes[0] if len(sizes) == 1 else min(sizes, key=lambda size: timed(trial, size)[0])
    before = tokens()
    seconds, records = timed(job["count"], size)
    result = {
        "seconds": seconds,
        "tokens": tokens() - before,
        "batch_size": size,
        "peak_bytes": peak_bytes(),
        "records": records,
    }
    Path(sys.argv[2]).write_text(json.dumps(result))


def best_seconds(kernel: Callable[[Any], object], rows: Any) -> float:
    times, end = [], time.perf_counter() + 0.5
    while (began := time.perf_counter()) < end:
        kernel(rows)
        times.append(time.perf_counter() - began)
    return min(times)


def peak_bytes() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def batches(indices: Sequence[int], size: int) -> list[Sequence[int]]:
    return [indices[start : start + size] for start in range(0, len(indices), size)]
