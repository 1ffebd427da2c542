"""OpenAI's Responses API."""

import json
from collections.abc import Iterator, Sequence

from pydantic import BaseModel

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
from ptrue.server.apis.bodies import ResponsesRequest
from ptrue.server.apis.response_events import ENDINGS, ResponseEvents, ResponseWriter
from ptrue.server.errors import Refusal
from ptrue.server.sentences import Cut

_SHARED = ("model", "temperature", "top_p", "parallel_tool_calls", "user")
_ECHOED: Json = {
    **dict.fromkeys(("instructions", "max_output_tokens", "previous_response_id", "temperature")),
    **dict.fromkeys(("top_p", "reasoning", "user")),
    "metadata": {},
    "parallel_tool_calls": True,
    "text": {"format": {"type": "text"}},
    "tool_choice": "auto",
    "tools": [],
}
_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}
# A client runs these itself, so their calls are judged like those of its functions.
_CLIENTS_TOOLS = ("computer", "local_shell", "shell", "apply_patch")
_PROVIDERS_CALLS = ("web_search_call", "file_search_call", "code_interpreter_call", "mcp_call")


class Responses:
    route, prefix = "/responses", "resp_"
    body: type[BaseModel] = ResponsesRequest

    def to_chat(self, request: Json, whole: bool) -> Json:
        for name in ("conversation", "prompt", "background") if whole else ():
            if request.get(name):
                raise untranslatable(f"the field {name!r}")
        system = [{"role": "system", "content": request.get("instructions")}]
        choice, shape = request.get("tool_choice"), (request.get("text") or {}).get("format")
        tools = [one for tool in request.get("tools") or () for one in _tools(tool, whole)]
        return present(
            {name: request.get(name) for name in _SHARED}
            | {
                "messages": system * bool(request.get("instructions")) + turns_in(request, whole),
                "max_tokens": request.get("max_output_tokens"),
                "reasoning_effort": (request.get("reasoning") or {}).get("effort"),
                "response_format": _nested(shape) if shape and shape["type"] != "text" else None,
                "tools": tools or None,
                "tool_choice": _nested(choice) if isinstance(choice, dict) else choice,
            }
            | ({} if tools else dict.fromkeys(("tool_choice", "parallel_tool_calls")))
        )

    def read(self, reply: Json) -> Json:
        calls = [_call(item) for item in reply["output"] if _is_call(item)]
        refusal = "".join(part.get("refusal") or "" for part in _parts(reply))
        message = {"content": self.texts(reply)[0], "tool_calls": calls, "refusal": refusal or None}
        finish = reply.get("status") or "completed"
        if finish == "completed":
            finish = "tool_calls" if calls else "stop"
        elif reason := (reply.get("incomplete_details") or {}).get("reason"):
            finish = "length" if reason == "max_output_tokens" else reason
        used = reply.get("usage") or {}
        usage = {"prompt_tokens": used.get("input_tokens")}
        usage["completion_tokens"] = used.get("output_tokens")
        return as_completion(reply, message, finish, usage)

    def searched(self, reply: Json) -> Searched:
        ran = [item for item in reply["output"] if item["type"] in _PROVIDERS_CALLS]
        results = [one for item in ran for one in item.get("results") or item.get("outputs") or ()]
        texts = [one.get("text") or one.get("snippet") or one.get("logs") for one in results]
        passages = list(filter(None, [*texts, *(item.get("output") for item in ran)]))
        return Searched(passages, hidden=bool(ran) and not passages)

    def from_chat(self, completion: Json, request: Json) -> Json:
        choice, used = completion["choices"][0], completion.get("usage")
        message, finish = choice["message"], choice.get("finish_reason")
        stem = completion["id"].removeprefix(self.prefix)
        output = []
        if refusal := message.get("refusal"):
            output = [_message(f"msg_{stem}", {"type": "refusal", "refusal": refusal})]
        elif text := text_of(message.get("content")):
            output = [_message(f"msg_{stem}", _text(text))]
        calls = (finish and message.get("tool_calls")) or ()
        output += [_item(f"fc_{stem}_{place}", call) for place, call in enumerate(calls)]
        reason = _INCOMPLETE.get(finish)
        return {name: request.get(name, usual) for name, usual in _ECHOED.items()} | {
            "id": completion["id"],
            "object": "response",
            "created_at": completion.get("created") or 0,
            "model": completion.get("model") or request.get("model"),
            "status": "incomplete" if reason else "completed",
            "error": None,
            "incomplete_details": reason and {"reason": reason},
            "output": output,
            "usage": _usage(used) if used else None,
        }

    def texts(self, reply: Json) -> list[str]:
        return ["".join(part["text"] for part in _parts(reply) if part["type"] == "output_text")]

    def edited(self, reply: Json, cuts: Sequence[Cut]) -> Json:
        (cut,), output, at = cuts, [], 0
        for item in reply["output"]:
            if item["type"] == "message":
                parts = []
                for part in (one for one in item["content"] if one["type"] == "output_text"):
                    if kept := cut.of(text := part["text"], at):
                        parts.append(part if kept == text else _text(kept))
                    at += len(text)
                output += [item | {"content": parts, "status": "completed"}] * bool(parts)
                if at > cut.upto:
                    break
            elif cut.calls or not _is_call(item):
                output.append(item)
            elif not cut.final:
                break
        if cut.tail:
            output.append(_message(f"msg_{reply.get('id')}_notice", _text(cut.tail)))
        status = reply.get("status") if cut.calls else "completed"
        rest = {name: value for name, value in reply.items() if name != "output_text"}
        return rest | {"output": output, "status": status}

    def gathering(self, request: Json) -> ResponseEvents:
        return ResponseEvents()

    def writer(self, request: Json) -> ResponseWriter:
        return ResponseWriter()

    def parted(self, event: Json) -> tuple[Json | None, Json | None]:
        return (None, event) if event.get("type") in ENDINGS else (event, None)

    def stamped(self, event: Json, verdicts: Sequence[Json]) -> Json:
        if event.get("type") not in ENDINGS:
            return event
        return event | {"response": event["response"] | {"ptrue": verdicts[0]}}

    def framed(self, event: Json | None) -> bytes:
        return named_event(event)

    def error_event(self, refusal: Refusal, number: int) -> Json:
        """The API gives the fields bare, and OpenAI's libraries raise only if they are nested."""
        nested = refusal.for_openai()
        return {**nested["error"], **nested, "type": "error", "sequence_number": number}


RESPONSES = Responses()


def turns_in(request: Json, whole: bool) -> list[Json]:
    """The request's own input, without its instructions, which no later request inherits."""
    if isinstance(items := request.get("input") or [], str):
        return [{"role": "user", "content": items}]
    turns: list[Json] = []
    for item in items:
        kind = item.get("type") or ("message" if "role" in item else "item_reference")
        if kind == "message":
            role = "system" if item["role"] == "developer" else item["role"]
            turns.append({"role": role, "content": _content(item["content"])})
        elif _is_call(item):
            if not turns or turns[-1]["role"] != "assistant":
                turns.append({"role": "assistant", "content": None})
            turns[-1].setdefault("tool_calls", []).append(_call(item))
        elif kind.endswith("_call_output"):
            result = {"tool_call_id": item.get("call_id"), "content": _content(item.get("output"))}
            turns.append({"role": "tool"} | result)
        elif whole and kind != "reasoning":
            raise untranslatable(f"an item of the type {kind:.80}")
    return turns


def _content(content: object) -> str | list[Json]:
    if isinstance(content, list) and all("type" in part for part in content):
        return chat_content(list(map(_part, content)))
    return content if isinstance(content, str) else json.dumps(content)[:100_000]


def _part(part: Json) -> Json:
    if part["type"] == "input_image":
        image = {"url": part.get("image_url"), "detail": part.get("detail")}
        return {"type": "image_url", "image_url": present(image)}
    if part["type"] == "input_file":
        return _nested(part | {"type": "file"})
    if "text" in part or "refusal" in part:
        return {"type": "text", "text": part.get("text", part.get("refusal"))}
    return part


def _nested(flat: Json) -> Json:
    """Chat puts the fields of a tool, a choice or a format under the name of its type."""
    rest = present({name: value for name, value in flat.items() if name != "type"})
    return {"type": flat["type"]} | ({flat["type"]: rest} if rest else {})


def _tools(tool: Json, whole: bool) -> Iterator[Json]:
    if tool["type"] in ("function", "custom"):
        yield _nested(tool)
    elif whole:
        raise untranslatable(f"a tool of the type {tool['type']:.80}")
    elif tool["type"] == "namespace":
        yield from (one for inner in tool["tools"] for one in _tools(inner, whole))
    elif name := next((one for one in _CLIENTS_TOOLS if tool["type"].startswith(one)), None):
        yield {"type": tool["type"], "name": name}


def _is_call(item: Json) -> bool:
    kind = item.get("type") or ""
    return kind.endswith("_call") and "call_id" in item and kind not in _PROVIDERS_CALLS


def _call(item: Json) -> Json:
    if item["type"] == "custom_tool_call":
        custom = {"name": item["name"], "input": item["input"]}
        return {"id": item["call_id"], "type": "custom", "custom": custom}
    if item["type"] == "function_call":
        return chat_call(item["call_id"], item["name"], item.get("arguments") or "{}")
    rest = {k: v for k, v in item.items() if k not in ("type", "id", "call_id", "status")}
    return chat_call(item["call_id"], item["type"].removesuffix("_call"), rest)


def _item(id: str, call: Json) -> Json:
    kind, fields = "custom_tool_call", call.get("custom")
    if fields is None:
        kind, fields = "function_call", {"arguments": "{}"} | call["function"]
    return {
        "type": kind,
        "id": id,
        "call_id": call.get("id") or id,
        "status": "completed",
        **fields,
    }


def _parts(reply: Json) -> Iterator[Json]:
    for item in reply.get("output") or ():
        yield from item["content"] if item["type"] == "message" else ()


def _text(text: str) -> Json:
    return {"type": "output_text", "text": text, "annotations": [], "logprobs": []}


def _message(id: str, part: Json) -> Json:
    about = {"type": "message", "id": id, "role": "assistant", "status": "completed"}
    return about | {"content": [part]}


def _usage(used: Json) -> Json:
    read, written = used.get("prompt_tokens") or 0, used.get("completion_tokens") or 0
    cached = (used.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
    thought = (used.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0
    return {
        "input_tokens": read,
        "input_tokens_details": {"cached_tokens": cached, "cache_write_tokens": 0},
        "output_tokens": written,
        "output_tokens_details": {"reasoning_tokens": thought},
        "total_tokens": read + written,
    }
