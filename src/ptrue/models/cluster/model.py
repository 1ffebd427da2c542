"""The back end that spreads requests over a Ray cluster."""

import logging
import weakref
from collections import Counter, deque
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from ptrue.models.cluster.connection import Connection
from ptrue.models.cluster.crew import Crew, Death, Member
from ptrue.models.cluster.routing import blocks_of
from ptrue.models.cluster.seats import reserve
from ptrue.models.protocol import Missing, Model, ModelOutput, Reply, Request

_SUSPECT = 2
"""A request that has seen this many deaths is run alone. One more, and it is missing."""


class ClusterModel:
    """Each worker calls `opener`. The driver's copy, `own`, only checks and counts tokens."""

    def __init__(
        self, connection: Connection, own: Model, opener: Callable[[], Model], use_gpus: bool = True
    ) -> None:
        self.name, self.identity, self.operations = own.name, own.identity, own.operations
        self.remote, self.self_scoring = False, own.self_scoring
        self.own_tool_format = getattr(own, "own_tool_format", False)
        self._own = own
        self._serials = count()
        """A ticket may be used again after it is cancelled, so workers see numbers of our own."""
        self._open: dict[int, tuple[int, Request]] = {}
        self._deaths = Counter[int]()
        self._backlog: deque[int] = deque()
        self._suspects: deque[int] = deque()
        self._done: list[tuple[int, Reply]] = []
        self._crew = Crew(connection, reserve(connection, use_gpus), opener, own)
        weakref.finalize(self, self._crew.dismiss).atexit = False
        try:
            self._crew.assemble()
        except BaseException:
            self.close()
            raise
        self.precision = self._crew.precision

    def check(self, request: Request) -> None:
        self._own.check(request)

    def cost(self, calls: Iterable[tuple[Request, ModelOutput]]) -> int:
        return self._own.cost(calls)

    def has_room(self) -> bool:
        waiting = self._backlog or self._suspects
        return not waiting and any(map(self._takes_more, self._crew.members))

    def submit(self, ticket: int, request: Request) -> None:
        self._open[serial := next(self._serials)] = ticket, request
        self._backlog.append(serial)
        self._deal()

    def step(self) -> list[tuple[int, Reply]]:
        self._deal()
        for member, news in self._crew.wait() if self._open else ():
            if isinstance(news, Death):
                self._bury(member, news.cause)
                continue
            for serial, reply in news:
                if serial in member.load.open:
                    member.load.remove(serial)
                    self._finish(serial, _copied(reply))
        done, self._done = self._done, []
        return done

    def cancel(self, ticket: int | None = None) -> None:
        gone = {serial for serial, (own, _) in self._open.items() if ticket in (None, own)}
        for serial in gone:
            del self._open[serial], self._deaths[serial]
        self._backlog = deque(serial for serial in self._backlog if serial not in gone)
        self._suspects = deque(serial for serial in self._suspects if serial not in gone)
        self._done = [entry for entry in self._done if ticket not in (None, entry[0])]
        for member in self._crew.members:
            for serial in gone & member.load.open.keys():
                member.load.remove(serial)
                member.unsent.append((serial, None))

    def close(self) -> None:
        """Stop the workers. The cluster is free again once every model is closed."""
        self._crew.dismiss()

    def _deal(self) -> None:
        """While there are suspects, the workers are left to run dry for them."""
        members = self._crew.members
        while self._suspects and (idle := [m for m in members if m.ready and not m.load.open]):
            self._give(self._suspects.popleft(), idle)
        while self._backlog and not self._suspects:
            if not (free := list(filter(self._takes_more, members))):
                return
            self._give(self._backlog.popleft(), free)

    def _takes_more(self, member: Member) -> bool:
        return member.has_room() and self._deaths[next(iter(member.load.open), -1)] < _SUSPECT

    def _give(self, serial: int, members: list[Member]) -> None:
        blocks = blocks_of(request := self._open[serial][1])
        member = min(members, key=lambda member: member.load.wait_for(blocks))
        member.load.add(serial, request, blocks)
        member.unsent.append((serial, request))

    def _bury(self, member: Member, cause: str) -> None:
        logging.getLogger("ptrue").warning(f"A worker of the Ray cluster stopped: {cause}.")
        for serial in reversed(member.load.open):
            self._deaths[serial] += 1
            if (deaths := self._deaths[serial]) > _SUSPECT:
                reason = f"the request stopped {deaths} workers in turn ({cause})"
                self._finish(serial, Missing(reason))
            else:
                (self._suspects if deaths == _SUSPECT else self._backlog).appendleft(serial)

    def _finish(self, serial: int, reply: Reply) -> None:
        del self._deaths[serial]
        self._done.append((self._open.pop(serial)[0], reply))


def _copied(reply: Reply) -> Reply:
    """Arrays from Ray are read-only, and would keep their part of its shared memory in use."""
    fields = vars(reply).items()
    arrays: Any = {name: value.copy() for name, value in fields if isinstance(value, np.ndarray)}
    return replace(reply, **arrays)
