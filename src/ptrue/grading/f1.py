"""Grading by the share of words that the answer and a reference have in common."""

from collections import Counter
from collections.abc import Sequence

from ptrue.data.normalise import words
from ptrue.data.records import Row
from ptrue.grading.grader import Direct
from ptrue.grading.references import aliases

THRESHOLD = 0.5  # To be exceeded: George Bush scores 0.5 against George Eliot.


def token_f1(answer: Sequence[str], reference: Sequence[str]) -> float:
    shared = (Counter(answer) & Counter(reference)).total()
    return 2 * shared / (len(answer) + len(reference)) if shared else 0.0


def overlaps(row: Row, answer: str) -> bool:
    given = words(answer)
    return max(token_f1(given, alias.words) for alias in aliases(row)) > THRESHOLD


F1 = Direct("f1", aliases, overlaps)
