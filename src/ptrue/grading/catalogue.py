"""The graders, by name."""

import warnings
from collections.abc import Callable, Sequence

from ptrue.data.cells import show
from ptrue.errors import InputError, PtrueError
from ptrue.grading.choice import CHOICE
from ptrue.grading.choosing import is_long
from ptrue.grading.fuzzy import FUZZY
from ptrue.grading.grader import Direct, Grader, GradingFunction, custom
from ptrue.grading.judge import JUDGE, Judge
from ptrue.grading.match import MATCH
from ptrue.grading.maths import open_maths
from ptrue.grading.numeric import NUMBER
from ptrue.grading.references import as_row
from ptrue.grading.repository import open_repository
from ptrue.grading.similarity import open_similarity
from ptrue.grading.unit_tests import open_code
from ptrue.grading.words import EXACT, F1
from ptrue.models.protocol import Missing, Model

__all__ = ["DEFAULT", "JUDGE", "NAMES", "find_grader", "grade"]

DEFAULT = MATCH.name

_OPENERS: dict[str, Callable[[], Direct]] = {
    "match": lambda: MATCH,
    "exact": lambda: EXACT,
    "f1": lambda: F1,
    "fuzzy": lambda: FUZZY,
    "similarity": open_similarity,
    "number": lambda: NUMBER,
    "math": open_maths,
    "choice": lambda: CHOICE,
    "code": lambda: open_code(sandboxed=True),
    "code-unsandboxed": lambda: open_code(sandboxed=False),
    "repository": open_repository,
}
NAMES = (*_OPENERS, JUDGE)


def find_grader(grader: str | GradingFunction | None, *, judge: Model | None = None) -> Grader:
    """The grader, ready to use. Raises if it lacks something, such as an extra or a sandbox."""
    if grader != JUDGE:
        return _direct(grader)
    if judge is None:
        raise InputError("The grader `judge` needs a language model. Name one with --judge.")
    return Judge(judge)


def grade(
    answer: str,
    references: str | Sequence[str],
    *,
    question: str | None = None,
    grader: str | GradingFunction | None = None,
) -> bool:
    """Whether `answer` is right, given the accepted answers in `references`.

    By default it must give one of them, bare or inside a sentence. A reply that denies the
    reference, lists it among alternatives, uses it as part of another name or only repeats it from
    `question` is wrong, and so is an empty one. `grader` names another way to decide, other than
    `judge`, or is a function of (answer, references, question).

    Raises InputError if no reference is usable, and PtrueError if the answer cannot be judged.

    Examples:
        >>> grade("Eliot", ["George Eliot"], question="Who wrote Middlemarch?")
        True
        >>> grade("So she has 0.5 left.", "1/2", grader="number")
        True
    """
    row = as_row(answer, references, question)
    if grader == JUDGE:
        raise InputError(
            "The grader `judge` needs a language model, which `grade` does not load. "
            "Use it through `calibrate`, or choose another grader."
        )
    verdict = _direct(grader).decide(row, answer)
    if isinstance(verdict, Missing):
        raise PtrueError(f"The answer could not be graded: {verdict.reason}.")
    if grader is None and not verdict and is_long(row):
        warnings.warn(
            "The reference is a whole sentence, and the grader `match` marks a reworded answer "
            "wrong. Pass a function as `grader`, or grader='match' if that is what you want.",
            stacklevel=2,
        )
    return verdict


def _direct(grader: str | GradingFunction | None) -> Direct:
    if callable(grader):
        return custom(grader)
    name = DEFAULT if grader is None else grader
    if not isinstance(name, str) or name not in _OPENERS:
        raise InputError(f"Unknown grader {show(name)}. Choose from {', '.join(NAMES)}.")
    return _OPENERS[name]()
