"""Ways to combine and observe jobs."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import astuple, dataclass
from itertools import islice
from typing import Any, TypeVar

from ptrue.models import protocol
from ptrue.models.protocol import Call, Generate, Job, Model, ModelOutput, Reply, Request, Routed

T = TypeVar("T")


@dataclass(frozen=True)
class Cost:
    """What a result took. A figure is None if a server did not count, or has no price."""

    calls: int = 0
    input_tokens: int | None = 0
    output_tokens: int | None = 0
    price: float | None = None
    """Of the calls to servers, in the currency of the prices given."""

    def __add__(self, other: "Cost") -> "Cost":
        if not (self.calls and other.calls):
            return self if self.calls else other
        pairs = zip(astuple(self), astuple(other), strict=True)
        sums: list[Any] = [None if None in pair else sum(pair) for pair in pairs]
        return Cost(*sums)


def together(jobs: Sequence[Job[T]]) -> Job[list[T]]:
    """Run jobs side by side, so that their requests share batches."""
    results: dict[int, T] = {}
    answered: dict[int, list[Reply] | None] = dict.fromkeys(range(len(jobs)))
    while True:
        asked: dict[int, Sequence[Call]] = {}
        for index, replies in answered.items():
            try:
                asked[index] = next(jobs[index]) if replies is None else jobs[index].send(replies)
            except StopIteration as stop:
                results[index] = stop.value
        if not asked:
            return [results[index] for index in range(len(jobs))]
        arrived = iter((yield [call for calls in asked.values() for call in calls]))
        answered = {index: list(islice(arrived, len(calls))) for index, calls in asked.items()}


def play(job: Job[T], reply: Callable[[Call], Reply]) -> T:
    """Run a job on made-up replies, to see what it would ask."""
    try:
        calls = next(job)
        while True:
            calls = job.send([reply(call) for call in calls])
    except StopIteration as stop:
        result: T = stop.value
        return result


def metered(job: Job[T]) -> Job[tuple[T, Cost]]:
    result, calls = yield from recorded(job)
    return result, cost_of(calls)


def recorded(job: Job[T]) -> Job[tuple[T, dict[Routed, ModelOutput]]]:
    result, seen = yield from exchanged(job)
    made = {c: r for c, r in seen.items() if isinstance(c, Routed) and isinstance(r, ModelOutput)}
    return result, made


def exchanged(
    job: Job[T], memory: dict[Call, Reply] | None = None
) -> Job[tuple[T, dict[Call, Reply]]]:
    """The job's result and its replies. A request that it repeats is answered from memory."""
    seen = {} if memory is None else memory
    try:
        calls = next(job)
        while True:
            new = [call for call in dict.fromkeys(calls) if call not in seen]
            seen.update(zip(new, (yield new), strict=True))
            calls = job.send([seen[call] for call in calls])
    except StopIteration as stop:
        return stop.value, seen


def by_model(
    calls: Iterable[tuple[Routed, ModelOutput]],
) -> dict[Model, list[tuple[Request, ModelOutput]]]:
    grouped: dict[Model, list[tuple[Request, ModelOutput]]] = {}
    for call, reading in calls:
        grouped.setdefault(call.model, []).append((call.request, reading))
    return grouped


def cost_of(calls: dict[Routed, ModelOutput]) -> Cost:
    read = written = 0
    prices: list[float | None] = []
    for model, made in by_model(calls.items()).items():
        if protocol.is_served(model):
            counts = [reading.usage for _, reading in made if reading.usage]
            if len(counts) < len(made):
                return Cost(len(calls), None, None)
            into, out = map(sum, zip(*counts, strict=True))
            prices.append(model.price.of(into, out) if model.price else None)
        else:
            out = sum(len(r.tokens) for request, r in made if isinstance(request, Generate))
            into = max(0, model.cost(made) - out)
        read, written = read + into, written + out
    known = [price for price in prices if price is not None]
    return Cost(len(calls), read, written, sum(known) if known and known == prices else None)
