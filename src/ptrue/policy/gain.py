"""The expected gain of a question: how much likelier the second step is to be right than the first.

It is read from an embedding of the question, so it costs neither model a token, and it works
for served models too.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from ptrue.data.records import Row
from ptrue.models.opening import Embedder
from ptrue.models.protocol import Job
from ptrue.signals.head_features import FeatureExtractor
from ptrue.signals.signal import Setup
from ptrue.stats.arrays import Floats
from ptrue.stats.linear import Linear

GAIN = "gain"
"""The name of its probe, among those of a policy's first step."""


@dataclass(frozen=True)
class Router:
    embedder: Embedder

    def embedding(self, setup: Setup, row: Row) -> Job[Floats]:
        extractor = FeatureExtractor("ik", "embedding", embedder=self.embedder)
        return (yield from extractor.features(setup.model, setup.task, row)).flat

    def gain(self, setup: Setup, probes: Mapping[str, Linear], row: Row) -> Job[float]:
        vector = yield from self.embedding(setup, row)
        return float(probes[GAIN](vector[None])[0])
