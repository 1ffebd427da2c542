"""The grader of a calibration for which none is named."""

from collections.abc import Sequence

from ptrue.data.records import Row
from ptrue.errors import InputError
from ptrue.grading.catalogue import DEFAULT, JUDGE
from ptrue.grading.choosing import Survey
from ptrue.runs.progress import announce


def survey_of(rows: Sequence[Row]) -> Survey:
    """Of the rows that will be graded. An audit's references are only earlier right answers."""
    return Survey.of(row for row in rows if row.correct is None and not row.audited)


def choose_grader(rows: Sequence[Row], *, has_judge: bool, progress: bool) -> str:
    """`has_judge` is false if only a local model is named, which may be too small to grade."""
    survey = survey_of(rows)
    if not survey.rows:  # A policy's further answers may still need grading.
        survey = Survey.of(row for row in rows if not row.audited)
        return survey.grader if survey.rows and survey.grader != JUDGE else DEFAULT
    if survey.grader == JUDGE and not has_judge:
        raise InputError(
            f"{survey.finding}, and the graders `fuzzy` and `match` mark a reworded answer wrong. "
            "Name a strong model to grade them, with --judge MODEL --judge-base-url URL. "
            "Or add --grader judge to let this model grade itself, or --grader match if right "
            "answers repeat the reference word for word."
        )
    if progress:
        announce(f"{survey.finding}, so the grader is `{survey.grader}`. --grader names another.")
    return survey.grader
