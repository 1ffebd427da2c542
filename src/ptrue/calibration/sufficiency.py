"""Whether a calibration's rows and labels are enough for what is asked of them."""

import logging
import math
import re
from collections.abc import Sequence
from statistics import median

from ptrue.calibration.grader_choice import survey_of
from ptrue.calibration.sampling import Sample
from ptrue.data.cells import at
from ptrue.data.records import Row
from ptrue.data.split import Split, question_ids
from ptrue.errors import InputError
from ptrue.grading.choosing import BY_WORDS
from ptrue.grading.grader import Direct, Grader
from ptrue.models.protocol import Missing
from ptrue.policy.spec import Policy, Rule
from ptrue.profiles.profile import AnswerSource
from ptrue.signals.knowing import P_IK
from ptrue.signals.signal import Setup, Signal
from ptrue.stats.arrays import Ints
from ptrue.stats.certify import rows_needed
from ptrue.stats.fitting import Target

LEAST_QUESTIONS = 40
_LEAST_OF_EACH = 3  # Right and wrong answers among the fitting rows.

_log = logging.getLogger("ptrue")


def answer_source(rows: Sequence[Row]) -> AnswerSource:
    given = sum(row.answer is not None for row in rows)
    return "generated" if given == 0 else "given" if given == len(rows) else "mixed"


def is_labelled(row: Row) -> bool:
    return bool(row.references or row.audited) or row.correct is not None


def check_rows(sample: Sample, target: Target) -> None:
    """Say what can be known to be wrong before the model has cost anything."""
    labelled = sample.among([i for i, row in enumerate(sample.rows) if is_labelled(row)])
    counts = {
        "different questions": len(set(question_ids(labelled.rows))),
        "conversations": len(set(labelled.draws.clusters)),
    }
    for noun, count in counts.items():
        if count < LEAST_QUESTIONS:
            raise InputError(
                f"Too few rows: there are {count} {noun} with a reference or a label, "
                f"and calibrating needs {LEAST_QUESTIONS}. Add more: a few hundred give a "
                "calibrated number, and about a thousand a guarantee."
            )
    draws, certifying = sample.draws, target.certify_rows
    largest = draws.largest / draws.weights.mean()
    if certifying < 4 * (needed := math.ceil(rows_needed(target.risk, target.delta) * largest)):
        outlook = (
            "No threshold can qualify"
            if certifying < needed
            else f"That is {needed / certifying:.0%} of them"
        )
        cause = f", as one conversation counts for {largest:.0f} rows" if largest >= 2 else ""
        _log.warning(
            f"Few rows for a risk of {target.risk:g}: of the {certifying} that certify, at least "
            f"{needed} must be accepted with none wrong{cause}. {outlook}; the confidences will "
            f"still be calibrated. Use {math.ceil(needed / 5) * 100:,} questions or more, or a "
            "higher risk."
        )


def check_references(rows: Sequence[Row], grader: Grader) -> None:
    unlabelled = [row for row in rows if row.correct is None and row.references]
    for row in unlabelled:
        with at(row.where):
            grader.check(row)
    # Given answers that all fare alike can be found now, unless grading them costs something.
    if answer_source(rows) == "given" and (grader.name in BY_WORDS or not unlabelled):
        labels = [bool(row.correct) for row in rows if row.correct is not None]
        if isinstance(grader, Direct):
            labels += [grader.decide(row, row.answer or "") is True for row in unlabelled]
        _require_both(labels, "answers")


def check_labels(labels: Sequence[bool | Missing], groups: Ints, split: Split) -> None:
    failures = [label for label in labels if isinstance(label, Missing)]
    if len(labels) - len(failures) < LEAST_QUESTIONS and failures:
        raise InputError(
            f"Too few rows are left: {len(failures)} have no whole answer or no label. "
            f"In the first, {failures[0].reason}."
        )
    _require_both(labels, "answers")
    fitting = _distinct([labels[index] for index in split.fit], groups[split.fit])
    _require_both(fitting, "answers used for fitting", _LEAST_OF_EACH)
    _require_both([labels[index] for index in split.certify], "held-out answers")


def rarer_kind(labels: Sequence[bool | Missing], groups: Ints) -> int:
    """How many groups have a right answer, or a wrong one if those are fewer."""
    return min(map(_distinct(labels, groups).count, (True, False)))


def _distinct(labels: Sequence[bool | Missing], groups: Ints) -> list[bool | Missing]:
    return [label for label, _ in set(zip(labels, groups.tolist(), strict=True))]


def _require_both(labels: Sequence[bool | Missing], noun: str, least: int = 1) -> None:
    right, wrong = labels.count(True), labels.count(False)
    if min(right, wrong) >= least:
        return
    common, rare = ("right", "wrong") if right > wrong else ("wrong", "right")
    cause = (
        f"Only {min(right, wrong)} of the {right + wrong} {noun} are {rare}"
        if right and wrong
        else f"All {right + wrong} {noun} are {common}"
    )
    remedy = (
        "Add harder questions, or more of them."
        if common == "right"
        else "Check the references, the grader and the prompt, add easier questions, "
        "or use a stronger model."
    )
    raise InputError(f"{cause}, so there is too little to tell the two apart by. {remedy}")


def check_policy(policy: Policy, given: bool) -> None:
    if given and policy.writes:
        raise InputError(
            "This policy writes new answers, but these rows bring their own, which are never "
            "replaced. Give questions with references, or keep only a review or abstain step."
        )


def check_routing(first: Rule, setup: Setup, signals: Sequence[Signal]) -> None:
    if first.min_p_ik and not setup.ik_signal and P_IK not in signals:
        raise InputError(
            "min_p_ik needs the signal p_ik, a probe on a local model, or a head from "
            "`ptrue train ik`. Allow that signal, pass --head, or remove min_p_ik."
        )


LONG_WORDS = 40
_OPEN_ENDED = re.compile(
    r"\b(write|compose|draft|invent|create|make up|tell me)\b[^.?!]{0,40}"
    r"\b(poem|story|essay|song|haiku|joke|slogan|letter|email|post|speech|limerick)s?\b"
    r"|\bbrainstorm\b|\b(suggest|give me|come up with)\b[^.?!]{0,30}\b(ideas|names|titles)\b"
    r"|\b(what do you think|how do you feel|in your opinion|your favou?rite)\b",
    re.IGNORECASE,
)


def has_long_answers(rows: Sequence[Row]) -> bool:
    """Going by the given answers, or else by the shortest references."""
    texts = [row.answer or min(row.references, key=len, default="") for row in rows]
    return median(len(text.split()) for text in texts) >= LONG_WORDS


def cautions(rows: Sequence[Row], grader: Grader) -> list[str]:
    found = []
    open_ended = sum(bool(_OPEN_ENDED.search(row.question[:2000])) for row in rows) / len(rows)
    if open_ended >= 0.2:
        found.append(
            f"{open_ended:.0%} of the questions ask for writing, ideas or opinions, which have no "
            "clear right answer, so a confidence says little about them. Leave them out."
        )
    graded = [row for row in rows if row.correct is None and row.references]
    if graded and has_long_answers(graded) and not grader.suits_long_answers:
        found.append(
            f"The answers are long, and the grader `{grader.name}` suits short ones, so many "
            "labels will be wrong. Use --grader judge, or label the answers with `ptrue label`."
        )
    else:
        found += survey_of(rows).cautions(grader.name)
    return found
