"""A fake provider that streams chat completions, Responses and Messages, as their APIs describe.

Also a program: `python tests/provider.py TOKENS_A_SECOND` prints its base URL. A request's `user`
field is then the answer that it gets, or the argument of a call to its first tool.
"""

import asyncio
import json
import re
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count

from aiohttp import web

ALL = ("/chat/completions", "/responses", "/messages")


@dataclass
class Turn:
    text: str = ""
    calls: list = field(default_factory=list)
    """Pairs of a name and arguments."""
    thinking: str = ""
    in_parts: bool = False
    """Whether a chat completion's content is a list with the thinking in it, as Mistral's is."""
    others: list = field(default_factory=list)
    """The texts of further choices."""
    before: list = field(default_factory=list)
    """Items or blocks to put before the text, such as a search."""
    citations: list = field(default_factory=list)
    status: int = 200
    error: dict | None = None
    fault: str | None = None
    """Before the last word: "cut" drops the line, "quiet" ends it, "error" sends one, or "junk"."""
    pause: threading.Event | None = None
    """The last word waits for it."""


def words(text):
    return re.findall(r"\s*\S+|\s+", text)


class Provider:
    def __init__(self, routes=ALL, pace=0.0):
        self.routes, self.pace = routes, pace
        self.script = lambda body: Turn("Hello!")
        self.requests, self.paths, self.headers, self.sent = [], [], [], []
        self.open = 0
        self._ids = count(1)

    def says(self, *arguments, **options):
        self.script = lambda body: Turn(*arguments, **options)

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        app = web.Application(client_max_size=2**25)
        app.router.add_route("*", "/{path:.*}", self._serve)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        self._loop.run_until_complete(self._runner.setup())
        self._loop.run_until_complete(
            web.TCPSite(self._runner, "127.0.0.1", 0, backlog=999).start()
        )
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.base_url = f"{self.url}/v1"
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _serve(self, request):
        raw = await request.read()
        body = json.loads(raw) if raw and request.content_type == "application/json" else raw
        self.requests.append(body)
        self.paths.append(request.path_qs)
        self.headers.append({name.lower(): value for name, value in request.headers.items()})
        if request.path.endswith("/embeddings"):
            vector = {"object": "embedding", "index": 0, "embedding": [0.25, -1.0]}
            return web.json_response({"object": "list", "data": [vector], "model": "e"})
        if request.path.endswith("/models"):
            return web.json_response({"object": "list", "data": [{"id": "one"}, {"id": "two"}]})
        if "/audio/" in request.path:
            return web.Response(body=raw[::-1], content_type="audio/mpeg")
        route = next((one for one in self.routes if request.path.endswith(one)), None)
        if route is None:
            return web.json_response({"detail": "Not Found"}, status=404)
        turn = self.script(body)
        if turn.status != 200:
            error = turn.error or {"message": "It failed.", "type": "api_error"}
            return web.json_response({"error": error}, status=turn.status)
        whole, events = _MAKERS[route](turn, body, next(self._ids))
        self.sent.append(events if body.get("stream") else whole)
        if not body.get("stream"):
            return web.json_response(whole)
        self.open += 1
        try:
            with suppress(ConnectionError):
                return await self._stream(request, turn, events)
            return web.Response()
        finally:
            self.open -= 1

    async def _stream(self, request, turn, events):
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        spoken = [index for index, event in enumerate(events) if text_in(event)]
        for index, event in enumerate(events):
            if self.pace and index in spoken:
                await asyncio.sleep(self.pace)
            if [index] == spoken[-1:]:
                while turn.pause and not turn.pause.is_set():
                    await asyncio.sleep(0.005)
                if turn.fault == "cut":
                    request.transport.close()
                elif turn.fault == "error":
                    error = {"type": "error", "error": {"message": "SECRET", "type": "overloaded"}}
                    await response.write(f"data: {json.dumps(error)}\n\n".encode())
                elif turn.fault == "junk":
                    await response.write(b'data: {"choi\n\n')
                if turn.fault:
                    return response
            name = f"event: {event['type']}\n" if "type" in event else ""
            await response.write(f"{name}data: {json.dumps(event)}\n\n".encode())
        if "choices" in events[0]:
            await response.write(b"data: [DONE]\n\n")
        return response


def text_in(event):
    """The piece of the answer in an event of any format."""
    if event.get("type") == "response.output_text.delta":
        return event["delta"]
    if event.get("type") == "content_block_delta":
        return event["delta"].get("text", "")
    return "".join(text_of(one["delta"]) for one in event.get("choices", ()))


def text_of(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(p.get("text", "") for p in content)


def _part(text):
    return {"type": "text", "text": text}


def _thought(text):
    return {"type": "thinking", "thinking": [_part(text)]}


def _halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def _chat(turn, body, number):
    head = {"id": f"chatcmpl-up{number}", "created": 1, "model": body.get("model", "deployed")}
    usage = {"prompt_tokens": 11, "completion_tokens": 7, "total_tokens": 18}
    choices, pieces = [], []
    for index, text in enumerate([turn.text, *turn.others]):
        message = {"role": "assistant", "content": text or None}
        deltas = [{"role": "assistant", "content": ""}]
        said = words(text)
        if turn.in_parts:
            message["content"] = [_thought(turn.thinking), _part(text)]
            said[:1] = *([_thought(word)] for word in words(turn.thinking)), [_part(said[0])]
        elif turn.thinking:
            message["reasoning_content"] = turn.thinking
            deltas += [{"reasoning_content": word} for word in words(turn.thinking)]
        deltas += [{"content": piece} for piece in said]
        for place, (name, arguments) in enumerate(turn.calls):
            call = {"id": f"call_{number}_{place}", "type": "function"}
            function = {"name": name, "arguments": json.dumps(arguments)}
            message.setdefault("tool_calls", []).append(call | {"function": function})
            parts = [call | {"function": {"name": name, "arguments": ""}}]
            parts += [{"function": {"arguments": half}} for half in _halves(function["arguments"])]
            deltas += [{"tool_calls": [{"index": place} | part]} for part in parts]
        finish = "tool_calls" if turn.calls else "stop"
        choices.append({"index": index, "message": message, "finish_reason": finish})
        pieces += [{"index": index, "delta": delta, "finish_reason": None} for delta in deltas]
        pieces.append({"index": index, "delta": {}, "finish_reason": finish})
    chunk = head | {"object": "chat.completion.chunk"}
    events = [chunk | {"choices": [piece]} for piece in pieces]
    if (body.get("stream_options") or {}).get("include_usage"):
        events.append(chunk | {"choices": [], "usage": usage})
    return head | {"object": "chat.completion", "choices": choices, "usage": usage}, events


def _response(turn, body, number):
    output, done = list(turn.before), {"status": "completed"}
    if turn.thinking:
        summary = [{"type": "summary_text", "text": turn.thinking}]
        output.insert(0, {"type": "reasoning", "id": f"rs_{number}", "summary": summary})
    if turn.text:
        part = {"type": "output_text", "text": turn.text, "annotations": turn.citations}
        message = {"type": "message", "id": f"msg_{number}", "role": "assistant"}
        output.append(message | done | {"content": [part]})
    for place, (name, arguments) in enumerate(turn.calls):
        ids = {"id": f"fc_{number}_{place}", "call_id": f"call_{number}_{place}"}
        call = {"type": "function_call", "name": name, "arguments": json.dumps(arguments)}
        output.append(call | ids | done)
    usage = {"input_tokens": 11, "output_tokens": 7, "total_tokens": 18}
    usage["input_tokens_details"] = {"cached_tokens": 3, "cache_write_tokens": 0}
    usage["output_tokens_details"] = {"reasoning_tokens": 0}
    whole = {"id": f"resp_up{number}", "object": "response", "created_at": 1, "error": None}
    whole |= {"model": body["model"], "output": output, "usage": usage, "tools": []} | done
    whole |= {"tool_choice": "auto", "parallel_tool_calls": True}
    begun = {"response": whole | {"output": [], "usage": None, "status": "in_progress"}}
    events = [("created", begun), ("in_progress", begun)]
    for index, item in enumerate(output):
        at = {"output_index": index, "item_id": item["id"]}
        blank = {name: type(item[name])() for name in item.keys() & {"content", "arguments"}}
        events.append(("output_item.added", {"output_index": index, "item": item | blank}))
        if item["type"] == "message":
            at |= {"content_index": 0}
            events.append(("content_part.added", at | {"part": part | {"text": ""}}))
            more = at | {"logprobs": []}
            events += [("output_text.delta", more | {"delta": word}) for word in words(turn.text)]
            events.append(("output_text.done", more | {"text": turn.text}))
            events.append(("content_part.done", at | {"part": part}))
        elif item["type"] == "function_call":
            halves = _halves(item["arguments"])
            events += [("function_call_arguments.delta", at | {"delta": half}) for half in halves]
            named = {"name": item["name"], "arguments": item["arguments"]}
            events.append(("function_call_arguments.done", at | named))
        events.append(("output_item.done", {"output_index": index, "item": item}))
    events.append(("completed", {"response": whole}))
    return whole, [
        {"type": f"response.{kind}", "sequence_number": place} | fields
        for place, (kind, fields) in enumerate(events)
    ]


def _message(turn, body, number):
    blocks = []
    if turn.thinking:
        thought = {"type": "thinking", "thinking": turn.thinking, "signature": "signed"}
        deltas = [{"type": "thinking_delta", "thinking": word} for word in words(turn.thinking)]
        deltas.append({"type": "signature_delta", "signature": "signed"})
        blocks.append((thought, thought | {"thinking": "", "signature": ""}, deltas))
    blocks += [(block, block, []) for block in turn.before]
    if turn.text:
        cited = {"citations": turn.citations} if turn.citations else {}
        deltas = [{"type": "citations_delta", "citation": one} for one in turn.citations]
        deltas += [{"type": "text_delta", "text": word} for word in words(turn.text)]
        blank = {"type": "text", "text": ""}
        blocks.append((blank | {"text": turn.text} | cited, blank, deltas))
    for place, (name, arguments) in enumerate(turn.calls):
        use = {"type": "tool_use", "id": f"toolu_{number}_{place}", "name": name, "input": {}}
        halves = _halves(json.dumps(arguments))
        deltas = [{"type": "input_json_delta", "partial_json": half} for half in halves]
        blocks.append((use | {"input": arguments}, use, deltas))
    stop = {"stop_reason": "tool_use" if turn.calls else "end_turn", "stop_sequence": None}
    head = {"id": f"msg_up{number}", "type": "message", "role": "assistant", "model": body["model"]}
    usage = {"input_tokens": 11, "output_tokens": 1, "cache_read_input_tokens": 3}
    begun = head | {"content": [], "usage": usage} | dict.fromkeys(stop)
    events = [{"type": "message_start", "message": begun}, {"type": "ping"}]
    for index, (_, blank, deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": blank})
        events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        events.append({"type": "content_block_stop", "index": index})
    events.append({"type": "message_delta", "delta": stop, "usage": {"output_tokens": 7}})
    whole = head | stop | {"content": [block for block, _, _ in blocks]}
    return whole | {"usage": usage | {"output_tokens": 7}}, [*events, {"type": "message_stop"}]


_MAKERS = dict(zip(ALL, (_chat, _response, _message), strict=True))

if __name__ == "__main__":
    with Provider(pace=1 / float(sys.argv[1])) as provider, suppress(KeyboardInterrupt):

        def script(body):
            for kept in (provider.requests, provider.paths, provider.headers, provider.sent):
                kept.clear()
            said = body.get("user") or "Hello!"
            if tools := body.get("tools"):
                return Turn(calls=[(tools[0]["function"]["name"], {"field_0": said})])
            return Turn(said)

        provider.script = script
        print(provider.base_url, flush=True)
        threading.Event().wait()
