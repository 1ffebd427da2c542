"""Right and wrong turns for the tools head to learn from, made from BFCL and tau-bench.

No request that is in `bfcl_results`, or is worded much like one, is used.
"""

import json
import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from benchmarks.grounding_sets import Record, read
from benchmarks.support import data_file
from ptrue.data.normalise import words
from ptrue.data.questions import scan_rows
from ptrue.data.records import Fields, Message, Row, ToolCall
from ptrue.data.turns import LOGS

Call = tuple[str, dict[str, Any]]

WRONG = 0.2
"""The share of turns that are spoilt, and so the head's expectation before it has read one."""
_TYPES = {"dict": "object", "float": "number", "tuple": "array"}
_JOINS = (" ", " Also, ", " Then, ", " After that, ", " Additionally, ", " And ")
_SAME = (" Do the same for {}.", " Also for {}.", " And what about {}?", " Repeat it with {}.")
_DECLINED = ("I can't help with that.", "I am unable to answer that.", "I don't have that.")
_ASKED = ("Could you tell me more?", "Which one do you mean?")


@dataclass(frozen=True)
class Request:
    text: str
    tools: list[Record]
    calls: list[Call]
    """The right ones. There are none if no tool suits it."""


@dataclass(frozen=True)
class Made:
    row: Row
    source: str
    wrong_call: int | None = None
    lacks_call: bool = False

    @property
    def sound(self) -> bool:
        return self.wrong_call is None and not self.lacks_call


def as_tools(functions: Sequence[Record]) -> list[Record]:
    """With JSON Schema's names for types, and no dots in names, as the models were given them."""

    def converted(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        found = {key: converted(item) for key, item in value.items()}
        if isinstance(kind := found.get("type"), str) and found.pop("type") != "any":
            found["type"] = _TYPES.get(kind, kind)
        return found

    return [converted(one) | {"name": one["name"].replace(".", "_")} for one in functions]


def made_turns(rounds: int = 12) -> list[Made]:
    rng, requests = random.Random(0), list(_requests())
    served = [request for request in requests if request.calls]
    made = [
        turn
        for request in requests
        for _ in range(rounds)
        for turn in _from_request(request, [one for one in served if one is not request], rng)
    ]
    return [*made, *_from_conversations(rng)]


def _requests() -> Iterator[Request]:
    def lines(name: str) -> list[Record]:
        return list(map(json.loads, data_file(f"bfcl/{name}.json").read_bytes().splitlines()))

    measured = {_words(one["question"]) for one in read("bfcl_results", "tool_use")}
    for name in ("BFCL_v4_simple_python", "BFCL_v4_multiple", "BFCL_v4_irrelevance"):
        answers = [] if "irrelevance" in name else lines(f"possible_answer/{name}")
        truth = {one["id"]: one["ground_truth"] for one in answers}
        for one in lines(name):
            text = one["question"][0][-1]["content"]
            if all(_alike(_words(text), other) < 0.8 for other in measured):
                pairs = (pair for call in truth.get(one["id"], ()) for pair in call.items())
                calls = [(tool.replace(".", "_"), _first(values)) for tool, values in pairs]
                yield Request(text, as_tools(one["function"]), calls)


def _first(allowed: Record) -> Record:
    """BFCL lists each argument's right values, and "" if it may be left out."""

    def taken(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(taken, value))
        return _first(value) if isinstance(value, dict) else value

    listed = {key: one if isinstance(one, list) else [one] for key, one in allowed.items()}
    return {key: taken(one[0]) for key, one in listed.items() if one and one[0] != ""}


@cache
def _words(text: str) -> frozenset[str]:
    return frozenset(words(text))


def _alike(first: frozenset[str], second: frozenset[str]) -> float:
    return len(first & second) / max(1, len(first | second))


def _from_request(own: Request, others: list[Request], rng: random.Random) -> Iterator[Made]:
    asked, names = _words(own.text), {tool["name"] for tool in own.tools}
    others = [one for one in others if names.isdisjoint(tool["name"] for tool in one.tools)]
    others.sort(key=lambda one: -_alike(asked, _words(one.text)))
    near, far = rng.choice(others[2:12]), rng.sample(others[2:], 3)
    if not own.calls:
        yield from (_unserved(own, own.text, rng) for _ in range(2))
        return
    yield _served(_offered(own, rng.choice([[], [], [near], far])), own.text, far, rng)
    yield _served(_joined([own, *[near, *far][: rng.randint(1, 3)]], rng), own.text, far, rng)
    if varied := _varied(own, far, rng):
        yield _served(varied, own.text, far, rng)
    if rng.random() < 0.25:
        yield _unserved(Request(own.text, near.tools, []), own.text, rng)
    if rng.random() < 0.2 and (spoken := _spoken(own, required=True)):
        vague = own.text.replace(str(own.calls[0][1][rng.choice(spoken)]), "some")
        if rng.random() < 0.5:
            yield Made(_row(replace(own, text=vague), own.calls), own.text, wrong_call=0)
        else:
            yield Made(_row(replace(own, text=vague), [], rng.choice(_ASKED)), own.text)
    if rng.random() < 0.3:
        yield _after_results(own, rng)


def _served(request: Request, source: str, others: list[Request], rng: random.Random) -> Made:
    calls = request.calls
    if rng.random() >= WRONG:
        return Made(_row(request, calls), source)
    index, kind = rng.randrange(len(calls)), rng.random()
    if kind < 0.15 or (kind < 0.35 and len(calls) == 1):
        return Made(_row(request, [], rng.choice(_DECLINED + _ASKED)), source, lacks_call=True)
    if kind < 0.55 and len(calls) > 1:
        kept = calls[: rng.randint(1, len(calls) - 1)]
        return Made(_row(request, kept), source, lacks_call=True)
    idle = [tool for tool in request.tools if tool["name"] not in dict(calls)]
    if kind < 0.8 and calls[index][1]:
        name, given = calls[index]
        key = rng.choice(list(given))
        wrong = name, given | {key: _another(given[key], others, rng)}
        return Made(_row(request, [*calls[:index], wrong, *calls[index + 1 :]]), source, index)
    needless = _guessed(rng.choice(idle), request.text, rng) if idle else calls[index]
    kept = calls[:-1] if idle and kind < 0.9 else calls
    return Made(_row(request, [*kept, needless]), source, wrong_call=len(kept))


def _unserved(request: Request, source: str, rng: random.Random) -> Made:
    """Models are more often tempted by a tool that does not suit than wrong with one that does."""
    if rng.random() >= 2 * WRONG:
        return Made(_row(request, [], rng.choice(_DECLINED + _ASKED)), source)
    call = _guessed(rng.choice(request.tools), request.text, rng)
    return Made(_row(request, [call]), source, wrong_call=0)


def _after_results(request: Request, rng: random.Random) -> Made:
    first = _row(request, request.calls)
    done = Message("assistant", "", first.calls), Message("tool", '{"status": "done"}')
    row = replace(first, messages=(*first.messages, *done))
    if rng.random() < WRONG:
        return Made(row, request.text, wrong_call=0)
    return Made(replace(row, calls=(), answer="It is done."), request.text)


def _offered(request: Request, others: Sequence[Request]) -> Request:
    tools = {tool["name"]: tool for one in (*others, request) for tool in one.tools}
    return replace(request, tools=list(tools.values()))


def _joined(parts: list[Request], rng: random.Random) -> Request:
    text = parts[0].text + "".join(rng.choice(_JOINS) + one.text for one in parts[1:])
    calls = [call for one in parts for call in one.calls]
    return _offered(Request(text, [], calls), parts)


def _spoken(request: Request, required: bool = False) -> list[str]:
    """The arguments whose values stand in the request."""
    name, given = request.calls[0]
    tool = next(tool for tool in request.tools if tool["name"] == name)
    keys = tool["parameters"].get("required", ()) if required else given
    simple = (key for key in keys if type(given.get(key)) in (int, float, str))
    return [key for key in simple if str(given[key]) in request.text]


def _varied(request: Request, others: list[Request], rng: random.Random) -> Request | None:
    """The same tool is wanted again, with other values."""
    if not (spoken := _spoken(request)):
        return None
    (name, given), keys = request.calls[0], rng.sample(spoken, rng.randint(1, len(spoken)))
    changes = [
        {key: _another(given[key], others, rng) for key in keys} for _ in range(rng.randint(1, 3))
    ]
    said = (" and ".join(map(str, change.values())) for change in changes)
    text = request.text + "".join(rng.choice(_SAME).format(one) for one in said)
    return Request(text, request.tools, [(name, given | change) for change in [{}, *changes]])


def _another(value: Any, others: Sequence[Request], rng: random.Random) -> Any:
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return round(value * rng.choice([1, 2, 3]) + rng.randint(2, 9), 3)
    if isinstance(value, list):
        return [_another(item, others, rng) for item in value]
    texts = [x for one in others for x in one.calls[0][1].values() if isinstance(x, str)]
    return rng.choice([*texts, "Springfield", "unknown"]) if isinstance(value, str) else {}


def _guessed(tool: Record, text: str, rng: random.Random) -> Call:
    """A call that fits the schema, with what the request offers, as a model would make it."""
    numbers = [int(one) for one in re.findall(r"\d+", text)]
    phrases = re.findall(r"(?<= )[A-Z]\w+(?: [A-Z]\w+)*", text) or re.findall(r"\w{5,}", text)

    def value(schema: Record) -> Any:
        match schema.get("type"):
            case _ if schema.get("enum"):
                return rng.choice(schema["enum"])
            case "integer" | "number":
                return numbers.pop(0) if numbers else rng.choice([0, 1, 5, 10, 25, 100])
            case "array":
                return [value(schema.get("items", {}))]
            case "object":
                return {}
            case "boolean":
                return True
        return rng.choice(phrases if phrases and rng.random() < 0.7 else ["general", "New York"])

    schemas, required = tool["parameters"]["properties"], tool["parameters"].get("required", ())
    return tool["name"], {key: value(schemas.get(key, {})) for key in required}


def _row(request: Request, calls: Sequence[Call], text: str = "") -> Row:
    made = tuple(ToolCall(name, json.dumps(given)) for name, given in calls)
    tools = Fields({"tools": request.tools})
    return Row((Message("user", request.text),), answer=text, calls=made, fields=tools)


def _from_conversations(rng: random.Random) -> Iterator[Made]:
    """The calls of conversations that reached their goal are taken to be right."""
    records = [one for one in read("tau_airline", "tool_use") if one["supported"]]
    for row, record in scan_rows(records, purpose="score", reader=LOGS)[0]:
        for turn in (turn for turn in row.turns if turn.calls):
            source, given = f"tau {record['source_id']}", json.loads(turn.calls[0].arguments)
            coded = [key for key in given if re.fullmatch(r"\S*\d\S*", str(given[key]))]
            earlier = [call for one in turn.messages[turn.asked_at :] for call in one.tool_calls]
            yield Made(turn, source)
            if coded and rng.random() < WRONG:
                key = rng.choice(coded)
                digits = re.sub(
                    r"\d", lambda m: str((int(m[0]) + 3) % 9 + 1), json.dumps(given[key])
                )
                wrong = ToolCall(turn.calls[0].name, json.dumps(given | {key: json.loads(digits)}))
                yield Made(replace(turn, calls=(wrong,)), source, wrong_call=0)
            if earlier and rng.random() < WRONG / 2:
                again = ToolCall(earlier[-1].name, earlier[-1].arguments)
                yield Made(replace(turn, calls=(again,)), source, wrong_call=0)
