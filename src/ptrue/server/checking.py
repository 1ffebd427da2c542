"""One choice of a reply, checked by the sentence as it arrives."""

import re
from collections.abc import Sequence
from dataclasses import replace

from ptrue.data.records import Row
from ptrue.guard import scope
from ptrue.guard.scope import Caveat
from ptrue.models.protocol import Missing, ModelOutput, OutOfScope
from ptrue.server.chat import Chat
from ptrue.server.exchange import Exchange
from ptrue.server.sentences import Cut, Sifting

_NEXT_BEGUN = re.compile(r"[.!?\n\u3002\uff01\uff1f]\W{0,200}\w")


class Checking:
    def __init__(self, chat: Chat, row: Row) -> None:
        assert chat.release
        self._chat = chat
        self._follower = chat.follower(row)
        self._looked = 0
        self._obstacle: Missing | None = None
        self.sifting = Sifting(chat.release)

    def is_due(self, text: str) -> bool:
        """Whether a sentence may have become whole since the last look."""
        return not self.sifting.stopped and bool(_NEXT_BEGUN.search(text, self._looked))

    async def advance(self, row: Row, text: str, finished: bool = False) -> None:
        """An answer that is out of scope so far may yet come into it, so it only waits."""
        if self.sifting.stopped:
            return
        self._looked = max((m.end() for m in _NEXT_BEGUN.finditer(text, self._looked)), default=0)
        follower, text = self._follower, text.encode(errors="replace").decode()
        follower.row = replace(follower.row, context=row.context, passages=row.passages)
        found = await self._chat.observe(follower.advance(text, finished), row)
        if not isinstance(found, Missing):
            self.sifting.take(text, found.spans)
            if finished:
                self.sifting.finish(text)
        elif finished or not isinstance(found, OutOfScope):
            self._obstacle, self.sifting.stopped = found, True

    async def finish(
        self, row: Row, text: str, reading: ModelOutput, caveats: Sequence[Caveat], notice: str
    ) -> tuple[Exchange, Cut]:
        """The verdict is on the text as it was released."""
        await self.advance(row, text, finished=True)
        exchange, cut = await self._verdict(row, text, reading, caveats)
        if exchange.held:
            cut = Cut(nothing=True)
        elif not cut.calls:
            cut = replace(cut, tail=f"\n\n{notice}")
        return replace(exchange, failed_sentences=self.sifting.failed), cut

    async def _verdict(
        self, row: Row, text: str, reading: ModelOutput, caveats: Sequence[Caveat]
    ) -> tuple[Exchange, Cut]:
        chat, sifting, obstacle = self._chat, self.sifting, self._obstacle
        cut = replace(sifting.cut(), final=True)

        async def judged(reading: ModelOutput, withheld: bool = False) -> Exchange:
            own = [*caveats, *[scope.WITHHELD] * withheld]
            exchange = await chat.judge(row, reading, own, self._follower)
            return chat.turned_down(exchange) if withheld else exchange

        if isinstance(obstacle, OutOfScope) and not (sifting.begun or sifting.failed):
            return await judged(reading), Cut.whole(text)  # As if it had been held.
        if not sifting.begun and (sifting.stopped or (sifting.failed and not reading.tool_calls)):
            found = chat.unscored(row, reading, obstacle) if obstacle else judged(reading, True)
            return replace(chat.turned_down(await found), held=True), cut
        kept = replace(reading, text=sifting.released(marks=False).strip())
        if sifting.stopped:
            kept = replace(kept, tool_calls=(), finished=True, cause=None)
        found = chat.unscored(row, kept, obstacle) if obstacle else judged(kept)
        exchange = await found
        if kept.tool_calls and exchange.held:
            if not sifting.begun:
                return exchange, cut
            exchange = await judged(replace(kept, tool_calls=()), True)
        elif not sifting.stopped:
            cut = replace(cut, calls=True)
        shown = sifting.released().strip()
        result = replace(exchange.result, answer=shown + exchange.result.answer[len(kept.text) :])
        return replace(exchange, result=result, held=exchange.held and not sifting.begun), cut
