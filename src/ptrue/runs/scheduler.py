"""Runs many jobs at once, so that the models always have a full batch."""

import asyncio
import threading
from collections import Counter, OrderedDict, deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, InvalidStateError, ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, field
from itertools import count
from typing import Generic, TypeVar

from ptrue.models import protocol
from ptrue.models.protocol import Blocking, Call, Job, Model, ModelOutput, Reply, Routed
from ptrue.runs.store import Store, key_of

T = TypeVar("T")
_Waiting = tuple[Routed, Future[Reply]]

WINDOW = 2_000
"""How far past the oldest open job others may start, or 8 times the most ever open if greater."""


@dataclass
class _Open(Generic[T]):
    """A job, the calls that it last made, and the replies that have come so far."""

    index: int
    job: Job[T]
    calls: Sequence[Call] | None = None
    replies: dict[Call, Reply] = field(default_factory=dict)


@dataclass(frozen=True)
class _Done(Generic[T]):
    result: T


class _Batch(Generic[T]):
    """Open jobs and their requests. `start` and `step` yield the jobs that they finish."""

    def __init__(self, model: Model | None = None, store: Store | None = None) -> None:
        self.running: OrderedDict[int, None] = OrderedDict()
        self._model, self._store, self._tickets = model, store, count()
        self._sent: dict[int, tuple[_Open[T], Call, Model, bytes]] = {}
        self._open_at = Counter[Model]()

    def has_room(self) -> bool:
        return all(busy.has_room() for busy in +self._open_at)

    def start(self, index: int, job: Job[T]) -> Iterator[tuple[int, T]]:
        self.running[index] = None
        return self._advance(_Open(index, job))

    def step(self) -> Iterator[tuple[int, T]]:
        for model in +self._open_at:
            arrived = [(*self._sent.pop(ticket), reply) for ticket, reply in model.step()]
            self._open_at[model] -= len(arrived)
            if self._store:
                self._store.put((key, r) for *_, key, r in arrived if isinstance(r, ModelOutput))
            for row, call, *_, reply in arrived:
                row.replies[call] = reply
                yield from self._advance(row)

    def drop(self, index: int) -> None:
        del self.running[index]
        for ticket in [ticket for ticket, (row, *_) in self._sent.items() if row.index == index]:
            model = self._sent.pop(ticket)[2]
            model.cancel(ticket)
            self._open_at[model] -= 1

    def close(self) -> None:
        for model in self._open_at:
            model.cancel()

    def _advance(self, row: _Open[T]) -> Iterator[tuple[int, T]]:
        while row.calls is None or row.replies.keys() >= set(row.calls):
            try:
                if row.calls is None:
                    row.calls = next(row.job)
                else:
                    row.calls = row.job.send([row.replies[call] for call in row.calls])
            except StopIteration as stop:
                del self.running[row.index]
                yield row.index, stop.value
                return
            row.replies = {}
            for call in dict.fromkeys(row.calls):
                self._send(row, call)

    def _send(self, row: _Open[T], call: Call) -> None:
        if isinstance(call, Blocking):
            row.replies[call] = call.run()
            return
        routed = call
        if not isinstance(routed, Routed):
            assert self._model
            routed = Routed(self._model, routed)
        key = key_of(routed.model, routed.request) if self._store else b""
        if self._store and (stored := self._store.get(key)):
            row.replies[call] = stored
            return
        self._sent[ticket := next(self._tickets)] = row, call, routed.model, key
        self._open_at[routed.model] += 1
        routed.model.submit(ticket, routed.request)


def run_jobs(
    model: Model, jobs: Iterable[Job[T]], store: Store | None = None
) -> Generator[tuple[int, T]]:
    """Yield each job's index and result as it finishes. `model` takes requests that name none.

    Jobs are started only as the models have room, so memory does not grow with their number.
    None starts far ahead of a slow one, so putting results in order takes little memory too.
    Stored replies cost no model time. A failure is passed to its job and never stored.
    """
    unstarted, started, window = iter(jobs), 0, WINDOW
    with closing(_Batch[T](model, store)) as batch:
        while True:
            room = started - next(iter(batch.running), started) < window and batch.has_room()
            if room and (job := next(unstarted, None)):
                yield from batch.start(started, job)
                started, window = started + 1, max(window, 8 * len(batch.running))
            elif batch.running:
                yield from batch.step()
            else:
                return


class Arrivals:
    """Jobs that arrive on an event loop. Servers are awaited there, and local requests are batched.

    Cancelling a job's task withdraws its requests. `lock` is held while local models work.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._worker = ThreadPoolExecutor(1, "ptrue-batches")
        self._inbox: deque[_Waiting] = deque()

    async def run(self, job: Job[T], aside: Executor | None = None) -> T:
        """The job's own code runs `aside`, if that is given, and so never holds up the loop."""

        def step(replies: Sequence[Reply] | None) -> Sequence[Call] | _Done[T]:
            try:
                calls = next(job) if replies is None else job.send(replies)
                while not calls:
                    calls = job.send(())
            except StopIteration as stop:
                return _Done(stop.value)
            return calls

        replies, in_thread = None, asyncio.get_running_loop().run_in_executor
        while True:
            asked = await in_thread(aside, step, replies) if aside else step(replies)
            if isinstance(asked, _Done):
                return asked.result
            if len(asked) == 1:
                replies = [await self._reply(asked[0])]
            else:
                replies = await asyncio.gather(*map(self._reply, asked))

    async def _reply(self, call: Call) -> Reply:
        if isinstance(call, Blocking):
            return await asyncio.to_thread(call.run)
        assert isinstance(call, Routed)
        if protocol.is_served(call.model):
            return await call.model.reply(call.request)
        future: Future[Reply] = Future()
        self._inbox.append((call, future))
        self._worker.submit(self._work)  # It finds nothing to do if a running one took this call.
        return await asyncio.wrap_future(future)

    def _work(self) -> None:
        with self.lock:
            _serve(self._inbox)


def _serve(inbox: deque[_Waiting]) -> None:
    """If a batch raises, its requests are tried one by one, so that only the culprit fails."""

    def ask(call: Routed) -> Job[Reply]:
        return (yield [call])[0]

    taken: dict[int, _Waiting] = {}
    numbers = count()
    try:
        with closing(_Batch[Reply]()) as batch:
            while inbox or taken:
                while inbox:
                    taken[index := next(numbers)] = inbox.popleft()
                    list(batch.start(index, ask(taken[index][0])))
                for index in [i for i, (_, future) in taken.items() if future.cancelled()]:
                    batch.drop(index)
                    del taken[index]
                for index, reply in batch.step():
                    with suppress(InvalidStateError):  # It was cancelled during the step.
                        taken.pop(index)[1].set_result(reply)
    except Exception as error:
        for waiting in taken.values():
            if len(taken) > 1:
                _serve(deque([waiting]))
            else:
                with suppress(InvalidStateError):
                    waiting[1].set_exception(error)
