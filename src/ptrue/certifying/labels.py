"""The labels of a log so far, and asking for those that a plan wants."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ptrue.data.answer_log import AnswerLog
from ptrue.errors import InputError
from ptrue.stats.arrays import Floats, Ints

_FEWEST_TO_JUDGE_BLANKS = 20


@dataclass(eq=False)
class Labels:
    wrong: Floats
    """1 for a wrong answer or a skipped one, 0 for a right one, and NaN if nobody was asked."""
    skipped: NDArray[np.bool_]
    spent: int = 0
    """How many count against the budget."""

    @classmethod
    def none(cls, rows: int) -> Self:
        return cls(np.full(rows, np.nan), np.zeros(rows, dtype=bool))

    @property
    def judged(self) -> Floats:
        """With NaN for a skipped answer too."""
        return np.where(self.skipped, np.nan, self.wrong)

    def note(self, rows: int | list[int], correct: bool | None) -> None:
        self.wrong[rows], self.skipped[rows] = not correct, correct is None


Plan = Callable[[Labels], tuple[Ints, int]]
"""Gives the rows to label next, and how many of them to label before it is consulted again."""


def follow(plan: Plan, labels: Labels, ask: Callable[[int], bool | None]) -> None:
    while len((wanted := plan(labels))[0]):
        for row in wanted[0][: wanted[1]].tolist():
            labels.note(row, ask(row))
            labels.spent += 1


def read_column(plan: Plan, log: AnswerLog) -> Labels:
    """A blank cell is a skipped answer. With most of them blank, somebody chose the others."""
    labels = Labels.none(len(log.rows))

    def check(least: int) -> None:
        blank = int(labels.skipped.sum())
        if labels.spent >= least and 2 * blank > labels.spent:
            raise InputError(
                f"{log.table.name}: the column {log.found['correct']!r} is blank in {blank} of "
                f"the {labels.spent} rows that were drawn. Labels that people chose to give, such "
                "as thumbs or complaints, cannot certify. If the labelled rows were drawn at "
                "random, remove the others. Otherwise pass --column correct= and label on the page."
            )

    def ask(row: int) -> bool | None:
        check(_FEWEST_TO_JUDGE_BLANKS)
        return log.label(row)

    follow(plan, labels, ask)
    check(1)
    return labels
