"""Which grader suits a file's references, when none is named."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.util import find_spec

from ptrue.data.normalise import words
from ptrue.data.records import Row
from ptrue.errors import InputError
from ptrue.grading.choice import CHOICE, options
from ptrue.grading.fuzzy import FUZZY
from ptrue.grading.grader import Grader
from ptrue.grading.judge import JUDGE
from ptrue.grading.numeric import NUMBER

BY_WORDS = ("match", "fuzzy", "exact", "f1")
"""The graders that fail a right answer to a long reference, as soon as it is reworded."""

_LONG = 8  # words
_TOO_MANY = 0.2  # The share of long references, or of formulas, that decides for a whole file.
_AMOUNT = re.compile(r"[-+\u2212]?[$£€]?[\d.][\d.,/ ]*(?:[eE][-+]?\d+)?%?|.*####.*", re.DOTALL)
_NAMING = re.compile(r"(?:1\d|20)\d\d|0\d+")  # A year or a code, which may stand anywhere.
_FORMULA = re.compile(r"\\(?:[dt]?frac|sqrt|pi|times|cdot|boxed|left|infty|circ)|[\w)]\^[\w{(-]")


@dataclass
class Survey:
    """Counts of rows, by the kind of their references. It holds no row."""

    rows: int = 0
    options: int = 0
    numbers: int = 0
    years: int = 0
    formulas: int = 0
    sentences: int = 0

    @classmethod
    def of(cls, rows: Iterable[Row]) -> "Survey":
        survey = cls()
        for row in rows:
            survey.add(row)
        return survey

    def add(self, row: Row) -> None:
        if not (texts := [text.strip() for text in row.references if text.strip()]):
            return
        self.rows += 1
        if options(row.question) and _takes(CHOICE, row):
            self.options += 1
        elif all(map(_AMOUNT.fullmatch, texts)) and _takes(NUMBER, row):
            self.numbers += 1
            self.years += all(map(_NAMING.fullmatch, texts))
        elif is_long(row):
            self.sentences += 1
        else:
            self.formulas += any(map(_FORMULA.search, texts))

    @property
    def grader(self) -> str:
        if self.rows and self.options == self.rows:
            return CHOICE.name
        if self.numbers == self.rows and self.years < self.rows / 2:
            return NUMBER.name
        if self.sentences > _TOO_MANY * self.rows:
            return JUDGE
        if self.formulas > _TOO_MANY * self.rows and find_spec("math_verify"):
            return "math"
        return FUZZY.name

    @property
    def finding(self) -> str:
        kinds = {CHOICE.name: "options", NUMBER.name: "numbers", "math": "formulas"}
        if self.grader == JUDGE:
            return f"{self.sentences:,} of {self.rows:,} references are whole sentences"
        return f"The references are {kinds.get(self.grader, 'short texts')}"

    def cautions(self, grader: str, advise: bool = True) -> list[str]:
        """About the rows that a grader of words will get wrong."""
        remedies = (
            (self.sentences, "whole sentences", "--grader judge"),
            (self.formulas, "formulas", "--grader math, with the `math` extra"),
        )
        return [
            f"{count:,} of {self.rows:,} references are {kind}. The grader `{grader}` marks an "
            "answer wrong if it says the same in another way." + f" Use {remedy}." * advise
            for count, kind, remedy in remedies
            if grader in BY_WORDS and count > self.rows / 20
        ]


def is_long(row: Row) -> bool:
    """Whether even its shortest reference is a sentence, in a script with or without spaces."""
    sizes = (max(len(text.split()), len(words(text[:200])) // 3) for text in row.references)
    return bool(row.references) and all(size >= _LONG for size in sizes)


def _takes(grader: Grader, row: Row) -> bool:
    try:
        grader.check(row)
    except InputError:
        return False
    return True
