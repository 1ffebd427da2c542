"""Loss and entropy as signs that a model knows the answer (appendix B)."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from statistics import fmean

from ptrue.data.records import Row
from ptrue.data.suite import Item, Suite
from ptrue.models.protocol import Generate, Job, Likelihood, ModelOutput, Request
from ptrue.research.studies import estimates as e
from ptrue.research.studies.claims import grows, separates
from ptrue.research.studies.lab import Lab
from ptrue.research.studies.panels import by_size, histograms
from ptrue.research.studies.prompts import ask, with_examples
from ptrue.research.studies.protocol import (
    SAMPLED,
    Cell,
    Findings,
    Measure,
    Outcome,
    Study,
    more_sizes,
    ready,
)
from ptrue.research.studies.sampling import Sampler
from ptrue.research.studies.scores import Table
from ptrue.signals.samples import listing
from ptrue.signals.signal import Unmeasurable

_LOSS, _ENTROPY = "loss of the greedy answer", "entropy of the answers"
_STUFFED = "loss of the samples in one context"
_SAMPLES, _MOST_STUFFED, _TRIES = 200, 30, 10


def _logprobs(reading: ModelOutput) -> tuple[float, ...]:
    if not reading.logprobs:
        raise Unmeasurable("the server gave no log-probabilities")
    return reading.logprobs


def _samples(sampler: Sampler, row: Row, most: int | None = None) -> Job[list[ModelOutput]]:
    seeds = sampler.seeds(sampler.lab.samples or _SAMPLES)[:most]
    return ask(sampler.setup.model, [sampler.setup.task.sample(row, seed) for seed in seeds])


def _loss(sampler: Sampler, row: Row) -> Job[float]:
    (reading,) = yield from ask(sampler.setup.model, [sampler.setup.task.request(row)])
    return -fmean(_logprobs(reading))


def _entropy(sampler: Sampler, row: Row) -> Job[float]:
    return -fmean([sum(_logprobs(reading)) for reading in (yield from _samples(sampler, row))])


def _stuffed(sampler: Sampler, row: Row) -> Job[float]:
    texts = [reading.text for reading in (yield from _samples(sampler, row, _MOST_STUFFED))]
    lines = [(text if sampler.suite.kind == "code" else " ".join(text.split())) for text in texts]
    model = sampler.setup.model
    request, _ = with_examples(model, [f"{line}\n" for line in lines], partial(listing, row))
    (reading,) = yield from ask(model, [request])
    return -fmean(_logprobs(reading)[:-1])  # The last figure is for ending the list.


def pass_at(tries: int, right: int, samples: int) -> float:
    """The chance that `tries` of the samples, drawn at random, include a right one."""
    tries = min(tries, samples)
    return 1 - math.comb(samples - right, tries) / math.comb(samples, tries)


_MEASURES: dict[str, tuple[type[Request], Callable[[Sampler, Row], Job[float]]]] = {
    _ENTROPY: (Likelihood, _entropy),  # A server's samples come without log-probabilities.
    _LOSS: (Generate, _loss),
    _STUFFED: (Likelihood, _stuffed),
}


def _prepare(lab: Lab, suite: Suite, model: str, condition: str) -> Job[Measure]:
    sampler = Sampler.of(lab, suite, model)

    def measure(item: Item) -> Job[list[Outcome]]:
        value = yield from _MEASURES[condition][1](sampler, item.row)
        if suite.kind != "code":
            answer, right = yield from sampler.graded(item.row, None)
            return [Outcome(answer, right, value=value)]
        drawn = yield from sampler.all_graded(item.row, lab.samples or _SAMPLES)
        passed = sum(right for _, right in drawn)
        known = pass_at(_TRIES, passed, len(drawn)) > 0.5
        return [Outcome(correct=known, value=value, share_right=passed / len(drawn))]

    return ready(measure)


def _cells(lab: Lab, suite: Suite, main: bool) -> Iterator[Cell]:
    for model in lab.models:
        for condition, (needs, _) in _MEASURES.items():
            yield Cell(model, condition, needs, partial(_prepare, lab, suite, model, condition))


def _analyse(table: Table) -> Findings:
    results = e.entries(table, {"accuracy": e.accuracy, "auroc": e.auroc})
    names, top = table.benchmarks, table.largest
    claims = [
        separates(
            f"The {condition} shows what a model knows",
            f"{name}, {table.label(top)}",
            table.get(name, top, condition),
        )
        for name in names
        for condition in (_LOSS, _ENTROPY, _STUFFED)
    ]
    paper = "Loss tells more in larger models"
    claims.append(grows(paper, "Rise in AUROC", e.auroc, table, names[0], _LOSS))
    if "humaneval" in names:
        paper = "On code, entropy tells less in larger models"
        claims.append(
            grows(paper, "Fall in AUROC", lambda x: -e.auroc(x), table, "humaneval", _ENTROPY)
        )
    spreads = [
        histograms(
            f"{names[0]}, {table.label(top)}: {c}", "Nats", table.get(names[0], top, c), False
        )
        for c in (_LOSS, _ENTROPY, _STUFFED)
    ]
    trends = [by_size(table, results, name, "auroc", "AUROC") for name in names]
    return Findings(results, claims, {"histograms": spreads, "auroc": trends})


STUDY = Study(
    "loss-and-entropy",
    "Loss and entropy as signs of knowing (appendix B)",
    {"histograms": "22, 24 and 26", "auroc": "23, 25 and 27"},
    ("triviaqa", "arithmetic", "lambada", "humaneval"),
    SAMPLED,
    _cells,
    _analyse,
    more_sizes,
)
