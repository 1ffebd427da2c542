"""JSON and JSON Lines. Either layout is read under either suffix."""

import json
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

from ptrue.data.cells import TOO_DEEP, Typed, at, to_json
from ptrue.data.columns import role_of
from ptrue.data.layout import Table, check_distinct, from_records
from ptrue.errors import InputError

_NOT_SPACE = re.compile(r"[^\s\ufeff]")  # joined files have byte-order marks between lines
# With one of these keys, an object is another tool's whole run, which its own reader opens.
_OF_ROWS = ("question", "messages", "answer")
_WHOLE = {"testCases", "conversationalTestCases", "testRunData", "evalId", "resourceSpans"}


def read(name: str, text: str, *, lines: bool) -> Table:
    placed = list(values_in(name, text, lines))
    if not placed:
        raise InputError(f"{name} is empty. Add one JSON object for each row.")
    if len(placed) == 1 and (items := _unwrapped(name, placed[0][1], lines)) is not None:
        placed = [(f"{name}, record {i}", item) for i, item in enumerate(items, 1)]
    return from_records(name, placed)


def by_line(name: str, opened: Callable[[], IO[str]]) -> Iterator[tuple[str, Any]]:
    """Each value with its place, if none runs over the end of its line."""
    with opened() as file:
        for line, text in enumerate(file, 1):
            yield from values_in(name, text, lines=True, line=line)


def write(path: Path, records: Iterable[Mapping[str, Any]], *, lines: bool) -> None:
    rows = map(to_json, records)
    with path.open("w", encoding="utf-8") as file:
        if lines:
            file.writelines(f"{row}\n" for row in rows)
        else:
            file.write(f"[\n{next(rows, '')}")
            file.writelines(f",\n{row}" for row in rows)
            file.write("\n]\n")


def values_in(name: str, text: str, lines: bool, line: int = 1) -> Iterator[tuple[str, Any]]:
    """Each top-level value, with the line on which it starts."""
    start = end = 0
    while found := _NOT_SPACE.search(text, end):
        line += text.count("\n", start, found.start())
        start, place = found.start(), f"{name}, line {line}"
        try:
            with at(place):
                value, end = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            # A row that is cut short fails only on the line after it.
            place = place if lines else f"{name}, line {error.lineno}"
            raise InputError(
                f"{place}: this is not valid JSON ({error.msg.removesuffix(' at')}). "
                "Check its quotes, commas and brackets, and that the file is complete."
            ) from None
        except RecursionError:
            raise InputError(f"{place}: {TOO_DEEP}") from None
        except InputError:
            raise
        except ValueError:
            raise InputError(f"{place}: a number has too many digits. Put it in quotes.") from None
        yield place, value


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(value := dict(pairs)) < len(pairs):
        check_distinct([key for key, _ in pairs])
    return value


_DECODER = json.JSONDecoder(parse_float=Typed, object_pairs_hook=_object)


def _unwrapped(name: str, value: Any, lines: bool) -> list[Any] | None:
    """The rows inside a file's only value, or None if that value is itself a row."""
    if isinstance(value, list):
        return value
    if lines or not isinstance(value, dict) or _WHOLE.intersection(value):
        return None
    for key, cell in value.items():
        if role_of(key) in ("question", "messages") and (isinstance(cell, str) or _is_chat(cell)):
            return None
    cells = list(value.values())
    if all(isinstance(cell, dict) and all(map(str.isdigit, cell)) for cell in cells):  # pandas
        index = dict.fromkeys(i for cell in cells for i in cell)
        return [{key: cell.get(i) for key, cell in value.items()} for i in index]
    nested = [
        cell for cell in cells if isinstance(cell, list) and cell and isinstance(cell[0], dict)
    ]
    if len(nested) == 1:  # {"data": [...]}
        return nested[0]
    if len(found := dict(_lists(value))) == 1:
        return next(iter(found.values()))
    if found and not any(isinstance(value.get(key), str) for key in value if role_of(key)):
        path = "".join(f"[{json.dumps(key)}]" for key in next(iter(found)))
        code = f"import json, sys; json.dump(json.load(sys.stdin){path}, sys.stdout)"
        raise InputError(
            f"{name} holds several lists of rows: {', '.join(map('.'.join, found))}. "
            f"Save one by itself: python -c {shlex.quote(code)} < {shlex.quote(name)} > rows.json"
        )
    if not nested and all(isinstance(cell, list) and len(cell) == len(cells[0]) for cell in cells):
        return [dict(zip(value, row, strict=True)) for row in zip(*cells, strict=True)]
    return None


def _lists(value: dict[str, Any], *path: str) -> Iterator[tuple[tuple[str, ...], list[Any]]]:
    """The lists of objects that hold questions or answers, in the object or in those inside it."""
    for key, cell in value.items():
        if isinstance(cell, dict) and len(path) < 3:
            yield from _lists(cell, *path, key)
        elif isinstance(cell, list) and cell and isinstance(cell[0], dict):
            yield from [((*path, key), cell)] * any(role_of(k) in _OF_ROWS for k in cell[0])


def _is_chat(cell: Any) -> bool:
    return isinstance(cell, list) and any(isinstance(t, dict) and "role" in t for t in cell[:1])
