"""A natural language inference (NLI) model, which says whether one text entails another."""

import sys
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from importlib.util import find_spec
from typing import Protocol

from ptrue.data.records import Message
from ptrue.errors import PtrueError
from ptrue.models.protocol import Choose, Identity, Missing, Reading, Reply, Request

# Profiles hold weights for this very model's outputs, so the commit is fixed.
NAME, REVISION = "facebook/bart-large-mnli", "d7645e127eaf1aefc7862fd59a17a5aa8558b8ce"
LABELS = ("entailment", "neutral", "contradiction")

_BATCH = 32
_SECONDS_BEFORE_RETRY = 60


class PairClassifier(Protocol):
    def classify(self, pairs: Sequence[tuple[str, str]]) -> list[Reply]:
        """For each premise and hypothesis, the log-probabilities of LABELS, with the usage."""


def pair(premise: str, hypothesis: str) -> Choose:
    return Choose((Message("premise", premise), Message("hypothesis", hypothesis)), LABELS)


def is_installed() -> bool:
    return all(sys.modules.get(name) or find_spec(name) for name in ("torch", "transformers"))


def open_classifier() -> PairClassifier:
    try:
        from ptrue.models.local.entailment import LocalClassifier
    except ImportError as error:
        raise PtrueError('it needs the `local` extra: pip install ".[local]"') from error
    return LocalClassifier(NAME, REVISION, LABELS)


class _Waiting(threading.local):
    def __init__(self) -> None:
        self.pairs: dict[int, tuple[str, str]] = {}


class Entailment:
    """A classifier as a `Model`, so that pairs are batched, stored and kept off the event loop.

    Only `step` opens it. Guards share one, so each thread has its own `submit` and `step`.
    """

    name = NAME
    identity = Identity(NAME, f"{NAME}@{REVISION}", REVISION)
    precision = "float32"
    operations = frozenset[type[Request]]((Choose,))

    def __init__(self, opener: Callable[[], PairClassifier] = open_classifier) -> None:
        self._opener = opener
        self._classifier: PairClassifier | None = None
        self._failure: tuple[Missing, float] | None = None
        self._lock = threading.Lock()
        self._mine = _Waiting()

    def check(self, request: Request) -> None:
        """Only the classifier knows its length, and a longer pair's reply is missing."""

    def cost(self, calls: Iterable[tuple[Request, Reading]]) -> int:
        return sum(sum(reading.usage or ()) for _, reading in calls)

    def has_room(self) -> bool:
        return len(self._mine.pairs) < _BATCH

    def submit(self, ticket: int, request: Request) -> None:
        assert not isinstance(request.prompt, str)
        premise, hypothesis = request.prompt
        self._mine.pairs[ticket] = premise.content, hypothesis.content

    def step(self) -> list[tuple[int, Reply]]:
        tickets = list(self._mine.pairs)[:_BATCH]
        pairs = [self._mine.pairs.pop(ticket) for ticket in tickets]
        with self._lock:
            return list(zip(tickets, self._classify(pairs) if pairs else (), strict=True))

    def cancel(self, ticket: int | None = None) -> None:
        if ticket is None:
            self._mine.pairs.clear()
        else:
            self._mine.pairs.pop(ticket, None)

    def _classify(self, pairs: Sequence[tuple[str, str]]) -> Sequence[Reply]:
        if self._failure and time.monotonic() < self._failure[1]:
            return [self._failure[0]] * len(pairs)
        try:
            self._classifier = self._classifier or self._opener()
            return self._classifier.classify(pairs)
        except Exception as error:  # Downloading, loading and running share no narrower base.
            cause = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
            failure = Missing(f"the NLI model {NAME} failed: {cause}")
            if self._classifier is None:  # Each try at a download can take long to fail.
                self._failure = failure, time.monotonic() + _SECONDS_BEFORE_RETRY
            return [failure] * len(pairs)


NLI = Entailment()
