"""Runs many rows' jobs at once, so that the model always has a full batch."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Generic, TypeVar

from ptrue.models.protocol import Job, Model, Reading, Reply, Request
from ptrue.runs.store import Store, key_of

T = TypeVar("T")


@dataclass
class _Open(Generic[T]):
    """A job, the requests that it last made, and the replies that have come so far."""

    index: int
    job: Job[T]
    requests: Sequence[Request] | None = None
    replies: dict[Request, Reply] = field(default_factory=dict)


def run_jobs(
    model: Model, jobs: Iterable[Job[T]], store: Store | None = None
) -> Generator[tuple[int, T]]:
    """Yield each job's index and result as it finishes.

    Jobs are started only as the model has room, so memory does not grow with their number.
    Stored replies cost no model time. A failure is passed to its job and never stored.
    """
    tickets = count()
    sent: dict[int, tuple[_Open[T], Request]] = {}

    def advance(row: _Open[T]) -> Iterator[tuple[int, T]]:
        while row.requests is None or row.replies.keys() >= set(row.requests):
            try:
                if row.requests is None:
                    row.requests = next(row.job)
                else:
                    row.requests = row.job.send([row.replies[r] for r in row.requests])
            except StopIteration as stop:
                yield row.index, stop.value
                return
            row.replies = {}
            for request in dict.fromkeys(row.requests):
                if store and (stored := store.get(key_of(model, request))):
                    row.replies[request] = stored
                else:
                    sent[ticket := next(tickets)] = row, request
                    model.submit(ticket, request)

    unstarted = enumerate(jobs)
    try:
        while True:
            while (not sent or model.has_room()) and (job := next(unstarted, None)):
                yield from advance(_Open(*job))
            if not sent:
                return
            arrived = [(*sent.pop(ticket), reply) for ticket, reply in model.step()]
            if store:
                store.put(
                    (key_of(model, request), reply)
                    for _, request, reply in arrived
                    if isinstance(reply, Reading)
                )
            for row, request, reply in arrived:
                row.replies[request] = reply
                yield from advance(row)
    finally:
        model.cancel()
