"""A guard as the gateway uses it: one chat request in, one gated reply out."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ptrue.data.json_fields import json_fields
from ptrue.data.keys import digest, spelled_digest
from ptrue.data.messages import Context, Question, to_row, with_context
from ptrue.data.records import Fields
from ptrue.data.tools import read_tools
from ptrue.errors import InputError
from ptrue.guard import checks
from ptrue.guard.gate import Gate, Outcome
from ptrue.guard.guard import Guard, engine_of
from ptrue.models.jobs import Cost
from ptrue.models.protocol import (
    ANY_MODEL,
    Inspect,
    Job,
    Missing,
    Model,
    ModelOutput,
    Routed,
    is_served,
)
from ptrue.server.desk import question_for
from ptrue.server.exchange import Exchange, Promise
from ptrue.signals.signal import Attempt
from ptrue.signals.task_options import check_fit


class Chat:
    """Its calls run concurrently, and stop their work when their task is cancelled."""

    def __init__(self, guard: Guard, *, tool_threshold: float | None = None) -> None:
        engine = engine_of(guard)
        gate, task = engine.gate, engine.chat_task
        gate.require_scorer()
        steps = tuple(
            replace(step, setup=replace(step.setup, task=task))
            if step.setup.task == gate.setup.task
            else step
            for step in gate.steps
        )
        self._gate = replace(gate, steps=steps, tool_threshold=tool_threshold)
        self._run = engine.arrivals.run
        self.promise, self.profile = _promise(self._gate), gate.profile

    async def start(self) -> None:
        """Load local weights now, so that the first client does not wait for them."""

        def wake(model: Model) -> Job[None]:
            yield [Routed(model, Inspect("Hello"))]

        for model in self._gate.models:
            if not is_served(model) and model.operations:
                await self._run(wake(model))

    async def close(self) -> None:
        for model in self._gate.models:
            if is_served(model):
                await model.aclose()

    async def complete(
        self,
        messages: Question,
        fields: Mapping[str, Any],
        *,
        context: Context | None = None,
        group: str | None = None,
        per_field: bool = False,
        model: str | None = None,
    ) -> Exchange:
        if fields.get("functions"):
            raise InputError("The field 'functions' cannot be guarded. Send them as 'tools'.")
        if fields.get("tools"):
            read_tools(fields["tools"])
        sent = {name: value for name, value in fields.items() if value is not None}
        setup = self._gate.setup
        if setup.observing and is_served(setup.model):  # The request goes on as it came.
            if not (model := model if setup.model.name == ANY_MODEL.name else setup.model.name):
                raise InputError("The request names no model, and the gateway has none. Add one.")
            sent = {**fields, "model": model, "messages": messages}
        elif sent.get("logprobs") is False:  # The signals need them. The client is not shown them.
            del sent["logprobs"]
        row = replace(to_row(messages, context, group=group), fields=Fields(sent))
        check_fit(self._gate.setup, [row])
        outcome = await self._run(self._gate.run(row))
        exchange = _exchange(outcome)
        if per_field and not outcome.held and isinstance(outcome.final.attempt, Attempt):
            return await self._with_fields(exchange)
        return exchange

    async def score(
        self,
        question: Question,
        answer: str,
        *,
        context: Context | None = None,
        group: str | None = None,
        support: bool = False,
    ) -> Exchange:
        row = to_row(question, context, answer, group=group)
        if support:
            result = await self._run(checks.support(self._gate, with_context(row)))
        else:
            check_fit(self._gate.setup, [row])
            result = await self._run(self._gate.decide(row))
        return Exchange(row, result, None, None, held=False, served_as=None)

    async def _with_fields(self, exchange: Exchange) -> Exchange:
        """An answer that is not JSON has no fields. That is the model's doing, and no error."""
        row = replace(exchange.row, answer=exchange.result.answer)
        try:
            job = checks.fields(self._gate, row, json_fields(exchange.result.answer))
        except InputError as error:
            return replace(exchange, fields={"fields": None, "fields_reason": str(error)})
        found = await self._run(job)
        cost = exchange.result.cost + next((one.cost for one in found.values()), Cost())
        shown = {"fields": {path: one.confidence for path, one in found.items()}}
        return replace(exchange, result=replace(exchange.result, cost=cost), fields=shown)


def _exchange(outcome: Outcome) -> Exchange:
    first, final = outcome.tries[0], outcome.final
    reading = final.reply if isinstance(final.reply, ModelOutput) else None
    return Exchange(
        row=final.row,
        result=outcome.result,
        reading=reading,
        failure=final.reply if isinstance(final.reply, Missing) else None,
        held=outcome.held or reading is None,
        served_as=first.reply.served_as if isinstance(first.reply, ModelOutput) else None,
        steps=(first, final),
    )


def _promise(gate: Gate) -> Promise:
    profile, model = gate.profile, gate.setup.model
    thresholds = (
        [profile.spec.threshold, *profile.spec.group_thresholds.values()] if profile else []
    )
    certified = gate.manual_threshold is None and any(one is not None for one in thresholds)
    if profile and profile.spec.population == "training_data":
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
    return Promise(
        key=digest(terms).hex()[:16],
        model=model.name,
        risk=profile.spec.risk if profile and certified and not gate.departures else None,
        threshold=gate.threshold,
        confidences=profile.stats.baseline if profile else (),
        served_as=model.identity.revision if profile and is_served(model) else None,
        first_key=spelled_digest(terms)[:16],
        scorer=gate.profile.scorer_key if gate.profile else "",
        question=question_for(gate.setup.observing),
    )
