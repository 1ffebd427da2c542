"""The gateway as an ASGI application."""

import os
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager
from pathlib import Path

from fastapi import FastAPI

from ptrue.guard.guard import Guard
from ptrue.server.access import LoopbackOnly, SameOrigin
from ptrue.server.chat import Chat
from ptrue.server.description import describe
from ptrue.server.errors import shape_errors
from ptrue.server.gateway import Gateway
from ptrue.server.ledger.ledger import Ledger
from ptrue.server.limits import BodyLimit
from ptrue.server.metrics import Measured
from ptrue.server.review.routes import review_router
from ptrue.server.routes import add_routes
from ptrue.server.settings import ABSTAIN_MESSAGE, AUDIT_RATE, MAX_QUEUE, RETENTION_DAYS, Settings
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
) -> FastAPI:
    """What `ptrue serve` runs, for a guard made in Python. The model starts with its lifespan.

    Without `api_keys` it answers on loopback alone. Without `review_key` it has no review page.
    """
    given = {name: value for name, value in locals().items() if name != "guard"}
    given["db"] = Path(db)
    return build_app(guard, Settings(**given))


def build_app(guard: Guard, settings: Settings) -> FastAPI:
    chat = Chat(guard, tool_threshold=settings.tool_threshold)
    ledger = Ledger(
        settings.db,
        chat.promise,
        audit_rate=settings.audit_rate,
        retention_days=settings.retention_days,
    )
    gateway = Gateway(chat, ledger, settings)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with aclosing(gateway):
            await chat.start()
            yield

    app = FastAPI(
        title="ptrue gateway",
        version=__version__,
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
    )
    app.state.gateway = gateway
    add_routes(app.router, gateway)
    describe(app)
    if settings.review_key is not None:
        review = review_router(lambda: {"": (ledger, chat.profile)}, settings.review_key)
        app.include_router(review, include_in_schema=False)

    # Each layer wraps those before it.
    shape_errors(app)
    app.add_middleware(BodyLimit)
    if not settings.api_keys:
        app.add_middleware(LoopbackOnly)
    app.add_middleware(SameOrigin, hosts=settings.allow_hosts)
    app.add_middleware(Measured, metrics=gateway.metrics)
    return app
