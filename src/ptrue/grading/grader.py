"""The interface of a grader."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from ptrue.data.records import Row
from ptrue.models.protocol import Job, Missing


class Grader(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def suits_long_answers(self) -> bool:
        """Whether its verdict on a reply of several sentences is worth having."""

    def check(self, row: Row) -> None:
        """Raise InputError if the row's references are of no use to this grader."""

    def grade(self, row: Row, answer: str) -> Job[bool | Missing]:
        """Whether `answer` is right, or why that cannot be told."""


@dataclass(frozen=True)
class Direct:
    """A grader that asks no language model."""

    name: str
    read: Callable[[Row], object]
    """Reads the references, raising InputError if it cannot."""
    decide: Callable[[Row, str], bool | Missing]
    suits_long_answers: bool = False

    def check(self, row: Row) -> None:
        self.read(row)

    def grade(self, row: Row, answer: str) -> Job[bool | Missing]:
        yield from ()
        return self.decide(row, answer)
