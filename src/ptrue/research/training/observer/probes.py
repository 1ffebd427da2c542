"""Ridge regressions from the observer's hidden states to whether they belong to a fault."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ptrue.research.training.observer.lessons import Lesson
from ptrue.stats.arrays import Floats, Ints

_PENALTY = 0.3  # For each row, on columns of unit size.
_PRIOR_ANSWERS = 300  # How many answers a user needs, to move a trained probe half of the way.
_CHUNK = 50

Examples = Callable[[Lesson], Iterator[tuple[Floats, Floats]]]


def fit_probes(lessons: Sequence[Lesson], folds: Ints, prior: Floats | None) -> list[Floats]:
    """The probes that were fitted without each fold in turn, and last those fitted on all."""
    width = np.asarray(lessons[0].outputs[0].prompt_states).size
    starts = np.zeros((2, width)) if prior is None else prior
    share = 1.0 if prior is None else len(lessons) / (len(lessons) + _PRIOR_ANSWERS)
    marked = any(lesson.faults for lesson in lessons)
    kinds = _tokens if marked else _unmarked_tokens, _pairs
    moves = [_ridge(lessons, folds, *pair) for pair in zip(kinds, starts, strict=True)]
    return [
        (starts + share * np.array(pair)).astype(np.float32) for pair in zip(*moves, strict=True)
    ]


def _tokens(lesson: Lesson) -> Iterator[tuple[Floats, Floats]]:
    if lesson.faults is not None and lesson.faulty_sentences is not None:
        for one, output in zip(lesson.statements, lesson.outputs, strict=True):
            targets = lesson.at_fault(output.offsets, one.span.start - len(one.lead))
            yield np.asarray(output.reply_states), targets


def _unmarked_tokens(lesson: Lesson) -> Iterator[tuple[Floats, Floats]]:
    """With no spans to learn from, each token stands for its sentence."""
    for output, (_, target) in zip(lesson.outputs, _pairs(lesson), strict=True):
        yield np.asarray(output.reply_states), target.repeat(len(output.offsets))


def _pairs(lesson: Lesson) -> Iterator[tuple[Floats, Floats]]:
    """If it is not known which sentence is at fault, they share the blame."""
    known, count = lesson.faulty_sentences, len(lesson.outputs)
    for index, output in enumerate(lesson.outputs):
        target = 1 / count if known is None else known[index]
        yield np.asarray(output.prompt_states), np.array([target])


def _ridge(
    lessons: Sequence[Lesson], folds: Ints, examples: Examples, start: Floats
) -> list[Floats]:
    """Fit what `start` leaves unexplained, less each domain's mean of that."""
    from scipy.linalg import solve

    count, width = folds.max() + 1, len(start)
    grams, moments = np.zeros((count, width, width)), np.zeros((count, width))
    for domain in dict.fromkeys(lesson.domain for lesson in lessons):
        sums, total, rows = np.zeros((count, width)), 0.0, 0
        for fold in range(count):
            own = [
                x for x, k in zip(lessons, folds, strict=True) if (k, x.domain) == (fold, domain)
            ]
            for first in range(0, len(own), _CHUNK):
                if not (found := [x for one in own[first : first + _CHUNK] for x in examples(one)]):
                    continue
                X = np.concatenate([x.reshape(-1, width) for x, _ in found], dtype=np.float32)
                y = np.concatenate([y for _, y in found]) - X @ start.astype(np.float32)
                grams[fold] += own[0].weight * (X.T @ X)
                moments[fold] += own[0].weight * (y.astype(np.float32) @ X)
                sums[fold] += own[0].weight * X.sum(axis=0)
                total, rows = total + y.sum(), rows + len(y)
        moments -= sums * total / max(1, rows)
    fitted = []
    for kept in (*(np.arange(count) != fold for fold in range(count)), slice(None)):
        gram = grams[kept].sum(axis=0)
        ridge = np.diag(_PENALTY * gram.diagonal() + 1e-6)
        fitted.append(solve(gram + ridge, moments[kept].sum(axis=0), assume_a="pos"))
    return fitted
