"""The gateway as an ASGI application."""

import asyncio
import os
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager

from fastapi import FastAPI

from ptrue.guard.guard import Guard
from ptrue.profiles.profile import StoredProfile
from ptrue.server.access import LoopbackOnly, SameOrigin
from ptrue.server.config import Config
from ptrue.server.description import describe
from ptrue.server.errors import shape_errors
from ptrue.server.gateway import Gateway
from ptrue.server.ledger.ledger import Ledger
from ptrue.server.limits import BodyLimit
from ptrue.server.metrics import Measured
from ptrue.server.review.routes import review_router
from ptrue.server.routes import add_model_routes, add_own_routes
from ptrue.server.routing import Plan
from ptrue.server.settings import (
    ABSTAIN_MESSAGE,
    AUDIT_RATE,
    MAX_QUEUE,
    RETENTION_DAYS,
    Gating,
    Mode,
    OnFail,
    Settings,
)
from ptrue.version import __version__

__all__ = ["create_app"]


def create_app(
    guard: Guard,
    *,
    db: str | os.PathLike[str],
    api_keys: Sequence[str] = (),
    review_key: str | None = None,
    allow_hosts: Sequence[str] = (),
    audit_rate: float = AUDIT_RATE,
    retention_days: float = RETENTION_DAYS,
    tool_threshold: float | None = None,
    max_queue: int = MAX_QUEUE,
    abstain_message: str = ABSTAIN_MESSAGE,
    mode: Mode = "hold",
    on_fail: OnFail | None = None,
    score_share: float = 1.0,
) -> FastAPI:
    """What `ptrue serve` runs, for a guard made in Python. The model starts with its lifespan.

    Without `api_keys` it answers on loopback alone. Without `review_key` it has no review page.

    A released reply is the upstream's own JSON, with these changes:

    - `ptrue`: The result, with `id` and `held`, and without any answer that the gate turned down.
      In a stream, read it from the last event that has it.
    - `id`: On chat completions it is the gateway's own, and also the header `x-request-id`. The
      other formats keep the upstream's. Feedback takes either.
    - `usage`: Under a profile from `calibrate`, the tokens of all calls, a judge's included. It is
      null if a server did not count them.
    - `reasoning_content`: Thinking that the upstream left inside the content. The content is always
      the text that was scored, and if ptrue had to cut it, `logprobs` is null.
    - Headers: `x-ptrue-decision`, and `x-ptrue-confidence` unless that is null. A stream that began
      before the decision has neither.

    A decision is committed to the ledger before the client is told it. A client that disconnects
    cancels its work, upstream calls included.
    """
    gating = Gating(
        mode=mode,
        on_fail=on_fail,
        score_share=score_share,
        tool_threshold=tool_threshold,
        abstain_message=abstain_message,
    )
    settings = Settings(
        db=os.fspath(db),
        api_keys=api_keys,
        review_key=review_key,
        allow_hosts=allow_hosts,
        audit_rate=audit_rate,
        retention_days=retention_days,
        max_queue=max_queue,
    )
    return build_app([Plan(guard, gating)], settings)


def build_app(plans: Sequence[Plan], settings: Settings, config: Config | None = None) -> FastAPI:
    """`config` is watched for new plans."""
    gateway = Gateway(plans, settings)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with aclosing(gateway):
            await gateway.start()
            watching = [gateway.watch_ledger(), *([config.watch(gateway.replan)] if config else ())]
            tasks = list(map(asyncio.ensure_future, watching))
            try:
                yield
            finally:
                for task in tasks:
                    task.cancel()

    def reviewed() -> dict[str, tuple[Ledger, StoredProfile | None]]:
        return {one.plan.name: (one.ledger, one.chat.profile) for one in gateway.routes.current}

    app = FastAPI(
        title="ptrue gateway",
        version=__version__,
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        # Its own spans would bury the answers' under health checks, and its logs quote requests.
        telemetry={"tracing": False, "logs": False},
    )
    app.state.gateway = gateway
    add_model_routes(app.router, gateway)
    add_own_routes(app.router, gateway)
    describe(app)
    if settings.review_key is not None:
        review = review_router(reviewed, settings.review_key)
        app.include_router(review, include_in_schema=False)

    # Each layer wraps those before it.
    shape_errors(app)
    app.add_middleware(BodyLimit)
    if not settings.api_keys:
        app.add_middleware(LoopbackOnly)
    app.add_middleware(SameOrigin, hosts=settings.allow_hosts)
    app.add_middleware(Measured, metrics=gateway.metrics)
    return app
