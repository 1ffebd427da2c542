"""How much a client may send, and how many may wait."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from pydantic_core import from_json
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ptrue.data.cells import MAX_DEPTH
from ptrue.models.protocol import Missing
from ptrue.server.errors import Refusal, log

MAX_BODY = 16 * 2**20
MAX_VALUES = 100_000
SMALL_BODY = 2**14
"""Up to this size, reading a request takes less time than waking a thread for it."""
SCORING_AT_ONCE = 8
SCORING_SECONDS = 60.0
FLAG_PATIENCE, HOLD_PATIENCE = 2.0, 30.0
"""How many seconds an answer waits for its turn with the observer."""
T = TypeVar("T")

ASIDE = ThreadPoolExecutor(32, "ptrue-reading")
"""For work whose length a client decides. There are enough that none waits behind a long one."""


async def aside(work: Callable[[], T], needed: bool = True) -> T:
    return await asyncio.get_running_loop().run_in_executor(ASIDE, work) if needed else work()


class Scoring:
    """The observer's capacity. Under overload, what it takes on still finishes."""

    def __init__(self) -> None:
        self._slots = asyncio.Semaphore(SCORING_AT_ONCE)

    async def run(self, start: Callable[[], Awaitable[T]], hurried: bool) -> T | Missing:
        try:
            async with asyncio.timeout(FLAG_PATIENCE if hurried else HOLD_PATIENCE):
                await self._slots.acquire()
        except TimeoutError:
            return Missing("the observer is overloaded")
        try:
            async with asyncio.timeout(SCORING_SECONDS):
                return await start()
        except TimeoutError:
            return Missing(f"the observer took over {SCORING_SECONDS:g} s")
        except Exception as error:
            log.error("The observer failed.", exc_info=error)
            return Missing("the observer failed")
        finally:
            self._slots.release()


class BodyLimit:
    """Refuses a body by its declared length, or else as soon as too much of it has come."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        size = 0

        async def counted() -> Message:
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            if size > MAX_BODY:
                raise _too_large()
            return message

        for name, value in scope.get("headers", ()):
            if name == b"content-length" and value.isdigit() and float(value) > MAX_BODY:
                return await _too_large()(scope, receive, send)
        await self._app(scope, counted, send)


def read_json(body: bytes) -> Any:
    """The value in a body, which is sure to be written, stored and tokenised without error."""
    try:  # This parser has a depth limit of its own, and refuses NaN and broken Unicode.
        value = from_json(body, allow_inf_nan=False)
    except ValueError as error:
        if "recursion limit" in str(error):
            raise _too_deep() from None
        raise _unreadable(str(error)) from None
    level, count = [value], 0
    for _ in range(MAX_DEPTH + 1):
        deeper: list[Any] = []
        for item in level:
            if isinstance(item, dict | list):
                deeper += item.values() if isinstance(item, dict) else item
            elif isinstance(item, float) and math.isinf(item):
                raise _unreadable("a number is out of range")
        if not deeper:
            return value
        if (count := count + len(deeper)) > MAX_VALUES:
            message = f"The body holds over {MAX_VALUES:,} values. Send fewer turns or tools."
            raise Refusal(413, "body_too_large", message)
        level = deeper
    raise _too_deep()


class Queue:
    """The requests that are waiting for a model or being worked on."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._open: set[asyncio.Future[Any]] = set()

    def __len__(self) -> int:
        return len(self._open)

    async def run(self, start: Callable[[], Awaitable[T]], receive: Receive) -> T:
        """Do the work unless the client leaves. Its body must have been read."""
        if len(self._open) >= self._limit:
            raise Refusal(
                429,
                "queue_full",
                f"The gateway is full, with {self._limit} requests in hand. Try again shortly.",
                headers={"retry-after": "1"},
            )
        work = asyncio.ensure_future(start())
        self._open.add(work)
        leaving = asyncio.ensure_future(_departure(receive))
        try:
            await asyncio.wait((work, leaving), return_when=asyncio.FIRST_COMPLETED)
            if not work.done():
                raise ClientDisconnect
            if work.cancelled():
                raise Refusal(503, "stopping", "The gateway is stopping. Send the request again.")
            return work.result()
        finally:
            self._open.discard(work)
            work.cancel()
            leaving.cancel()

    def abandon(self) -> None:
        for work in self._open:
            work.cancel()


async def _departure(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


def _too_large() -> Refusal:
    message = f"The body is over {MAX_BODY // 2**20} MiB. Send less text, or smaller images."
    return Refusal(413, "body_too_large", message)


def _too_deep() -> Refusal:
    message = f"The body's values are nested more than {MAX_DEPTH} deep. Flatten them."
    return Refusal(400, "nested_too_deep", message)


def _unreadable(cause: str) -> Refusal:
    return Refusal(
        400,
        "invalid_json",
        f"The body is not valid JSON: {cause}. Send UTF-8, without NaN or half characters.",
    )
