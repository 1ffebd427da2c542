"""The operations of a model, their replies, and the interface of a back end."""

from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal, Protocol, TypeAlias, TypeGuard, TypeVar

import numpy as np
from numpy.typing import NDArray

from ptrue.data.records import Fields, Message, ToolCall
from ptrue.models.server import Price as Price

Prompt: TypeAlias = str | tuple[Message, ...]
"""Text to continue as it stands, or a conversation to reply to."""

States: TypeAlias = NDArray[np.float16]
"""One token's hidden states at a few depths, each scaled to unit RMS: [layers, width]."""


@dataclass(frozen=True)
class Generate:
    """Write a reply. The seed and the prompt alone decide a sample, never the batch."""

    kind: ClassVar[str] = "Generate"
    prompt: Prompt
    max_tokens: int | None
    """For the answer alone, without any thinking. None leaves the limit to the model."""
    temperature: float = 0.0
    seed: int = 0
    states: bool = False
    """Whether signals will read this reply: it then brings all the detail that the model has."""
    fields: Fields | None = None
    """Further fields of OpenAI's request, such as tools. They take precedence."""
    repeat: int | None = None
    """Tells apart requests that are otherwise the same, since a server's replies to them vary."""


@dataclass(frozen=True)
class Likelihood:
    """Read `text` as the whole reply to `prompt`."""

    kind: ClassVar[str] = "Likelihood"
    prompt: Prompt
    text: str
    states: bool = False


@dataclass(frozen=True)
class Choose:
    """Give the probability that the next token is each of `choices`."""

    kind: ClassVar[str] = "Choose"
    prompt: Prompt
    choices: tuple[str, ...]


@dataclass(frozen=True)
class Inspect:
    """Give the hidden states at the end of the prompt."""

    kind: ClassVar[str] = "Inspect"
    prompt: Prompt


@dataclass(frozen=True)
class Classify:
    """Give the probability of each of `labels` for a pair, such as a premise and a hypothesis."""

    kind: ClassVar[str] = "Classify"
    prompt: str
    text: str
    labels: tuple[str, ...]
    states: bool = False
    """Whether to give the hidden states of the pair as a whole, and of each token of `text`."""


@dataclass(frozen=True)
class Tag:
    """Give the probability of `label` at each token of `text`, which is read after `prompt`."""

    kind: ClassVar[str] = "Tag"
    prompt: str
    text: str
    label: str


@dataclass(frozen=True, eq=False)
class ModelOutput:
    """What the model made of a request. Fields that the operation does not fill stay empty."""

    text: str = ""
    tokens: tuple[int, ...] = ()
    logprobs: tuple[float, ...] = ()
    """One per choice, label or tagged token, or one per token of a reply and its end.

    Always the model's own distribution, before any temperature.
    """
    entropies: tuple[float, ...] = ()
    """Of the distribution at each token of a reply, so one for each of its log-probabilities."""
    finished: bool = True
    """False if the reply ran into `max_tokens`, or a server ended it for another `cause`."""
    greedy: bool = False
    """Whether every token was the model's first choice."""
    prompt_states: States | None = None
    reply_states: States | None = None
    """A classifier gives them for each token: [tokens, layers, width]."""
    thinking: str | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    offsets: tuple[tuple[int, int], ...] = ()
    """Where each tagged or classified token starts and ends in its text."""
    number: float | None = None
    """What a user's function returned."""
    usage: tuple[int, int] | None = None
    """Input and output tokens, if a server counted them."""
    served_as: str | None = None
    """The model that a server says gave the reply."""
    completion: Mapping[str, Any] | None = None
    """A server's whole reply, kept only for a request with `fields`."""
    cause: str | None = None
    """Why a server's reply is no whole answer, unless for its length: a filter or a refusal."""


@dataclass(frozen=True)
class Description:
    """Of a model that classifies pairs of texts, or tags tokens."""

    name: str
    revision: str
    """A commit, or the fingerprint of a folder."""
    tags: bool
    labels: tuple[str, ...]
    context: int


@dataclass(frozen=True)
class Missing:
    """Stands wherever a reply, a signal or an answer could not be had."""

    reason: str


@dataclass(frozen=True)
class Failed(Missing):
    """A server gave no usable reply. `status` is its HTTP status, 502 if it had none, or 504."""

    status: int = 502
    code: str | None = None
    retry_after: float | None = None


@dataclass(frozen=True)
class Rejected(Missing):
    """A tool call that does not fit its schema, and so needs no further judging."""


@dataclass(frozen=True)
class OutOfScope(Missing):
    """An answer that an observer cannot judge. `code` is its caveat."""

    code: Literal["no_sources", "other_language", "too_long", "unjudged_text"]


Request: TypeAlias = Generate | Likelihood | Choose | Inspect | Classify | Tag
"""A request's `kind` names it in stored keys, so it never changes."""
Reply: TypeAlias = ModelOutput | Missing


@dataclass(frozen=True)
class Routed:
    """A request for another model than the job's own, such as a judge."""

    model: "Model"
    request: Request

    @cached_property
    def _hash(self) -> int:
        return hash((self.model, self.request))

    def __hash__(self) -> int:  # Every layer of a job looks it up, and a prompt can be long.
        return self._hash


@dataclass(frozen=True)
class Blocking:
    """Work that asks no language model and may block, such as a search or a user's function."""

    run: Callable[[], Reply]


Call: TypeAlias = Request | Routed | Blocking

T = TypeVar("T")
Job: TypeAlias = Generator[Sequence[Call], Sequence[Reply], T]
"""Work for one row: yields requests, is sent their replies, and returns its result.

Written this way, a row's steps read in order while the back end batches across rows.
"""


@dataclass(frozen=True)
class Identity:
    """Which model. Two models with one fingerprint give the same numbers."""

    name: str
    fingerprint: str
    revision: str | None = None
    """The commit of a Hugging Face model, or the name under which a server reports its model."""
    base_url: str | None = None
    verdicts: Literal["completions", "chat", "none"] | None = None
    """The route from which a server's probabilities of verdicts are read."""
    fields: Fields | None = field(default=None, compare=False)
    """The request fields that its server is sent with every request."""


ANY_MODEL = Identity("any model", "")
"""Of a profile that judges answers whoever wrote them."""


class Model(Protocol):
    """It declares what it can do: its `operations`, and the two flags."""

    name: str
    precision: str
    remote: bool
    """Whether it is `Served`."""
    self_scoring: bool
    """Whether it was trained to follow each answer with a score."""

    @property
    def identity(self) -> Identity: ...

    @property
    def operations(self) -> frozenset[type[Request]]: ...

    def check(self, request: Request) -> None:
        """Raise InputError if the request cannot be served whole."""

    def cost(self, calls: Iterable[tuple[Request, ModelOutput]]) -> int:
        """Tokens that these calls take to compute, with shared work counted once."""

    def has_room(self) -> bool:
        """Whether more requests would make the next step more efficient."""

    def submit(self, ticket: int, request: Request) -> None: ...

    def step(self) -> list[tuple[int, Reply]]:
        """Do one batch of work, and return the replies that it completed, by ticket."""

    def cancel(self, ticket: int | None = None) -> None:
        """Forget one open request, or all of them."""


class Served(Model, Protocol):
    """A model behind a server, which can also be awaited."""

    price: Price | None

    def fields_for(self, request: Request) -> dict[str, Any]:
        """The user's fields that the request is sent with."""

    async def reply(self, request: Request) -> Reply: ...

    async def aclose(self) -> None:
        """Close the connections that belong to the running event loop."""


def is_served(model: Model) -> TypeGuard[Served]:
    return model.remote
