"""The routes that clients call.

Bodies are read here and not by FastAPI, so that the key is checked first and the limits hold.
"""

import re
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST

from ptrue.data.cells import show
from ptrue.data.messages import to_row
from ptrue.errors import InputError
from ptrue.models.protocol import ANY_MODEL
from ptrue.models.remote.streams import Json
from ptrue.server.access import Keys
from ptrue.server.apis.api import Api, encoded, new_id
from ptrue.server.apis.bodies import CheckRequest, FeedbackRequest, ScoreRequest, checked
from ptrue.server.apis.completions import CHAT
from ptrue.server.apis.messages import MESSAGES
from ptrue.server.apis.responses import RESPONSES
from ptrue.server.asking import Asked, Origin
from ptrue.server.delivery import Delivery, headers
from ptrue.server.description import keyed
from ptrue.server.errors import Refusal
from ptrue.server.gateway import Gateway
from ptrue.server.limits import SMALL_BODY, aside, read_json
from ptrue.server.outlet import Outlet, Queued
from ptrue.server.passing import PASSED, pass_on

_Handler = Callable[[Request], Awaitable[Response]]
_SENT_ON = ("anthropic-version", "anthropic-beta", "openai-beta", "traceparent", "tracestate")
_AZURE = ("/openai/deployments/{deployment}", "/openai/v1", "/openai")
_DESCRIPTIONS: dict[Api, tuple[str, str]] = {
    CHAT: (
        "complete_a_chat",
        "OpenAI's chat completion, with an added ptrue object.\n\n"
        "The headers x-ptrue-decision and x-ptrue-confidence repeat the verdict, unless text was "
        "sent before it. An answer that is held is replaced by a notice.",
    ),
    RESPONSES: ("create_a_response", "OpenAI's Responses API, with an added ptrue object."),
    MESSAGES: ("create_a_message", "Anthropic's Messages API, with an added ptrue object."),
}


def add_model_routes(router: APIRouter, gateway: Gateway) -> None:
    keys, routes, started = Keys(gateway.settings.api_keys), gateway.routes, int(time.time())

    async def deliver(asked: Asked, given: Json | None, outlet: Outlet) -> None:
        async with routes.using(asked.model) as route:
            if given is not None and not route.chat.setup.observing:
                raise InputError(
                    "Only an observer judges another model's completion. Serve the profile "
                    "grounded or tools, or one that was certified from them."
                )
            await gateway.require_ready()
            await Delivery(gateway, route, asked, outlet, given).run()

    async def answer(api: Api, request: Request) -> Response:
        keys.admit(request.headers)
        body, origin = await request.body(), _origin(request, api.route)
        asked = await aside(lambda: Asked(api, read_json(body), body, origin), _is_large(body))
        return Queued(gateway.queue, partial(deliver, asked, None), api)

    async def passed(route: str, request: Request) -> Response:
        keys.admit(request.headers)
        body = await request.body() if request.method == "POST" else None
        origin = _origin(request, route, "content-type")
        return Queued(gateway.queue, partial(pass_on, routes, route, body, origin))

    def add(route: str, handle: _Handler, name: str, description: str, **more: Any) -> None:
        async def endpoint(request: Request) -> Response:
            return await handle(request)

        router.post(f"/v1{route}", name=name, description=description, **more)(endpoint)
        for start in _AZURE:
            router.post(start + route, include_in_schema=False)(endpoint)

    for api, (name, about) in _DESCRIPTIONS.items():
        add(api.route, partial(answer, api), name, about, openapi_extra=keyed(api.body))
    for route in PASSED:
        about = "Passed to the model's server, and not judged."
        add(route, partial(passed, route), "pass_on", about, openapi_extra=keyed())

    @router.post("/v1/check", openapi_extra=keyed(CheckRequest))
    async def check_a_completion(request: Request) -> Response:
        """For a proxy of your own. The reply is the completion as this gateway would release it."""
        keys.admit(request.headers)
        body, origin = await request.body(), _origin(request, "/check")

        def read() -> tuple[Asked, Json]:
            checked(CheckRequest, content := read_json(body))
            asked = Asked(CHAT, content["request"] | {"stream": False}, body, origin)
            return asked, content["completion"]

        return Queued(gateway.queue, partial(deliver, *await aside(read, _is_large(body))), CHAT)

    def card(name: str) -> Json:
        return {"id": name, "object": "model", "created": started, "owned_by": "ptrue"}

    def is_open() -> bool:
        """Whether one upstream's models are all that there is."""
        first, *others = routes.current
        return not others and first.relays and first.takes(None)

    @router.get("/v1/models", openapi_extra=keyed())
    async def list_models(request: Request) -> Response:
        """The models that the routes name, or else those of the one upstream."""
        if is_open():
            return await passed("/models", request)
        keys.admit(request.headers)
        named = [
            route.chat.promise.model if "*" in name else name
            for route in routes.current
            for name in route.plan.models
        ]
        cards = [card(name) for name in dict.fromkeys(named) if name != ANY_MODEL.name]
        return _json({"object": "list", "data": cards})

    @router.get("/v1/models/{id:path}", openapi_extra=keyed())
    async def describe_a_model(id: str, request: Request) -> Response:
        """The model that answers to this name."""
        keys.admit(request.headers)
        route = routes.find(id)
        return _json(card(id if route.relays else route.chat.promise.model))


def add_own_routes(router: APIRouter, gateway: Gateway) -> None:
    ledger, keys = gateway.ledger, Keys(gateway.settings.api_keys)

    async def read(request: Request, kind: Any) -> tuple[Any, Any]:
        keys.admit(request.headers)
        body = await request.body()
        content = await aside(lambda: read_json(body), _is_large(body))
        return await aside(lambda: checked(kind, content), _is_large(body)), content

    @router.post("/v1/score", openapi_extra=keyed(ScoreRequest))
    async def score_an_answer(request: Request) -> Response:
        """Judge an answer as it is. The reply is a ptrue object."""
        asked, content = await read(request, ScoreRequest)
        question = content["messages"] if asked.question is None else asked.question

        async def work(outlet: Outlet) -> None:
            async with gateway.routes.using(asked.model) as route:
                await gateway.require_ready()
                row = await aside(
                    lambda: to_row(question, asked.context, asked.answer, group=asked.group)
                )
                exchange = await route.chat.score(row, asked.support)
                await gateway.record(route, id := new_id("score-"), exchange)
            outlet.headers |= headers(id, exchange)
            await outlet.whole(exchange.public(id))

        return Queued(gateway.queue, work)

    @router.post("/v1/feedback", openapi_extra=keyed(FeedbackRequest))
    async def give_feedback(request: Request) -> Response:
        """Say whether an answer was right. Repeats count once."""
        given, _ = await read(request, FeedbackRequest)
        if not await gateway.in_ledger(ledger.feedback, given.id, given.correct, given.comment):
            raise _unknown(given.id)
        return _json({"id": given.id, "recorded": True})

    @router.get("/v1/reviews/{id}", openapi_extra=keyed())
    async def collect_a_review(id: str, request: Request) -> Response:
        """The status of an answer's review, with the answer once a person has passed it."""
        keys.admit(request.headers)
        found = await gateway.in_ledger(ledger.verdict, id)
        if found is None:
            raise _unknown(id)
        return _json({"id": id} | found, {"cache-control": "no-store"})

    @router.get("/health")
    async def health() -> Response:
        """The kinds of alarm that are on. An alarm leaves the HTTP status at 200."""
        alarms = await gateway.alarms()
        return _json({"status": "alarm" if alarms else "ok", "alarms": alarms})

    @router.get("/health/live")
    async def live() -> Response:
        """Whether the process answers at all. If not, restart it."""
        return _json({"status": "ok"})

    @router.get("/health/ready")
    async def ready() -> Response:
        """Whether a decision could be recorded now. If not, the status is 503."""
        try:
            await gateway.require_ready(afresh=True)
        except Refusal:
            message = "The gateway cannot write to its database. Its log has the cause."
            raise Refusal(503, "not_ready", message) from None
        return _json({"status": "ok"})

    @router.get("/metrics", openapi_extra=keyed(), response_class=_Metrics)
    async def metrics(request: Request) -> Response:
        """Prometheus metrics."""
        keys.admit(request.headers)
        backlog, alarms = await gateway.in_ledger(ledger.waiting), await gateway.alarms()
        return _Metrics(gateway.metrics.page(len(gateway.queue), backlog, alarms))


class _Metrics(Response):
    media_type = CONTENT_TYPE_LATEST


def _origin(request: Request, route: str, *more: str) -> Origin:
    path = request.scope["path"].removeprefix(request.scope.get("root_path", ""))
    if not re.fullmatch(r"\w[\w.:@-]*", request.path_params.get("deployment", "none")):
        raise InputError("That is no deployment's name. Use letters, digits, dots and hyphens.")
    azure = path.removeprefix("/openai").removesuffix(route) if path.startswith("/openai") else None
    sent = {name: request.headers.get(name, "") for name in (*_SENT_ON, *more)}
    sent = {name: value for name, value in sent.items() if value and value.isascii()}
    query = {k: v for k, v in request.query_params.items() if k in ("api-version", "beta")}
    return Origin(sent, query, azure)


def _is_large(body: bytes) -> bool:
    return len(body) > SMALL_BODY


def _json(content: Any, headers: dict[str, str] | None = None) -> Response:
    return Response(encoded(content), headers=headers, media_type="application/json")


def _unknown(id: str) -> Refusal:
    message = f"No answer has the id {show(id)}. Use the id of a completion or a score."
    return Refusal(404, "unknown_id", message, param="id")
