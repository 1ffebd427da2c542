"""A policy as it runs: each step gives an answer and its confidence, until one passes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from math import inf

from ptrue.data.records import Row, ToolCall
from ptrue.data.tools import Tool, call_text, read_call, read_tools
from ptrue.models.jobs import together
from ptrue.models.protocol import Blocking, Job, Missing, ModelOutput, Rejected, Reply, Routed
from ptrue.observer.tool_use import unfit_call
from ptrue.policy.gain import Router
from ptrue.policy.spec import Rule
from ptrue.signals.checks import call_row, check_call
from ptrue.signals.knowing import p_ik
from ptrue.signals.measuring import Incomplete, Values, attempt_from, attempt_row
from ptrue.signals.scorer import RawScorer, Scorer
from ptrue.signals.signal import Attempt, Setup
from ptrue.signals.tool_call import TOOL_CALL
from ptrue.stats.familiarity import Seen
from ptrue.stats.linear import Linear

# Far from the seeds of the signals' samples, so that no candidate counts as agreeing with itself.
_SEED_STRIDE = 1_000_003


@dataclass(frozen=True)
class PolicyStep:
    rule: Rule
    setup: Setup
    scorer: Scorer | RawScorer
    probes: Mapping[str, Linear] = field(default_factory=dict)
    search: Callable[[str], Reply] | None = None
    router: Router | None = None

    @property
    def calibrates_calls(self) -> bool:
        return isinstance(self.scorer, Scorer) and self.scorer.signals == [TOOL_CALL.name]


@dataclass(frozen=True)
class StepResult:
    """What one step gave. Its row holds any passages retrieved so far."""

    step: PolicyStep
    row: Row
    attempt: Attempt | Incomplete
    confidence: float | Missing
    values: Values = field(default_factory=dict)
    call: "StepResult | None" = None
    """The weakest of a reply's tool calls, if a calibrated scorer took it for a given answer."""

    @property
    def answer(self) -> str:
        return self.attempt.answer if isinstance(self.attempt, Attempt) else self.attempt.text

    @property
    def reply(self) -> Reply | None:
        return self.attempt.reading if isinstance(self.attempt, Attempt) else self.attempt.reply

    @property
    def seen(self) -> Seen:
        reply = self.reply
        return self.row.question, reply.prompt_states if isinstance(reply, ModelOutput) else None

    @property
    def failed(self) -> bool:
        return isinstance(self.reply, Missing)

    @property
    def calls_tools(self) -> bool:
        return isinstance(self.reply, ModelOutput) and bool(self.reply.tool_calls)

    @property
    def beside_calls(self) -> str:
        return self.reply.text if isinstance(self.reply, ModelOutput) and self.calls_tools else ""

    @property
    def rank(self) -> tuple[float, bool, bool]:
        """Higher is better. With no confidence, a reply beats a failure, and that a skip."""
        known = -1.0 if isinstance(self.confidence, Missing) else self.confidence
        return known, isinstance(self.reply, ModelOutput), self.reply is not None

    def passes(self, threshold: float | None) -> bool:
        return threshold is not None and self.rank[0] >= threshold

    def is_last(self, threshold: float | None) -> bool:
        """With no threshold that can be met, nothing follows once a model has been asked."""
        return self.reply is not None if threshold in (None, inf) else self.passes(threshold)


def settled(tries: Sequence[StepResult], threshold: float | None) -> StepResult:
    """The result that stands: the one that ended the policy, or else the best."""
    return tries[-1] if tries[-1].is_last(threshold) else max(tries, key=lambda one: one.rank)


def run_policy(
    steps: Sequence[PolicyStep], row: Row, enough: Callable[[StepResult], bool]
) -> Job[list[StepResult]]:
    """Calibration certifies this very function, and a guard runs it."""
    tries: list[StepResult] = []
    for index, step in enumerate(steps):
        if tries:
            row, attempt = yield from next_attempt(step, tries[-1], index)
        else:
            attempt = yield from _first_attempt(step, row)
        tries.append((yield from scored(step, row, attempt)))
        if enough(tries[-1]):
            break
    return tries


def scored(step: PolicyStep, row: Row, attempt: Attempt | Incomplete) -> Job[StepResult]:
    if isinstance(attempt, Attempt):
        return StepResult(step, row, attempt, *(yield from step.scorer.score(attempt, step.probes)))
    reply = attempt.reply
    if not (isinstance(reply, ModelOutput) and reply.tool_calls):
        return StepResult(step, row, attempt, attempt)
    if not reply.finished:
        return StepResult(step, row, attempt, Rejected(attempt.reason))
    offered = step.setup.task.fields_for(row).get("tools")
    if not offered:
        return StepResult(
            step, row, attempt, Rejected("the model called a tool, but none was offered")
        )
    tools = read_tools(offered)
    calls = list(map(read_call, reply.tool_calls))
    written = replace(attempt, text="\n".join(map(call_text, calls)))
    each = yield from together([_scored_call(step, row, written, call, tools) for call in calls])
    return min(each, key=lambda one: (not isinstance(one.confidence, Rejected), one.rank[0]))


def _scored_call(
    step: PolicyStep, row: Row, reply: Incomplete, call: ToolCall, tools: Sequence[Tool]
) -> Job[StepResult]:
    """The reply, with the confidence of this one of its calls."""
    value: float | Missing | None
    if not step.calibrates_calls:
        value = yield from check_call(step.setup, row, call, tools)
    elif (value := unfit_call(call, tools)) is None:
        given = call_row(row, call, tools)
        one = yield from scored(step, given, (yield from attempt_row(given, step.setup)))
        return StepResult(step, row, reply, one.confidence, one.values, one)
    return StepResult(step, row, reply, value, {TOOL_CALL.name: value})


def routed_past(rule: Rule, chance: float | Missing) -> Incomplete | None:
    if isinstance(chance, Missing):
        return Incomplete(chance.reason, reply=chance)
    if chance >= rule.min_p_ik:
        return None
    return Incomplete(f"the model was not asked, as P(IK) is only {chance:.2f}")


def passed_on(rule: Rule, gain: float) -> Incomplete | None:
    if rule.skip_from_gain is None or gain < rule.skip_from_gain:
        return None
    return Incomplete(f"the model was not asked, as the next step's expected gain is {gain:.2f}")


def _first_attempt(step: PolicyStep, row: Row) -> Job[Attempt | Incomplete]:
    if step.router and step.rule.skip_from_gain is not None:
        gain = yield from step.router.gain(step.setup, step.probes, row)
        if skipped := passed_on(step.rule, gain):
            return skipped
    if step.rule.min_p_ik:
        chance = yield from p_ik(step.setup, step.probes, row)
        if skipped := routed_past(step.rule, chance):
            return skipped
    return (yield from attempt_row(row, step.setup))


def next_attempt(
    step: PolicyStep, last: StepResult, index: int
) -> Job[tuple[Row, Attempt | Incomplete]]:
    """A step keeps the passages of the one below and, unless it escalates, its model."""
    row = replace(last.row, answer=None, correct=None)
    if step.rule.action == "resample":
        return row, (yield from _best_sample(step, row, last, index))
    if step.search is not None:
        (found,) = yield [Blocking(partial(step.search, row.question))]
        if isinstance(found, Missing):
            return row, Incomplete(found.reason, reply=found)
        if not found.text:
            return row, Incomplete("the search found nothing")
        row = replace(row, context="\n\n".join(filter(None, [row.context, found.text])))
    return row, (yield from attempt_row(row, step.setup))


def _best_sample(
    step: PolicyStep, row: Row, last: StepResult, index: int
) -> Job[Attempt | Incomplete]:
    """The step below ranks the candidates. This step's scorer allows for the picking."""
    setup, count = step.setup, step.rule.samples
    first = index * _SEED_STRIDE + setup.task.seed * count
    requests = [setup.task.sample(row, first + i, states=True) for i in range(count)]
    replies = yield [Routed(setup.model, request) for request in requests]
    candidates: dict[object, Attempt | Incomplete] = {}
    for request, reply in zip(requests, replies, strict=True):
        attempt = attempt_from(row, setup, request, reply)
        candidates.setdefault(attempt.answer if isinstance(attempt, Attempt) else request, attempt)
    candidates.pop(last.answer, None)
    tries = yield from together([scored(last.step, row, one) for one in candidates.values()])
    return max([last, *tries], key=lambda one: one.rank).attempt
