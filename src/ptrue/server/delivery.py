"""One request's way through the gateway: ask, judge, record, and only then finish the reply."""

import asyncio
import random
from collections.abc import Sequence
from dataclasses import replace

from ptrue.data.records import Fields, Message, Row
from ptrue.errors import InputError
from ptrue.models.protocol import Failed, Missing, ModelOutput
from ptrue.models.remote.completion import TRUNCATED, as_output, read_completion, was_truncated
from ptrue.models.remote.failures import MALFORMED
from ptrue.models.remote.streams import Json, listening
from ptrue.server.apis.api import Api, Searched, new_id
from ptrue.server.apis.completions import CHAT, HELD_MESSAGE, completion
from ptrue.server.apis.responses import RESPONSES, turns_in
from ptrue.server.asking import Asked, with_found
from ptrue.server.checking import Checking
from ptrue.server.errors import Refusal, failed
from ptrue.server.exchange import Exchange
from ptrue.server.flow import Flow, Terms
from ptrue.server.gateway import Gateway
from ptrue.server.limits import aside
from ptrue.server.outlet import Outlet
from ptrue.server.routing import Route
from ptrue.server.sentences import Cut
from ptrue.server.tracing import Trace

_NOT_DRAWN = Missing("this answer was not among the share that is scored")
_UNREADABLE = Failed("the server's reply is not in the format that was asked for", code=MALFORMED)


class Delivery:
    """`given` is a completion that the request got elsewhere."""

    def __init__(
        self, gateway: Gateway, route: Route, asked: Asked, outlet: Outlet, given: Json | None
    ) -> None:
        self._given, self._relayed = given, given is not None or route.relays
        self._gateway, self._route, self._asked, self._outlet = gateway, route, asked, outlet
        self._chat, self._mode = route.chat, route.gating.mode
        self._id = new_id(asked.api.prefix)
        self._trace = Trace(asked, self._mode, route.plan.name)
        self._rows: list[Row] = []
        self._checks: list[Checking] = []
        self._heard = asyncio.Event()
        outlet.headers["x-request-id"] = self._id

    async def run(self) -> None:
        try:
            await self._run()
        except Exception as error:
            self._trace.failed(error)
            raise

    async def _run(self) -> None:
        asked = self._asked
        if asked.previous:
            asked.earlier = await self._gateway.in_ledger(self._route.ledger.recall, asked.previous)
            asked.heavy = True
        if self._mode != "flag" or not self._relayed:  # Or the copy waits, and delays no token.
            await aside(self._read_request, asked.heavy or self._mode == "checked")
        self._listener(CHAT)
        if not self._relayed:
            return await self._generate()
        reply = await self._relay() if self._given is None else self._given
        await self._settle(reply, *await aside(lambda: self._read_reply(reply), asked.heavy))

    def _read_request(self) -> None:
        self._rows = self._asked.rows(self._chat.setup, self._relayed)
        if self._mode == "checked" and self._asked.structured:
            self._mode = "hold"  # JSON with a sentence dropped is no longer JSON.
        if self._mode == "checked":
            self._checks = [Checking(self._chat, row) for row in self._rows]

    def _listener(self, source: Api) -> Flow:
        as_sent = self._relayed and source is self._asked.api and self._mode != "checked"
        terms = Terms(self._id, live=self._mode == "flag", as_sent=as_sent)
        self._flow = Flow(self._asked, source, self._outlet, terms, self._heard.set)
        return self._flow

    async def _generate(self) -> None:
        """The guard's own model answers."""
        chat, rows, nothing = self._chat, self._rows, Searched()
        if self._mode == "hold" and not chat.setup.observing:  # A policy may ask several times.
            caveats = [self._asked.caveats(row, i, nothing) for i, row in enumerate(rows)]
            judged = await asyncio.gather(*map(chat.judge, rows, [None] * len(rows), caveats))
            for exchange in (one for one in judged if one.failure):
                self._gateway.metrics.spent(exchange.result)
                _answered(exchange.failure)
            readings = [one.reading or ModelOutput() for one in judged]
            reply = completion(readings, chat.promise.model, as_scored=True)
            return await self._conclude(reply, judged, [None] * len(rows), nothing)
        if self._mode == "flag" and self._asked.head.stream and len(rows) == 1:
            listening.set(self._flow)
        replies = await asyncio.gather(*map(chat.generate, rows))
        listening.set(None)
        readings = list(map(_answered, replies))
        reply = completion(readings, chat.promise.model, as_scored=self._mode != "flag")
        if self._mode == "flag":
            await self._flow.show(reply)
        await self._settle(reply, readings, nothing)

    async def _relay(self) -> Json:
        assert self._route.upstream
        relay = self._route.upstream.relay(self._asked, self._listener)
        if not (self._checks and self._asked.head.stream):
            return await relay
        coming = asyncio.ensure_future(relay)
        coming.add_done_callback(lambda _: self._heard.set())
        try:
            while not all(check.sifting.stopped for check in self._checks):
                await self._heard.wait()
                self._heard.clear()
                if coming.done():
                    return coming.result()
                await self._release_more()
            return self._flow.gathering.reply
        finally:
            coming.cancel()

    async def _release_more(self) -> None:
        flow = self._flow
        reply = flow.gathering.reply
        pairs = zip(self._checks, flow.source.texts(reply), strict=False)
        if due := [(check, text) for check, text in pairs if check.is_due(text)]:
            row = with_found(self._rows[0], flow.source.searched(reply))
            await asyncio.gather(*(check.advance(row, text) for check, text in due))
            if any(check.sifting.begun for check in self._checks):
                await flow.show(reply, [check.sifting.cut() for check in self._checks])

    def _read_reply(self, reply: Json) -> tuple[list[ModelOutput], Searched]:
        source = self._flow.source
        try:
            chat, searched = source.read(reply), source.searched(reply)
            source.texts(reply)
            # The first choice bears the cost of them all.
            others = ({**chat, "choices": [one], "usage": None} for one in chat["choices"][1:])
            found = list(map(read_completion, (chat, *others)))
        except (AttributeError, LookupError, TypeError):
            raise failed(_UNREADABLE) from None
        readings, turns = [], self._rows[0].messages if self._rows else ()
        said = [{"content": turn.content} for turn in turns]
        for one in found:
            if isinstance(one, Failed):
                raise failed(one)
            if was_truncated(one, said):
                raise failed(TRUNCATED)
            readings.append(as_output(one))
        return readings, searched

    async def _settle(
        self, reply: Json, readings: Sequence[ModelOutput], searched: Searched
    ) -> None:
        asked, chat, texts = self._asked, self._chat, self._flow.source.texts(reply)
        skipped = _NOT_DRAWN if random.random() >= self._route.gating.score_share else None
        if not self._rows:
            try:
                await aside(self._read_request, asked.heavy)
            except (InputError, Refusal) as error:
                cause = error.detail if isinstance(error, Refusal) else error
                skipped = skipped or Missing(f"the request cannot be read: {cause}")
                self._rows = [Row((Message("user", ""),), fields=Fields({"model": asked.model}))]

        async def one(index: int, reading: ModelOutput) -> tuple[Exchange, Cut | None]:
            row = with_found(self._rows[min(index, len(self._rows) - 1)], searched)
            if skipped:
                exchange = await chat.unscored(row, reading, skipped)
                return replace(exchange, sampled=skipped is not _NOT_DRAWN), None
            caveats = asked.caveats(row, index, searched)
            if not self._checks:
                return await chat.judge(row, reading, caveats), None
            check = self._checks[index] if index < len(self._checks) else Checking(chat, row)
            notice = self._route.gating.abstain_message
            return await check.finish(row, texts[index], reading, caveats, notice)

        settled = await asyncio.gather(*map(one, range(len(readings)), readings))
        await self._conclude(reply, [x for x, _ in settled], [cut for _, cut in settled], searched)

    async def _conclude(
        self,
        reply: Json,
        exchanges: Sequence[Exchange],
        cuts: Sequence[Cut | None],
        searched: Searched,
    ) -> None:
        asked, flow, gateway = self._asked, self._flow, self._gateway
        if asked.options.fields:
            exchanges = await asyncio.gather(*map(self._chat.with_fields, exchanges))
        if not self._relayed:
            reply = reply | {"usage": _usage(exchanges)}
        made = None
        if any(cuts) or any(one.held for one in exchanges):
            triples = zip(exchanges, cuts, flow.source.texts(reply), strict=True)
            made = [self._cut(exchange, cut, text) for exchange, cut, text in triples]
        shown = flow.shown(reply, made)
        ids = [self._id, *(f"{self._id}-{place}" for place in range(1, len(exchanges)))]
        alias = shown.get("id") if isinstance(shown.get("id"), str) else None
        for id, exchange in zip(ids, exchanges, strict=True):
            await gateway.record(self._route, id, exchange, None if alias == self._id else alias)
        if asked.api is RESPONSES and alias and asked.content.get("store") is not False:
            await self._remember(alias, shown, searched)
        self._trace.answered(alias, ids, exchanges)
        self._outlet.headers |= headers(self._id, exchanges[0])
        await flow.finish(shown, made is not None, list(map(Exchange.public, exchanges, ids)))

    def _cut(self, exchange: Exchange, cut: Cut | None, text: str) -> Cut:
        if not exchange.held:
            return cut or Cut.whole(text)
        review = exchange.result.decision == "review"
        notice = HELD_MESSAGE if review else self._route.gating.abstain_message
        return Cut(final=True, tail=notice, nothing=True, structured=self._asked.structured)

    async def _remember(self, id: str, shown: Json, searched: Searched) -> None:
        def turns() -> list[Json] | None:
            found = [{"role": "tool", "content": passage} for passage in searched.passages]
            try:
                own = turns_in(self._asked.content, whole=False)
                return [*own, *found, *turns_in({"input": shown["output"]}, whole=False)]
            except (AttributeError, LookupError, TypeError):  # It was only flagged, as unscored.
                return None

        if (kept := await aside(turns, self._asked.heavy)) is not None:
            remember = self._route.ledger.remember
            await self._gateway.in_ledger(remember, id, self._asked.previous, kept)


def headers(id: str, exchange: Exchange) -> dict[str, str]:
    found = {"x-request-id": id, "x-ptrue-decision": exchange.result.decision}
    if exchange.result.confidence is not None:
        found["x-ptrue-confidence"] = repr(float(exchange.result.confidence))
    return found


def _answered(reply: ModelOutput | Missing | None) -> ModelOutput:
    if isinstance(reply, Missing):
        raise failed(reply)
    assert reply
    return reply


def _usage(exchanges: Sequence[Exchange]) -> dict[str, int] | None:
    costs = [(one.result.cost.input_tokens, one.result.cost.output_tokens) for one in exchanges]
    if any(None in pair for pair in costs):
        return None
    read, written = (sum(filter(None, column)) for column in zip(*costs, strict=True))
    return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
