"""A client's request, and the copy of it that ptrue reads."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from ptrue.data.messages import chat_row
from ptrue.data.records import Fields, Row
from ptrue.data.tools import read_tools
from ptrue.errors import InputError
from ptrue.guard import scope
from ptrue.guard.scope import Caveat
from ptrue.models.remote.streams import Json
from ptrue.server.apis.api import Api, Searched
from ptrue.server.apis.bodies import AnyRequest, GateOptions, checked, passed_on
from ptrue.server.apis.completions import CHAT
from ptrue.server.apis.responses import RESPONSES
from ptrue.server.errors import Refusal
from ptrue.server.limits import SMALL_BODY
from ptrue.signals.signal import Setup
from ptrue.signals.task_options import check_fit


@dataclass(frozen=True)
class Origin:
    """What an upstream may need of the HTTP request, besides its body."""

    headers: Mapping[str, str] = field(default_factory=dict)
    query: Mapping[str, str] = field(default_factory=dict)
    azure: str | None = None
    """In Azure's form of URL, what stands between /openai and the route."""

    @property
    def deployment(self) -> str | None:
        return (self.azure or "").partition("/deployments/")[2] or None


@dataclass
class Asked:
    api: Api
    content: Json
    raw: bytes
    origin: Origin = field(default_factory=Origin)
    earlier: list[Json] | None = None
    """The turns that `previous_response_id` stands for, if the ledger has them."""

    def __post_init__(self) -> None:
        self.head = checked(AnyRequest, self.content)
        self.options = self.head.ptrue or GateOptions()
        self.model = self.origin.deployment or self.head.model
        self.choices = (self.head.n or 1) if self.api is CHAT else 1
        self.heavy = len(self.raw) > SMALL_BODY or "tools" in self.content
        if self.api is RESPONSES and self.content.get("background"):
            raise InputError("A response in the background cannot be judged. Stream it instead.")

    @property
    def previous(self) -> str | None:
        given = self.content.get("previous_response_id") if self.api is RESPONSES else None
        return given if isinstance(given, str) else None

    @cached_property
    def structured(self) -> bool:
        shape = self.as_chat(whole=False).get("response_format") or {}
        return shape.get("type") in ("json_object", "json_schema")

    def as_chat(self, whole: bool) -> Json:
        """If `whole`, it is to be sent in place of the request."""
        if whole and self.previous and self.earlier is None:
            raise Refusal(
                400,
                "previous_response_not_found",
                "The gateway does not hold that response. It may have expired, or have been made "
                "with store set to false. Send the whole conversation as input.",
                param="previous_response_id",
            )
        with _well_formed():
            chat = self.api.to_chat(self.content, whole)
        if self.earlier:
            own = bool(self.content.get("instructions"))
            turns = [*chat["messages"][:own], *self.earlier, *chat["messages"][own:]]
            chat = chat | {"messages": turns}
        return chat

    def rows(self, setup: Setup, relayed: bool) -> list[Row]:
        """One for each choice. Whatever could not be judged is refused here, before it is paid."""
        checked(self.api.body, self.content)
        chat = self.as_chat(whole=not relayed)
        if chat.get("functions"):
            raise InputError("The field 'functions' cannot be guarded. Send them as 'tools'.")
        if chat.get("tools"):
            read_tools(chat["tools"])
        sent = {name: value for name, value in passed_on(chat).items() if value is not None}
        if relayed and self.model:
            sent["model"] = self.model
        elif sent.get("logprobs") is False:  # The signals need them. The client is not shown them.
            del sent["logprobs"]
        context, group = self.options.context, self.options.group
        row = replace(
            chat_row(chat["messages"], context, group=group, relayed=relayed), fields=Fields(sent)
        )
        if relayed:
            return [row] * self.choices
        check_fit(setup, [row])
        seed = sent.get("seed", 0)  # One seed would give every choice the same sample.
        return [
            row,
            *(
                replace(row, fields=Fields(sent | {"seed": seed + i}))
                for i in range(1, self.choices)
            ),
        ]

    def caveats(self, row: Row, choice: int, searched: Searched) -> Sequence[Caveat]:
        stored: Any = self.api is RESPONSES and any(
            map(self.content.get, ("conversation", "prompt"))
        )
        found = {
            scope.UNREAD: row.unread,
            scope.FURTHER_CHOICE: choice > 0,
            scope.UNSEEN_SEARCH: searched.hidden,
            scope.UNSEEN_TURNS: stored or (self.previous and self.earlier is None),
        }
        return [caveat for caveat, applies in found.items() if applies]


def with_found(row: Row, searched: Searched) -> Row:
    if not searched.passages:
        return row
    passages = (*(row.passages or filter(None, [row.context])), *searched.passages)
    return replace(row, context="\n\n".join(passages), passages=passages)


@contextmanager
def _well_formed() -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise InputError(f"A part of the request lacks its field {error!s:.80}. Add it.") from None
    except (AttributeError, TypeError):
        raise InputError(
            "A part of the request has a value of the wrong type. Check it against the API."
        ) from None
