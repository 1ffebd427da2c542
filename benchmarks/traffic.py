"""Simulated traffic whose true risk is known, and a model that answers it.

A question spells out, in digits, how sure each of two models will be and whether each is right.
Questions of one kind differ only in a serial number and in that luck. So asking a guard one
question of each kind gives its exact risk on all the traffic to come.
"""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from typing import Any
from unittest.mock import patch

import numpy as np

import ptrue
from ptrue.models import protocol

LEVELS = 40
MODELS = ("small", "large")

# The same simulation runs on an earlier release, to compare with it.
_RENAMED = hasattr(protocol, "ModelOutput")
_Output = getattr(protocol, "ModelOutput" if _RENAMED else "Reading")
_OPENER = f"ptrue.{'models.pool' if _RENAMED else 'guard.roster'}.open_model"


@dataclass(frozen=True)
class Kind:
    share: float
    """Of the conversations."""
    doubt: tuple[int, int]
    """Each model's, from 0 to LEVELS - 1."""
    wrong: tuple[float, float]
    """The chance that each model is wrong."""
    popular: bool = False
    """Whether it is always the very same question."""
    turns: int = 1
    """They all fare alike, which is the worst case."""
    group: str | None = None

    def question(self, serial: int, right: Sequence[bool]) -> str:
        first, second = self.doubt
        return f"Question {first:02}{second:02}{right[0]:d}{right[1]:d}{serial:09}?"


def slope(share: float, least: float, most: float, power: int = 1, **more: Any) -> list[Kind]:
    """Kinds whose error rate rises with the first model's doubt."""
    rates = (least + (most - least) * np.linspace(0, 1, LEVELS) ** power).tolist()
    return [Kind(share / LEVELS, (i, 0), (rate, 0), **more) for i, rate in enumerate(rates)]


def popular(share: float, doubts: Sequence[int], wrong: float) -> list[Kind]:
    return [Kind(share / len(doubts), (i, 0), (wrong, wrong), popular=True) for i in doubts]


def with_second_model(kinds: Sequence[Kind]) -> list[Kind]:
    second = {0: 0.12, 13: 0.24, 26: 0.4, 39: 0.6}
    return [
        replace(
            k, share=k.share / 4, doubt=(k.doubt[0], i), wrong=(k.wrong[0], max(rate, k.wrong[1]))
        )
        for k in kinds
        for i, rate in second.items()
    ]


def by_outcome(kinds: Sequence[Kind], second_wrong: float) -> list[Kind]:
    """Split by which models are right, for a signal that compares their answers."""
    return [
        replace(k, share=k.share * first * second, wrong=(a, b))
        for k in kinds
        for a, first in enumerate((1 - k.wrong[0], k.wrong[0]))
        for b, second in enumerate((1 - second_wrong, second_wrong))
        if first
    ]


def draw(
    kinds: Sequence[Kind], conversations: int, rng: np.random.Generator
) -> list[dict[str, Any]]:
    shares, rows = np.array([kind.share for kind in kinds]), []
    for number, index in enumerate(rng.choice(len(kinds), conversations, p=shares / shares.sum())):
        kind = kinds[index]
        right = (rng.random(2) >= kind.wrong).tolist()
        for _ in range(kind.turns):
            question = kind.question(0 if kind.popular else int(rng.integers(10**9)), right)
            row = {"question": question, "reference": "alpha", "topic": kind.group}
            rows.append(row | {"conversation_id": f"c{number}"})
    return rows


def logged(question: str) -> dict[str, Any]:
    """Its answer over a passage, for an observer. The least doubtful answer is a refusal."""
    digits = question.split()[1]
    doubt, right = int(digits[:2]), digits[4] == "1"
    answer = f"The parcel weighs {doubt} grams." if doubt else "I do not know."
    row = {"context": f"The parcel weighs {doubt} grams.", "answer": answer, "correct": right}
    return row | {"confidence": 1 - doubt / LEVELS}


def true_risk(
    guard: ptrue.Guard, kinds: Sequence[Kind], observed: bool = False
) -> tuple[float, float]:
    """The share of all answers that are accepted and certified, and the share of those wrong."""
    asked = [kind.question(0, [observed or x < 1 for x in kind.wrong]) for kind in kinds]
    if observed:
        results = guard.score_file([{"question": q, **logged(q)} for q in asked], progress=False)
    else:
        results = guard.ask_many(asked, group=[kind.group for kind in kinds])
    accepted = wrong = 0.0
    for kind, result in zip(kinds, results, strict=True):
        if result.certified and result.decision == "accept":
            model = 0 if observed else MODELS.index(result.trail[-1].model)
            accepted += kind.share * kind.turns
            wrong += kind.share * kind.turns * kind.wrong[model]
    return accepted / sum(kind.share * kind.turns for kind in kinds), wrong / (accepted or 1)


class Simulated:
    operations = frozenset((protocol.Generate, protocol.Likelihood))
    precision, remote, self_scoring = "float32", False, False

    def __init__(self, name: str, **_: object) -> None:
        self.name, self.identity = name, protocol.Identity(name, name)
        self._waiting: dict[int, Any] = {}

    def check(self, request: object) -> None:
        """Every request fits."""

    def cost(self, calls: Sequence[object]) -> int:
        return len(calls)

    def has_room(self) -> bool:
        return len(self._waiting) < 1000

    def submit(self, ticket: int, request: object) -> None:
        self._waiting[ticket] = request

    def cancel(self, ticket: int | None = None) -> None:
        self._waiting = {t: r for t, r in self._waiting.items() if ticket not in (None, t)}

    def step(self) -> list[tuple[int, Any]]:
        waiting, self._waiting = self._waiting, {}
        return [(ticket, self._reply(request)) for ticket, request in waiting.items()]

    def _reply(self, request: Any) -> Any:
        digits, own = request.prompt[-1].content.split()[1], MODELS.index(self.name)
        answer = "alpha" if digits[4 + own] == "1" else "omega"
        surprise = math.exp(int(digits[2 * own :][:2]) / 10 - 3)
        text = getattr(request, "text", answer)
        return _Output(text=text, tokens=(1,), logprobs=(-surprise, 0.0), greedy=text == answer)


class WithStates(Simulated):
    """Its states say nothing."""

    def _reply(self, request: Any) -> Any:
        reply, states = super()._reply(request), np.ones((1, 1), np.float16)
        entropies = tuple(-value for value in reply.logprobs)
        return replace(reply, entropies=entropies, prompt_states=states, reply_states=states)


@contextmanager
def simulated_heads() -> Iterator[None]:
    """Each model has a shipped head, which reads only the answer's likelihood."""
    from ptrue.signals.heads import Head, HeadSpec
    from ptrue.signals.task import SHORT_ANSWERS
    from ptrue.stats.linear import Linear

    def shipped(model: Any) -> Head:
        spec = HeadSpec("true", "frozen", model.identity, model.precision, SHORT_ANSWERS)
        return Head(spec, Linear(np.eye(7)[2], 0.0))

    with patch(_OPENER, WithStates), patch("ptrue.calibration.head_choice.shipped_head", shipped):
        yield


class SimulatedEmbedder:
    """It sees each model's doubt, and not its luck."""

    def __init__(self, *_: object, **__: object) -> None:
        """There is nothing to load."""

    def embed(self, texts: Sequence[str]) -> Any:
        digits = [text.split()[1] for text in texts]
        return np.array([[int(one[:2]), int(one[2:4])] for one in digits]) / LEVELS


@contextmanager
def simulated_models() -> Iterator[None]:
    embedder = "ptrue.profiles.assembly.open_embedder" if _RENAMED else "ptrue.open_embedder"
    with patch(_OPENER, Simulated), patch(embedder, SimulatedEmbedder, create=True):
        yield


@dataclass(frozen=True)
class SimulatedReader:
    """Stands for the observer's networks, under the real heads."""

    entails: Callable[[str, str], float]

    def read(self, requests: Sequence[Any]) -> list[Any]:
        return list(map(self._reply, requests))

    def _reply(self, request: Any) -> Any:
        p = self.entails(request.prompt, request.text)
        offsets = tuple(word.span() for word in re.finditer(r"\S+", request.text))
        token, pair = ((0.5 - 0.6 * p) * _faulty_states()).astype(np.float16)
        states = np.stack([pair, *[token] * len(offsets)])
        verdict = {"logprobs": tuple(np.log([p, (1 - p) * 0.9, (1 - p) * 0.1]).tolist())}
        if not request.states:
            return _Output(**verdict, number=p)
        return _Output(
            **verdict, offsets=offsets, prompt_states=states[:1], reply_states=states[1:]
        )


@cache
def _faulty_states() -> Any:
    """Those of a token and of a pair, to each of which the shipped probe gives 1."""
    from ptrue.profiles.observers import shipped_heads

    head = shipped_heads().text
    assert head
    return (head.probes / (head.probes**2).sum(axis=1, keepdims=True)).reshape(2, 2, -1)


def by_weight(premise: str, sentence: str) -> float:
    return 1 - (int(sentence.split()[-2]) + 1) / (LEVELS + 1)


@contextmanager
def simulated_observer(entails: Callable[[str, str], float] = by_weight) -> Iterator[None]:
    from ptrue.observer.observer import shared_matcher, shared_reader

    def opened(*_: object, **__: object) -> SimulatedReader:
        return SimulatedReader(entails)

    def forget() -> None:
        shared_reader.cache_clear()
        shared_matcher.cache_clear()

    forget()
    try:
        with patch.multiple("ptrue.models.classifier", open_network=opened, open_matcher=opened):
            yield
    finally:
        forget()
