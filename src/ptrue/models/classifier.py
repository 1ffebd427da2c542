"""Models that read and never write: they classify pairs of texts, or tag a text's tokens."""

import sys
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Protocol, Self

from ptrue.errors import InputError, PtrueError, needing
from ptrue.models.protocol import (
    Classify,
    Description,
    Identity,
    Missing,
    ModelOutput,
    Reply,
    Request,
    Tag,
)

NLI_LABELS = ("entailment", "neutral", "contradiction")

_BATCH = 32
_SECONDS_BEFORE_RETRY = 60


class Network(Protocol):
    def read(self, requests: Sequence[Classify | Tag]) -> Sequence[Reply]: ...


def is_installed() -> bool:
    return all(sys.modules.get(name) or find_spec(name) for name in ("torch", "transformers"))


def describe(name: str) -> Description:
    """Find a classifier or tagger, in a folder or on Hugging Face."""
    with needing("local", "An observer"):
        from ptrue.models.local import classifier
    return classifier.describe(name)


def open_network(
    identity: Identity, tags: bool, device: str | None = None, precision: str = "float32"
) -> Network:
    with needing("local", "it"):
        from ptrue.models.local.classifier import LocalClassifier
    return LocalClassifier(identity, tags, device, precision)


def open_matcher(identity: Identity, tags: bool, device: str | None = None) -> Network:
    """For `Classify`, it gives how alike the two texts are, as `number`."""
    with needing("local", "it"):
        from ptrue.models.local.embedder import LocalEmbedder
    return LocalEmbedder(identity.name, revision=identity.revision, device=device)


@dataclass
class _Loaded:
    network: Network | None = None
    failure: tuple[Missing, float] | None = None


class _Waiting(threading.local):
    def __init__(self) -> None:
        self.requests: dict[int, Classify | Tag] = {}


class Classifier:
    """Its network opens when first needed. Guards share one, so requests are kept by thread."""

    remote, self_scoring = False, False

    def __init__(
        self,
        name: str,
        revision: str,
        operation: type[Classify | Tag],
        opener: Callable[[Identity, bool], Network] = open_network,
        precision: str = "float32",
    ) -> None:
        self.precision = precision
        self.name, self.identity = name, Identity(name, f"{name}@{revision}", revision)
        self.operations = frozenset[type[Request]]([operation])
        self._opener = opener
        self._loaded = _Loaded()
        self._reduce: Callable[[ModelOutput], ModelOutput] | None = None
        self._lock = threading.Lock()
        self._mine = _Waiting()

    def reduced(self, by: Callable[[ModelOutput], ModelOutput], key: str) -> Self:
        """The same network, whose outputs pass through a function before they are stored."""
        other = copy(self)
        other.identity = replace(self.identity, fingerprint=f"{self.identity.fingerprint}+{key}")
        other._reduce, other._mine = by, _Waiting()
        return other

    def start(self) -> None:
        """Open the network now, so that long work does not fail row by row."""
        with self._lock:
            if isinstance(failure := self._opened(), Missing):
                raise PtrueError(f"Nothing can be scored, as {failure.reason}.")

    def check(self, request: Request) -> None:
        """Only the network knows its length, and a longer request's reply is missing."""
        if type(request) not in self.operations:
            raise InputError(f"{self.name} has no operation {request.kind}. Use another model.")

    def cost(self, calls: Iterable[tuple[Request, ModelOutput]]) -> int:
        return sum(sum(reading.usage or ()) for _, reading in calls)

    def has_room(self) -> bool:
        return len(self._mine.requests) < _BATCH

    def submit(self, ticket: int, request: Request) -> None:
        self.check(request)
        assert isinstance(request, Classify | Tag)
        self._mine.requests[ticket] = request

    def step(self) -> list[tuple[int, Reply]]:
        tickets = list(self._mine.requests)[:_BATCH]
        requests = [self._mine.requests.pop(ticket) for ticket in tickets]
        with self._lock:
            return list(zip(tickets, self._read(requests) if requests else (), strict=True))

    def cancel(self, ticket: int | None = None) -> None:
        if ticket is None:
            self._mine.requests.clear()
        else:
            self._mine.requests.pop(ticket, None)

    def _read(self, requests: Sequence[Classify | Tag]) -> Sequence[Reply]:
        if isinstance(network := self._opened(), Missing):
            return [network] * len(requests)
        try:
            replies = network.read(requests)
        except Exception as error:  # Its errors share no narrower base.
            return [self._failure(error)] * len(requests)
        reduce = self._reduce
        return [reduce(r) if reduce and isinstance(r, ModelOutput) else r for r in replies]

    def _opened(self) -> Network | Missing:
        loaded = self._loaded
        if loaded.failure and time.monotonic() < loaded.failure[1]:
            return loaded.failure[0]
        try:
            loaded.network = loaded.network or self._opener(self.identity, Tag in self.operations)
        except Exception as error:  # Each try at a download can take long to fail.
            loaded.failure = self._failure(error), time.monotonic() + _SECONDS_BEFORE_RETRY
            return loaded.failure[0]
        return loaded.network

    def _failure(self, error: Exception) -> Missing:
        cause = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
        return Missing(f"the classifier {self.name} failed: {cause}")


# Profiles hold weights for this very model's outputs, so the commit is fixed.
NLI = Classifier("facebook/bart-large-mnli", "d7645e127eaf1aefc7862fd59a17a5aa8558b8ce", Classify)
