"""What a client is shown of an exchange: a chat completion, whole or as server-sent events."""

import json
import math
import secrets
import time
from typing import Any

from pydantic_core import to_json

from ptrue.data.records import Message
from ptrue.models.protocol import Failed, Missing, ModelOutput
from ptrue.server.apis.bodies import CompletionRequest
from ptrue.server.errors import Refusal, log
from ptrue.server.exchange import Exchange
from ptrue.signals.signal import without_thinking

HELD_MESSAGE = "This answer is being held for a person to review."
THINKING_FIELDS = ("reasoning_content", "reasoning")


def new_id(kind: str) -> str:
    """Whoever holds an id can collect a reviewed answer, so it must not be guessable."""
    return f"{kind}-{secrets.token_hex(16)}"


def completion(
    id: str, exchange: Exchange, request: CompletionRequest, model: str, abstain_message: str
) -> dict[str, Any]:
    reply: dict[str, Any] = {"created": int(time.time()), "model": model}
    reading = exchange.reading
    if exchange.held or reading is None:
        notice = HELD_MESSAGE if exchange.result.decision == "review" else abstain_message
        choice = _notice(notice, request)
    elif reading.completion is None:
        choice = _written(reading)
    else:
        reply |= {key: value for key, value in reading.completion.items() if value is not None}
        choice = _relayed(reading.completion["choices"][0], reading)
    return reply | {
        "id": id,
        "object": "chat.completion",
        "choices": [choice | {"index": 0}],
        "usage": _usage(exchange),
        "ptrue": verdict(id, exchange),
    }


def verdict(id: str, exchange: Exchange) -> dict[str, Any]:
    return exchange.public() | {"id": id, "held": exchange.held}


def headers(id: str, exchange: Exchange) -> dict[str, str]:
    found = {"x-request-id": id, "x-ptrue-decision": exchange.result.decision}
    if exchange.result.confidence is not None:
        found["x-ptrue-confidence"] = repr(float(exchange.result.confidence))
    return found


def encoded(content: Any) -> bytes:
    try:
        return to_json(content, inf_nan_mode="null")
    except ValueError:  # An upstream's text can end in half of a character.
        mended = json.dumps(content, ensure_ascii=False).encode(errors="replace")
        return to_json(json.loads(mended), inf_nan_mode="null")


def failed(failure: Missing) -> Refusal:
    """The error for a request that got no answer.

    Only a complaint about the request is repeated. Any other cause is for the operator, and might
    quote text that was never judged.
    """
    if not isinstance(failure, Failed):
        return Refusal(502, "no_answer", f"The model gave no answer: {failure.reason}.")
    if failure.status in (400, 413, 422):
        status = 413 if failure.status == 413 else 400
        message = f"The model's server refused the request: {failure.reason}"
        return Refusal(status, failure.code or "upstream_refused", message)
    log.warning("The upstream failed: %s", ascii(failure.reason))
    wait = failure.retry_after
    retry = {"retry-after": str(math.ceil(wait))} if wait and 0 < wait < math.inf else {}
    if failure.status == 429:
        message = "The model's server is over its rate limit. Try again later."
        return Refusal(429, "upstream_busy", message, headers={"retry-after": "1"} | retry)
    if failure.status in (408, 504):
        return Refusal(504, "upstream_timeout", "The model's server took too long. Try again.")
    if failure.status in (401, 403):
        message = "The model's server refused the gateway's key. Its operator must replace it."
        return Refusal(502, "upstream_key_refused", message)
    message = "The model's server gave no usable reply. The gateway's log has the cause."
    return Refusal(502, "upstream_failed", message, headers=retry)


def _notice(text: str, request: CompletionRequest) -> dict[str, Any]:
    """Made from nothing of the model's reply."""
    # Clients parse the content as JSON if they asked for it, unless there is a refusal.
    structured = (request.response_format or {}).get("type") in ("json_object", "json_schema")
    message = {"role": "assistant", "content": text, "refusal": text if structured else None}
    return {"message": message, "logprobs": None, "finish_reason": "stop"}


def _written(reading: ModelOutput) -> dict[str, Any]:
    turn = Message("assistant", _scored(reading), reading.tool_calls).to_dict()
    message = turn | {"refusal": None}
    if reading.thinking:
        message["reasoning_content"] = reading.thinking
    return {"message": message, "logprobs": None, "finish_reason": _finish(reading)}


def _relayed(choice: dict[str, Any], reading: ModelOutput) -> dict[str, Any]:
    if "message" not in choice:
        return _written(reading)
    message = choice["message"] | {"role": "assistant"}
    if reading.thinking and not any(message.get(field) for field in THINKING_FIELDS):
        message["reasoning_content"] = reading.thinking
    content = message.get("content") or ""
    if not isinstance(content, str) or content.strip() != _scored(reading):
        message["content"] = _scored(reading) or None
        choice = choice | {"logprobs": None}  # They spell out the whole text.
    finish = choice.get("finish_reason") or _finish(reading)
    return {"logprobs": None} | choice | {"message": message, "finish_reason": finish}


def _scored(reading: ModelOutput) -> str:
    return without_thinking(reading.text)


def _finish(reading: ModelOutput) -> str:
    if not reading.finished:
        return "length"
    return "tool_calls" if reading.tool_calls else "stop"


def _usage(exchange: Exchange) -> dict[str, int] | None:
    read, written = exchange.result.cost.input_tokens, exchange.result.cost.output_tokens
    if read is None or written is None:
        return None
    return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}


def events(completion: dict[str, Any], include_usage: bool) -> bytes:
    """`ptrue` comes before any text, which is where client libraries keep it, and again last."""
    head = completion | {"object": "chat.completion.chunk", "usage": None}
    if not include_usage:
        del head["usage"]
    verdict = {"ptrue": head.pop("ptrue")}
    choice = dict(completion["choices"][0])
    rest = {key: value for key, value in choice.pop("message").items() if value is not None}
    logprobs = choice.pop("logprobs")

    def chunk(delta: dict[str, Any], **more: Any) -> dict[str, Any]:
        return head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None} | more]}

    chunks = [chunk({"role": rest.pop("role")}) | verdict]
    if thinking := {field: rest.pop(field) for field in THINKING_FIELDS if field in rest}:
        chunks.append(chunk(thinking))
    calls = rest.pop("tool_calls", None) or ()
    if rest:
        chunks.append(chunk(rest, logprobs=logprobs))
    chunks += [chunk({"tool_calls": [call | {"index": i}]}) for i, call in enumerate(calls)]
    chunks.append(chunk({}, **choice) | verdict)
    if include_usage:
        chunks.append(head | {"choices": [], "usage": completion["usage"]} | verdict)
    return b"".join(b"data: %s\n\n" % data for data in (*map(encoded, chunks), b"[DONE]"))
