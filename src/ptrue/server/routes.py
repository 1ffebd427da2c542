"""The routes that clients call.

Bodies are read here and not by FastAPI, so that the key is checked first and the limits hold.
"""

import time
from functools import partial
from typing import Any

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST

from ptrue.data.cells import show
from ptrue.server.access import Keys
from ptrue.server.apis.bodies import (
    CompletionRequest,
    FeedbackRequest,
    GateOptions,
    ScoreRequest,
    checked,
    passed_on,
)
from ptrue.server.apis.completions import completion, encoded, events, headers, new_id, verdict
from ptrue.server.description import keyed
from ptrue.server.errors import Refusal
from ptrue.server.gateway import Gateway
from ptrue.server.limits import read_json


def add_routes(router: APIRouter, gateway: Gateway) -> None:
    chat, ledger, keys = gateway.chat, gateway.ledger, Keys(gateway.settings.api_keys)
    started = int(time.time())

    def admit(request: Request) -> None:
        keys.check(request.headers.get("authorization"))

    async def read(request: Request) -> Any:
        admit(request)
        return read_json(await request.body())

    def card(name: str) -> dict[str, Any]:
        return {"id": name, "object": "model", "created": started, "owned_by": "ptrue"}

    @router.post("/v1/chat/completions", openapi_extra=keyed(CompletionRequest))
    async def complete_a_chat(request: Request) -> Response:
        """OpenAI's chat completion, with an added ptrue object.

        The headers x-ptrue-decision and x-ptrue-confidence repeat the verdict. An answer that is
        held is replaced by a notice.
        """
        content = await read(request)
        asked = checked(CompletionRequest, content)
        options = asked.ptrue or GateOptions()
        work = partial(
            chat.complete,
            content["messages"],
            passed_on(content),
            context=options.context,
            group=options.group,
            per_field=options.fields,
            model=asked.model,
        )
        exchange = await gateway.exchange(id := new_id("chatcmpl"), work, request)
        notice = gateway.settings.abstain_message
        reply = completion(id, exchange, asked, chat.promise.model, notice)
        if not asked.stream:
            return _json(reply, headers(id, exchange))
        usage = bool(asked.stream_options and asked.stream_options.include_usage)
        uncached = headers(id, exchange) | {"cache-control": "no-cache"}
        return Response(events(reply, usage), headers=uncached, media_type="text/event-stream")

    @router.post("/v1/score", openapi_extra=keyed(ScoreRequest))
    async def score_an_answer(request: Request) -> Response:
        """Judge an answer as it is. The reply is a ptrue object."""
        content = await read(request)
        asked = checked(ScoreRequest, content)
        work = partial(
            chat.score,
            content["messages"] if asked.question is None else asked.question,
            asked.answer,
            context=asked.context,
            group=asked.group,
            support=asked.support,
        )
        exchange = await gateway.exchange(id := new_id("score"), work, request)
        return _json(verdict(id, exchange), headers(id, exchange))

    @router.post("/v1/feedback", openapi_extra=keyed(FeedbackRequest))
    async def give_feedback(request: Request) -> Response:
        """Say whether an answer was right. Repeats count once."""
        given = checked(FeedbackRequest, await read(request))
        if not await gateway.in_ledger(ledger.feedback, given.id, given.correct, given.comment):
            raise _unknown(given.id)
        return _json({"id": given.id, "recorded": True})

    @router.get("/v1/reviews/{id}", openapi_extra=keyed())
    async def collect_a_review(id: str, request: Request) -> Response:
        """The status of an answer's review, with the answer once a person has passed it."""
        admit(request)
        found = await gateway.in_ledger(ledger.verdict, id)
        if found is None:
            raise _unknown(id)
        return _json({"id": id} | found, {"cache-control": "no-store"})

    @router.get("/v1/models", openapi_extra=keyed())
    async def list_models(request: Request) -> Response:
        """The one model that answers every request."""
        admit(request)
        return _json({"object": "list", "data": [card(chat.promise.model)]})

    @router.get("/v1/models/{id:path}", openapi_extra=keyed())
    async def describe_a_model(id: str, request: Request) -> Response:
        """Any name stands for the gateway's model."""
        admit(request)
        return _json(card(chat.promise.model))

    @router.get("/health")
    async def health() -> Response:
        """The kinds of alarm that are on. An alarm leaves the HTTP status at 200."""
        alarms = await gateway.alarms()
        return _json({"status": "alarm" if alarms else "ok", "alarms": alarms})

    @router.get("/metrics", openapi_extra=keyed(), response_class=_Metrics)
    async def metrics(request: Request) -> Response:
        """Prometheus metrics."""
        admit(request)
        backlog, alarms = await gateway.in_ledger(ledger.waiting), await gateway.alarms()
        return _Metrics(gateway.metrics.page(len(gateway.queue), backlog, alarms))


class _Metrics(Response):
    media_type = CONTENT_TYPE_LATEST


def _json(content: Any, headers: dict[str, str] | None = None) -> Response:
    return Response(encoded(content), headers=headers, media_type="application/json")


def _unknown(id: str) -> Refusal:
    message = f"No answer has the id {show(id)}. Use the id of a completion or a score."
    return Refusal(404, "unknown_id", message, param="id")
