"""A model with known behaviour, for tests that need no weights.

It answers "Question N?" with "item N" when it knows it. Every signal is a noisy view of whether
the answer is right, and `skill` sets how clear each view is.
"""

import hashlib
import re
from functools import cache

import numpy as np
from scipy.special import expit

from ptrue.errors import InputError
from ptrue.models import classifier
from ptrue.models.protocol import (
    Choose,
    Classify,
    Generate,
    Identity,
    Inspect,
    Likelihood,
    Missing,
    ModelOutput,
)


def questions(n, start=0):
    return [
        {"question": f"Question {i}?", "reference": f"item {i}"} for i in range(start, start + n)
    ]


def noise(*key):
    seed = np.frombuffer(hashlib.sha256(repr(key).encode()).digest(), np.uint8)
    return np.random.default_rng(seed.astype(np.uint32))


@cache
def drawn(kind, *key, size=None):
    return getattr(noise(*key), kind)(size=size)


def text_of(prompt):
    return prompt if isinstance(prompt, str) else " ".join(turn.content for turn in prompt)


class ScriptedModel:
    operations = frozenset((Generate, Likelihood, Choose, Inspect))
    remote = self_scoring = False

    def __init__(self, name="scripted", accuracy=0.5, **skill):
        self.name = name
        self.identity = Identity(name, f"fingerprint of {name}")
        self.precision = "float32"
        self.accuracy = accuracy
        self.skill = {"tokens": 2.0, "states": 1.5, "verdict": 0.0} | skill
        self.served = []
        self.override = lambda request: None
        self._open = []

    def answer(self, number):
        return f"item {number}" if drawn("random", "knows", number) < self.accuracy else "something"

    def check(self, request):
        if len(text_of(request.prompt)) > 20_000:
            raise InputError("The question is too long. Shorten it.")

    def cost(self, calls):
        return sum(5 if getattr(request, "temperature", 0) else 30 for request, _ in calls)

    def has_room(self):
        return len(self._open) < 8

    def submit(self, ticket, request):
        self._open.append((ticket, request))

    def cancel(self, ticket=None):
        self._open = [entry for entry in self._open if ticket not in (None, entry[0])]

    def step(self):
        batch, self._open = self._open[::-1], []  # Replies come back out of order.
        replies = [(ticket, self.override(r) or self._reply(r)) for ticket, r in batch]
        self.served += [request for _, request in batch]
        return replies

    def _reply(self, request):
        text = text_of(request.prompt)
        numbers = re.findall(r"Question (\d+)\?", text)
        if not numbers:
            return Missing("the script has no such question")
        number = int(numbers[-1])
        answer = request.text if isinstance(request, Likelihood) else self.answer(number)

        def view(kind, right):
            return self.skill[kind] * (right - 0.5) + drawn("normal", kind, number)

        def states(tag, right):
            spread = drawn("normal", tag, number, size=(4, 6))
            return (view("states", right) + 0.3 * spread).astype(np.float16)

        before = states("question", self.answer(number) != "something")
        if isinstance(request, Inspect):
            return ModelOutput(prompt_states=before)
        if isinstance(request, Choose):
            p = expit(view("verdict", f"item {number}" in text))
            return ModelOutput(logprobs=(float(np.log(0.4 * p)), float(np.log(0.4 * (1 - p)))))
        if getattr(request, "temperature", 0):
            return ModelOutput(text=f"guess {noise(number, request.seed).integers(10**6)}")
        right = answer == f"item {number}"
        surprise = float(np.exp(-view("tokens", right)))
        return ModelOutput(
            text=answer,
            tokens=(1, 2),
            logprobs=(-surprise, -0.1, -0.01),
            entropies=(2 * surprise, 0.3, 0.05),
            greedy=answer == self.answer(number),
            prompt_states=before,
            reply_states=states("answer", right),
        )


class SamplingModel(ScriptedModel):
    """Its samples have log-probabilities, and mostly repeat an answer that is right."""

    def _reply(self, request):
        reply = super()._reply(request)
        if isinstance(reply, Missing) or not getattr(request, "temperature", 0):
            return reply
        number = int(re.findall(r"Question (\d+)\?", text_of(request.prompt))[-1])
        chance = 0.2 if self.answer(number) == "something" else 0.8
        if noise("repeats", number, request.seed).random() < chance:
            text, logprob = self.answer(number), float(np.log(chance))
        else:
            text, logprob = reply.text, -5.0
        return ModelOutput(text=text, logprobs=(logprob, 0.0), entropies=(1.0, 0.0))


class ScriptedClassifier:
    """An NLI model for which `entails(premise, hypothesis)` decides. Any other pair is neutral."""

    def __init__(self, entails=lambda premise, hypothesis: False):
        self.entails = entails
        self.pairs = []

    def read(self, requests):
        pairs = [(request.prompt, request.text) for request in requests]
        self.pairs += pairs
        chances = [(0.9, 0.09) if self.entails(*pair) else (0.1, 0.89) for pair in pairs]
        return [
            ModelOutput(logprobs=tuple(np.log([*p, 0.01]).tolist()), usage=(7, 0)) for p in chances
        ]


def scripted_nli(monkeypatch, opener):
    name, revision = classifier.NLI.name, classifier.NLI.identity.revision
    stand_in = classifier.Classifier(name, revision, Classify, lambda *_: opener())
    monkeypatch.setattr(classifier, "NLI", stand_in)


def shared_words(first, second):
    held, wanted = (set(re.findall(r"\w+", text.lower())) for text in (first, second))
    return 0.01 + 0.98 * (len(held & wanted) / max(1, len(wanted))) ** 3
