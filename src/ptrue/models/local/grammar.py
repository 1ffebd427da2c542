"""Holding a reply to a JSON schema, token by token, through llguidance."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from llguidance import LLMatcher, LLParserLimits, LLTokenizer
from llguidance.hf import from_tokenizer
from torch import Tensor

from ptrue.errors import InputError

# With free white space, a model that is unsure what to write can pad until its limit.
_STYLE: Any = {
    "whitespace_flexible": False,
    "whitespace_pattern": None,
    "item_separator": ", ",
    "key_separator": ": ",
    "lenient": False,
    "coerce_one_of": False,
}


def vocabulary_of(tokenizer: Any, end_tokens: Sequence[int]) -> LLTokenizer:
    try:
        return from_tokenizer(tokenizer, eos_token=list(end_tokens) or None)
    except ValueError as error:
        raise InputError(
            f"This model's tokenizer cannot be held to a JSON schema: {error}. "
            "Leave out 'response_format', or use another model."
        ) from error


class Grammar:
    """One reply's place in its schema. The reply may instead be a tool call, with that `opener`."""

    def __init__(self, vocabulary: LLTokenizer, schema: str, opener: Sequence[int] = ()) -> None:
        try:
            grammar = LLMatcher.grammar_from_json_schema(schema, overrides=_STYLE)
        except ValueError as error:
            raise _unusable(str(error)) from error
        limits = LLParserLimits(verbose_errors=False)
        self._matcher = LLMatcher(vocabulary, grammar, log_level=0, limits=limits)
        if self.fault:
            raise _unusable(self.fault)
        self._opener = list(opener)
        self._calling = False

    @property
    def fault(self) -> str:
        """Why it can go no further. Empty if it can."""
        return self._matcher.get_error().partition("\n")[0]

    def narrowed(self, logprobs: Tensor) -> Tensor:
        """The same, but with no chance for a token that may not come next."""
        if self._calling and not self._opener:
            return logprobs
        allowed = np.zeros(len(logprobs), bool)
        if not self._calling:
            known = np.frombuffer(self._matcher.compute_logit_bias(), np.uint8)[: len(allowed)]
            allowed[: len(known)] = known
        allowed[self._opener[:1]] = True
        return logprobs.where(torch.from_numpy(allowed).to(logprobs.device), -torch.inf)

    def advance(self, token: int) -> None:
        if self._opener[:1] == [token] and not self._calling:
            self._calling = not self._matcher.validate_tokens([token])
        if self._calling:
            del self._opener[:1]
        else:
            self._opener.clear()
            self._matcher.consume_token(token)


def _unusable(reason: str) -> InputError:
    return InputError(
        f"A local model cannot follow the schema in 'response_format': {reason}. "
        "Correct the schema, or leave that part out of it."
    )
