"""Scoring a long answer claim by claim."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ptrue.data.records import Row
from ptrue.data.sentences import Span, claim_spans
from ptrue.errors import InputError, PtrueError
from ptrue.guard.claims_file import (
    CalibrationSource,
    ClaimCalibration,
    Judging,
    Scale,
    log_odds,
    read_calibration,
)
from ptrue.guard.claims_result import Claim, Claims, Label
from ptrue.guard.gate import Gate
from ptrue.guard.roster import is_same
from ptrue.guard.standing import Doubt
from ptrue.models.jobs import metered, together
from ptrue.models.protocol import Choose, Job, Missing, Model, Reading
from ptrue.signals.claims import SUPPORTED, TRUE, verdicts
from ptrue.signals.measuring import attempt_row
from ptrue.signals.signal import Attempt, Setup

PLAIN_THRESHOLD = 0.7
LIKELY_WRONG = 0.3


@dataclass(frozen=True)
class Judged:
    """An answer's claims with the judge's raw scores."""

    answer: str
    spans: Sequence[Span]
    scores: Sequence[float | Missing]
    """With a context, the lesser of a claim's truth and its support."""
    support: Sequence[float | None]
    served_as: frozenset[str]


def claims(gate: Gate, row: Row, calibration: CalibrationSource | None = None) -> Job[Claims]:
    """Score the row's answer, or the model's own if it has none."""
    fitted = None if calibration is None else read_calibration(calibration)
    judge = gate.setup.judge
    if fitted and not is_same(judge, known := fitted._judging.judge):
        other = judge.name if judge.name != known.name else "a changed copy, or one run another way"
        raise InputError(
            f"These claim scores were calibrated for the judge {known.name}, not {other}, so they "
            "would mean nothing. Use the original judge, or run `ptrue claims --fit` on this one."
        )
    judged, cost = yield from metered(judge_claims(gate.setup, row))

    doubts = [Doubt("the claim scores are the judge's own, with no calibration", grave=True)]
    if fitted:
        doubts = _doubts(fitted, judging_of(judge, row), judged, given=row.answer is not None)
    scale = fitted._scale if fitted and not any(doubt.grave for doubt in doubts) else None
    threshold = scale.threshold if scale else PLAIN_THRESHOLD
    if gate.manual_threshold is not None:
        threshold = gate.manual_threshold
        doubts.append(Doubt("the threshold was set by hand"))
    found = tuple(_claim(judged, index, scale, threshold) for index in range(len(judged.spans)))
    return Claims(
        question=row.question,
        answer=judged.answer,
        claims=found,
        confidence=_whole(judged.scores, scale),
        threshold=threshold,
        calibrated=scale is not None,
        certified=not doubts,
        risk=fitted._risk if fitted and not doubts else None,
        reason="; ".join(doubt.reason for doubt in doubts) or None,
        cost=cost,
    )


def judge_claims(setup: Setup, row: Row) -> Job[Judged]:
    """Calibration scores its answers with this very job."""
    answer = row.answer
    if answer is None:
        written = yield from attempt_row(row, setup)
        if isinstance(written, Missing):
            raise PtrueError(f"There is no answer to score: {written.reason.rstrip('.')}.")
        answer = written.answer
    spans = claim_spans(answer)
    attempt = Attempt(row, setup, answer, Reading(text=answer))
    queries = (TRUE, SUPPORTED) if row.context else (TRUE,)
    asked = yield from together([verdicts(attempt, spans, query) for query in queries])
    return Judged(
        answer,
        spans,
        scores=[_least(values) for values in zip(*asked, strict=True)],
        support=[v if row.context and not isinstance(v, Missing) else None for v in asked[-1]],
        served_as=frozenset(filter(None, (reply.served_as for reply in attempt.calls.values()))),
    )


def judging_of(judge: Model, row: Row) -> Judging:
    stated = Choose not in judge.operations
    return Judging(judge.identity, judge.precision, stated, with_context=bool(row.context))


def _least(values: Sequence[float | Missing]) -> float | Missing:
    missing = [value for value in values if isinstance(value, Missing)]
    return missing[0] if missing else min(v for v in values if not isinstance(v, Missing))


def _claim(judged: Judged, index: int, scale: Scale | None, threshold: float) -> Claim:
    (start, end), score = judged.spans[index], judged.scores[index]
    claim = Claim(judged.answer[start:end], start, end, None, "unsure", judged.support[index])
    if isinstance(score, Missing):
        return replace(claim, reason=score.reason)
    confidence = float(scale.claim(log_odds([score]))[0]) if scale else score
    weak: Label = "likely wrong" if confidence < LIKELY_WRONG else "unsure"
    return replace(claim, confidence=confidence, label="known" if confidence >= threshold else weak)


def _whole(scores: Sequence[float | Missing], scale: Scale | None) -> float | None:
    if not scores or isinstance(weakest := _least(scores), Missing):
        return None
    if scale is None:
        return weakest
    # All the claims together cannot be likelier than any one of them.
    each = scale.claim(log_odds([score for score in scores if not isinstance(score, Missing)]))
    return float(min(scale.answer(log_odds([weakest]))[0], each.min()))


def _doubts(fitted: ClaimCalibration, now: Judging, judged: Judged, given: bool) -> list[Doubt]:
    then, doubts = fitted._judging, []
    if now.with_context != then.with_context:
        reason = f"the calibration's answers had {'a' if then.with_context else 'no'} context"
        doubts.append(Doubt(f"{reason}, unlike this one", grave=True))
    if now.stated != then.stated:
        kind = "stated confidences" if then.stated else "log-probabilities"
        doubts.append(Doubt(f"the judge was calibrated on its {kind}", grave=True))
    if (expected := then.judge.revision) and (others := judged.served_as - {expected}):
        reason = f"the server now reports the model {min(others)}, not {expected}"
        doubts.append(Doubt(reason, grave=True))
    if now.precision != then.precision:
        doubts.append(Doubt(f"the judge was calibrated in {then.precision}, not {now.precision}"))
    if not given:
        doubts.append(Doubt("the calibration was made on given answers, not the model's own"))
    return doubts
