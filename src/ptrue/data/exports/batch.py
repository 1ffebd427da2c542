"""The files of OpenAI's Batch API. Its output holds no questions, so the two are joined by id."""

import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from ptrue.data.columns import role_of
from ptrue.data.exports.chats import reply_in, request_in
from ptrue.data.exports.rows import Placed, Record, field, flattened, rebuilt
from ptrue.data.formats import json_rows
from ptrue.data.layout import Origin, Table
from ptrue.data.logs import opening
from ptrue.errors import InputError

PROGRAM = "OpenAI's Batch API"
SIGNS = ("custom_id body url", "custom_id response")
_MOST_FILES = 200  # Of a folder, that are looked into for the requests.


def convert(table: Table, path: Path | None) -> Table:
    placed = list(zip(table.places, table.records, strict=True))
    replies = [(place, line) for place, line in placed if not field(line, "body")]
    if not any(_is_reply(line) for _, line in replies) and len(replies) == len(placed):
        return table  # Its own columns only have such names.
    requests = _by_id((place, line) for place, line in placed if field(line, "body"))
    wanted = _by_id(replies).keys()
    found = [] if requests or path is None else list(_beside(path, set(wanted)))
    if len(found) == 1:
        requests = found[0][1]

    def row(line: Record) -> Record | None:
        body = field(field(line, "response"), "body")
        if replies and not (reply := reply_in(body)):
            return None
        if requests and line["custom_id"] not in requests:
            raise InputError(f"{table.name} has no request {line['custom_id']!r}. Add its line.")
        request = field(requests.get(line["custom_id"]), "body")
        own = {name: v for name, v in line.items() if role_of(name) not in (None, "answer")}
        rest = flattened({k: v for k, v in line.items() if k not in own}, "batch")
        model = {"model": field(body, "model")}
        return request_in(request) | (reply | model if replies else {}) | own | rest

    made = rebuilt(table.name, PROGRAM, replies or placed, row, "failed requests")
    assert made.origin
    notes = made.origin.notes
    if len(found) == 1:
        notes += (f"Its questions come from {found[0][0]}, which has the same ids.",)
    return replace(made, origin=Origin(notes, _advice(table.name, [name for name, _ in found])))


def _is_reply(line: Record) -> bool:
    return bool(field(field(line, "response"), "body") or field(field(line, "error"), "message"))


def _by_id(placed: Placed) -> dict[str, Record]:
    found: dict[str, Record] = {}
    for place, line in placed:
        if found.setdefault(line["custom_id"], line) is not line:
            raise InputError(
                f"{place}: the custom_id {line['custom_id']!r} is used twice. "
                "Keep each batch in a file of its own."
            )
    return found


def _beside(path: Path, ids: set[str]) -> Iterator[tuple[str, dict[str, Record]]]:
    """Each file of requests in the same folder that has all these ids."""
    for other in islice(sorted(path.parent.glob("*.jsonl")), _MOST_FILES):
        start = opening(other) if other.is_file() else b""
        if other != path and b'"custom_id"' in start and b'"url"' in start:
            with suppress(InputError, OSError, UnicodeError, KeyError):
                table = json_rows.read(other.name, other.read_text("utf-8-sig"), lines=True)
                if set(table.columns) >= {"body"} and "response" not in table.columns:
                    requests = _by_id(zip(table.places, table.records, strict=True))
                    yield from [(other.name, requests)] * (requests.keys() >= ids)


def _advice(name: str, candidates: list[str]) -> dict[str, str]:
    cause = "no file beside it has its requests"
    if candidates:
        cause = f"{' and '.join(candidates[:5])} could each hold its requests"
    files = shlex.join([*(candidates or ["requests.jsonl"])[:1], name])
    return {
        "question": f"a batch's output holds no questions, and {cause}. Join it to the file that "
        f"was uploaded, and give the result: cat {files} > joined.jsonl",
        "answer": "these are a batch's requests, which hold no answers. Give its output file, "
        "and keep this one in the same folder.",
    }
