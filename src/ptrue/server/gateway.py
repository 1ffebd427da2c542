"""What all requests share: the routes, the queue, the ledger and the metrics."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from ptrue.server.chat import Chat
from ptrue.server.errors import Refusal, log
from ptrue.server.exchange import Exchange
from ptrue.server.ledger.ledger import Ledger
from ptrue.server.limits import Queue, Scoring
from ptrue.server.metrics import Metrics
from ptrue.server.routing import Plan, Route, Routes
from ptrue.server.settings import Settings

T = TypeVar("T")

_SECONDS_BETWEEN_CHECKS = 5


class Gateway:
    def __init__(self, plans: Sequence[Plan], settings: Settings) -> None:
        self.settings = settings
        self.queue, self.metrics, self._scoring = Queue(settings.max_queue), Metrics(), Scoring()
        chats = list(map(self._chat, plans))
        self.ledger = Ledger(
            settings.db,
            chats[0].promise,
            audit_rate=settings.audit_rate,
            retention_days=settings.retention_days,
        )
        views = [self.ledger, *(self.ledger.under(chat.promise) for chat in chats[1:])]
        self.routes = Routes(list(map(Route, plans, chats, views)))
        # A thread of its own, so that neither a slow disk nor a slow retriever stalls the other.
        self._clerk = ThreadPoolExecutor(1, "ptrue-ledger")
        self._recording = True
        self._checking: asyncio.Future[None] | None = None

    async def start(self) -> None:
        for route in self.routes.current:
            await route.chat.start()

    async def replan(self, plans: Sequence[Plan]) -> None:
        """Nothing changes unless every new route starts."""

        def made(plan: Plan) -> Route:
            chat = self._chat(plan)
            return Route(plan, chat, self.ledger.under(chat.promise))

        known, routes = {route.plan: route for route in self.routes.current}, []
        for plan in plans:
            routes.append(known.get(plan) or await asyncio.to_thread(made, plan))
            if plan not in known:
                await routes[-1].chat.start()
        await self.routes.replace(routes)

    async def record(
        self, route: Route, id: str, exchange: Exchange, alias: str | None = None
    ) -> None:
        self.metrics.spent(exchange.result)
        await self.in_ledger(route.ledger.record, id, exchange, alias)
        self.metrics.decided(exchange.result)

    async def in_ledger(self, method: Callable[..., T], *arguments: Any) -> T:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._clerk, method, *arguments)
        except Exception as error:
            self._recording = False
            log.error("The ledger failed: %s", ascii(error))
            raise Refusal(
                503,
                "ledger_failed",
                "The gateway's database failed, so this request did not count. Send it again.",
            ) from None

    async def require_ready(self, afresh: bool = False) -> None:
        """An answer that could not be recorded is not worth paying for."""
        if self._recording and not afresh:
            return
        if self._checking is None or self._checking.done():  # One check serves all who wait.
            self._checking = asyncio.ensure_future(self.in_ledger(self.ledger.check))
        await asyncio.shield(self._checking)
        self._recording = True

    async def watch_ledger(self) -> None:
        while True:
            with suppress(Refusal):
                await self.require_ready(afresh=True)
            await asyncio.sleep(_SECONDS_BETWEEN_CHECKS)

    async def alarms(self) -> list[str]:
        found = [await self.in_ledger(route.ledger.alarms) for route in self.routes.current]
        return sorted({alarm.kind for alarms in found for alarm in alarms})

    async def aclose(self) -> None:
        try:
            for route in self.routes.current:
                await route.chat.close()
        finally:
            self._clerk.shutdown()
            self.ledger.close()

    def _chat(self, plan: Plan) -> Chat:
        return Chat(plan.guard, plan.gating, self._scoring, plan.name)
