"""The observer in int8 beside float32, on RAGTruth's reporting rows. The two take turns."""

import argparse
import time

import numpy as np

import ptrue
from benchmarks.grounding_sets import reporting, sample
from benchmarks.machine import processor
from benchmarks.options import positive
from benchmarks.trivia import table
from ptrue import metrics

PRECISIONS = ("int8", "float32")
WARM_UP = 4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=positive, default=100)
    records = sample(reporting("ragtruth"), parser.parse_args().rows, per_source=1)
    guards = [ptrue.load("grounded", precision=name) for name in PRECISIONS]
    found = []
    for record in records:
        for guard in guards:
            began = time.perf_counter()
            one = guard.score(record["question"] or "", record["answer"], context=record["context"])
            found.append((one.confidence, one.decision == "accept", time.perf_counter() - began))
    numbers, accepted, seconds = np.array(found, dtype=float).reshape(-1, 2, 3).T
    scored = ~np.isnan(numbers).any(0)
    numbers, right = numbers[:, scored], np.array([one["supported"] for one in records])[scored]
    print(f"{processor()}. {scored.sum()} answers were scored.")
    lines = [
        [name, f"{own[WARM_UP:].mean():.2f}", f"{metrics.auroc(confidence, right):.3f}"]
        for name, own, confidence in zip(PRECISIONS, seconds, numbers, strict=True)
    ]
    table(["Precision", "Seconds an answer", "AUROC"], lines)
    gaps = np.abs(np.subtract(*numbers))
    print(
        f"\nConfidences differ by {np.median(gaps):.3f} at the median and {gaps.max():.3f} at "
        f"most, and {np.not_equal(*accepted).sum()} decisions differ."
    )


if __name__ == "__main__":
    main()
