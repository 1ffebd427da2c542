"""Sending a reply to a client, whole or as events."""

from collections.abc import Awaitable, Callable, Iterable, Mapping

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from ptrue.models.remote.streams import Json
from ptrue.server.apis.api import Api, encoded
from ptrue.server.errors import refusal_for
from ptrue.server.limits import Queue

_STREAM = {
    "content-type": "text/event-stream; charset=utf-8",
    "cache-control": "no-cache",
    "x-accel-buffering": "no",  # Or nginx would gather the events.
}


class Outlet:
    """Nothing is sent before there is something to show, so an early error keeps its status."""

    def __init__(self, send: Send, api: Api | None) -> None:
        self.headers: dict[str, str] = {}
        self.started = self.finished = False
        self._send, self._api, self._count = send, api, 0

    async def whole(self, reply: Json) -> None:
        body = encoded(reply)
        kind = {"content-type": "application/json", "content-length": str(len(body))}
        await self.write(body, kind, last=True)

    async def events(self, events: Iterable[Json], last: bool = False) -> None:
        assert self._api
        frames = list(map(self._api.framed, events))
        self._count += len(frames)
        if frames or last:
            await self.write(b"".join(frames) + self._api.framed(None) * last, _STREAM, last)

    async def write(self, body: bytes, kind: Mapping[str, str], last: bool = False) -> None:
        if not self.started:
            self.started = True
            pairs = [(k.encode(), v.encode("latin-1")) for k, v in {**kind, **self.headers}.items()]
            await self._send({"type": "http.response.start", "status": 200, "headers": pairs})
        self.finished = last
        await self._send({"type": "http.response.body", "body": body, "more_body": not last})

    async def fail(self, error: Exception) -> None:
        """The stream gets no proper end after the error, so it cannot pass for a whole one."""
        if self._api is None:
            raise error
        event = self._api.error_event(refusal_for(error), self._count)
        await self.write(self._api.framed(event), _STREAM, last=True)


class Queued(Response):
    """A response whose work runs in the queue, and stops if the client leaves."""

    def __init__(
        self, queue: Queue, work: Callable[[Outlet], Awaitable[None]], api: Api | None = None
    ) -> None:
        super().__init__()
        self._queue, self._work, self._api = queue, work, api

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        outlet = Outlet(send, self._api)
        try:
            await self._queue.run(lambda: self._work(outlet), receive)
        except Exception as error:
            if not outlet.started:
                raise
            if outlet.finished:  # To the server, a client that has its whole reply has left.
                refusal_for(error)  # It logs anything else.
            else:
                await outlet.fail(error)
