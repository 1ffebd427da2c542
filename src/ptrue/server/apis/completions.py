"""OpenAI's chat completions."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence

from pydantic import BaseModel

from ptrue.data.records import Message
from ptrue.models.protocol import ModelOutput
from ptrue.models.remote.completion import split_thinking, text_of
from ptrue.models.remote.streams import Chunks, Json
from ptrue.server.apis.api import Growing, Searched, data_line, present
from ptrue.server.apis.bodies import CompletionRequest
from ptrue.server.errors import Refusal
from ptrue.server.sentences import Cut
from ptrue.signals.signal import without_thinking

HELD_MESSAGE = "This answer is being held for a person to review."
THINKING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details")
_ABOUT = ("id", "object", "created", "model", "usage")


class Completions:
    route, prefix = "/chat/completions", "chatcmpl-"
    body: type[BaseModel] = CompletionRequest

    def to_chat(self, request: Json, whole: bool) -> Json:
        return request

    def read(self, reply: Json) -> Json:
        return reply

    def searched(self, reply: Json) -> Searched:
        """OpenRouter quotes in annotations, Azure in `context`, Perplexity beside the choices."""
        found = list(reply.get("search_results") or ())
        for message in (choice.get("message") or {} for choice in reply["choices"]):
            found += [one.get("url_citation") or {} for one in message.get("annotations") or ()]
            found += (message.get("context") or {}).get("citations") or ()
        passages = [text for one in found if (text := one.get("content") or one.get("snippet"))]
        return Searched(passages, hidden=bool(found or reply.get("citations")) and not passages)

    def from_chat(self, completion: Json, request: Json) -> Json:
        return completion

    def texts(self, reply: Json) -> list[str]:
        return [_answer(choice.get("message") or {}) for choice in reply.get("choices", ())]

    def edited(self, reply: Json, cuts: Sequence[Cut]) -> Json:
        pairs = zip(reply["choices"], cuts, strict=False)
        choices = [_edited(choice, cut) | {"index": i} for i, (choice, cut) in enumerate(pairs)]
        if any(cut.nothing for cut in cuts):  # Any other field might quote the answer.
            reply = {name: reply[name] for name in _ABOUT if name in reply}
        return reply | {"choices": choices}

    def gathering(self, request: Json) -> Chunks:
        return Chunks(request.get("n") or 1)

    def writer(self, request: Json) -> "_Writer":
        return _Writer(bool((request.get("stream_options") or {}).get("include_usage")))

    def parted(self, event: Json) -> tuple[Json | None, Json | None]:
        if not (choices := event.get("choices")):
            return (None, event) if event.get("usage") else (event, None)
        if not any(choice.get("finish_reason") for choice in choices):
            return event, None
        if not any(any((choice.get("delta") or {}).values()) for choice in choices):
            return None, event
        now = [choice | {"finish_reason": None} for choice in choices]
        later = [
            {"index": one.get("index", 0), "delta": {}, "finish_reason": one["finish_reason"]}
            for one in choices
            if one.get("finish_reason")
        ]
        unpaid = {name: value for name, value in event.items() if name != "usage"}
        return unpaid | {"choices": now}, event | {"choices": later}

    def stamped(self, event: Json, verdicts: Sequence[Json]) -> Json:
        choices = event.get("choices") or []
        ends = (one.get("finish_reason") or (one.get("delta") or {}).get("role") for one in choices)
        if choices and not any(ends):
            return event
        if len(verdicts) > 1:
            choices = [one | {"ptrue": verdicts[one.get("index") or 0]} for one in choices]
        return event | {"choices": choices, "ptrue": verdicts[0]}

    def framed(self, event: Json | None) -> bytes:
        return b"data: [DONE]\n\n" if event is None else data_line(event)

    def error_event(self, refusal: Refusal, number: int) -> Json:
        return refusal.for_openai()


CHAT = Completions()


class _Writer:
    def __init__(self, usage: bool) -> None:
        self._usage = usage
        self._opened = 0
        self._texts: dict[int, Growing] = defaultdict(Growing)

    def write(self, reply: Json, final: bool) -> Iterator[Json]:
        head = {name: value for name, value in reply.items() if name != "usage"}
        head |= {"object": "chat.completion.chunk"} | ({"usage": None} if self._usage else {})
        for index, choice in enumerate(reply["choices"]):
            if final or text_of(choice["message"].get("content")):
                for piece in (*self._openings(index), *self._pieces(index, dict(choice), final)):
                    yield head | {"choices": [{"finish_reason": None, "index": index} | piece]}
        if final and self._usage:
            yield head | {"choices": [], "usage": reply.get("usage")}

    def _openings(self, index: int) -> Iterator[Json]:
        """OpenAI's client files choices by their arrival, so the earlier ones open first."""
        for place in range(self._opened, index + 1):
            self._opened = place + 1
            yield {"index": place, "delta": {"role": "assistant"}}

    def _pieces(self, index: int, choice: Json, final: bool) -> Iterator[Json]:
        rest, logprobs = present(choice.pop("message")), choice.pop("logprobs", None)
        text, calls = text_of(rest.pop("content", "")), rest.pop("tool_calls", ())
        thinking = {field: rest.pop(field) for field in THINKING_FIELDS if field in rest}
        rest.pop("role", None)
        if thinking and index not in self._texts:
            yield {"delta": thinking}
        new = self._texts[index].more(text)
        if delta := ({"content": new} if new else {}) | (rest if final else {}):
            yield {"delta": delta, "logprobs": logprobs if final else None}
        if final:
            for place, call in enumerate(calls):
                yield {"delta": {"tool_calls": [call | {"index": place}]}}
            yield choice | {"index": index, "delta": {}}


def completion(readings: Sequence[ModelOutput], model: str, as_scored: bool) -> Json:
    """One choice for each answer that a guard asked its own model for."""
    reply = {"created": int(time.time()), "model": model} | present(
        {**(readings[0].completion or {})}
    )
    choices = [_choice(one, as_scored) | {"index": i} for i, one in enumerate(readings)]
    return reply | {"object": "chat.completion", "choices": choices}


def notice(text: str, structured: bool) -> Json:
    """Clients parse the content as JSON if they asked for it, unless there is a refusal."""
    message = {"role": "assistant", "content": text, "refusal": text if structured else None}
    return {"message": message, "logprobs": None, "finish_reason": "stop"}


def _answer(message: Json) -> str:
    content = text_of(message.get("content"))
    return "" if "<think>".startswith(content.lstrip()) else split_thinking(content)[1].lstrip()


def _edited(choice: Json, cut: Cut) -> Json:
    if cut.nothing:
        return notice(cut.tail, cut.structured)
    message = choice["message"]
    text = _answer(message)
    kept = cut.of(text, 0) + cut.tail
    if cut.final and kept == text and (cut.calls or not message.get("tool_calls")):
        return choice | {"message": message | {"content": kept or None}}
    names = ("role", *THINKING_FIELDS, *["tool_calls"] * cut.calls)
    shown = {name: message[name] for name in names if name in message} | {"content": kept or None}
    finish = choice.get("finish_reason") if cut.calls else "stop" if cut.final else None
    return {"message": shown, "logprobs": None, "finish_reason": finish}


def _choice(reading: ModelOutput, as_scored: bool) -> Json:
    choice, text = reading.completion and reading.completion["choices"][0], _scored(reading)
    if not choice or "message" not in choice:
        turn = Message("assistant", text, reading.tool_calls).to_dict()
        choice = {"message": turn | {"refusal": None}}
    message = choice["message"] | {"role": "assistant"}
    if as_scored or not reading.completion:
        if reading.thinking and not any(message.get(field) for field in THINKING_FIELDS[:2]):
            message["reasoning_content"] = reading.thinking
        content = message.get("content") or ""
        if not isinstance(content, str) or content.strip() != text:
            message["content"] = text or None
            choice = choice | {"logprobs": None}  # They spell out the whole text.
    finish = choice.get("finish_reason") or _finish(reading)
    return {"logprobs": None, **choice, "message": message, "finish_reason": finish}


def _scored(reading: ModelOutput) -> str:
    return without_thinking(reading.text)


def _finish(reading: ModelOutput) -> str:
    if not reading.finished:
        return "length"
    return "tool_calls" if reading.tool_calls else "stop"
