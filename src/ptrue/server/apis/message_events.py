"""A message of Anthropic's as a stream: gathered from its events, and written as them."""

import json
from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from ptrue.models.remote.streams import Json
from ptrue.server.apis.api import Growing, present

_BLANKS: dict[str, Json] = {
    "thinking": {"thinking": "", "signature": ""},
    "tool_use": {"input": {}},
    "server_tool_use": {"input": {}},
}


class MessageEvents:
    def __init__(self) -> None:
        self.reply: Json = {}
        self.ended = False
        self._inputs: dict[int, str] = {}

    def add(self, event: Json) -> None:
        kind = event.get("type")
        if kind == "message_start":
            self.reply |= event["message"] | {"content": []}
        elif kind == "content_block_start":
            self.reply["content"].append(deepcopy(event["content_block"]))
        elif kind == "content_block_delta":
            self._extend(event["index"], event["delta"])
        elif kind == "message_delta":
            usage = (self.reply.get("usage") or {}) | present(event.get("usage") or {})
            self.reply |= event["delta"] | {"usage": usage}
        elif kind == "message_stop":
            for index, text in self._inputs.items():
                self.reply["content"][index]["input"] = tool_input(text or "{}")
            self.ended = "content" in self.reply
        if kind == "content_block_stop" and (text := self._inputs.pop(event["index"], "")):
            self.reply["content"][event["index"]]["input"] = tool_input(text)

    def _extend(self, index: int, delta: Json) -> None:
        block = self.reply["content"][index]
        if "partial_json" in delta:
            self._inputs[index] = self._inputs.get(index, "") + delta["partial_json"]
        elif "citation" in delta:
            block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
        else:
            for name in delta.keys() - {"type"}:
                block[name] = (block.get(name) or "") + (delta[name] or "")


class MessageWriter:
    def __init__(self) -> None:
        self._begun = False
        self._at = 0
        self._open: Growing | None = None

    def write(self, reply: Json, final: bool) -> Iterator[Json]:
        if not self._begun:
            self._begun = True
            blank: Json = {"content": [], "stop_reason": None, "stop_sequence": None}
            yield {"type": "message_start", "message": reply | blank}
        for block in reply["content"][self._at :]:
            if self._open is None:
                self._open = Growing()
                start = block | _BLANKS.get(block["type"], {})
                start = {"type": "text", "text": ""} if block["type"] == "text" else start
                yield {"type": "content_block_start", "index": self._at, "content_block": start}
            if block["type"] == "text" and (new := self._open.more(block["text"])):
                yield self._delta("text_delta", text=new)
            if not final and self._at == len(reply["content"]) - 1:
                return
            yield from self._rest(block)
            yield {"type": "content_block_stop", "index": self._at}
            self._at, self._open = self._at + 1, None
        if final:
            delta = {name: reply.get(name) for name in ("stop_reason", "stop_sequence")}
            yield {"type": "message_delta", "delta": delta, "usage": reply.get("usage")}
            yield {"type": "message_stop"}

    def _rest(self, block: Json) -> Iterator[Json]:
        if block["type"] == "text":
            for citation in block.get("citations") or ():
                yield self._delta("citations_delta", citation=citation)
        elif block["type"] == "thinking":
            yield self._delta("thinking_delta", thinking=block["thinking"])
            yield self._delta("signature_delta", signature=block.get("signature", ""))
        elif block["type"] in _BLANKS:
            yield self._delta("input_json_delta", partial_json=json.dumps(block["input"]))

    def _delta(self, kind: str, **fields: Any) -> Json:
        return {"type": "content_block_delta", "index": self._at, "delta": {"type": kind} | fields}


def tool_input(text: str) -> Any:
    """The text itself if it is not JSON, so that the call's check finds the fault."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
