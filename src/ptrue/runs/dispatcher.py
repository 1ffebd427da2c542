"""Runs jobs as they arrive, on an event loop: servers are awaited, and local work is batched."""

import asyncio
import threading
from collections import deque
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from typing import TypeVar

from ptrue.models.protocol import Call, Job, Lookup, Model, Reply, Routed, is_served

T = TypeVar("T")


class Dispatcher:
    """Cancelling a job's task withdraws its requests. `lock` is held while local models work."""

    def __init__(self, lock: threading.Lock) -> None:
        self._lock = lock
        self._worker = ThreadPoolExecutor(1, "ptrue-batches")
        self._inbox: deque[tuple[Routed, Future[Reply]]] = deque()
        self._tickets = count()

    async def run(self, job: Job[T]) -> T:
        try:
            calls = next(job)
            while True:
                if len(calls) == 1:
                    calls = job.send([await self._reply(calls[0])])
                else:
                    calls = job.send(await asyncio.gather(*map(self._reply, calls)))
        except StopIteration as stop:
            result: T = stop.value
            return result

    async def _reply(self, call: Call) -> Reply:
        if isinstance(call, Lookup):
            return await asyncio.to_thread(call.search, call.query)
        assert isinstance(call, Routed)
        if is_served(call.model):
            return await call.model.reply(call.request)
        future: Future[Reply] = Future()
        self._inbox.append((call, future))
        self._worker.submit(self._work)  # It finds nothing to do if a running one took this call.
        return await asyncio.wrap_future(future)

    def _work(self) -> None:
        open_at: dict[Model, dict[int, Future[Reply]]] = {}
        with self._lock:
            while self._inbox or any(open_at.values()):
                try:
                    while self._inbox:
                        call, future = self._inbox.popleft()
                        open_at.setdefault(call.model, {})[ticket := next(self._tickets)] = future
                        call.model.submit(ticket, call.request)
                    for model, futures in open_at.items():
                        _step(model, futures)
                except Exception as error:
                    for model, futures in open_at.items():
                        model.cancel()
                        for future in futures.values():
                            with suppress(InvalidStateError):
                                future.set_exception(error)
                    open_at.clear()


def _step(model: Model, futures: dict[int, Future[Reply]]) -> None:
    for ticket in [ticket for ticket, future in futures.items() if future.cancelled()]:
        model.cancel(ticket)
        del futures[ticket]
    for ticket, reply in model.step() if futures else ():
        with suppress(InvalidStateError):  # It was cancelled during the step.
            futures.pop(ticket).set_result(reply)
