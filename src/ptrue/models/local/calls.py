"""Tool calls as model families write them in their text."""

import ast
import hashlib
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from ptrue.data.records import Message, ToolCall
from ptrue.models.protocol import ModelOutput

Tools = Sequence[Mapping[str, Any]]
Call = tuple[str, Any]
"""A name and its arguments."""

_OFFER = (
    "You may call these functions:\n<tools>\n{}\n</tools>\n\n"
    "To call one, reply with:\n<tool_call>\n"
    '{{"name": "function name", "arguments": {{"argument": "value"}}}}\n</tool_call>'
)
_GARBLED = (ValueError, LookupError, TypeError, AttributeError, SyntaxError, RecursionError)
_TAGGED_ARGUMENT = re.compile(
    r"<parameter=(.*?)>\n?(.*?)\n?</parameter>|<arg_key>(.*?)</arg_key>\s*<arg_value>(.*?)</arg_value>",
    re.DOTALL,
)


@dataclass(frozen=True)
class CallFormat:
    opener: str
    """The tag with which a call begins, if it has one."""
    block: str
    """A pattern for one or more calls. `parse` gets its group."""
    parse: Callable[[str, Tools], Iterator[Call]]
    around: tuple[str, str, str] | None = None
    """What stands before, between and after calls in JSON, for templates that do not write them."""

    def read(self, text: str, tools: Tools) -> tuple[str, list[tuple[str, str]]]:
        """The rest of the text, and the calls. A garbled one gets no name, and so fits no tool."""
        calls: list[tuple[str, str]] = []
        for block in re.findall(self.block, text, re.DOTALL):
            try:
                found = [(str(name), json.dumps(given)) for name, given in self.parse(block, tools)]
            except _GARBLED:
                found = []
            calls += found or [("", block)]
        return re.sub(self.block, "", text, flags=re.DOTALL), calls


def _json(block: str, tools: Tools) -> Iterator[Call]:
    parsed = json.loads(block)
    for call in parsed if isinstance(parsed, list) else [parsed]:
        yield call["name"], call["arguments" if "arguments" in call else "parameters"]


def _json_or_tags(block: str, tools: Tools) -> Iterator[Call]:
    named = re.fullmatch(r"\s*(?:<function=([^>]+)>|([\w.-]+))\s*(<.*)?", block, re.DOTALL)
    if not named:
        yield from _json(block, tools)
        return
    name, body = named[1] or named[2], named[3] or ""
    if _TAGGED_ARGUMENT.sub("", body).strip() != ("</function>" if named[1] else ""):
        raise ValueError
    arguments = {}
    for parts in _TAGGED_ARGUMENT.findall(body):
        key, text = parts[:2] if parts[0] else parts[2:]
        arguments[key] = text if _takes_text(tools, name, key) else _value(text)
    yield name, arguments


def _takes_text(tools: Tools, name: str, key: str) -> bool:
    """Between tags, only the schema tells the text 75001 from the number."""
    for tool in tools:
        with suppress(LookupError, TypeError, AttributeError):
            if tool["function"]["name"] == name:
                schema = tool["function"]["parameters"]["properties"][key]
                return any("string" in one.get("type", "") for one in schema.get("anyOf", [schema]))
    return False


def _value(text: str) -> Any:
    try:
        return json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
    except ValueError:
        return text


def _mistral(block: str, tools: Tools) -> Iterator[Call]:
    head, divided, arguments = block.partition("[ARGS]")
    if divided:
        yield head.partition("[CALL_ID]")[0].strip(), json.loads(arguments)
    else:
        yield from _json(block, tools)


def _python(block: str, tools: Tools) -> Iterator[Call]:
    for line in ast.parse(block.strip()).body:
        written: Any = getattr(line, "value", None)
        for call in getattr(written, "elts", [written]):
            if call.args:
                raise ValueError
            given = {one.arg: _literal(one.value) for one in call.keywords}
            yield ast.unparse(call.func), given


def _literal(node: ast.expr) -> Any:
    try:
        return ast.literal_eval(node)
    except ValueError:
        return json.loads(ast.unparse(node).replace("'", '"'))  # It may hold true or null.


def _between(opener: str, closer: str) -> str:
    return f"{re.escape(opener)}(.*?)(?:{re.escape(closer)}|\\Z)"


HERMES = CallFormat(
    "<tool_call>",
    _between("<tool_call>", "</tool_call>"),
    _json_or_tags,
    ("<tool_call>\n", "\n</tool_call>\n<tool_call>\n", "\n</tool_call>"),
)
FORMATS = (
    HERMES,  # Also Qwen, SmolLM, GLM and Nemotron.
    CallFormat("<|tool_call|>", r"<\|tool_call\|>(.*)", _json, ("<|tool_call|>[", ", ", "]")),
    CallFormat("[TOOL_CALLS]", r"\[TOOL_CALLS\](.*?)(?=\[TOOL_CALLS\]|\Z)", _mistral),
    CallFormat("<function_calls>", _between("<function_calls>", "</function_calls>"), _python),
    CallFormat(
        "<|tool_call_start|>", _between("<|tool_call_start|>", "<|tool_call_end|>"), _python
    ),
    CallFormat("", r'(\{"name": "[^"]*", "parameters":.*\})', _json),  # Llama 3.
)


def as_json(call: ToolCall) -> str:
    return f'{{"name": {json.dumps(call.name)}, "arguments": {call.arguments}}}'


def with_system(turns: Sequence[Message], text: str) -> tuple[Message, ...]:
    """The conversation, with this added to its system prompt."""
    own = [turns[0].content] if turns[0].role == "system" else []
    return (Message("system", "\n\n".join([*own, text])), *turns[len(own) :])


def in_plain_text(turns: Sequence[Message], tools: Tools) -> tuple[Message, ...]:
    """Tools, calls and results in Hermes' tags, for a model that has no format of its own."""
    plain = tuple(map(_as_text, turns))
    offer = "\n".join(json.dumps(dict(tool)) for tool in tools)
    return with_system(plain, _OFFER.format(offer)) if tools else plain


def _as_text(turn: Message) -> Message:
    if turn.role == "tool":
        return Message("user", f"<tool_response>\n{turn.content}\n</tool_response>")
    if not turn.tool_calls:
        return turn
    blocks = [f"<tool_call>\n{as_json(call)}\n</tool_call>" for call in turn.tool_calls]
    return Message(turn.role, "\n".join(filter(None, [turn.content, *blocks])))


def with_calls(reading: ModelOutput, text: str, calls: Sequence[tuple[str, str]]) -> ModelOutput:
    """The reply, as this text and these calls."""
    tag = hashlib.sha256(repr((reading.text, reading.logprobs)).encode()).hexdigest()[:20]
    shaped = [
        {"id": f"call_{tag}{i}", "type": "function", "function": {"name": name, "arguments": given}}
        for i, (name, given) in enumerate(calls)
    ]
    return replace(reading, text=text.strip(), tool_calls=tuple(map(ToolCall.of, shaped)))
