"""JSON and JSON Lines. Either layout is read under either suffix."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

from ptrue.data.cells import TOO_DEEP, Typed, at, to_json
from ptrue.data.columns import role_of
from ptrue.data.layout import Table, check_distinct, from_records
from ptrue.errors import InputError

_NOT_SPACE = re.compile(r"[^\s\ufeff]")  # joined files have byte-order marks between lines


def read(name: str, text: str, *, lines: bool) -> Table:
    placed = list(_values(name, text, lines))
    if not placed:
        raise InputError(f"{name} is empty. Add one JSON object for each row.")
    if len(placed) == 1 and (items := _unwrapped(placed[0][1], lines)) is not None:
        placed = [(f"{name}, record {i}", item) for i, item in enumerate(items, 1)]
    return from_records(name, placed)


def by_line(name: str, opened: Callable[[], IO[str]]) -> Iterator[tuple[str, Any]]:
    """Each value with its place, if none runs over the end of its line."""
    with opened() as file:
        for line, text in enumerate(file, 1):
            yield from _values(name, text, lines=True, line=line)


def write(path: Path, records: Iterable[Mapping[str, Any]], *, lines: bool) -> None:
    rows = map(to_json, records)
    with path.open("w", encoding="utf-8") as file:
        if lines:
            file.writelines(f"{row}\n" for row in rows)
        else:
            file.write(f"[\n{next(rows, '')}")
            file.writelines(f",\n{row}" for row in rows)
            file.write("\n]\n")


def _values(name: str, text: str, lines: bool, line: int = 1) -> Iterator[tuple[str, Any]]:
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


def _unwrapped(value: Any, lines: bool) -> list[Any] | None:
    """The rows inside a file's only value, or None if that value is itself a row."""
    if isinstance(value, list):
        return value
    if lines or not isinstance(value, dict):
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
    if not nested and all(isinstance(cell, list) and len(cell) == len(cells[0]) for cell in cells):
        return [dict(zip(value, row, strict=True)) for row in zip(*cells, strict=True)]
    return None


def _is_chat(cell: Any) -> bool:
    return isinstance(cell, list) and any(isinstance(t, dict) and "role" in t for t in cell[:1])
