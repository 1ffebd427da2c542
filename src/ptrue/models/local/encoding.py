"""Prompts to tokens and back, for chat and base models."""

import threading
from copy import copy
from functools import cached_property, lru_cache
from typing import Any

from ptrue.data.records import Fields, Message
from ptrue.errors import InputError
from ptrue.formats import require_version
from ptrue.models import self_scoring
from ptrue.models.local.calls import HERMES, Tools, in_plain_text, with_calls
from ptrue.models.local.grammar import Grammar, vocabulary_of
from ptrue.models.local.template import Template, is_unlearnt
from ptrue.models.protocol import ModelOutput, Prompt

_SPEAKERS = {"system": "{}\n\n", "user": "Question: {}\n", "assistant": "Answer: {}\n\n"}
_AS_IS = {"clean_up_tokenization_spaces": False}


class Encoder:
    """Users' text is always encoded as text, even where it spells a control token."""

    def __init__(self, tokenizer: Any, end_tokens: list[int], bare: bool = False) -> None:
        """If `bare`, it does not depart from the model's files, even where they work badly."""
        self._tokenizer = tokenizer
        self._end_tokens = end_tokens
        self.self_scoring = _is_marked(tokenizer)
        templated = bool(tokenizer.chat_template) and not self.self_scoring
        self.chat = templated and (bare or not is_unlearnt(tokenizer, end_tokens))
        self._template = Template(tokenizer, bare) if self.chat else None
        self.departs = self._template.opens_thinking if self._template else templated
        """Whether every conversation is put otherwise than the model's files would have it."""
        self.calls = self._template.calls if self._template else None
        self.by_line = not self.chat
        # Encoding sets options on the tokenizer, and a gateway checks prompts while others run.
        self._lock = threading.Lock()
        # A prompt is wanted when it is checked, submitted and costed.
        self._prompt = lru_cache(1024)(self._encode_prompt)
        self._first_tokens = lru_cache(64)(self._encode_choices)
        self._unbroken = copy(self)
        self._unbroken.by_line = False

    def for_reply_to(self, prompt: Prompt) -> "Encoder":
        """A self-scoring model ends its turn with the answer, but goes on in plain text."""
        return self._unbroken if self.self_scoring and isinstance(prompt, str) else self

    @cached_property
    def enders(self) -> list[int]:
        """The tokens that end a reply. A base model's reply also ends with its line."""
        if not self.by_line:
            return sorted(set(self._end_tokens))
        with self._lock:
            pieces = self._tokenizer.decode([[i] for i in range(len(self._tokenizer))], **_AS_IS)
        newlines = {i for i, piece in enumerate(pieces) if "\n" in piece}
        return sorted(newlines.union(self._end_tokens))

    def prompt(self, prompt: Prompt, tools: tuple[Fields, ...] = ()) -> list[int]:
        return list(self._prompt(prompt, tools))

    def _encode_prompt(self, prompt: Prompt, tools: Tools) -> list[int]:
        if isinstance(prompt, str):
            return self._text(prompt.rstrip(" "))
        if self._template:
            with self._lock:
                return self._template.encode(prompt, tools, add_generation_prompt=True)
        return self._text(self._transcript(prompt, tools).rstrip(" "))

    def continuation(self, prompt: Prompt, text: str) -> list[int]:
        """The tokens of `text` as they fall after the prompt: encoded jointly, then split."""
        if not text:
            return []
        if isinstance(prompt, str):
            whole = self._text(prompt + text)
        elif self._template:
            turns = (*prompt, Message("assistant", text))
            with self._lock:
                whole = self._template.encode(turns, continue_final_message=True)
        else:
            whole = self._text(self._transcript(prompt) + text)
        start = self.prompt(prompt)
        if whole[: len(start)] == start:
            return whole[len(start) :]
        # A token straddles the join, but the model can only go on from the prompt's own tokens.
        return self._text(text, add_special_tokens=False)

    def first_tokens(self, prompt: Prompt, choices: tuple[str, ...]) -> list[int]:
        """The token with which each choice would begin."""
        # Only the end of a prompt bears on how the next word is split.
        tail = prompt[-32:] if isinstance(prompt, str) else (Message("user", "?"),)
        return list(self._first_tokens(tail, choices))

    def _encode_choices(self, tail: Prompt, choices: tuple[str, ...]) -> list[int]:
        firsts = [self.continuation(tail, choice)[0] for choice in choices]
        if len(set(firsts)) < len(firsts):
            raise InputError(f"This model's tokenizer cannot tell {choices} apart by one token.")
        return firsts

    def decode(self, tokens: list[int]) -> str:
        with self._lock:
            text: str = self._tokenizer.decode(tokens, skip_special_tokens=True, **_AS_IS)
        return (text.split("\n")[0] if self.by_line else text).strip()

    def with_tool_calls(self, reading: ModelOutput, tools: Tools) -> ModelOutput:
        """Move the calls out of a reply's text."""
        if self._template and self.calls:
            with self._lock:  # Its tags may be control tokens, which the text lacks.
                whole = self._tokenizer.decode(list(reading.tokens), **_AS_IS)
                rest, calls = self.calls.read(whole, tools)
            if calls:
                return with_calls(reading, self._template.control.sub("", rest), calls)
        rest, calls = HERMES.read(reading.text, tools)
        return with_calls(reading, rest, calls) if calls else reading

    def grammar(self, schema: str, or_call: bool) -> Grammar:
        opener = (self.calls or HERMES).opener if or_call else ""
        if or_call and not opener:
            raise InputError(
                "This model's tool calls cannot be told from JSON answers. "
                "Leave out either 'tools' or 'response_format'."
            )
        with self._lock:
            tokens = self._tokenizer.encode(
                opener, add_special_tokens=False, split_special_tokens=False
            )
            vocabulary = self._vocabulary
        return Grammar(vocabulary, schema, tokens)

    @cached_property
    def _vocabulary(self) -> Any:
        return vocabulary_of(self._tokenizer, sorted(set(self._end_tokens)))

    def _transcript(self, turns: tuple[Message, ...], tools: Tools = ()) -> str:
        messages = in_plain_text(turns, tools)
        if self.self_scoring:
            return self_scoring.up_to_answer(messages) + " "
        return "".join(_SPEAKERS[turn.role].format(turn.content) for turn in messages) + "Answer: "

    def _text(self, text: str, add_special_tokens: bool = True) -> list[int]:
        with self._lock:
            tokens: list[int] = self._tokenizer.encode(
                text,
                add_special_tokens=add_special_tokens,
                split_special_tokens=True,
                verbose=False,
            )
        return tokens


def _is_marked(tokenizer: Any) -> bool:
    version = tokenizer.init_kwargs.get(self_scoring.MARK)
    require_version(version or 0, self_scoring.VERSION, tokenizer.name_or_path)
    return version is not None
