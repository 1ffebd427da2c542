"""Oracles that score an answer from 0 to 1, where a grader only says right or wrong.

The graded oracles read normalised text, take the best of the four references that share most words
with the answer, and are clamped. A user's function fails by raising, or by returning None or NaN.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeAlias

from ptrue.data.cells import show
from ptrue.data.normalise import token_f1, words
from ptrue.data.records import Row
from ptrue.errors import InputError, needing
from ptrue.grading.catalogue import NAMES as GRADERS
from ptrue.grading.references import texts
from ptrue.models.opening import open_embedder
from ptrue.models.protocol import Missing
from ptrue.research.training.scoring.functions import title_of

OracleFunction: TypeAlias = Callable[[str, list[str], str], float | None]
"""Takes the answer, the references and the question. None means that it cannot tell."""
Scores: TypeAlias = list[float | Missing]
_Comparison: TypeAlias = Callable[[Sequence[tuple[str, str]]], Sequence[float | Missing]]

BLEURT = "lucadiliello/BLEURT-20"
NAMES = ("token-f1", "cosine", "bleurt")

# TriviaQA lists dozens of aliases, and each costs a pass through a network.
_MOST_REFERENCES = 4
_SHAPE = "a plain function of (answer, references, question) that returns 0 to 1, or None"


@dataclass(frozen=True)
class Oracle:
    name: str
    score: Callable[[Sequence[tuple[Row, str]]], Scores]


def find_oracle(oracle: str | OracleFunction, device: str | None = None) -> Oracle:
    if callable(oracle):
        return _custom(oracle)
    if oracle == "token-f1":
        return _by_likeness(oracle, lambda pairs: [_overlap(*pair) for pair in pairs])
    if oracle == "cosine":
        return _by_likeness(oracle, _cosine(device))
    if isinstance(oracle, str) and oracle.partition(":")[0] == "bleurt":
        return _by_likeness(oracle, _bleurt(oracle.partition(":")[2] or BLEURT, device))
    raise InputError(f"Unknown oracle {show(oracle)}. Choose from {', '.join(NAMES + GRADERS)}.")


def _custom(function: OracleFunction) -> Oracle:
    title = title_of(function, 3, _SHAPE)

    def score(row: Row, answer: str) -> float | Missing:
        try:
            value: Any = function(answer, texts(row), row.question)
        except Exception as error:  # A user's code may raise anything.
            return Missing(f"the oracle {title} raised {type(error).__name__}: {error}")
        number = float(value) if hasattr(value, "__float__") else None
        if value is None or (number is not None and math.isnan(number)):
            return Missing(f"the oracle {title} gave no score")
        if number is None or not 0 <= number <= 1:
            raise InputError(f"The oracle {title} returned {show(value)}. Give {_SHAPE}.")
        return number

    return Oracle(f"custom:{title}", lambda answered: [score(*one) for one in answered])


def _by_likeness(name: str, compare: _Comparison) -> Oracle:
    """The best likeness to a reference, on normalised text, clamped."""

    def score(answered: Sequence[tuple[Row, str]]) -> Scores:
        groups = [_pairs(row, answer) for row, answer in answered]
        found = iter(compare([pair for group in groups for pair in group]))
        return [_best(list(islice(found, len(group)))) for group in groups]

    return Oracle(name, score)


def _pairs(row: Row, answer: str) -> list[tuple[str, str]]:
    given = " ".join(words(answer))
    references = filter(None, dict.fromkeys(" ".join(words(text)) for text in row.references))
    nearest = sorted(references, key=lambda reference: -_overlap(reference, given))
    return [(reference, given) for reference in nearest[:_MOST_REFERENCES]]


def _best(values: Scores) -> float | Missing:
    known = [value for value in values if not isinstance(value, Missing) and math.isfinite(value)]
    if known:
        return min(max(*known, 0.0), 1.0)
    return next((v for v in values if isinstance(v, Missing)), Missing("the oracle gave no score"))


def _overlap(reference: str, answer: str) -> float:
    return token_f1(answer.split(), reference.split())


def _cosine(device: str | None) -> _Comparison:
    embedder = open_embedder(device=device)

    def compare(pairs: Sequence[tuple[str, str]]) -> Scores:
        distinct = list(dict.fromkeys(text for pair in pairs for text in pair))
        vectors = dict(zip(distinct, embedder.embed(distinct), strict=True))
        return [float(vectors[reference] @ vectors[answer]) for reference, answer in pairs]

    return compare


def _bleurt(name: str, device: str | None) -> _Comparison:
    with needing("train", "BLEURT"):
        from ptrue.models.local.bleurt import Bleurt
    return Bleurt(name, device=device).score
