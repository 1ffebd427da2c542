"""Requests to one server, with bounded concurrency, a timeout and retries.

The key goes in the `Authorization` header, and is removed from any error that echoes it. Redirects
are not followed. The SDK's own variables, such as `OPENAI_ORG_ID` and `OPENAI_CUSTOM_HEADERS`, are
not sent. `HTTPS_PROXY` and its kin apply, except to loopback. The base URL may have a query such as
`?api-version=preview`, but no credentials, since profiles store it.

The timeout covers one attempt, from connecting to the last byte. Time spent waiting for a free
connection does not count.
"""

import asyncio
import json
import random
import ssl
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Mapping
from concurrent.futures import Future
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeVar

import aiohttp
import httpx2
from openai import DefaultAioHttpClient

from ptrue.errors import InputError
from ptrue.models.protocol import Failed
from ptrue.models.remote.address import parse_address
from ptrue.models.remote.failures import MALFORMED, UNREACHABLE, from_response, is_transient, tidy
from ptrue.models.remote.streams import Json, Listener, listening
from ptrue.models.server import Server

T = TypeVar("T")


class Background:
    """Starts on first use. `clean_up` is awaited on the loop when it stops."""

    def __init__(self, clean_up: Callable[[], Awaitable[None]]) -> None:
        self._clean_up = clean_up
        self._loop: asyncio.AbstractEventLoop | None = None
        self._lock = threading.Lock()

    def start(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        with self._lock:
            if self._loop is None:
                self._loop = loop = asyncio.new_event_loop()
                threading.Thread(None, self._run, "ptrue-requests", (loop,), daemon=True).start()
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def stop(self) -> None:
        """Returns at once, since the garbage collector may call it from any thread."""
        if self._loop is not None:
            self._loop.call_soon_threadsafe(self._loop.stop)

    def _run(self, loop: asyncio.AbstractEventLoop) -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            loop.run_forever()
            runner.run(self._finish())

    async def _finish(self) -> None:
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self._clean_up()


FIRST_WAIT = 0.5
LONGEST_BACKOFF = 8.0
LONGEST_RETRY_AFTER = 60.0
_CONNECT_TIMEOUT = 10.0
_NO_CONNECTION = (
    aiohttp.ClientConnectorError,
    aiohttp.ConnectionTimeoutError,
    aiohttp.ClientHttpProxyError,
)
_BROKEN = (TimeoutError, httpx2.HTTPError, aiohttp.ClientError)
_HEADERS = {"accept": "application/json", "content-type": "application/json", "user-agent": "ptrue"}
_LONGEST_STREAM = 64 * 2**20
_AFTER_THE_END = 5.0  # Seconds for a stream's usage and close, which frees its connection.


@dataclass(frozen=True)
class Relayed:
    """A gateway client's request, as it is to be sent."""

    route: str
    content: bytes
    headers: Mapping[str, str] = field(default_factory=dict)
    query: Mapping[str, str] = field(default_factory=dict)
    method: str = "POST"


@dataclass(frozen=True)
class _Pool:
    """One event loop's client."""

    client: httpx2.AsyncClient
    slots: asyncio.Semaphore
    closer: AsyncGenerator[None]


class Transport:
    def __init__(self, server: Server) -> None:
        self.address = parse_address(server.base_url)
        key = server.api_key
        if key and not (key.isascii() and key.isprintable() and key == key.strip()):
            raise InputError(f"The API key holds a character that no key has. {server.key_advice}")
        self._server = server
        url = httpx2.URL(self.address.root)
        self._host = url.host
        self.is_azure = url.path == "/openai"
        """Whether its routes name a deployment."""
        self._pools: dict[asyncio.AbstractEventLoop, _Pool] = {}
        self._has_answered = False

    async def post(self, route: str, body: Json, retries: int | None = None) -> Json | Failed:
        listener = listening.get()
        if listener and not listener.gathering.reply:
            body = body | {"stream": True, "stream_options": {"include_usage": True}}
        else:
            listener = None
        request = Relayed(route, json.dumps(body).encode())
        return await self._send(request, listener, retries, (await self._pool()).slots)

    async def relay(self, request: Relayed, listener: Listener) -> Json | Failed:
        """It takes no slot, since the gateway's queue bounds its clients."""
        return await self._send(request, listener, None, None)

    async def forward(self, request: Relayed) -> httpx2.Response | Failed:
        """A reply of any kind, with its body unread. The caller closes it."""
        try:
            async with asyncio.timeout(self._server.timeout):
                return await self._open(request)
        except _BROKEN as error:
            return self._failure(error)

    async def aclose(self) -> None:
        """Close the running loop's connections. A later request opens new ones."""
        if pool := self._pools.get(asyncio.get_running_loop()):
            await pool.closer.aclose()

    async def _send(
        self,
        request: Relayed,
        listener: Listener | None,
        retries: int | None,
        slots: asyncio.Semaphore | None,
    ) -> Json | Failed:
        retries = self._server.retries if retries is None else retries
        backoff = FIRST_WAIT
        while True:
            async with slots or nullcontext():
                outcome = await self._attempt(request, listener)
                if not isinstance(outcome, Failed) or not retries or not _worth_retrying(outcome):
                    return outcome
                if listener and listener.gathering.reply:  # What was heard cannot be taken back.
                    return outcome
                retries -= 1
                wait = backoff * random.uniform(0.5, 1)
                backoff = min(2 * backoff, LONGEST_BACKOFF)
                if outcome.status == 429 or outcome.retry_after is not None:
                    # The slot stays taken, or another request would press the server in its place.
                    await asyncio.sleep(max(wait, outcome.retry_after or 0))
                    continue
            await asyncio.sleep(wait)

    async def _attempt(self, request: Relayed, listener: Listener | None) -> Json | Failed:
        try:
            async with asyncio.timeout(self._server.timeout) as deadline:
                if isinstance(response := await self._open(request), Failed):
                    return response
                try:
                    if listener and "event-stream" in response.headers.get("content-type", ""):
                        return await self._listen(response, listener, deadline)
                    return self._object(await response.aread(), response)
                finally:
                    await response.aclose()
        except _BROKEN as error:
            if listener and listener.gathering.ended:
                return listener.gathering.reply
            return self._failure(error)

    async def _open(self, request: Relayed) -> httpx2.Response | Failed:
        client = (await self._pool()).client
        sent = httpx2.Request(
            request.method,
            self.address.root + request.route,
            params={**request.query, **dict(self.address.query)} or None,
            headers={**_HEADERS, **request.headers, **self._credentials(request.route)},
            content=request.content,
            extensions={"timeout": client.timeout.as_dict()},
        )
        response = await client.send(sent, stream=True)
        self._has_answered = True
        if response.is_success:
            return response
        try:
            await response.aread()
        finally:
            await response.aclose()
        status, key = response.status_code, self._server.api_key
        return from_response(status, response.headers, response.text, key)

    async def _listen(
        self, response: httpx2.Response, listener: Listener, deadline: asyncio.Timeout
    ) -> Json | Failed:
        """The timeout is for each event, so an answer may take as long as it keeps coming."""
        gathering, size, now = listener.gathering, 0, asyncio.get_running_loop().time
        async for sent in httpx2.EventSource(response, _LONGEST_STREAM):
            if (size := size + len(sent.data)) > _LONGEST_STREAM:
                return Failed("the server's stream does not end", code=MALFORMED)
            if sent.data.strip() in ("", "[DONE]"):
                continue
            if isinstance(event := self._object(sent.data, response), Failed):
                return event
            try:
                gathering.add(event)
            except (AttributeError, LookupError, TypeError, ValueError):
                return Failed("the server's stream has an event out of place", code=MALFORMED)
            await listener.hear(event)
            wait = self._server.timeout
            deadline.reschedule(now() + (min(wait, _AFTER_THE_END) if gathering.ended else wait))
        if gathering.ended:
            return gathering.reply
        return Failed("the server's stream stopped before its end", code="upstream_cut")

    def _object(self, content: bytes | str, response: httpx2.Response) -> Json | Failed:
        try:
            data = json.loads(content)
        except (ValueError, RecursionError):
            data = None
        if not isinstance(data, dict):
            return Failed("the server's reply is not a JSON object", code=MALFORMED)
        error = data["response"] if data.get("type") == "response.failed" else data
        if not (error.get("error") or data.get("type") in ("error", "response.failed")):
            return data
        status, key = response.status_code, self._server.api_key
        return from_response(status, response.headers, json.dumps(error), key)

    def _failure(self, error: BaseException) -> Failed:
        if isinstance(error, TimeoutError) and not isinstance(error, aiohttp.ClientError):
            reason = f"the server gave no reply in {self._server.timeout:g} s"
            return Failed(reason, 504, "upstream_timeout")
        # Any lost connection is called a timeout in connecting, so look beneath it.
        while error.__cause__ and not isinstance(error, aiohttp.ClientError):
            error = error.__cause__
        detail = tidy(str(error), self._server.api_key) or type(error).__name__
        if not isinstance(error, _NO_CONNECTION):
            return Failed(f"the server's reply was cut off ({detail})", code="upstream_cut")
        code = "upstream_down" if self._has_answered else UNREACHABLE
        return Failed(f"the server cannot be reached ({detail})", code=code)

    def _credentials(self, route: str) -> dict[str, str]:
        if not (key := self._server.api_key):
            return {}
        bearer = {"authorization": f"Bearer {key}"}
        if self._host == "api.anthropic.com" and not route.startswith("/chat"):
            return {"x-api-key": key}
        if route.startswith("/messages"):
            return bearer | {"x-api-key": key}
        return bearer | {"api-key": key} if self.is_azure else bearer

    async def _pool(self) -> _Pool:
        loop = asyncio.get_running_loop()
        if loop not in self._pools:
            client = self._new_client()
            closer = _closing(client, self._pools, loop)
            self._pools[loop] = _Pool(client, asyncio.Semaphore(self._server.concurrency), closer)
            await anext(closer)
        return self._pools[loop]

    def _new_client(self) -> httpx2.AsyncClient:
        # aiohttp takes a quarter less time for a call, and none more with hundreds of connections.
        return DefaultAioHttpClient(
            verify=_tls(),
            follow_redirects=False,
            trust_env=not self.address.loopback,  # No proxy stands between us and this machine.
            limits=httpx2.Limits(max_connections=2**16),
            timeout=httpx2.Timeout(None, connect=min(_CONNECT_TIMEOUT, self._server.timeout / 2)),
        )


async def _closing(
    client: httpx2.AsyncClient,
    pools: dict[asyncio.AbstractEventLoop, _Pool],
    loop: asyncio.AbstractEventLoop,
) -> AsyncGenerator[None]:
    """A loop finishes its generators as it ends, so a caller need not close the client."""
    try:
        yield
    finally:
        del pools[loop]
        await client.aclose()


@cache
def _tls() -> ssl.SSLContext:
    """Shared, since loading the certificates takes longer than many requests."""
    return httpx2.create_ssl_context()


def _worth_retrying(failure: Failed) -> bool:
    too_long = (failure.retry_after or 0) > LONGEST_RETRY_AFTER
    return is_transient(failure) and failure.code != UNREACHABLE and not too_long
