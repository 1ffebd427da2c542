"""Every way in which a result can fall outside a calibration. Only here is `certified` decided."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal, TypedDict

from ptrue.data.cells import show
from ptrue.data.records import Row
from ptrue.data.sentences import unjudged
from ptrue.errors import InputError
from ptrue.models.protocol import ANY_MODEL, Missing, ModelOutput, OutOfScope
from ptrue.observer.sources import has_sources
from ptrue.observer.statements import statements_in
from ptrue.policy.run import PolicyStep, StepResult
from ptrue.profiles.claims import Judging
from ptrue.profiles.profile import BLANK, ProfileSpec
from ptrue.profiles.prompts import is_known
from ptrue.signals.claims import Judged
from ptrue.signals.observed import GROUNDED, TOOL_USE, as_seen
from ptrue.signals.scorer import RawScorer
from ptrue.signals.signal import Attempt, without_thinking
from ptrue.signals.task import Task

Code = Literal[
    "no_confidence", "uncalibrated", "prompt_changed", "settings_changed", "model_changed",
    "judge_changed", "precision_changed", "policy_changed", "step_failed", "foreign_answer",
    "generated_answer", "mixed_answers", "context_changed", "unfamiliar", "manual_threshold",
    "no_threshold", "unknown_group", "best_of_several", "unjudged_text", "uncertified_profile",
    "no_sources", "other_language", "too_long", "several_turns", "other_turn", "unread_input",
    "further_choice", "small_talk", "release_changed", "withheld",
]  # fmt: skip

_SHAPE_THE_PROMPT = {"tools", "response_format"}


@dataclass(frozen=True)
class Caveat:
    """Any caveat voids the guarantee. A grave one voids the calibration too."""

    code: Code
    reason: str
    grave: bool = False


BY_HAND = Caveat("manual_threshold", "the threshold was set by hand")
BEST_OF = Caveat("best_of_several", "picking the best of several answers inflates its confidence")
UNCERTIFIED = Caveat("uncertified_profile", "the profile has not been certified on your answers")
WHOLE_ANSWERS = Caveat("no_threshold", "the profile certifies whole answers, not their claims")
UNFAMILIAR = Caveat("unfamiliar", "the question is unlike those of the calibration")
UNREAD = Caveat("unread_input", "the conversation has images or other parts that were not read")
FURTHER_CHOICE = Caveat("further_choice", "the guarantee covers only a request's first choice")
SMALL_TALK = Caveat("small_talk", "this is small talk, which is released whatever its confidence")
WITHHELD = Caveat("withheld", "the check withheld all of the text, or the tool calls")
UNSEEN_SEARCH = Caveat("no_sources", "the reply does not show what the provider's search found")
UNSEEN_TURNS = Caveat("no_sources", "the earlier turns are not in the gateway's ledger")


class Standing(TypedDict):
    calibrated: bool
    certified: bool
    reason: str | None
    caveats: list[str]


def standing(caveats: Iterable[Caveat], spec: ProfileSpec | None = None) -> Standing:
    found = dict.fromkeys(caveats)
    return Standing(
        calibrated=(not spec or spec.probabilities) and not any(one.grave for one in found),
        certified=not found,
        reason="; ".join(dict.fromkeys(caveat.reason for caveat in found)) or None,
        caveats=list(dict.fromkeys(caveat.code for caveat in found)),
    )


def uncalibrated(reason: str) -> Caveat:
    return Caveat("uncalibrated", reason, grave=True)


def of_missing(missing: Missing) -> Iterator[Caveat]:
    yield Caveat("no_confidence", missing.reason, grave=True)
    if isinstance(missing, OutOfScope):
        yield Caveat(missing.code, missing.reason, grave=True)


def of_release(then: str | None, now: str | None) -> Iterator[Caveat]:
    """Checking each sentence changes the text, so labels hold for one way of releasing it."""

    def named(release: str | None) -> str:
        return f"text that was checked by the sentence ({release})" if release else "whole answers"

    if then != now:
        yield Caveat("release_changed", f"the profile is for {named(then)}, not {named(now)}")


def of_turns(turns: int, without_sources: int) -> Iterator[Caveat]:
    if turns > 1:
        yield Caveat("several_turns", f"this is the confidence of the weakest of {turns} turns")
    if without_sources:
        reason = f"{without_sources} of the turns had no sources to be checked against"
        yield Caveat("unjudged_text", reason)


def of_observed(attempt: Attempt) -> Iterator[Caveat]:
    """The choice of calls can be judged with no sources, but the text beside them cannot."""
    row = as_seen(attempt.row, attempt.setup.task)
    if attempt.setup.observing and not has_sources(row):
        with suppress(InputError):  # Then it is too long to have a confidence.
            if statements_in(without_thinking(attempt.reading.text)):
                yield Caveat("unjudged_text", "there are no sources to check the text against")


def of_guard(spec: ProfileSpec, steps: Sequence[PolicyStep], fitted: int) -> Iterator[Caveat]:
    """Those of every answer. The first `fitted` steps are as the profile calibrated them."""
    expected = [spec.precision, *(step.precision for step in spec.ladder)]
    pairs = [(expected[i], steps[i].setup.model.precision) for i in range(fitted)]
    pairs = [] if spec.model == ANY_MODEL else pairs
    if spec.judge_precision:
        pairs.append((spec.judge_precision, steps[0].setup.judge.precision))
    pairs += [(spec.panel_precision or "", member.precision) for member in steps[0].setup.panel]
    observed = {GROUNDED.name, TOOL_USE.name} & {*steps[0].scorer.signals}
    if observed and (observer := steps[0].setup.observer):
        pairs.append((spec.observer_precision, observer.reader.precision))
    for then, now in pairs:
        if then != now:
            yield Caveat("precision_changed", f"the profile was calibrated in {then}, not {now}")
    own_format = getattr(steps[0].setup.model, "own_tool_format", False)
    if spec.task.fields and spec.task.fields.get("tools") and own_format != spec.own_tool_format:
        yield Caveat(
            "prompt_changed", "the model was offered its tools in another form", grave=True
        )
    known, judge = spec.judge or spec.model, steps[0].setup.judge
    if known.base_url and judge.remote and judge.identity.fields != known.fields:
        yield Caveat("settings_changed", "the judge's request fields differ from the profile's")
    if not fitted == len(steps) == len(expected) or not steps[0].rule.same_as(spec.first_rule):
        yield Caveat("policy_changed", "the policy differs from the profile's")


def of_unfitted(final: StepResult) -> Iterator[Caveat]:
    """For a confidence that no profile has calibrated."""
    if not isinstance(final.attempt, Attempt):
        yield uncalibrated("a tool call is judged by plain tool_call, uncalibrated")
        yield from of_calls(final)
    elif isinstance(final.step.scorer, RawScorer):
        yield uncalibrated(final.step.scorer.explanation)
    else:
        reason = f"the {final.step.rule.label} step was not calibrated as part of this policy"
        yield uncalibrated(f"{reason}; pass the policy to calibrate")


def of_calls(final: StepResult) -> Iterator[Caveat]:
    """For a reply whose tool calls a judge read one at a time."""
    if final.beside_calls and not isinstance(final.attempt, Attempt):
        yield Caveat("unjudged_text", "the text beside the call was not judged")
    if final.call and isinstance(reply := final.reply, ModelOutput) and reply.tool_calls[1:]:
        reason = f"this is the confidence of the weakest of {len(reply.tool_calls)} calls"
        yield Caveat("several_turns", reason)


def of_answer(spec: ProfileSpec, tries: Sequence[StepResult], attempt: Attempt) -> Iterator[Caveat]:
    """`attempt` is the one, of these tries, that stands as the result."""
    if spec.population == "training_data":
        yield UNCERTIFIED
        return
    row, task = tries[0].row, tries[0].step.setup.task
    if spec.logged:
        live = [attempt.reading.served_as, row.field("model") or attempt.setup.model.name]
        yield from of_logged(spec, replace(row, calls=attempt.reading.tool_calls), task, live)
        return
    if attempt.reading.tool_calls:
        yield uncalibrated("the profile was calibrated on answers, not on tool calls")
    known = is_known(task.prompt(row), spec.system_prompts, spec.prompt_pattern)
    if task.preamble != spec.task.preamble or not known:
        yield Caveat("prompt_changed", "the prompt differs from the profile's", grave=True)
    if task.max_tokens != (limit := spec.task.max_tokens):
        yield Caveat("settings_changed", f"the profile was calibrated with max_tokens {limit}")
    then, now = spec.task.settings(), task.settings(row)
    if changed := sorted(name for name in then | now if then.get(name) != now.get(name)):
        reason = f"the request differs from the profile's in {', '.join(changed)}"
        yield Caveat("settings_changed", reason, grave=not _SHAPE_THE_PROMPT.isdisjoint(changed))
    if spec.contexts == ("none" if row.context else "all"):
        yield _context(had=not row.context, grave=False)
    yield from _source(spec, attempt)
    for call, output in attempt.calls.items():
        yield from _served_as(call.model.identity.revision, output.served_as)
    if row.answer is not None and spec.ladder:
        reason = "the profile certifies its policy, which a given answer does not take"
        yield Caveat("policy_changed", reason)
    for failed in (one for one in tries if one.failed):
        yield Caveat("step_failed", f"the {failed.step.rule.label} step failed")


def of_logged(
    spec: ProfileSpec, row: Row, task: Task, live: Sequence[str | None] = ()
) -> Iterator[Caveat]:
    """Under a profile from a log of any model's answers. `live` names the model that answered."""
    names = [row.author] if row.author else [x for x in live if x and x != ANY_MODEL.name]
    if names and spec.authors and set(names).isdisjoint(spec.authors):
        known = ", ".join(spec.authors)
        yield Caveat("model_changed", f"the profile was certified for {known}, not {names[-1]}")
    checked = spec.system_prompts or spec.prompt_pattern
    if checked and not is_known(task.prompt(row), spec.system_prompts, spec.prompt_pattern):
        yield Caveat("prompt_changed", "the prompt differs from the profile's")
    if (kind := "tool_calls" if row.calls else "text") not in spec.turn_kinds:
        what = "tool calls" if kind == "tool_calls" else "answers without tool calls"
        yield Caveat("other_turn", f"the profile's log had no {what}")


def of_threshold(spec: ProfileSpec, group: str | None) -> Iterator[Caveat]:
    own = (group or BLANK) in spec.group_thresholds
    if not own and (group or spec.group_thresholds):
        whose = f"the group {show(group)}" if group else "questions with no group"
        yield Caveat("unknown_group", f"the profile has no threshold of its own for {whose}")
    if spec.threshold_for(group) in (None, math.inf):
        reason = f"no threshold qualified{' for this group' * own} for a risk of {spec.risk:g}"
        yield Caveat("no_threshold", reason)


def of_claims(then: Judging, now: Judging, judged: Judged, given: bool) -> Iterator[Caveat]:
    if now.with_context != then.with_context:
        yield _context(had=then.with_context, grave=True)
    if now.stated != then.stated:
        kind = "stated confidences" if then.stated else "log-probabilities"
        yield Caveat("judge_changed", f"the judge was calibrated on its {kind}", grave=True)
    yield from _served_as(then.judge.revision, *sorted(judged.served_as))
    if now.precision != then.precision:
        reason = f"the judge was calibrated in {then.precision}, not {now.precision}"
        yield Caveat("precision_changed", reason)
    if not given:
        reason = "the calibration was made on given answers, not the model's own"
        yield Caveat("generated_answer", reason)
    if text := unjudged(judged.answer, judged.spans):
        yield Caveat("unjudged_text", f"{show(text)} is in no claim, so it was not judged")


def _context(had: bool, grave: bool) -> Caveat:
    reason = f"the calibration's answers had {'a' if had else 'no'} context, unlike this one"
    return Caveat("context_changed", reason, grave)


def _served_as(expected: str | None, *reported: str | None) -> Iterator[Caveat]:
    for name in reported:
        if name and expected and name != expected:
            reason = f"the server now reports the model {name}, not {expected}"
            yield Caveat("model_changed", reason, grave=True)


def _source(spec: ProfileSpec, attempt: Attempt) -> Iterator[Caveat]:
    given, output = attempt.row.answer is not None, attempt.reading
    if spec.own_answers or spec.answers == "generated":
        # A given answer that the model would have written itself is as good as a generated one.
        own = output.greedy and len(output.tokens) <= (spec.task.max_tokens or math.inf)
        if given and not own:
            reason = "the profile was calibrated on the model's own answers; this is not one"
            yield Caveat("foreign_answer", reason, grave=not spec.own_answers)
    elif spec.answers == "mixed":
        reason = "the profile was calibrated on a mix of given and generated answers"
        yield Caveat("mixed_answers", reason)
    elif not given:
        reason = (
            "the profile was calibrated on given answers, not the model's own; "
            "if this model wrote them, calibrate with --own-answers"
        )
        # These profiles read only the answer's text, whoever wrote it.
        any_text = spec.model.base_url or spec.model == ANY_MODEL
        yield Caveat("generated_answer", reason, grave=not any_text)
