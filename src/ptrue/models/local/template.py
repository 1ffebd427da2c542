"""A model's chat template, and the form that a conversation must take to suit it."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from itertools import groupby
from typing import Any

from jinja2 import TemplateError

from ptrue.data.records import Message, ToolCall
from ptrue.errors import InputError
from ptrue.models.local.calls import FORMATS, CallFormat, Tools, as_json, in_plain_text

Turn = dict[str, Any]

_REFUSED = (TemplateError, ValueError, TypeError, RecursionError)
_ASKED, _SAID, _DESCRIBED = "probe question", "probe answer", "probe description"
_ARGUMENT = {"type": "object", "properties": {"key": {"type": "string", "description": "Any."}}}
_TOOL = {
    "type": "function",
    "function": {"name": "probe", "description": _DESCRIBED, "parameters": _ARGUMENT},
}
_CALL = ToolCall("probe", '{"key": "value"}')
# The tags are written inside the template, since in a turn's content they would be plain text.
_WRITE_CALLS = """\
{%% set ptrue = namespace(turns=[]) %%}
{%% for turn in messages %%}
{%% set calls = %s ~ turn.written | join(%s) ~ %s if turn.written else '' %%}
{%% set ptrue.turns = ptrue.turns + [dict(turn, content=turn.content ~ calls)] %%}
{%% endfor %%}
{%% set messages = ptrue.turns %%}
"""


class Template:
    """What it can do is found by rendering small conversations, and never from a model's name."""

    def __init__(self, tokenizer: Any, bare: bool = False) -> None:
        self._tokenizer = tokenizer
        self._source = _undated(tokenizer.get_chat_template())
        self._tool_source = _undated(tokenizer.get_chat_template(tools=[_TOOL]))
        closing = "" if bare else self._end_of_thinking()
        self.opens_thinking = bool(closing)
        if closing:
            ending = f"{{%- if add_generation_prompt %}}{{{{ {closing!r} }}}}{{% endif %}}"
            self._source += ending
            self._tool_source += ending
        self.calls = self._call_format()
        """None if it has no tools, or writes calls in a form that cannot be read back."""

    def encode(self, turns: Sequence[Message], tools: Tools = (), **options: bool) -> list[int]:
        refusal = None
        for source, listed, offered in self._forms(turns, tools):
            try:
                tokens: list[int] = self._apply(
                    source,
                    listed,
                    offered,
                    return_dict=False,
                    sanitize_control_tokens=True,
                    tokenizer_kwargs={"verbose": False},
                    **options,
                )
                return tokens
            except _REFUSED as error:
                refusal = error
        raise InputError(
            f"The model's chat template refused the conversation: {refusal}. "
            "Change its turns, or give a prompt file that suits this model."
        ) from refusal

    def _forms(
        self, turns: Sequence[Message], tools: Tools
    ) -> Iterator[tuple[str, list[Turn], Tools]]:
        """The conversation as it is, and then in ever plainer forms."""
        with_tools = tools or any(turn.tool_calls or turn.role == "tool" for turn in turns)
        if with_tools and self.calls and not self._spells_control(turns, tools):
            with suppress(ValueError, RecursionError):  # A call's arguments may not be JSON.
                yield self._tool_source, _with_calls(turns), tools
        plain = [{"role": t.role, "content": t.content} for t in in_plain_text(turns, tools)]
        yield self._source, plain, ()
        yield self._source, _alternating(plain), ()
        spoken = [turn | {"role": "user"} if turn["role"] == "system" else turn for turn in plain]
        yield self._source, _alternating(spoken), ()

    def _spells_control(self, turns: Sequence[Message], tools: Tools) -> bool:
        """transformers keeps a control token as text in a turn's content, but not in a key."""
        texts = [json.dumps(dict(tool), ensure_ascii=False) for tool in tools]
        for call in (call for turn in turns for call in turn.tool_calls):
            texts.append(as_json(call))
            with suppress(ValueError, RecursionError):  # It may be spelled with escapes.
                texts.append(json.dumps(json.loads(call.arguments), ensure_ascii=False))
        return any(map(self.control.search, texts))

    @cached_property
    def control(self) -> re.Pattern[str]:
        """Matches any control token."""
        tokens = [
            re.escape(token.content)
            for token in self._tokenizer.added_tokens_decoder.values()
            if token.special or (token.content.strip() and token.content in self._tool_source)
        ]
        return re.compile("|".join(tokens) or "(?!)")

    def _end_of_thinking(self) -> str:
        """What closes a `<think>` that the template opens even with thinking turned off."""
        question = [Message("user", _ASKED)]
        opened = re.search(r"<think>(\s*)\Z", self._probe(question, add_generation_prompt=True))
        if not opened:
            return ""
        answered = self._probe([*question, Message("assistant", _SAID)])
        own = re.search(rf"<think>(\s*</think>\s*){_SAID}", answered)
        return (own[1] if own else "\n\n</think>\n\n").removeprefix(opened[1])

    def _call_format(self) -> CallFormat | None:
        turns = [Message("user", _ASKED), Message("assistant", "", (_CALL,))]
        if _DESCRIBED not in self._probe(turns[:1], [_TOOL]):
            return None
        written = self._probe(turns, [_TOOL]).rpartition(_ASKED)[2]
        written = written.removesuffix(self._tokenizer.eos_token or "")
        for known in (*FORMATS, *self._declared(written)):
            if known.read(written, [_TOOL])[1] == [(_CALL.name, _CALL.arguments)]:
                return known
        for known in FORMATS:  # Some ask for calls in a format, and leave past ones to the caller.
            if known.around and known.opener in self._tool_source and _CALL.name not in written:
                self._tool_source = _WRITE_CALLS % (*map(repr, known.around),) + self._tool_source
                return known
        return None

    def _declared(self, written: str) -> Iterator[CallFormat]:
        """A tokenizer may itself say how its replies are parsed."""

        def parse(block: str, tools: Tools) -> Iterator[tuple[str, Any]]:
            reply = self._tokenizer.parse_response(block, prefix="", tools=[*map(dict, tools)])
            for call in reply["tool_calls"]:
                yield call["function"]["name"], call["function"]["arguments"]

        tags = self.control.findall(written.partition(_CALL.name)[0])
        if tags and getattr(self._tokenizer, "response_template", None):
            yield CallFormat(tags[-1], f"({re.escape(tags[-1])}.*)", parse)

    def _probe(self, turns: Sequence[Message], tools: Tools = (), **options: bool) -> str:
        source = self._tool_source if tools else self._source
        try:
            return str(self._apply(source, _with_calls(turns), tools, tokenize=False, **options))
        except _REFUSED:
            return ""

    def _apply(self, source: str, turns: list[Turn], tools: Tools, **options: Any) -> Any:
        return self._tokenizer.apply_chat_template(
            turns,
            tools=[*map(dict, tools)] or None,
            chat_template=source,
            enable_thinking=False,
            **options,
        )


def is_unlearnt(tokenizer: Any, end_tokens: Sequence[int]) -> bool:
    """Qwen's base models ship a template, but never write the token that ends a turn in it."""
    end_of_turn = "<|im_end|>"
    if end_of_turn not in tokenizer.get_chat_template():
        return False
    token = tokenizer.get_added_vocab().get(end_of_turn)
    return token is not None and token not in (*end_tokens, tokenizer.eos_token_id)


def _with_calls(turns: Sequence[Message]) -> list[Turn]:
    """The turns in transformers' shape, whose arguments are objects and not text."""
    listed, names = [], {}
    for turn in turns:
        own: Turn = {"role": turn.role, "content": turn.content}
        for call in turn.tool_calls:
            key = _short(call.sent and call.sent.get("id"))
            names[key] = call.name
            function = {"name": call.name, "arguments": json.loads(call.arguments)}
            shaped = {"id": key, "type": "function", "function": function}
            own.setdefault("tool_calls", []).append(shaped)
            own.setdefault("written", []).append(as_json(call))
        if turn.role == "tool":
            key = _short(turn.tool_call_id)
            own |= {"tool_call_id": key, "name": names.get(key)}
        listed.append(own)
    return listed


def _short(call_id: object) -> str:
    """Mistral's templates take only ids of nine letters and digits."""
    return hashlib.sha256(repr(call_id).encode()).hexdigest()[:9]


def _alternating(turns: list[Turn]) -> list[Turn]:
    return [
        {"role": role, "content": "\n\n".join(turn["content"] for turn in run)}
        for role, run in groupby(turns, lambda turn: turn["role"])
    ]


def _undated(template: str) -> str:
    """Today's date in the prompt would change a profile's answers unseen."""
    day = datetime(2024, 7, 26)
    return re.sub(r"strftime_now\((['\"])(.*?)\1\)", lambda m: repr(day.strftime(m[2])), template)
