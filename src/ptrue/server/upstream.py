"""Passing a client's request on: as it came if the server speaks its format, or else as chat."""

import math
import re
import time
from collections.abc import Callable
from urllib.parse import quote

from ptrue.models.protocol import ANY_MODEL, Failed
from ptrue.models.remote.model import RemoteModel
from ptrue.models.remote.streams import Json, Listener
from ptrue.models.remote.transport import Relayed
from ptrue.server.apis.api import Api, encoded
from ptrue.server.apis.completions import CHAT
from ptrue.server.asking import Asked, Origin
from ptrue.server.errors import Refusal, failed
from ptrue.server.limits import aside
from ptrue.signals.task import Task

_OF_SOMETHING_ELSE = re.compile(r"model|deployment|\bid\b|\bitem\b|previous", re.IGNORECASE)
_SECONDS_BEFORE_ASKING_AGAIN = 600


class Upstream:
    def __init__(self, model: RemoteModel, task: Task) -> None:
        self.transport = model.transport
        self._usual = None if model.name == ANY_MODEL.name else model.name
        self._extra = dict(task.fields or {})
        self._spoken: set[Api] = {CHAT}
        self._lacking: dict[Api, float] = {}

    async def relay(self, asked: Asked, listener: Callable[[Api], Listener]) -> Json:
        """`listener` is told in which format the reply will come."""
        api, outcome = asked.api, None
        if not (asked.model or self._usual):
            raise Refusal(400, "invalid_request", "The request names no model. Add one.")
        if time.monotonic() > self._lacking.get(api, -math.inf):
            outcome = await self._send(api, asked, asked.content, listener(api))
            if not isinstance(outcome, Failed):
                self._spoken.add(api)
        if outcome is None or (api not in self._spoken and _lacks_route(outcome)):
            chat = await aside(lambda: asked.as_chat(whole=True), asked.heavy)
            if asked.head.stream:
                chat |= {"stream": True, "stream_options": {"include_usage": True}}
            probed, outcome = outcome, await self._send(CHAT, asked, chat, listener(CHAT))
            if probed and not isinstance(outcome, Failed):
                self._lacking[api] = time.monotonic() + _SECONDS_BEFORE_ASKING_AGAIN
        if isinstance(outcome, Failed):
            raise failed(outcome, relayed=True)
        return outcome

    def request(self, route: str, content: bytes, origin: Origin, method: str = "POST") -> Relayed:
        query = dict(origin.query)
        if self.transport.is_azure:
            route = quote(origin.azure or "") + route
        else:
            query.pop("api-version", None)
        return Relayed(route, content, origin.headers, query, method)

    def naming(self, body: Json, origin: Origin) -> Json:
        """Only Azure takes the model from the URL."""
        if origin.deployment:
            return {} if self.transport.is_azure else {"model": origin.deployment}
        return {} if body.get("model") else {"model": self._usual}

    async def _send(self, api: Api, asked: Asked, body: Json, listener: Listener) -> Json | Failed:
        def changed() -> bytes:
            whole = self._extra | body | self.naming(body, asked.origin)
            return encoded({name: value for name, value in whole.items() if name != "ptrue"})

        own = self._extra or "ptrue" in body or self.naming(body, asked.origin)
        content = await aside(changed, asked.heavy) if own or api is not asked.api else asked.raw
        origin = (
            asked.origin
            if api is asked.api
            else Origin(azure=asked.origin.azure, query=_version(asked.origin))
        )
        return await self.transport.relay(self.request(api.route, content, origin), listener)


def _version(origin: Origin) -> dict[str, str]:
    return {name: value for name, value in origin.query.items() if name == "api-version"}


def _lacks_route(outcome: Json | Failed) -> bool:
    if not isinstance(outcome, Failed) or outcome.status not in (404, 405, 501):
        return False
    return not _OF_SOMETHING_ELSE.search(outcome.reason)
