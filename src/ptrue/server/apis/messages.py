"""Anthropic's Messages API."""

import json
from collections.abc import Iterator, Sequence

from pydantic import BaseModel

from ptrue.data.messages import to_turns
from ptrue.models.remote.completion import text_of
from ptrue.models.remote.streams import Json
from ptrue.server.apis.api import (
    Searched,
    as_completion,
    chat_call,
    chat_content,
    named_event,
    present,
    untranslatable,
)
from ptrue.server.apis.bodies import MessagesRequest
from ptrue.server.apis.message_events import MessageEvents, MessageWriter, tool_input
from ptrue.server.errors import Refusal
from ptrue.server.sentences import Cut

_FINISHES = {
    **dict.fromkeys(("end_turn", "stop_sequence", "pause_turn"), "stop"),
    **dict.fromkeys(("max_tokens", "model_context_window_exceeded"), "length"),
    "tool_use": "tool_calls",
    "refusal": "content_filter",
}
_STOPS = {"length": "max_tokens", "content_filter": "refusal", None: None}
_CHOICES = {"auto": "auto", "any": "required", "none": "none"}
_INPUTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


class Messages:
    route, prefix = "/messages", "msg_"
    body: type[BaseModel] = MessagesRequest

    def to_chat(self, request: Json, whole: bool) -> Json:
        system = request.get("system")
        turns = [{"role": "system", "content": system}] if system else []
        choice = request.get("tool_choice") or {}
        named = {"type": "function", "function": {"name": choice.get("name")}}
        shape = (request.get("output_config") or {}).get("format") or request.get("output_format")
        schema = shape and {"name": "answer", "schema": shape.get("schema")}
        if whole and request.get("mcp_servers"):
            raise untranslatable("mcp_servers")
        return present(
            {name: request.get(name) for name in ("model", "max_tokens", "temperature", "top_p")}
            | {
                "messages": [one for turn in turns + request["messages"] for one in _turns(turn)],
                "top_k": request.get("top_k"),
                "stop": request.get("stop_sequences") or None,
                "tools": [_tool(tool, whole) for tool in request.get("tools") or ()] or None,
                "tool_choice": _CHOICES.get(choice["type"], named) if choice else None,
                "parallel_tool_calls": False if choice.get("disable_parallel_tool_use") else None,
                "response_format": schema and {"type": "json_schema", "json_schema": schema},
            }
        )

    def read(self, reply: Json) -> Json:
        message = {"content": self.texts(reply)[0], "tool_calls": _calls(reply["content"])}
        used, stop = reply.get("usage") or {}, reply.get("stop_reason")
        usage = {
            "prompt_tokens": sum(used.get(name) or 0 for name in _INPUTS),
            "completion_tokens": used.get("output_tokens"),
        }
        return as_completion(reply, message, _FINISHES.get(str(stop), stop), usage)

    def searched(self, reply: Json) -> Searched:
        """A web search's results are encrypted, but the answer's citations quote them."""
        blocks = reply["content"]
        results = [block for block in blocks if block["type"].endswith("_tool_result")]
        cited = [one for block in blocks for one in block.get("citations") or ()]
        passages = [one.get("cited_text") for one in cited if "url" in one]
        passages += [text for block in results for text in _found(block.get("content"))]
        found = list(dict.fromkeys(filter(None, passages)))
        return Searched(found, hidden=bool(results) and not found)

    def from_chat(self, completion: Json, request: Json) -> Json:
        choice, usage = completion["choices"][0], completion.get("usage") or {}
        message, finish = choice["message"], choice.get("finish_reason")
        text = text_of(message.get("content")) or message.get("refusal")
        calls = (finish and message.get("tool_calls")) or ()
        blocks = [{"type": "text", "text": text}] * bool(text) + list(map(_use, calls))
        stop = _STOPS.get(finish, "tool_use" if calls else "end_turn")
        return {
            "id": completion["id"],
            "type": "message",
            "role": "assistant",
            "model": completion.get("model") or request.get("model"),
            "content": blocks,
            "stop_reason": "refusal" if message.get("refusal") else stop,
            "stop_sequence": None,
            "usage": {
                "input_tokens": usage.get("prompt_tokens") or 0,
                "output_tokens": usage.get("completion_tokens") or 0,
            },
        }

    def texts(self, reply: Json) -> list[str]:
        return ["".join(b["text"] for b in reply.get("content", ()) if b["type"] == "text")]

    def edited(self, reply: Json, cuts: Sequence[Cut]) -> Json:
        (cut,), blocks, at = cuts, [], 0
        for block in reply["content"]:
            if block["type"] == "text":
                if kept := cut.of(text := block["text"], at):
                    blocks.append(block if kept == text else {"type": "text", "text": kept})
                if (at := at + len(text)) > cut.upto:
                    break
            elif block["type"] != "tool_use" or cut.calls:
                blocks.append(block)
            elif not cut.final:
                break
        blocks += [{"type": "text", "text": cut.tail}] * bool(cut.tail)
        stop = reply.get("stop_reason") if cut.calls else "end_turn"
        return reply | {"content": blocks, "stop_reason": stop}

    def gathering(self, request: Json) -> MessageEvents:
        return MessageEvents()

    def writer(self, request: Json) -> MessageWriter:
        return MessageWriter()

    def parted(self, event: Json) -> tuple[Json | None, Json | None]:
        closing = event.get("type") in ("message_delta", "message_stop")
        return (None, event) if closing else (event, None)

    def stamped(self, event: Json, verdicts: Sequence[Json]) -> Json:
        if event.get("type") == "message_start":
            return event | {"message": event["message"] | {"ptrue": verdicts[0]}}
        return event | {"ptrue": verdicts[0]} if event.get("type") == "message_delta" else event

    def framed(self, event: Json | None) -> bytes:
        return named_event(event)

    def error_event(self, refusal: Refusal, number: int) -> Json:
        return refusal.for_anthropic()


MESSAGES = Messages()


def _turns(turn: Json) -> Iterator[Json]:
    """Each tool's result is a turn of its own, before the rest."""
    if isinstance(blocks := turn["content"], str):
        yield {"role": turn["role"], "content": blocks}
        return
    parts = _parts(blocks)
    for result in (block for block in blocks if block["type"] == "tool_result"):
        own = _parts(result.get("content") or "")
        text = chat_content([part for part in own if part["type"] == "text"])
        yield {"role": "tool", "tool_call_id": result["tool_use_id"], "content": text}
        parts += [part for part in own if part["type"] != "text"]  # Only a user may show images.
    if calls := _calls(blocks):
        yield {"role": turn["role"], "content": chat_content(parts) or None, "tool_calls": calls}
    elif parts:
        yield {"role": turn["role"], "content": chat_content(parts)}


def _parts(content: str | list[Json]) -> list[Json]:
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    kinds = ("text", "image", "document", "search_result")
    return [_part(block) for block in blocks if block["type"] in kinds]


def _part(block: Json) -> Json:
    if block["type"] == "text":
        return {"type": "text", "text": block["text"]}
    source = block.get("source")
    if block["type"] == "search_result" or not isinstance(source, dict) or source["type"] == "text":
        return {"type": "text", "text": to_turns([{"role": "user", "content": [block]}])[0].content}
    if source["type"] == "content":
        return {"type": "text", "text": "\n".join(_found(source["content"]))}
    url = source.get("url") or f"data:{source.get('media_type')};base64,{source.get('data')}"
    if block["type"] == "image":
        return {"type": "image_url", "image_url": {"url": url}}
    return {"type": "file", "file": {"filename": block.get("title") or "file", "file_data": url}}


def _found(content: object) -> Iterator[str]:
    """The plain text in a provider-run tool's result, however deep."""
    if isinstance(content, str):
        yield content
    elif isinstance(content, list):
        for item in content:
            yield from _found(item)
    elif isinstance(content, dict):
        plain = ["data"] * (content.get("type") == "text")
        for name in ("text", "stdout", "content", "source", *plain):
            yield from _found(content.get(name))


def _calls(blocks: list[Json]) -> list[Json]:
    used = (block for block in blocks if block["type"] == "tool_use")
    return [chat_call(block["id"], block["name"], block["input"]) for block in used]


def _tool(tool: Json, whole: bool) -> Json:
    if "input_schema" in tool:
        function = {"name": tool["name"], "description": tool.get("description")}
        return {
            "type": "function",
            "function": present(function) | {"parameters": tool["input_schema"]},
        }
    if whole:
        raise untranslatable(f"a tool of the type {tool.get('type')!s:.80}")
    return tool


def _use(call: Json) -> Json:
    function = call["function"]
    given = tool_input(function.get("arguments") or "{}")
    if not isinstance(given, dict):  # The format has no place for anything but an object.
        given = {"INVALID_JSON": given if isinstance(given, str) else json.dumps(given)}
    return {"type": "tool_use", "id": call.get("id"), "name": function["name"], "input": given}
