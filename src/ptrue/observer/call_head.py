"""The trained head for tool use: whether each call is right, and whether one is missing."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ptrue.data.records import Row, ToolCall
from ptrue.data.sentences import sentences_in
from ptrue.data.tools import Tool, call_text
from ptrue.models.protocol import Classify, Job, Missing, Model, Routed
from ptrue.observer.arguments import Argument, arguments_of, said, unused
from ptrue.observer.records import spaced
from ptrue.observer.terms import terms_in
from ptrue.observer.text_head import under, within
from ptrue.stats.arrays import Floats, log_odds, sigmoid
from ptrue.stats.network import Network

_REQUEST_CHARACTERS = 2000
_MOST_CLAUSES = 8
_MORE = re.compile(
    r"\b(?:also|additionally|then|after that|as well|finally|lastly|another|both)\b", re.I
)


@dataclass(frozen=True, eq=False)
class CallHead:
    call: Network
    missing: Network
    turn: Floats
    """The slope and intercept that calibrate the log-odds of no fault of either kind."""

    @classmethod
    def of(cls, arrays: Mapping[str, Floats]) -> Self:
        call, missing = (Network.of(within(name, arrays)) for name in ("call", "missing"))
        return cls(call, missing, arrays["turn"])

    @property
    def arrays(self) -> dict[str, Floats]:
        networks = under("call", vars(self.call)) | under("missing", vars(self.missing))
        return {"turn": self.turn} | networks

    def sound(self, turn: "Turn") -> tuple[list[float], float]:
        """The probabilities that each call is right, and that none is missing."""
        each = sigmoid(-self.call(turn.calls)).tolist() if len(turn.calls) else []
        return each, 1.0 if turn.missing is None else float(sigmoid(-self.missing(turn.missing))[0])

    def whole(self, sound: Sequence[float]) -> float:
        return float(sigmoid(self.turn[0] * log_odds(np.prod(sound)) + self.turn[1]))


@dataclass(frozen=True, eq=False)
class Turn:
    calls: Floats
    """[calls, features]"""
    missing: Floats | None
    """[1, features], if the tools that were offered are known."""
    arguments: list[list[Argument]]


def read_turn(matcher: Model, row: Row, tools: Sequence[Tool]) -> Job[Turn | Missing]:
    request = row.question[-_REQUEST_CHARACTERS:]
    parts = (part for line in request.splitlines() for part in sentences_in(line))
    clauses = [request, *[part for part in parts if part != request][-_MOST_CLAUSES:]]
    about = {call.name: spaced(call.name) for call in row.calls}
    about |= {tool.name: f"{spaced(tool.name)}: {tool.description}" for tool in tools}
    asked = [Routed(matcher, Classify(c, text, ())) for text in about.values() for c in clauses]
    cosines = []
    for reply in (yield asked):
        if isinstance(reply, Missing):
            return reply
        cosines.append(reply.number)
    near = dict(zip(about, np.array(cosines).reshape(len(about), -1), strict=True))
    schemas = {tool.name: json.loads(tool.parameters) for tool in tools}
    spoken = [turn.content for turn in row.messages if turn.role != "assistant"]
    known = list(map(said, [*spoken, row.context or ""]))
    since = [call for turn in row.messages[row.asked_at :] for call in turn.tool_calls]
    arguments = [arguments_of(call, schemas.get(call.name, {}), known) for call in row.calls]
    # Later in a conversation, the last request may be no more than "Yes, please".
    fresh = all(turn.role != "assistant" for turn in row.messages)
    calls, made = [], set(map(call_text, since))
    for index, call in enumerate(row.calls):
        described = f"{about[call.name]} {schemas.get(call.name, '')}"
        fit = np.array(_fit(request, call, described, near))
        again = call_text(call) in made
        made.add(call_text(call))
        rest = [fresh, bool(tools), again, np.log(len(row.calls)), *_support(arguments[index])]
        calls.append(np.concatenate([fit * fresh, fit * (not fresh), rest]))
    missing = _gaps(row, request, [*since, *row.calls], about, schemas, near) if tools else None
    return Turn(np.array(calls), missing, arguments)


def _fit(request: str, call: ToolCall, described: str, near: Mapping[str, Floats]) -> list[float]:
    """How well the tool suits the request."""
    own, wanted = near[call.name], {term for term in terms_in(request) if term.isalpha()}
    lead = (own - np.max(list(near.values()), axis=0)).max()
    named, covered = (
        terms_in(spaced(call.name)),
        said(f"{spaced(described)} {call.arguments}").terms,
    )
    return [
        own[0],
        own.max(),
        lead,
        len(named & wanted) / max(1, len(named)),
        len(wanted & covered) / max(1, len(wanted)),
    ]


def _support(arguments: list[Argument]) -> list[float]:
    def lack(required: bool, *kinds: str) -> float:
        own = (one for one in arguments if one.required == required and one.kind in kinds)
        return float(np.log1p(sum(1 - one.support for one in own)))

    held = [one.support for one in arguments]
    return [
        *(lack(True, kind) for kind in ("number", "code", "text", "placeholder")),
        lack(False, "number", "code", "text"),
        float(np.mean(held)) if held else 1.0,
        float(np.log1p(sum(held))),
        any(one.required and not one.support for one in arguments),
    ]


def _gaps(
    row: Row,
    request: str,
    calls: list[ToolCall],
    about: Mapping[str, str],
    schemas: Mapping[str, Any],
    near: Mapping[str, Floats],
) -> Floats:
    """What the request asks for that no call since has done."""
    called = {call.name for call in calls}
    left = unused(request, calls, " ".join(about[name] for name in called if name in about))
    best = max(schemas, key=lambda name: near[name].max())
    idle = np.max([near[name] for name in schemas if name not in called] or [near[best] * 0], 0)
    busy = np.max([near[name] for name in called if name in near] or [near[best] * 0], 0)
    given = sum(total for _, total in left.values())
    without_calls = [
        1,
        *_fit(request, ToolCall(best, ""), f"{about[best]} {schemas[best]}", near),
        min(1, (given + 0.5) / (len(schemas[best].get("required", ())) + 0.5)),
        "?" in (row.answer or ""),
    ]
    with_calls = [
        *(np.log1p(count) for count, _ in left.values()),
        *(count / max(1, total) for count, total in left.values()),
        idle.max(),
        max(0, (idle - busy).max()),
        np.clip(len(_MORE.findall(request)) + 1 - len(calls), -1, 2),
        np.log(max(1, len(calls))),
    ]
    features = [np.array(without_calls) * (not calls), np.array(with_calls) * bool(calls)]
    return np.concatenate(features)[None]
