"""The work behind the routes: ask, record, and only then reply."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from starlette.requests import Request

from ptrue.server.apis.completions import failed
from ptrue.server.chat import Chat
from ptrue.server.errors import Refusal, log
from ptrue.server.exchange import Exchange
from ptrue.server.ledger.ledger import Ledger
from ptrue.server.limits import Queue
from ptrue.server.metrics import Metrics
from ptrue.server.settings import Settings

T = TypeVar("T")


class Gateway:
    def __init__(self, chat: Chat, ledger: Ledger, settings: Settings) -> None:
        self.chat = chat
        self.ledger = ledger
        self.settings = settings
        self.queue = Queue(settings.max_queue)
        self.metrics = Metrics()
        # A thread of its own, so that neither a slow disk nor a slow retriever stalls the other.
        self._clerk = ThreadPoolExecutor(1, "ptrue-ledger")

    async def exchange(
        self, id: str, start: Callable[[], Awaitable[Exchange]], request: Request
    ) -> Exchange:
        """An exchange that has an answer, and is in the ledger."""
        exchange = await self.queue.run(start, request.receive)
        self.metrics.spent(exchange.result)
        if exchange.failure is not None:
            raise failed(exchange.failure)
        if self.queue:
            await self.in_ledger(self.ledger.record, id, exchange)
        else:  # No other request would be held up, and waking a thread takes longer than the write.
            with _ledger_errors():
                self.ledger.record(id, exchange)
        self.metrics.decided(exchange.result)
        return exchange

    async def in_ledger(self, method: Callable[..., T], *arguments: Any) -> T:
        with _ledger_errors():
            return await asyncio.get_running_loop().run_in_executor(self._clerk, method, *arguments)

    async def alarms(self) -> list[str]:
        return sorted({alarm.kind for alarm in await self.in_ledger(self.ledger.alarms)})

    async def aclose(self) -> None:
        try:
            await self.chat.close()
        finally:
            self._clerk.shutdown()
            self.ledger.close()


@contextmanager
def _ledger_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        log.error("The ledger failed: %s", ascii(error))
        raise Refusal(
            503,
            "ledger_failed",
            "The gateway's database failed, so this request did not count. Send it again.",
        ) from None
