"""The logs of Inspect evaluations, as .eval archives or as JSON."""

import json
import math
import re
import struct
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ptrue.data.exports.chats import as_turns
from ptrue.data.layout import Origin, Table, from_records
from ptrue.data.logs import open_bytes, opening, scalars, score_instead, understanding
from ptrue.errors import InputError

VERSION = 2
_PROGRAM = "Inspect"
_HEADERS = ("header.json", "_journal/start.json")
_MOST_BYTES = 256 * 2**20
_ZSTANDARD = 93
_OF_LETTER, _OF_TOKENS = _DERIVED = (
    "the probability of the chosen letter",
    "the geometric mean of the tokens' probabilities",
)
_VALUES = {"c": True, "i": False, "n": False, "true": True, "false": False}
_VALUES |= {"yes": True, "no": False, "1": True, "0": False, "1.0": True, "0.0": False}


def is_archive(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return not set(_HEADERS).isdisjoint(archive.namelist())
    except (OSError, ValueError, zipfile.BadZipFile, NotImplementedError):
        return False


def read(path: Path, chosen: Mapping[str, str]) -> Table | None:
    """None if the file is not such a log."""
    start = opening(path)
    with understanding(path.name, _PROGRAM, zipfile.BadZipFile, struct.error):
        if start.startswith(b"PK") and (is_archive(path) or path.suffix == ".eval"):
            with zipfile.ZipFile(path) as archive:
                name = next((n for n in _HEADERS if n in archive.namelist()), _HEADERS[0])
                return _table(
                    path.name, _member(path, archive, name), _samples(path, archive), chosen
                )
        if start.startswith(b"{") and re.search(rb'"eval"\s*:\s*\{', start) and b'"task"' in start:
            with open_bytes(path) as file:
                log = json.JSONDecoder().raw_decode(file.read().decode("utf-8-sig").lstrip())[0]
            if log.keys() >= {"version", "eval"}:
                return _table(path.name, log, log.get("samples") or (), chosen)
    return None


def _samples(path: Path, archive: zipfile.ZipFile) -> Iterator[Any]:
    # A sample that was run again is in the archive twice, and its name finds the later one.
    for name in dict.fromkeys(archive.namelist()):
        if name.startswith("samples/") and name.endswith(".json"):
            yield _member(path, archive, name)


def _member(path: Path, archive: zipfile.ZipFile, name: str) -> Any:
    info = archive.getinfo(name)
    if info.file_size > _MOST_BYTES:
        raise InputError(
            f"{path.name}: {name} unpacks to more than {_MOST_BYTES // 2**20} MiB. "
            "Export the samples' confidences and labels as a table."
        )
    if info.compress_type != _ZSTANDARD:
        return json.loads(archive.read(info))
    import zstandard  # zipfile reads this method only from Python 3.14

    with path.open("rb") as file:
        file.seek(info.header_offset + 26)
        file.seek(sum(struct.unpack("<HH", file.read(4))), 1)  # past the name and extra field
        packed = file.read(info.compress_size)
    try:
        reader = zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True)
        data = reader.read(info.file_size)
    except zstandard.ZstdError as error:
        raise zipfile.BadZipFile(str(error)) from error
    if zlib.crc32(data) != info.CRC:
        raise zipfile.BadZipFile(f"{name} fails its checksum")
    return json.loads(data)


def _table(
    name: str, header: Mapping[str, Any], samples: Iterable[Any], chosen: Mapping[str, str]
) -> Table:
    if header["version"] > VERSION:
        raise InputError(
            f"{name} has Inspect's log format {header['version']}. Upgrade ptrue to read it."
        )
    made = sorted(map(_record, samples), key=lambda pair: pair[0]["epoch"])
    records = [record for record, _ in made]
    if not records:
        raise InputError(f"{name} holds no samples. Run Inspect without --no-log-samples.")
    columns = dict.fromkeys(key for record in records for key in record)
    scorers = [key for key in columns if key.startswith("scores.")]
    label = chosen.get("correct") or next(
        (key for key in scorers if any(isinstance(record.get(key), bool) for record in records)), ""
    )
    # One kind of number for all rows: a stated confidence and a likelihood are not on one scale.
    found = Counter(source for _, numbers in made for source in numbers)
    source = chosen.get("confidence") or min(
        found, key=lambda s: (s in _DERIVED, -found[s]), default=""
    )
    for record, numbers in made:
        verdict = record.get(label)
        if label in scorers and not isinstance(verdict, bool):
            verdict = record[label] = None  # partial credit
        record |= {"confidence": numbers.get(source)} if source else {}
        record |= {"correct": verdict} if label else {}
    uses = [f"the {x} is {y}" for x, y in (("label", label), ("confidence", source)) if y]
    notes = [f"Read as an Inspect log{': ' * bool(uses)}{', and '.join(uses)}."]
    if len({record["epoch"] for record in records}) > 1:
        notes.append("Each epoch counts as a row of its own, so the intervals are too narrow.")
    advice = {
        "correct": "it has no score that says right or wrong. "
        "Run `inspect score` on it, with a scorer that gives C and I, or 1 and 0.",
        "confidence": "this is an Inspect log with no confidence in it. Run the evaluation with "
        f"--logprobs, have the scorer put `confidence` in its metadata, or {score_instead(name)}",
    }
    table = from_records(name, ((f"{name}, sample {one['id']}", one) for one in records))
    return replace(table, origin=Origin(tuple(notes), advice))


def _record(sample: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """A sample's columns, and the numbers that could be its confidence."""
    output = sample.get("output") or {}
    reply = (output.get("choices") or [{}])[0]
    turns = _asked(sample)
    answer = output.get("completion") or reply.get("message", {}).get("content", "")
    record = {
        "id": sample["id"],
        "epoch": sample.get("epoch", 1),
        "question": next((turn["content"] for turn in turns[::-1] if turn["role"] == "user"), ""),
        **({"messages": turns} if len(turns) > 1 else {}),
        "answer": _text(answer, sample),
        "reference": sample.get("target"),
    }
    record |= scalars("metadata.", sample.get("metadata")) | scalars("store.", sample.get("store"))
    scores = sample.get("scores") or {}
    for scorer, score in scores.items():
        value = score["value"]
        parts = {f".{k}": v for k, v in value.items()} if isinstance(value, dict) else {"": value}
        for part, value in parts.items():
            column = f"scores.{scorer}{part}"
            record[column] = value if _is_confidence(column) else _verdict(value)
        record |= scalars(f"metadata.{scorer}.", score.get("metadata"))
    numbers = {key: value for key, value in record.items() if _is_confidence(key)}
    if tokens := (reply.get("logprobs") or {}).get("content"):
        letter = next((score.get("answer") for score in scores.values()), None)
        numbers |= _from_logprobs(tokens, letter if sample.get("choices") else None)
    return record, numbers


def _asked(sample: Mapping[str, Any]) -> list[dict[str, Any]]:
    """What the model saw before its last reply, with any options and tools' results."""
    turns = sample.get("messages") or sample["input"]
    turns = [{"role": "user", "content": turns}] if isinstance(turns, str) else turns
    last = max((i for i, turn in enumerate(turns) if turn["role"] == "assistant"), default=0)
    turns = turns[:last] if last and sample.get("messages") else turns
    return as_turns([turn | {"content": _text(turn["content"], sample)} for turn in turns])


def _from_logprobs(tokens: list[dict[str, Any]], letter: str | None) -> dict[str, float]:
    if letter is None:
        return {_OF_TOKENS: math.exp(min(0, sum(t["logprob"] for t in tokens) / len(tokens)))}
    named = [token for token in tokens if letter and token["token"].strip(" \n:().*$") == letter]
    return {_OF_LETTER: math.exp(min(0, named[-1]["logprob"]))} if named else {}


def _is_confidence(column: str) -> bool:
    return column.lower().endswith(".confidence")


def _verdict(value: object) -> object:
    """Right or wrong where it is plainly one. Any other number stays a number."""
    if isinstance(value, float) and math.isnan(value):
        return None
    return _VALUES.get(str(value).lower(), value if isinstance(value, float) else None)


def _text(content: Any, sample: Mapping[str, Any]) -> str:
    parts = [content] if isinstance(content, str) else [p["text"] for p in content if "text" in p]
    attached = sample.get("attachments") or {}
    return "\n".join(
        attached.get(part.removeprefix("attachment://"), part) if "://" in part else part
        for part in parts
    )
