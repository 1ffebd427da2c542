"""Multiple choice: each option's probability, and the cutoff of a conformal answer set."""

import math
from collections.abc import Sequence
from fractions import Fraction
from string import ascii_uppercase

from ptrue.data.cells import show
from ptrue.data.records import Row
from ptrue.errors import InputError, PtrueError
from ptrue.models.protocol import Choose, Job, Missing, Model, Routed
from ptrue.signals.p_true import LEAST_MASS, question_text
from ptrue.stats.arrays import require_fraction


def lettered(row: Row, options: Sequence[str]) -> Choose:
    """The format of Kadavath et al. (2022, section 2), ending in the bracket before the letter."""
    texts = isinstance(options, Sequence) and all(isinstance(option, str) for option in options)
    if isinstance(options, str) or not texts or not 2 <= len(set(options)) == len(options) <= 26:
        raise InputError(f"The options are {show(options)}. Give 2 to 26 different texts.")
    letters = tuple(ascii_uppercase[: len(options)])
    lines = [f" ({a}) {' '.join(text.split())}" for a, text in zip(letters, options, strict=True)]
    prompt = "\n".join([f"Question: {question_text(row)}", "Choices:", *lines, "Answer: ("])
    return Choose(prompt, letters)


def probabilities(model: Model, request: Choose) -> Job[list[float]]:
    (reply,) = yield [Routed(model, request)]
    if isinstance(reply, Missing):
        raise PtrueError(f"The options' probabilities could not be read: {reply.reason}.")
    masses = [math.exp(logprob) for logprob in reply.logprobs]
    if not sum(masses) >= LEAST_MASS:
        raise PtrueError(f"The model puts only {sum(masses):.2%} on the letters. Try another.")
    return [mass / sum(masses) for mass in masses]


def cutoff_rank(questions: int, risk: float) -> int:
    """The cutoff is the right options' probability of this rank, counted from the least."""
    require_fraction(risk, "risk")
    share = Fraction(str(risk))  # Exact, since 0.29 * 100 is under 29 in floating point.
    if (rank := math.floor((questions + 1) * share)) == 0:
        raise InputError(
            f"A risk of {risk:g} needs at least {math.ceil(1 / share) - 1} questions, and there "
            f"are {questions}. Give more, or a higher risk."
        )
    return rank
