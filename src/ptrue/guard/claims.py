"""Scoring a long answer claim by claim."""

from collections.abc import Sequence
from dataclasses import replace

from ptrue.data.records import Row
from ptrue.errors import InputError, PtrueError
from ptrue.guard import scope
from ptrue.guard.gate import Gate
from ptrue.guard.result import Claim, Claims, Label, spans_in
from ptrue.models.jobs import metered
from ptrue.models.pool import is_same
from ptrue.models.protocol import Job, Missing, OutOfScope
from ptrue.observer.grounding import FLAGGED_BELOW
from ptrue.profiles.claims import CalibrationSource, Judging, Scale, read_calibration
from ptrue.signals.claims import Judged, judge_claims, least
from ptrue.stats.arrays import log_odds

PLAIN_THRESHOLD = 0.7
LIKELY_WRONG = 0.3


class Unchecked(PtrueError):
    """One answer's claims could not be checked, which says nothing of the next answer's."""


class _Unfit(Unchecked, InputError):
    pass


def claims(gate: Gate, row: Row, calibration: CalibrationSource | None = None) -> Job[Claims]:
    """Score the row's answer, or the model's own if it has none."""
    if gate.setup.observing:
        if calibration is not None:
            raise InputError("An observer needs no calibration of claims. Leave it out.")
        return (yield from _observed(gate, row))
    fitted = None if calibration is None else read_calibration(calibration)
    judge = gate.setup.judge
    if fitted and not is_same(judge, known := fitted.judging.judge):
        other = judge.name if judge.name != known.name else "a changed copy, or one run another way"
        raise InputError(
            f"These claim scores were calibrated for the judge {known.name}, not {other}, so they "
            "would mean nothing. Use the original judge, or run `ptrue claims --fit` on this one."
        )
    try:
        head = fitted.head_for(row) if fitted else None
        judged, cost = yield from metered(judge_claims(gate.setup, row, head))
    except InputError as error:
        raise _Unfit(str(error)) from None

    caveats = [scope.uncalibrated("the claim scores are the judge's own, with no calibration")]
    if fitted:
        caveats = [
            *scope.of_claims(fitted.judging, Judging.of(judge, row), judged, row.answer is not None)
        ]
    scale = fitted.scale if fitted and not any(caveat.grave for caveat in caveats) else None
    threshold = scale.threshold if scale else PLAIN_THRESHOLD
    if gate.manual_threshold is not None:
        threshold = gate.manual_threshold
        caveats.append(scope.BY_HAND)
    found = tuple(_claim(judged, index, scale, threshold) for index in range(len(judged.spans)))
    return Claims(
        question=row.question,
        answer=judged.answer,
        claims=found,
        confidence=_whole(judged.scores, scale),
        threshold=threshold,
        risk=fitted.risk if fitted and not caveats else None,
        **scope.standing(caveats),
        cost=cost,
    )


def _observed(gate: Gate, row: Row) -> Job[Claims]:
    outcome = yield from gate.run(row)
    result = outcome.result
    answer = row.answer if row.answer and not row.calls else result.answer
    if result.confidence is None:
        cause = _Unfit if isinstance(outcome.final.confidence, OutOfScope) else Unchecked
        raise cause(f"The claims cannot be checked: {result.reason}.")
    threshold = FLAGGED_BELOW if gate.manual_threshold is None else gate.manual_threshold
    found = tuple(
        Claim(s.text, s.start, s.end, p, _label(p, threshold), p, s.reason, s.passage)
        for s in spans_in(answer, result)
        for p in [s.confidence]
    )
    return Claims(
        question=row.question,
        answer=answer,
        claims=found,
        confidence=result.confidence if found else None,
        threshold=threshold,
        risk=None,
        **scope.standing(outcome.caveats or [scope.WHOLE_ANSWERS]),
        cost=result.cost,
    )


def _label(confidence: float, threshold: float) -> Label:
    weak: Label = "likely wrong" if confidence < LIKELY_WRONG else "unsure"
    return "known" if confidence >= threshold else weak


def _claim(judged: Judged, index: int, scale: Scale | None, threshold: float) -> Claim:
    (start, end), score = judged.spans[index], judged.scores[index]
    claim = Claim(judged.answer[start:end], start, end, None, "unsure", judged.support[index])
    if isinstance(score, Missing):
        return replace(claim, reason=score.reason)
    confidence = float(scale.claim(log_odds([score]))[0]) if scale else score
    return replace(claim, confidence=confidence, label=_label(confidence, threshold))


def _whole(scores: Sequence[float | Missing], scale: Scale | None) -> float | None:
    if not scores or isinstance(weakest := least(scores), Missing):
        return None
    if scale is None:
        return weakest
    # All the claims together cannot be likelier than any one of them.
    each = scale.claim(log_odds([score for score in scores if not isinstance(score, Missing)]))
    return float(min(scale.answer(log_odds([weakest]))[0], each.min()))
