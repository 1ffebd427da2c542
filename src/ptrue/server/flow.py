"""What a client is sent of a reply, while it arrives and once it is judged."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ptrue.models.remote.streams import Json
from ptrue.server.apis.api import Api, as_completion
from ptrue.server.apis.completions import CHAT, notice
from ptrue.server.asking import Asked
from ptrue.server.outlet import Outlet
from ptrue.server.sentences import Cut


@dataclass(frozen=True)
class Terms:
    id: str
    live: bool
    """Whether text goes out as it comes."""
    as_sent: bool
    """Whether the upstream's own events are what the client gets, if nothing is held."""


class Flow:
    """`source` is the format in which the reply comes."""

    def __init__(
        self, asked: Asked, source: Api, outlet: Outlet, terms: Terms, heard: Callable[[], None]
    ) -> None:
        self.source = source
        self.gathering = source.gathering(asked.content if source is asked.api else {})
        self._asked, self._outlet, self._terms, self._heard = asked, outlet, terms, heard
        self._writer = asked.api.writer(asked.content)
        self._waiting: list[Json] = []

    async def hear(self, event: Json) -> None:
        self._heard()
        if not self._asked.head.stream:
            return
        if self._terms.as_sent:
            event = event | {"id": self._terms.id} if self.source is CHAT else event
            now, later = self.source.parted(event) if self._terms.live else (None, event)
            self._waiting += filter(None, [later])
            await self._outlet.events(filter(None, [now]))
        elif self._terms.live and self.gathering.reply["choices"]:
            await self.show(self.gathering.reply)

    async def show(self, reply: Json, cuts: Sequence[Cut] | None = None) -> None:
        """Send what is new in a reply that is not yet judged as a whole."""
        if self._asked.head.stream:
            await self._outlet.events(self._writer.write(self.shown(reply, cuts), final=False))

    def shown(self, reply: Json, cuts: Sequence[Cut] | None) -> Json:
        """The reply in the client's format. With no `cuts`, all of it."""
        api, request = self._asked.api, self._asked.content
        own = api is CHAT or api is not self.source
        reply = reply | {"id": self._terms.id} if own else reply
        if cuts and api is not CHAT and cuts[0].nothing:
            about = self.source.read(reply)
            about = as_completion(about, {}, None, about.get("usage"))
            choice = notice(cuts[0].tail, cuts[0].structured)
            made = {"choices": [choice], "created": reply.get("created_at", reply.get("created"))}
            return api.from_chat(about | made, request)
        reply = self.source.edited(reply, cuts) if cuts else reply
        return reply if api is self.source else api.from_chat(reply, request)

    async def finish(self, shown: Json, changed: bool, verdicts: Sequence[Json]) -> None:
        api = self._asked.api
        if not self._asked.head.stream:
            if len(verdicts) > 1:
                pairs = zip(shown["choices"], verdicts, strict=True)
                shown = shown | {"choices": [one | {"ptrue": own} for one, own in pairs]}
            return await self._outlet.whole(shown | {"ptrue": verdicts[0]})
        replay = self._waiting and not changed
        events = self._waiting if replay else self._writer.write(shown, final=True)
        await self._outlet.events((api.stamped(one, verdicts) for one in events), last=True)
