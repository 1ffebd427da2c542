"""The remote back end."""

import asyncio
import hashlib
import json
import threading
import weakref
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import suppress
from functools import cached_property
from queue import Empty, SimpleQueue
from typing import Any

from ptrue.data.records import calls_text
from ptrue.errors import InputError
from ptrue.models.protocol import (
    ANY_MODEL,
    Choose,
    Failed,
    Generate,
    Identity,
    Missing,
    ModelOutput,
    Reply,
    Request,
)
from ptrue.models.remote.endpoint import NO_LOGPROBS, Abilities, Endpoint
from ptrue.models.remote.failures import as_error, is_hopeless
from ptrue.models.remote.transport import Background, Transport
from ptrue.models.server import Server

MOST_CHARACTERS = 10_000_000
_CHARACTERS_PER_TOKEN = 4


class _Tickets(threading.local):
    def __init__(self) -> None:
        self.open: dict[int, Future[Reply]] = {}
        self.done: SimpleQueue[tuple[int, Future[Reply]]] = SimpleQueue()


class RemoteModel:
    """A model behind an OpenAI-compatible server. Nothing is sent until it is needed.

    `reply` may be awaited on any event loop. Each thread has its own `submit` and `step`.
    """

    precision, remote, self_scoring = "served", True, False

    def __init__(self, name: str, server: Server, known: Identity | None = None) -> None:
        self.name = name
        self.price = server.price
        self._server = server
        self.transport = Transport(server)
        self._endpoint = Endpoint(name, self.transport, server.fields or {})
        self._background = Background(self.transport.aclose)
        weakref.finalize(self, self._background.stop).atexit = False
        self._lock = threading.Lock()
        self._probing: Future[Abilities | Failed] | None = None
        self._abilities: Abilities | None = None
        if known and known.verdicts:
            self._abilities = Abilities(known.verdicts, known.revision)
        self._mine = _Tickets()

    @property
    def identity(self) -> Identity:
        if self._abilities is None:
            if isinstance(found := self._probe().result(), Failed):
                raise as_error(found, self.name, self._server)
            self._abilities = found
        return self._identity

    @property
    def operations(self) -> frozenset[type[Request]]:
        return frozenset((Generate,) if self.identity.verdicts == "none" else (Generate, Choose))

    def check(self, request: Request) -> None:
        """Only the server knows its context length, and refuses what is longer."""
        if self.name == ANY_MODEL.name:
            raise InputError("A server is given, but no model. Name the served model with -m.")
        if (size := _characters(request)) > MOST_CHARACTERS:
            raise InputError(
                f"The question has {size:,} characters, and at most {MOST_CHARACTERS:,} are sent "
                "to a server. Shorten the question or its context."
            )

    def cost(self, calls: Iterable[tuple[Request, ModelOutput]]) -> int:
        total = 0
        for request, reading in calls:
            written = (reading.text, reading.thinking or "", calls_text(reading.tool_calls))
            size = _characters(request) + sum(map(len, written))
            total += sum(reading.usage) if reading.usage else -(-size // _CHARACTERS_PER_TOKEN)
        return total

    def fields_for(self, request: Request) -> dict[str, Any]:
        own = (request.fields or {}).items() if isinstance(request, Generate) else ()
        foreign = (self._server.foreign or {}).items()
        return {**(self._server.fields or {}), **dict(pair for pair in own if pair not in foreign)}

    async def reply(self, request: Request) -> Reply:
        try:
            self.check(request)
        except InputError as error:
            return Failed(str(error), 400, "context_length_exceeded")
        if isinstance(request, Generate):
            return await self._endpoint.generate(request, self.fields_for(request))
        if not isinstance(request, Choose):
            return Missing("a served model gives no hidden states, nor a given text's likelihood")
        if self._abilities is None:
            # Shielded, since other requests wait for the same probe.
            found = await asyncio.shield(asyncio.wrap_future(self._probe()))
            if isinstance(found, Failed):
                return found
            self._abilities = found
        route = self._abilities.verdicts
        if route == "none":
            return NO_LOGPROBS
        continuing = route == "completions" and isinstance(request.prompt, str)
        return await self._endpoint.choose(request, continuing)

    async def aclose(self) -> None:
        await self.transport.aclose()

    def has_room(self) -> bool:
        # Requests in reserve keep the server busy while the caller works.
        return len(self._mine.open) < 2 * self._server.concurrency

    def submit(self, ticket: int, request: Request) -> None:
        done = self._mine.done
        self._mine.open[ticket] = future = self._background.start(self.reply(request))
        future.add_done_callback(lambda _: done.put((ticket, future)))

    def step(self) -> list[tuple[int, Reply]]:
        replies: list[tuple[int, Reply]] = []
        while self._mine.open and not (replies and self._mine.done.empty()):
            with suppress(Empty):  # On Windows, Ctrl-C cannot end a wait that has no timeout.
                ticket, future = self._mine.done.get(timeout=0.2)
                if self._mine.open.get(ticket) is not future:
                    continue
                if isinstance(reply := future.result(), Failed) and is_hopeless(reply):
                    if replies:  # They were paid for, so they are handed over first.
                        self._mine.done.put((ticket, future))
                        break
                    self.cancel()
                    raise as_error(reply, self.name, self._server)
                del self._mine.open[ticket]
                replies.append((ticket, reply))
        return replies

    def cancel(self, ticket: int | None = None) -> None:
        for cancelled in list(self._mine.open) if ticket is None else [ticket]:
            if future := self._mine.open.pop(cancelled, None):
                future.cancel()

    @cached_property
    def _identity(self) -> Identity:
        assert self._abilities is not None
        route, served_as = self._abilities.verdicts, self._abilities.served_as
        address = self.transport.address
        parts = json.dumps([address.root, address.query, self.name, served_as, route])
        fingerprint = hashlib.sha256(parts.encode()).hexdigest()
        server = self._server
        return Identity(self.name, fingerprint, served_as, server.base_url, route, server.fields)

    def _probe(self) -> Future[Abilities | Failed]:
        """One probe serves all who wait for it. A failed one is made again."""
        with self._lock:
            last = self._probing
            if last is None or (last.done() and isinstance(last.result(), Failed)):
                last = self._probing = self._background.start(self._endpoint.probe())
            return last


def _characters(request: Request) -> int:
    if isinstance(request.prompt, str):
        return len(request.prompt)
    return sum(len(turn.text) for turn in request.prompt)
