"""Requests and replies as other tools log them, in the shape of OpenAI's chat API."""

from collections.abc import Iterator, Mapping
from typing import Any

from ptrue.data.cells import to_json
from ptrue.data.paths import opened

Turn = dict[str, Any]

_ROLES = {"human": "user", "ai": "assistant", "model": "assistant", "system": "system"}
_ROLES |= {"tool": "tool"}
_THOUGHTS = ("reasoning", "thinking", "redacted_thinking")


def is_turn(value: Any) -> bool:
    if not isinstance(value, Mapping):
        return False
    kind = str(value.get("type"))
    return "role" in value or kind in _ROLES or kind in _THOUGHTS or "call_id" in value


def is_conversation(value: Any) -> bool:
    return isinstance(value, list) and any(map(is_turn, value))


def as_turns(items: list[Any]) -> list[Any]:
    """Of ragas, LangChain, Inspect, OpenTelemetry or the Responses API.

    What is not understood stays as it is, for the reader of messages to refuse.
    """
    turns: list[Any] = []
    for item in items:
        kind = item.get("type") if is_turn(item) and "role" not in item else None
        if kind == "function_call":
            if not turns or turns[-1].get("role") != "assistant":
                turns.append({"role": "assistant", "content": ""})
            turns[-1].setdefault("tool_calls", []).append(_call({**item, "id": item["call_id"]}))
        elif kind == "function_call_output":
            turns.append(_result(item["call_id"], item.get("output")))
        elif kind not in _THOUGHTS:
            turns += _turns(item) if is_turn(item) else [item]
    return turns


def _turns(item: Mapping[str, Any]) -> Iterator[Turn]:
    role = str(item.get("role") or item.get("type")).strip().lower()
    content, calls = item.get("parts", item.get("content")), opened(item.get("tool_calls")) or []
    if isinstance(content, list):
        parts, content, results = content, [], []
        for part in parts:
            kind = part.get("type") if isinstance(part, Mapping) else None
            if kind == "tool_call":
                calls = [*calls, part]
            elif kind == "tool_call_response":
                results.append(_result(part.get("id"), part.get("response", part.get("result"))))
            elif kind not in _THOUGHTS:
                content.append(part.get("text", part.get("content")) if _is_text(part) else part)
        yield from results
        if results and not content:
            return
        content = "\n".join(content) if all(isinstance(x, str) for x in content) else content
    turn = {"role": _ROLES.get(role, role), "content": content or item.get("refusal") or ""}
    turn |= {"tool_calls": list(map(_call, calls))} if calls else {}
    yield turn | {key: item[key] for key in ("tool_call_id",) if item.get(key)}


def _is_text(part: Any) -> bool:
    return isinstance(part, Mapping) and str(part.get("type")).endswith("text")


def _call(call: Mapping[str, Any]) -> Mapping[str, Any]:
    if isinstance(call.get("function"), Mapping) or "custom" in call:
        return call
    given: Any = next((call[key] for key in ("arguments", "args") if call.get(key)), {})
    arguments = given if isinstance(given, str) else to_json(given)
    function = {"name": call.get("name") or call["function"], "arguments": arguments}
    return {"id": call.get("id"), "type": "function", "function": function}


def _result(id: Any, content: Any) -> Turn:
    text = content if isinstance(content, str) else to_json(content)
    return {"role": "tool", "tool_call_id": id, "content": text}


def request_in(body: Any) -> dict[str, Any]:
    """The `question`, as text or as turns, and any `tools`. Empty if the body is no request."""
    if is_conversation(body := opened(body)):
        return {"question": as_turns(body)}
    if not isinstance(body, Mapping):
        return {"question": body} if isinstance(body, str) and body.strip() else {}
    asked = opened(body.get("messages") or body.get("input") or body.get("prompt"))
    if not (found := request_in(asked) if isinstance(asked, str | list) else {}):
        return {}
    if system := body.get("instructions") or body.get("system"):
        turns = found["question"]
        turns = turns if isinstance(turns, list) else [{"role": "user", "content": turns}]
        found["question"] = [*_turns({"role": "system", "content": system}), *turns]
    return found | {"tools": body.get("tools") or body.get("functions")}


def reply_in(body: Any) -> dict[str, Any]:
    """The `answer` and any `tool_calls`. Empty if the body is no reply."""
    if isinstance(body, Mapping) and body.get("choices"):
        choice = body["choices"][0]
        return reply_in(choice["message"]) if "message" in choice else {"answer": choice["text"]}
    if isinstance(body, Mapping) and not is_turn(body):
        body = body.get("messages") or body.get("output")
    if not is_conversation(items := [body] if is_turn(body) else body):
        return {}
    last = next((turn for turn in as_turns(items)[-1:] if turn.get("role") == "assistant"), None)
    if last is None:
        return {}
    if isinstance(content := last["content"], list):  # Anthropic's blocks
        used = [{**x, "args": x.get("input")} for x in content if not isinstance(x, str)]
        last["tool_calls"] = [_call(x) for x in used if x.get("type") == "tool_use"]
        content = "\n".join(x for x in content if isinstance(x, str))
    return {"answer": content, "tool_calls": last.get("tool_calls")}
