"""How an answer departs from those that a profile certified."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass

from ptrue.data.cells import show
from ptrue.guard.ladder import Try
from ptrue.guard.profile import Terms, system_digest
from ptrue.models.protocol import Missing
from ptrue.signals.signal import Attempt

# Request fields that have no bearing on the answer.
_INERT = {
    *("user", "metadata", "store", "service_tier", "safety_identifier", "seed"),
    *("prompt_cache_key", "prompt_cache_retention", "logprobs", "top_logprobs"),
}
_USUAL = {"temperature": 0, "top_p": 1, "frequency_penalty": 0, "presence_penalty": 0}
_SHAPE_THE_PROMPT = {"tools", "response_format"}


@dataclass(frozen=True)
class Doubt:
    """Any doubt voids the guarantee. A grave one voids the calibration too."""

    reason: str
    grave: bool = False


def doubts_about(terms: Terms, tries: Sequence[Try], attempt: Attempt) -> list[Doubt]:
    """`attempt` is the one, of these tries, that stands as the result."""
    row, task = tries[0].row, tries[0].rung.setup.task
    doubts = []
    if task.preamble != terms.task.preamble or (
        system_digest(task.prompt(row)) not in terms.system_prompts
    ):
        doubts.append(Doubt("the prompt differs from the profile's", grave=True))
    if task.max_tokens != terms.task.max_tokens:
        doubts.append(Doubt(f"the profile was calibrated with max_tokens {terms.task.max_tokens}"))
    if changed := _changed_fields(terms, task.fields_for(row)):
        reason = f"the request differs from the profile's in {', '.join(changed)}"
        doubts.append(Doubt(reason, grave=not _SHAPE_THE_PROMPT.isdisjoint(changed)))
    doubts += _source(terms, attempt)
    for call, reading in attempt.calls.items():
        expected = call.model.identity.revision
        if reading.served_as and expected and reading.served_as != expected:
            reason = f"the server now reports the model {reading.served_as}, not {expected}"
            doubts.append(Doubt(reason, grave=True))
    if row.answer is not None and terms.ladder:
        doubts.append(Doubt("the profile certifies its policy, which a given answer does not take"))
    for failed in (one for one in tries if isinstance(one.reply, Missing)):
        doubts.append(Doubt(f"the {failed.rung.rule.label} step failed"))
    return list(dict.fromkeys(doubts))


def doubts_about_threshold(terms: Terms, group: str | None) -> list[Doubt]:
    reasons = []
    if group is not None and group not in terms.group_thresholds:
        reasons.append(f"the profile has no threshold of its own for the group {show(group)}")
    if terms.threshold_for(group) in (None, math.inf):
        whose = " for this group" if group in terms.group_thresholds else ""
        reasons.append(f"no threshold qualified{whose} for a risk of {terms.risk:g}")
    return list(map(Doubt, reasons))


def _changed_fields(terms: Terms, fields: dict[str, object]) -> list[str]:
    limits = dict.fromkeys(("max_tokens", "max_completion_tokens"), terms.task.max_tokens)
    stored = json.loads(terms.task.fields or "{}")
    expected = _USUAL | limits | stored
    sent = dict.fromkeys(stored) | {k: v for k, v in fields.items() if v not in (None, [], {})}
    return sorted(k for k, v in sent.items() if k not in _INERT and v != expected.get(k))


def _source(terms: Terms, attempt: Attempt) -> list[Doubt]:
    given, reading = attempt.row.answer is not None, attempt.reading
    # A given answer that the model would have written itself is as good as a generated one.
    own = reading.greedy and len(reading.tokens) <= (terms.task.max_tokens or len(reading.tokens))
    if terms.own_answers:
        return []
    if terms.answers == "generated" and given and not own:
        reason = "the profile was calibrated on the model's own answers; this is not one"
        return [Doubt(reason, grave=True)]
    if terms.answers == "given" and not given:
        reason = (
            "the profile was calibrated on given answers, not the model's own; "
            "if this model wrote them, calibrate with --own-answers"
        )
        # A served model's profile then reads only the answer's text, whoever wrote it.
        return [Doubt(reason, grave=not terms.model.base_url)]
    if terms.answers == "mixed":
        return [Doubt("the profile was calibrated on a mix of given and generated answers")]
    return []
