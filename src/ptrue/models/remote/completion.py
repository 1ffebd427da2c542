"""A server's reply, taken apart."""

import re
from dataclasses import dataclass
from typing import Any

from ptrue.data.records import ToolCall
from ptrue.models.protocol import Failed, ModelOutput
from ptrue.models.remote.failures import MALFORMED, tidy
from ptrue.models.remote.tokens import Position, read_positions

_OPEN, _CLOSE = "<think>", "</think>"
_WHOLE = {
    *("stop", "tool_calls", "function_call", "end_turn", "stop_sequence", "tool_use"),
    *("eos", "eos_token", "complete", "completed"),
}
_AT_LIMIT = {"length", "max_tokens", "max_output_tokens", "model_length"}
_FILTERED = re.compile(r"filter|safety|recitation|block|prohibited|guardrail|sensitive|spii")
TRUNCATED = Failed(
    "Ollama read only part of the prompt; raise OLLAMA_CONTEXT_LENGTH",
    400,
    "context_length_exceeded",
)
_REFUSED = "the model refused to answer"


@dataclass(frozen=True)
class Completion:
    data: dict[str, Any]
    text: str
    thinking: str | None
    thought: bool
    """Whether the model spent tokens on thinking, shown or not."""
    tool_calls: tuple[ToolCall, ...]
    finish: str | None
    """The server's reason, in lower case. Every name for the limit on tokens is "length"."""
    usage: tuple[int, int] | None
    served_as: str | None
    refused: bool = False

    @property
    def positions(self) -> list[Position]:
        return read_positions(self.data["choices"][0].get("logprobs"))


def read_completion(data: dict[str, Any]) -> Completion | Failed:
    try:
        choice = data["choices"][0]
        finish = _finish(choice.get("finish_reason"))
        message = _message(choice, finish)
        tagged, text = split_thinking(_text(message.get("content")))
        shown = _text(message.get("reasoning_content") or message.get("reasoning")) or tagged
        calls = tuple(map(ToolCall.of, message.get("tool_calls") or ()))
        if not all(isinstance(call.name, str) for call in calls):
            raise TypeError
    except (AttributeError, LookupError, TypeError):
        return Failed("the server's reply is not a completion", code=MALFORMED)
    model, usage = data.get("model"), data.get("usage")
    if finish in ("error", "abort"):
        return Failed("the server gave up part of the way through its reply", code="upstream_cut")
    read, written = _count(usage, "prompt_tokens"), _count(usage, "completion_tokens")
    # Gemini counts its thinking only in the total, and charges for it as output.
    unlisted = max(0, _count(usage, "total_tokens") - read - written) if read else 0
    hidden = _count(usage, "completion_tokens_details", "reasoning_tokens") or unlisted
    return Completion(
        data,
        "" if message.get("refusal") else text.strip(),
        shown.strip() or None,
        bool(shown.strip() or hidden or (finish == "length" and not text and not calls)),
        calls,
        finish,
        (read, written + unlisted) if read else None,
        model if isinstance(model, str) and model else None,
        bool(message.get("refusal")) or finish == "refusal",
    )


def as_output(completion: Completion, limit: int | None = None) -> ModelOutput:
    """Only a finish that is known to be good counts as one.

    Some servers never give a reason. Their reply is whole unless it used all of `limit` tokens.
    """
    finish, usage = completion.finish, completion.usage
    if finish is None:
        finish = "length" if limit and usage and usage[1] >= limit else "stop"
    return ModelOutput(
        text=completion.text,
        finished=finish in _WHOLE,
        thinking=completion.thinking,
        tool_calls=completion.tool_calls,
        usage=usage,
        served_as=completion.served_as,
        completion=completion.data,
        cause=_REFUSED if completion.refused else _cause(finish),
    )


def was_truncated(completion: Completion, messages: list[dict[str, Any]]) -> bool:
    """Whether Ollama cut the prompt to fit its context, which it does without a word.

    It then counts a round number of tokens, and no prompt has fewer tokens than words.
    """
    if completion.data.get("system_fingerprint") != "fp_ollama" or not completion.usage:
        return False
    tokens = completion.usage[0]
    words = sum(len(re.findall(r"\w+", _text(turn["content"]))) for turn in messages)
    return 1000 < tokens < words and (tokens + 8) % 1024 <= 16


def _finish(given: Any) -> str | None:
    finish = "" if given is None else tidy(str(given), None)[:60].lower()
    return "length" if finish in _AT_LIMIT else finish or None


def _cause(finish: str) -> str | None:
    if finish in _WHOLE or finish == "length":
        return None
    if _FILTERED.search(finish):
        return f"the provider's content filter stopped the reply ({finish})"
    return f"the server ended the reply early ({finish})"


def _message(choice: Any, finish: str | None) -> Any:
    if choice.get("message") is not None:
        return choice["message"]
    # A reply that was filtered, or spent on thinking, may have no message at all.
    return {"content": choice["text"] if finish in (None, *_WHOLE) else choice.get("text")}


def split_thinking(content: str) -> tuple[str, str]:
    """The thinking and the answer. Some templates write the opening tag into the prompt."""
    thinking, closed, answer = content.partition(_CLOSE)
    if thinking.lstrip().startswith(_OPEN):
        return thinking.lstrip().removeprefix(_OPEN), answer
    if closed and _OPEN not in thinking and "\n" in (thinking[-1:], answer[:1]):
        return thinking, answer
    return "", content


def text_of(content: str | list[dict[str, Any]] | None) -> str:
    """Some servers give a message's content as a list of parts."""
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    return "" if content is None else content


def _text(content: Any) -> str:
    # JSON can hold half of a character, which no file or terminal takes.
    return text_of(content).encode(errors="replace").decode()


def _count(value: Any, *path: str) -> int:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value if type(value) is int and value > 0 else 0
