"""Grading by a learned score: `match`, and then a second look at the replies that it rejects."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from ptrue.data.records import Row
from ptrue.grading.grader import Direct
from ptrue.grading.likeness import features
from ptrue.grading.match import matches
from ptrue.grading.references import aliases
from ptrue.models.embedding import open_embedder

WEIGHTS = Path(__file__).with_name("similarity.json")
"""A logistic regression on people's verdicts. `python -m benchmarks.grader --fit` writes it."""


@cache
def open_similarity() -> Direct:
    fitted = json.loads(WEIGHTS.read_bytes())
    weights: Mapping[str, float] = fitted["weights"]
    embedder = open_embedder(fitted["embedder"])

    def decide(row: Row, answer: str) -> bool:
        if matches(row, answer):
            return True
        found = features(row, answer, embedder)
        if found is None:
            return False
        return float(fitted["bias"]) + sum(weights[name] * found[name] for name in found) > 0

    return Direct("similarity", aliases, decide, suits_long_answers=True)
