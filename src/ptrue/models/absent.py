"""What stands for the answering model in a guard that only judges."""

from collections.abc import Iterable

from ptrue.errors import InputError
from ptrue.models.protocol import ANY_MODEL, ModelOutput, Reply, Request


class Absent:
    name, identity, operations = ANY_MODEL.name, ANY_MODEL, frozenset[type[Request]]()
    precision, remote, self_scoring = "none", False, False

    def check(self, request: Request) -> None:
        raise InputError(
            "This needs a language model, and the guard has only an observer, which scores "
            "answers that it is given. Name a model with -m, and its server with --base-url."
        )

    def cost(self, calls: Iterable[tuple[Request, ModelOutput]]) -> int:
        return 0

    def has_room(self) -> bool:
        return True

    def submit(self, ticket: int, request: Request) -> None:
        self.check(request)

    def step(self) -> list[tuple[int, Reply]]:
        return []

    def cancel(self, ticket: int | None = None) -> None:
        """Nothing is ever open."""
