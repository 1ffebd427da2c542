"""Prometheus metrics. No label takes its value from a client's text."""

import re
import time
from collections.abc import Collection

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ptrue.guard.result import Result

_ROUTES = {
    "/v1/chat/completions": "completions",
    "/v1/responses": "responses",
    "/v1/messages": "messages",
    "/v1/embeddings": "embeddings",
    "/v1/check": "check",
    "/v1/score": "score",
    "/v1/feedback": "feedback",
    "/v1/models": "models",
    "/v1/reviews": "reviews",
    "/review": "review_page",
    "/health": "health",
    "/metrics": "metrics",
}
_AZURE = re.compile(r"^/openai(?:/v1|/deployments/[^/]+)?")
_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300)
_ALARMS = ("risk", "drift", "model")


class Metrics:
    def __init__(self) -> None:
        own = self._registry = CollectorRegistry()
        self._requests = Counter(
            "ptrue_requests", "Requests answered.", ("route", "status"), registry=own
        )
        self._seconds = Histogram(
            "ptrue_request_seconds", "Time to begin.", ("route",), buckets=_SECONDS, registry=own
        )
        self._decisions = Counter("ptrue_decisions", "Decisions made.", ("decision",), registry=own)
        tenths = [tenth / 10 for tenth in range(1, 11)]
        self._confidence = Histogram(
            "ptrue_confidence", "Confidences given.", buckets=tenths, registry=own
        )
        self._unscored = Counter("ptrue_unscored", "Answers with no confidence.", registry=own)
        self._tokens = Counter("ptrue_tokens", "Tokens of all calls.", ("kind",), registry=own)
        self._price = Counter("ptrue_price", "The price of those tokens.", registry=own)
        self._queue = Gauge("ptrue_queue", "Requests in hand.", registry=own)
        self._backlog = Gauge("ptrue_review_backlog", "Answers awaiting review.", registry=own)
        self._alarm = Gauge("ptrue_alarm", "1 while an alarm is on.", ("kind",), registry=own)
        for decision in ("accept", "abstain", "review"):
            self._decisions.labels(decision)

    def request(self, path: str, status: int, seconds: float) -> None:
        path = _AZURE.sub("/v1", path)
        route = next((name for start, name in _ROUTES.items() if path.startswith(start)), "other")
        self._requests.labels(route, status).inc()
        self._seconds.labels(route).observe(seconds)

    def decided(self, result: Result) -> None:
        self._decisions.labels(result.decision).inc()
        if result.confidence is None:
            self._unscored.inc()
        else:
            self._confidence.observe(result.confidence)

    def spent(self, result: Result) -> None:
        self._tokens.labels("input").inc(result.cost.input_tokens or 0)
        self._tokens.labels("output").inc(result.cost.output_tokens or 0)
        self._price.inc(result.cost.price or 0)

    def page(self, queue: int, backlog: int, alarms: Collection[str]) -> bytes:
        self._queue.set(queue)
        self._backlog.set(backlog)
        for kind in _ALARMS:
            self._alarm.labels(kind).set(kind in alarms)
        return generate_latest(self._registry)


class Measured:
    """Counts and times every request, refused ones too."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began = time.perf_counter()

        async def watch(message: Message) -> None:
            if message["type"] == "http.response.start":
                path = scope["path"].removeprefix(scope.get("root_path", ""))
                self._metrics.request(path, message["status"], time.perf_counter() - began)
            await send(message)

        await self._app(scope, receive, watch)
