"""A reply's tokens and log-probabilities: which are the answer's, and whether to trust them.

Log-probabilities cover the answer's tokens, and the end of the reply if the server lists it. An
entropy counts all unlisted tokens as one, so it is lower than a local model's. Both are missing if
the tokens do not spell the answer, or if one has a placeholder such as -9999, or the false zero of
llama.cpp's speculative decoding.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

# Servers write -9999 or -3.4e38 for a token whose probability they do not know.
_SENTINEL = -9000.0
_CONTROL = re.compile(r"(<[^<>\s]+>)?")


@dataclass(frozen=True, slots=True)
class Position:
    token: str
    data: bytes
    """The token's bytes, which may be part of a character."""
    logprob: float | None
    top: tuple[tuple[str, float], ...]
    """The likeliest tokens and their log-probabilities, without sentinels."""
    listed: int
    """How many the server listed, with them."""

    @property
    def bare_zero(self) -> bool:
        """Certainty with no alternative in sight, as llama.cpp reports for a drafted token."""
        return self.logprob == 0 and self.listed < 2

    @property
    def known(self) -> tuple[tuple[str, float], ...]:
        return self.top or (() if self.logprob is None else ((self.token, self.logprob),))


def read_positions(logprobs: Any) -> list[Position]:
    """From a choice's `logprobs`, in the chat or the legacy shape. Empty if it is in neither."""
    try:
        if "content" in logprobs:
            return [
                _position(
                    entry["token"],
                    entry.get("bytes"),
                    entry.get("logprob"),
                    [(top["token"], top["logprob"]) for top in entry.get("top_logprobs") or ()],
                )
                for entry in logprobs["content"]
            ]
        columns = (logprobs[name] for name in ("tokens", "token_logprobs", "top_logprobs"))
        return [
            _position(token, None, logprob, list((top or {}).items()))
            for token, logprob, top in zip(*columns, strict=True)
        ]
    except (AttributeError, KeyError, TypeError, ValueError):
        return []


def answer_positions(positions: list[Position], answer: str, thought: bool) -> list[Position]:
    """Those that spell the answer, then the end of the reply if it is listed. Empty if none do."""
    wanted = answer.encode()
    if not wanted:
        return []
    end = len(positions)
    spelled = b"".join(position.data for position in positions)
    if not thought and spelled.lstrip().startswith(wanted):
        start = len(spelled) - len(spelled.lstrip())
    else:
        # Thinking may rehearse the answer, so it is looked for at the very end.
        while not spelled.rstrip().endswith(wanted):
            if not end or not _is_silent(positions[end - 1]):
                return []
            end -= 1
            spelled = spelled[: len(spelled) - len(positions[end].data)]
        start = len(spelled.rstrip()) - len(wanted)
        if not thought and not spelled[:start].rstrip().endswith(b">"):
            return []
    kept, offset = [], 0
    for position in positions:
        if offset >= start + len(wanted) and not _is_silent(position):
            break
        offset += len(position.data)
        if offset > start:
            kept.append(position)
    return kept


def token_figures(positions: Sequence[Position]) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Each token's log-probability and entropy, or neither if any cannot be trusted."""
    logprobs = tuple(p.logprob for p in positions if p.logprob is not None)
    zeros = sum(position.bare_zero for position in positions)
    # With no alternatives asked for, a few real zeros are bare too.
    false_zeros = zeros and (zeros == len(positions) or any(p.listed > 1 for p in positions))
    if len(logprobs) < len(positions) or false_zeros:
        return (), ()
    return logprobs, tuple(map(_entropy, positions))


def _entropy(position: Position) -> float:
    """Unlisted tokens count as one, so this is a lower bound."""
    entropy, rest = 0.0, 1.0
    for _, logprob in position.known:
        probability = math.exp(logprob)
        entropy -= probability * logprob
        rest -= probability
    return entropy - rest * math.log(rest) if rest > 0 else entropy


def _position(token: str, data: Any, logprob: Any, top: list[tuple[str, Any]]) -> Position:
    usable = tuple((str(text), min(value, 0.0)) for text, value in top if _is_logprob(value))
    spelled = token.encode(errors="replace")
    return Position(
        token,
        bytes(data) if isinstance(data, list) else spelled,
        min(logprob, 0.0) if _is_logprob(logprob) else None,
        usable,
        len(top),
    )


def _is_logprob(value: Any) -> bool:
    return type(value) in (float, int) and _SENTINEL < value < 1e-3


def _is_silent(position: Position) -> bool:
    """White space, or a control token such as the end of the reply."""
    return bool(_CONTROL.fullmatch(position.token.strip()))
