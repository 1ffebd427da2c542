"""The four operations of a model, their replies, and the interface of a back end."""

from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from ptrue.data.records import Message

Prompt: TypeAlias = str | tuple[Message, ...]
"""Text to continue as it stands, or a conversation to reply to."""

States: TypeAlias = NDArray[np.float16]
"""One token's hidden states at a few depths, each scaled to unit RMS: [layers, width]."""


@dataclass(frozen=True)
class Generate:
    """Write a reply. The seed and the prompt alone decide a sample, never the batch."""

    prompt: Prompt
    max_tokens: int
    temperature: float = 0.0
    seed: int = 0
    states: bool = False


@dataclass(frozen=True)
class Likelihood:
    """Read `text` as the whole reply to `prompt`."""

    prompt: Prompt
    text: str
    states: bool = False


@dataclass(frozen=True)
class Choose:
    """Give the probability that the next token is each of `choices`."""

    prompt: Prompt
    choices: tuple[str, ...]


@dataclass(frozen=True)
class Inspect:
    """Give the hidden states at the end of the prompt."""

    prompt: Prompt


@dataclass(frozen=True, eq=False)
class Reading:
    """What the model made of a request. Fields that the operation does not fill stay empty."""

    text: str = ""
    tokens: tuple[int, ...] = ()
    logprobs: tuple[float, ...] = ()
    """One per choice, or one per token of the reply and then one for ending there.

    Always the model's own distribution, before any temperature.
    """
    entropies: tuple[float, ...] = ()
    finished: bool = True
    """False if the reply ran into `max_tokens`."""
    greedy: bool = False
    """Whether every token was the model's first choice."""
    prompt_states: States | None = None
    reply_states: States | None = None


@dataclass(frozen=True)
class Missing:
    """Stands wherever a reply, a signal or an answer could not be had."""

    reason: str


Request: TypeAlias = Generate | Likelihood | Choose | Inspect
Reply: TypeAlias = Reading | Missing

T = TypeVar("T")
Job: TypeAlias = Generator[Sequence[Request], Sequence[Reply], T]
"""Work for one row: yields requests, is sent their replies, and returns its result.

Written this way, a row's steps read in order while the back end batches across rows.
"""


@dataclass(frozen=True)
class Identity:
    """Which model. Two models with one fingerprint give the same numbers."""

    name: str
    fingerprint: str
    revision: str | None = None


class Model(Protocol):
    @property
    def identity(self) -> Identity: ...

    @property
    def precision(self) -> str: ...

    @property
    def operations(self) -> frozenset[type[Request]]: ...

    def check(self, request: Request) -> None:
        """Raise InputError if the request cannot be served whole."""

    def cost(self, calls: Iterable[tuple[Request, Reading]]) -> int:
        """Tokens that these calls take to compute, with shared work counted once."""

    def has_room(self) -> bool:
        """Whether more requests would make the next step more efficient."""

    def submit(self, ticket: int, request: Request) -> None: ...

    def step(self) -> list[tuple[int, Reply]]:
        """Do one batch of work, and return the replies that it completed, by ticket."""

    def cancel(self) -> None:
        """Forget every request that is still open."""
