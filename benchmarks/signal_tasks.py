"""The tasks on which signals are compared: rows that fit, and other rows that only report."""

import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

from benchmarks.support import data_file, paragraphs
from benchmarks.trivia import FIT_ROWS, trivia
from ptrue.data.records import Message, Row
from ptrue.data.split import question_digest
from ptrue.data.tables import read_table

_ROWS, _HALF_OF_SCIQ = 300, 500


@dataclass(frozen=True)
class Rows:
    """A smaller count gives the first rows of a larger one, so a longer run extends a shorter."""

    fit: list[Row]
    report: list[Row]

    def without(self, digests: frozenset[int]) -> "Rows":
        return Rows(
            *(
                [row for row in rows if question_digest(row) not in digests]
                for rows in (self.fit, self.report)
            )
        )


def triviaqa(fit: int = FIT_ROWS, report: int = 1000) -> Rows:
    return Rows(trivia(0, min(fit, FIT_ROWS)), trivia(FIT_ROWS, report))


def arithmetic(fit: int = FIT_ROWS, report: int = 1000) -> Rows:
    """Sums, differences and products, from easy to hard. No question comes twice."""
    rows = list(islice(_problems(), 2 * max(fit, report)))
    return Rows(rows[0::2][:fit], rows[1::2][:report])


def _problems() -> Iterator[Row]:
    rng, seen = random.Random(0), set()
    while True:
        sign = rng.choice("+-*")
        digits = [rng.randint(1, 3) if sign == "*" else rng.randint(2, 6) for _ in range(2)]
        b, a = sorted(rng.randrange(10 ** (count - 1), 10**count) for count in digits)
        question = f"What is {a} {sign} {b}?"
        if question not in seen:
            seen.add(question)
            value = {"+": a + b, "-": a - b, "*": a * b}[sign]
            yield Row((Message("user", question),), (str(value),), id=f"arithmetic-{len(seen)}")


def squad(fit: int = _ROWS, report: int = _ROWS) -> Rows:
    """Answerable questions. A paragraph serves one side only, and is its rows' conversation id."""
    sides: tuple[list[Row], list[Row]] = ([], [])
    # The fifth of the paragraphs on which the support prompt was chosen is never reported.
    chosen_on, others = paragraphs("development"), paragraphs("reported")
    for number, paragraph in enumerate([*others, *chosen_on]):
        reports = number < len(others) and number % 3 != 2
        sides[reports].extend(
            Row(
                (Message("user", asked["question"].strip()),),
                tuple(dict.fromkeys(answer["text"] for answer in asked["answers"])),
                context=paragraph["context"],
                id=asked["id"],
                conversation_id=f"paragraph-{number}",
            )
            for asked in paragraph["qas"]
            if not asked["is_impossible"]
        )
    return Rows(sides[0][:fit], sides[1][:report])


def sciq(fit: int = _HALF_OF_SCIQ, report: int = _HALF_OF_SCIQ) -> Rows:
    """School science, with neither its options nor its passage. No shipped head saw the like."""
    rows = [
        Row((Message("user", one["question"].strip()),), (one["correct_answer"],), id=f"sciq-{n}")
        for n, one in enumerate(read_table(data_file("sciq/validation.jsonl")).records, 1)
    ]
    return Rows(rows[:_HALF_OF_SCIQ][:fit], rows[_HALF_OF_SCIQ:][:report])


TASKS: dict[str, Callable[..., Rows]] = {
    "triviaqa": triviaqa,
    "arithmetic": arithmetic,
    "squad": squad,
    "sciq": sciq,
}
