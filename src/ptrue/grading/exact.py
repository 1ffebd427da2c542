"""Grading by equality with a reference, once both are normalised."""

from ptrue.data.normalise import words
from ptrue.data.records import Row
from ptrue.grading.grader import Direct
from ptrue.grading.references import aliases


def equals(row: Row, answer: str) -> bool:
    return words(answer) in [alias.words for alias in aliases(row)]


EXACT = Direct("exact", aliases, equals)
