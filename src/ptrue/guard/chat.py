"""A guard as the gateway uses it: one chat request in, one gated reply out."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ptrue.data.json_fields import json_fields
from ptrue.data.messages import Question, to_row, with_context
from ptrue.data.records import Row
from ptrue.data.tools import read_tools
from ptrue.errors import InputError
from ptrue.guard import judging
from ptrue.guard.gate import Gate, Outcome
from ptrue.guard.guard import Guard
from ptrue.guard.result import Result
from ptrue.guard.tasks import check_fit
from ptrue.models.jobs import Cost
from ptrue.models.protocol import Inspect, Job, Missing, Model, Reading, Routed, is_served
from ptrue.signals.signal import Attempt


@dataclass(frozen=True)
class Promise:
    """What a guard stands for, and so what a monitor holds it to."""

    key: str
    """Changes whenever the profile, the threshold or the ladder does."""
    model: str
    risk: float | None
    """None unless a certified threshold is in force."""
    threshold: float | None
    confidences: tuple[float, ...]
    """Of the profile's certifying rows."""
    served_as: str | None


@dataclass(frozen=True)
class Exchange:
    row: Row
    result: Result
    reading: Reading | None
    """The reply that the answer came from."""
    failure: Missing | None
    """Set if no answer could be had at all."""
    held: bool
    """Whether the reply must be kept from the client."""
    served_as: str | None
    fields: Mapping[str, Any] = field(default_factory=dict)
    """What a request for each field's confidence adds to the result."""

    def public(self) -> dict[str, Any]:
        """The result for the client, with no text that the gate turned down."""
        shown = self.result.to_dict() | dict(self.fields)
        del shown["thinking"]
        for step in shown["trail"]:
            del step["answer"]
        if self.held:
            shown["answer"] = None
        return shown


class Chat:
    """Its calls run concurrently, and stop their work when their task is cancelled."""

    def __init__(self, guard: Guard, *, tool_threshold: float | None = None) -> None:
        gate, task = guard._gate, guard._chat_task
        rungs = tuple(
            replace(rung, setup=replace(rung.setup, task=task))
            if rung.setup.task == gate.setup.task
            else rung
            for rung in gate.rungs
        )
        self._gate = replace(gate, rungs=rungs, tool_threshold=tool_threshold)
        self._dispatcher = guard._dispatcher
        self.promise = _promise(self._gate)

    async def start(self) -> None:
        """Load local weights now, so that the first client does not wait for them."""

        def wake(model: Model) -> Job[None]:
            yield [Routed(model, Inspect("Hello"))]

        for model in self._gate.models:
            if not is_served(model):
                await self._dispatcher.run(wake(model))

    async def close(self) -> None:
        for model in self._gate.models:
            if is_served(model):
                await model.aclose()

    async def complete(
        self,
        messages: Question,
        fields: Mapping[str, Any],
        *,
        context: str | None = None,
        group: str | None = None,
        per_field: bool = False,
    ) -> Exchange:
        if fields.get("functions"):
            raise InputError("The field 'functions' cannot be guarded. Send them as 'tools'.")
        if fields.get("tools"):
            read_tools(fields["tools"])
        sent = {name: value for name, value in fields.items() if value is not None}
        if sent.get("logprobs") is False:  # The signals need them. The client is not shown them.
            del sent["logprobs"]
        row = replace(to_row(messages, context, group=group), fields=json.dumps(sent))
        check_fit(self._gate.setup, [row])
        outcome = await self._dispatcher.run(self._gate.run(row))
        exchange = _exchange(outcome)
        if per_field and not outcome.held and isinstance(outcome.final.attempt, Attempt):
            return await self._with_fields(exchange)
        return exchange

    async def score(
        self,
        question: Question,
        answer: str,
        *,
        context: str | None = None,
        group: str | None = None,
        support: bool = False,
    ) -> Exchange:
        row = to_row(question, context, answer, group=group)
        if support:
            result = await self._dispatcher.run(judging.support(self._gate, with_context(row)))
        else:
            check_fit(self._gate.setup, [row])
            result = await self._dispatcher.run(self._gate.decide(row))
        return Exchange(row, result, None, None, held=False, served_as=None)

    async def _with_fields(self, exchange: Exchange) -> Exchange:
        """An answer that is not JSON has no fields. That is the model's doing, and no error."""
        row = replace(exchange.row, answer=exchange.result.answer)
        try:
            job = judging.fields(self._gate, row, json_fields(exchange.result.answer))
        except InputError as error:
            return replace(exchange, fields={"fields": None, "fields_reason": str(error)})
        found = await self._dispatcher.run(job)
        cost = exchange.result.cost + next((one.cost for one in found.values()), Cost())
        shown = {"fields": {path: one.confidence for path, one in found.items()}}
        return replace(exchange, result=replace(exchange.result, cost=cost), fields=shown)


def _exchange(outcome: Outcome) -> Exchange:
    reply, first = outcome.final.reply, outcome.tries[0].reply
    reading = reply if isinstance(reply, Reading) else None
    return Exchange(
        row=outcome.final.row,
        result=outcome.result,
        reading=reading,
        failure=reply if isinstance(reply, Missing) else None,
        held=outcome.held or reading is None,
        served_as=first.served_as if isinstance(first, Reading) else None,
    )


def _promise(gate: Gate) -> Promise:
    profile, model = gate.profile, gate.setup.model
    thresholds = [profile.threshold, *profile._terms.group_thresholds.values()] if profile else []
    certified = gate.manual_threshold is None and any(one is not None for one in thresholds)
    steps = [
        (replace(rung.rule, documents=None), rung.setup.model.name, rung.setup.judge.name)
        for rung in gate.rungs
    ]
    scoring = [(rung.scorer, rung.setup.task) for rung in gate.rungs]
    return Promise(
        key=hashlib.sha256(repr((steps, scoring, gate.threshold, thresholds)).encode()).hexdigest()[
            :16
        ],
        model=model.name,
        risk=profile._terms.risk if profile and certified and not gate.departures else None,
        threshold=gate.threshold,
        confidences=profile._findings.confidence if profile else (),
        served_as=model.identity.revision if profile and is_served(model) else None,
    )
