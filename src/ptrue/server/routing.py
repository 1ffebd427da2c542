"""The gateway's routes to models: which one takes a request, and replacing them while it runs."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from ptrue.data.cells import show
from ptrue.guard.guard import Guard
from ptrue.guard.scope import of_release
from ptrue.models.absent import Absent
from ptrue.models.remote.model import RemoteModel
from ptrue.server.chat import Chat
from ptrue.server.errors import Refusal
from ptrue.server.ledger.ledger import Ledger
from ptrue.server.settings import Gating
from ptrue.server.upstream import Upstream

_LONGEST_NAME = 300


@dataclass(frozen=True, eq=False)
class Plan:
    guard: Guard
    gating: Gating
    name: str = ""
    models: Sequence[str] = ("*",)
    """The names that it answers to, in which * stands for any text."""


@dataclass(eq=False)
class Route:
    plan: Plan
    chat: Chat
    ledger: Ledger
    upstream: Upstream | None = field(init=False)
    users: int = 0

    def __post_init__(self) -> None:
        model, self.gating = self.chat.setup.model, self.plan.gating
        served = isinstance(model, RemoteModel) and model
        self.upstream = Upstream(served, self.chat.setup.task) if served else None
        self.relays = bool(served) and self.chat.setup.observing
        """Whether a client's request goes on as it came."""

    def remarks(self) -> Iterator[str]:
        """What its operator might not expect."""
        chat, spec = self.chat, self.chat.profile and self.chat.profile.spec
        if isinstance(chat.setup.model, Absent):
            yield "With no --base-url or --model, only /v1/score and /v1/check can be used."
        if chat.promise.threshold is None and not chat.release:
            yield (
                "There is no threshold, so answers are scored and released ungated, "
                "whatever the policy."
            )
        if spec and spec.population != "training_data":
            for caveat in of_release(spec.release, str(chat.release) if chat.release else None):
                yield f"No answer will be certified, as {caveat.reason}."

    def takes(self, model: str | None) -> bool:
        name = (model or "")[:_LONGEST_NAME]
        return any(fnmatchcase(name, one.replace("[", "[[]")) for one in self.plan.models)


class Routes:
    """A request keeps the route that it began with, which closes once the last has left."""

    def __init__(self, routes: Sequence[Route]) -> None:
        self.current = routes

    def find(self, model: str | None) -> Route:
        if route := next((one for one in self.current if one.takes(model)), None):
            return route
        known = ", ".join(name for one in self.current for name in one.plan.models)
        asked = f"takes the model {show(model)}" if model else "takes a request with no model"
        message = f"No route of this gateway {asked}. Name one of: {known}."
        raise Refusal(404, "model_not_found", message, param="model")

    @asynccontextmanager
    async def using(self, model: str | None) -> AsyncIterator[Route]:
        route = self.find(model)
        route.users += 1
        try:
            yield route
        finally:
            route.users -= 1
            if route not in self.current:
                await asyncio.shield(self._retire(route))

    async def replace(self, routes: Sequence[Route]) -> None:
        old, self.current = self.current, routes
        for route in old:
            if route not in routes:
                await self._retire(route)

    async def _retire(self, route: Route) -> None:
        if not route.users:
            await route.chat.close()
