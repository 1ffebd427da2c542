"""A response of OpenAI's as a stream: gathered from its events, and written as them."""

from collections.abc import Iterator
from copy import deepcopy
from itertools import count
from typing import Any

from ptrue.models.remote.streams import Json
from ptrue.server.apis.api import Growing

ENDINGS = ("response.completed", "response.incomplete")
_ARGUMENTS = {"function_call": "arguments", "custom_tool_call": "input"}


class ResponseEvents:
    def __init__(self) -> None:
        self.reply: Json = {}
        self.ended = False

    def add(self, event: Json) -> None:
        kind, output = event.get("type"), self.reply.setdefault("output", [])
        if isinstance(whole := event.get("response"), dict):
            self.ended = kind in ENDINGS
            self.reply |= whole | {"output": (self.ended and whole.get("output")) or output}
        elif kind == "response.output_item.added":
            output.append(deepcopy(event["item"]))
        elif kind == "response.output_item.done":
            ids = [item.get("id") for item in output]
            own = event["item"].get("id")
            at = event.get("output_index", ids.index(own) if own in ids else len(ids))
            output[at : at + 1] = [event["item"]]
        elif kind == "response.output_text.delta":
            # llama.cpp leaves the indices out.
            parts = output[event.get("output_index", -1)].setdefault("content", [])
            if len(parts) <= (at := event.get("content_index", 0)):
                parts.append({"type": "output_text", "text": "", "annotations": []})
            parts[at]["text"] += event["delta"]


class ResponseWriter:
    def __init__(self) -> None:
        self._numbers = count()
        self._begun = self._item_open = False
        self._item = self._part = 0
        self._open: Growing | None = None

    def write(self, reply: Json, final: bool) -> Iterator[Json]:
        if not self._begun:
            self._begun = True
            blank: Json = {"status": "in_progress", "output": [], "usage": None}
            yield self._event("created", response=reply | blank)
            yield self._event("in_progress", response=reply | blank)
        for item in reply["output"][self._item :]:
            whole = final or self._item < len(reply["output"]) - 1
            at, field = {"output_index": self._item}, _ARGUMENTS.get(item["type"])
            if not self._item_open:
                self._item_open = True
                blank = {"content": []} if item["type"] == "message" else {}
                blank = {field: ""} if field else blank
                blank |= {"status": "in_progress"} if blank else {}
                yield self._event("output_item.added", **at, item=item | blank)
            within = at | {"item_id": item.get("id")}
            if item["type"] == "message":
                yield from self._parts(item["content"], within, whole)
            if not whole:
                return
            if field:
                kind, named = f"{item['type']}_{field}", {"name": item["name"], field: item[field]}
                yield self._event(f"{kind}.delta", **within, delta=item[field])
                yield self._event(f"{kind}.done", **within, **named)
            yield self._event("output_item.done", **at, item=item)
            self._item, self._part, self._item_open = self._item + 1, 0, False
        if final:
            ending = "incomplete" if reply.get("status") == "incomplete" else "completed"
            yield self._event(ending, response=reply)

    def _parts(self, parts: list[Json], within: Json, whole: bool) -> Iterator[Json]:
        for part in parts[self._part :]:
            at, kind = within | {"content_index": self._part}, part["type"]
            field = "text" if kind == "output_text" else "refusal"
            more: Json = {"logprobs": []} if field == "text" else {}
            if self._open is None:
                self._open = Growing()
                yield self._event("content_part.added", **at, part=part | {field: ""})
            if new := self._open.more(part[field]):
                yield self._event(f"{kind}.delta", **at, **more, delta=new)
            if not whole and self._part == len(parts) - 1:
                return
            yield self._event(f"{kind}.done", **at, **more, **{field: part[field]})
            yield self._event("content_part.done", **at, part=part)
            self._part, self._open = self._part + 1, None

    def _event(self, kind: str, /, **fields: Any) -> Json:
        return {"type": f"response.{kind}", "sequence_number": next(self._numbers)} | fields
