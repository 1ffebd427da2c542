"""A guard as the gateway uses it: a conversation and its reply in, one verdict out."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar, cast

from ptrue.data.json_fields import json_fields
from ptrue.data.keys import digest, spelled_digest
from ptrue.data.messages import with_context
from ptrue.data.records import Row
from ptrue.errors import InputError
from ptrue.guard import checks, scope
from ptrue.guard.gate import Gate, Outcome
from ptrue.guard.guard import Guard, engine_of
from ptrue.guard.scope import Caveat
from ptrue.models.jobs import Cost, cost_of, exchanged
from ptrue.models.protocol import (
    Call,
    Failed,
    Inspect,
    Job,
    Missing,
    Model,
    ModelOutput,
    Reply,
    Routed,
    is_served,
)
from ptrue.observer.grounding import FLAGGED_BELOW, Follower
from ptrue.observer.statements import is_small_talk
from ptrue.policy.run import StepResult
from ptrue.server.desk import question_for
from ptrue.server.exchange import Exchange, Promise
from ptrue.server.limits import ASIDE, SMALL_BODY, Scoring, aside
from ptrue.server.sentences import Release
from ptrue.server.settings import Gating, OnFail
from ptrue.signals.measuring import attempt_from
from ptrue.signals.observed import as_seen
from ptrue.signals.signal import Attempt
from ptrue.signals.task_options import check_fit

T = TypeVar("T")


class Chat:
    """Its calls run concurrently, and stop their work when their task is cancelled."""

    def __init__(
        self, guard: Guard, gating: Gating, scoring: Scoring | None = None, route: str = ""
    ) -> None:
        engine = engine_of(guard)
        gate, task = engine.gate, engine.chat_task
        gate.require_scorer()
        steps = tuple(
            replace(step, setup=replace(step.setup, task=task))
            if step.setup.task == gate.setup.task
            else step
            for step in gate.steps
        )
        self._gate = replace(gate, steps=steps, tool_threshold=gating.tool_threshold)
        self._arrivals, self._scoring = engine.arrivals, scoring or Scoring()
        self.setup, self.profile, self._flags = (
            self._gate.setup,
            gate.profile,
            gating.mode == "flag",
        )
        self.release = _release(self._gate, gating)
        self._checked = replace(self._gate, release=str(self.release) if self.release else None)
        self.promise = _promise(self._checked, route)

    async def start(self) -> None:
        """Load local weights now, so that the first client does not wait for them."""

        def wake(model: Model) -> Job[None]:
            yield [Routed(model, Inspect("Hello"))]

        for model in self._gate.models:
            if not is_served(model) and model.operations:
                await self._arrivals.run(wake(model))

    async def close(self) -> None:
        for model in self._gate.models:
            if is_served(model):
                await model.aclose()

    async def generate(self, row: Row) -> Reply:
        """The answer of the guard's own model, not yet judged."""

        def ask() -> Job[Reply]:
            return (yield [self._call(row)])[0]

        return await self._run(ask(), row)

    async def judge(
        self,
        row: Row,
        reading: ModelOutput | None = None,
        caveats: Sequence[Caveat] = (),
        follower: Follower | None = None,
    ) -> Exchange:
        """With no `reading`, the guard asks for one. `follower` has checked its sentences."""
        gate = self._checked if follower else self._gate

        def job() -> Job[Exchange]:
            known: dict[Call, Reply] = dict(follower.replies) if follower else {}
            if reading:
                known[self._call(row)] = reading
            outcome, _ = yield from exchanged(gate.run(row, caveats=caveats), known)
            return replace(_exchange(outcome, gate), release=gate.release or "")

        found = await self.observe(job(), row)
        if isinstance(found, Missing):
            assert reading
            return await self.unscored(row, reading, found)
        return self._served(found)

    async def observe(self, job: Job[T], row: Row) -> T | Missing:
        if not self.setup.observing:
            return await self._run(job, row)
        return await self._scoring.run(lambda: self._run(job, row), hurried=self._flags)

    async def unscored(self, row: Row, reading: ModelOutput, cause: Missing) -> Exchange:
        def made() -> Exchange:
            gate, call = self._gate, self._call(row)
            attempt = attempt_from(row, self.setup, call.request, reading)
            step = StepResult(gate.steps[0], row, attempt, cause)
            result = gate.result(row, step.answer, cause, {}, (), gate.threshold)
            outcome = Outcome(result, [step], step, gate.threshold is not None)
            exchange = _exchange(outcome, gate)
            return replace(exchange, result=replace(result, cost=cost_of({call: reading})))

        return self._served(await aside(made, _is_heavy(row)))

    def follower(self, row: Row) -> Follower:
        assert self.setup.observer
        return Follower(self.setup.observer, as_seen(row, self.setup.task))

    async def score(self, row: Row, support: bool = False) -> Exchange:
        def job() -> Job[Any]:
            if support:
                return (yield from checks.support(self._gate, with_context(row)))
            return (yield from self._gate.decide(row))

        await aside(lambda: with_context(row) if support else check_fit(self.setup, [row]))
        if isinstance(result := await self.observe(job(), row), Missing):
            result = self._gate.result(row, row.answer or "", result, {}, (), self._gate.threshold)
        return Exchange(row, result, None, None, held=False, served_as=None)

    async def with_fields(self, exchange: Exchange) -> Exchange:
        """An answer that is not JSON has no fields. That is the model's doing, and no error."""
        if exchange.held or not (exchange.steps and isinstance(exchange.steps[1].attempt, Attempt)):
            return exchange
        row = replace(exchange.row, answer=exchange.result.answer)
        try:
            job = checks.fields(self._gate, row, json_fields(exchange.result.answer))
            found = await self._run(job, row)
        except InputError as error:
            return replace(exchange, fields={"fields": None, "fields_reason": str(error)})
        cost = exchange.result.cost + next((one.cost for one in found.values()), Cost())
        shown = {"fields": {path: one.confidence for path, one in found.items()}}
        return replace(exchange, result=replace(exchange.result, cost=cost), fields=shown)

    def turned_down(self, exchange: Exchange) -> Exchange:
        return replace(exchange, result=replace(exchange.result, decision=self._gate.ending))

    def _call(self, row: Row) -> Routed:
        return Routed(self.setup.model, self.setup.task.request(row))

    async def _run(self, job: Job[T], row: Row) -> T:
        long = self.setup.observer or self.setup.task.fields or _is_heavy(row)
        return await self._arrivals.run(job, ASIDE if long else None)

    def _served(self, exchange: Exchange) -> Exchange:
        spec = self._gate.spec
        pinned = spec and len(spec.authors) == 1 and "model_changed" not in exchange.result.caveats
        if self.setup.observing and not pinned:  # Its clients may choose any model.
            exchange = replace(exchange, served_as=None)
        if not self._flags or exchange.failure:
            return exchange
        assert exchange.steps
        cause = exchange.steps[1].confidence
        if type(cause) in (Missing, Failed):  # The other kinds say something of the answer.
            exchange = replace(exchange, result=replace(exchange.result, decision="unscored"))
        return replace(exchange, held=False)


def _is_heavy(row: Row) -> bool:
    if row.field("tools") or len(row.messages) > 100:
        return True
    return len(row.context or "") + sum(len(turn.content) for turn in row.messages) > SMALL_BODY


def _exchange(outcome: Outcome, gate: Gate) -> Exchange:
    first, final, result = outcome.tries[0], outcome.final, outcome.result
    reading = final.reply if isinstance(final.reply, ModelOutput) else None
    held = outcome.held or reading is None
    if held and isinstance(final.attempt, Attempt) and _is_chat(final.row, final.answer):
        standing = scope.standing([*outcome.caveats, scope.SMALL_TALK], gate.spec)
        held, result = False, replace(result, decision="accept", **standing)
    return Exchange(
        row=final.row,
        result=result,
        reading=reading,
        failure=final.reply if isinstance(final.reply, Missing) else None,
        held=held,
        served_as=first.reply.served_as if isinstance(first.reply, ModelOutput) else None,
        steps=(first, final),
    )


def _is_chat(row: Row, answer: str) -> bool:
    """A reply to "thanks!" that states nothing cannot be wrong, whatever a judge makes of it."""
    return row.messages[-1].role == "user" and is_small_talk(row.question) and is_small_talk(answer)


def _release(gate: Gate, gating: Gating) -> Release | None:
    if gating.mode == "flag" and (gate.steps[1:] or gate.steps[0].rule.routes):
        raise InputError(
            "The mode flag changes no answer, and this policy would replace some. Use the mode "
            "hold, or a profile without a policy."
        )
    if gating.mode != "checked":
        return None
    if not gate.setup.observing:
        raise InputError(
            "The mode checked needs an observer, which judges single sentences. Use the profile "
            "grounded, or one that was certified from it."
        )
    on_fail, _, bar = ((gate.spec and gate.spec.release) or f"drop@{FLAGGED_BELOW}").partition("@")
    by_hand = gate.manual_threshold
    return Release(
        gating.on_fail or cast(OnFail, on_fail), float(bar if by_hand is None else by_hand)
    )


def _promise(gate: Gate, route: str) -> Promise:
    profile, model = gate.profile, gate.setup.model
    thresholds = (
        [profile.spec.threshold, *profile.spec.group_thresholds.values()] if profile else []
    )
    certified = gate.manual_threshold is None and any(one is not None for one in thresholds)
    if profile and (
        profile.spec.population == "training_data" or profile.spec.release != gate.release
    ):
        profile, certified = None, False  # Its rows say nothing of this traffic.
    steps = [
        (replace(step.rule, documents=None), step.setup.model.name, step.setup.judge.name)
        for step in gate.steps
    ]
    scoring = [(step.scorer, step.setup.task) for step in gate.steps]
    terms: tuple[object, ...] = (steps, scoring, gate.threshold, thresholds)
    if observer := gate.setup.observer:
        terms += (observer.reader.identity.fingerprint,)
    if profile and profile.stats.inquiry:  # A new risk may come with the same threshold.
        terms += (profile.spec.risk,)
    if route or gate.release:
        terms += (route, gate.release or "")
    own_server = is_served(model) and not gate.setup.observing
    return Promise(
        key=digest(terms).hex()[:16],
        model=model.name,
        risk=profile.spec.risk if profile and certified and not gate.departures else None,
        threshold=gate.threshold,
        confidences=profile.stats.baseline if profile else (),
        served_as=model.identity.revision if profile and own_server else None,
        first_key=spelled_digest(terms)[:16],
        scorer=gate.profile.scorer_key if gate.profile else "",
        question=question_for(gate.setup.observing),
        route=route,
    )
