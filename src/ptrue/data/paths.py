"""Dotted paths into a record's nested values, such as `response.choices.0.text`."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ptrue.data.cells import decoded, is_blank
from ptrue.data.columns import named_column
from ptrue.data.layout import Table

_INDEX = re.compile(r"\[(-?\d+|\*)\]")
_DEEPEST = 6


def opened(value: Any) -> Any:
    """A list or an object, also where a spreadsheet's cell holds it as text."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        return found if isinstance(found := decoded(value.strip()), list | dict) else value
    return value


def follow(value: Any, path: str) -> Any:
    """None where the path leads nowhere. A number picks from a list, and `*` takes all of it."""
    return _follow(value, _INDEX.sub(r".\1", path).split("."))


def _follow(value: Any, steps: Sequence[str]) -> Any:
    if not steps:
        return value
    if isinstance(value := opened(value), Mapping):
        for taken in range([*steps, "*"].index("*"), 0, -1):  # A key may have dots of its own.
            if (key := named_column(list(value), ".".join(steps[:taken]))) is not None:
                return _follow(value[key], steps[taken:])
    elif isinstance(value, list) and steps[0] == "*":
        return [found for item in value if (found := _follow(item, steps[1:])) is not None] or None
    elif isinstance(value, list) and re.fullmatch(r"-?\d{1,9}", steps[0]):
        index = int(steps[0])
        return _follow(value[index], steps[1:]) if -len(value) <= index < len(value) else None
    return None


def paths_among(
    names: Iterable[str | None], columns: Sequence[str], records: Iterable[Mapping[str, Any]]
) -> list[str]:
    """Those of the names that are no column, but lead to a value in some record."""
    wanted = dict.fromkeys(name.strip() for name in names if name and re.search(r"[.\[]", name))
    return [
        name
        for name in wanted
        if not named_column(columns, name)
        and any(follow(record, name) is not None for record in records)
    ]


def followed(record: Mapping[str, Any], paths: Sequence[str]) -> dict[str, Any]:
    return {**record, **{path: follow(record, path) for path in paths}}


def with_paths(table: Table, names: Iterable[str | None]) -> Table:
    """With a further column for each of the names that is a path."""
    if not (paths := paths_among(names, table.columns, table.records)):
        return table
    records = tuple(followed(record, paths) for record in table.records)
    return replace(table, columns=(*table.columns, *paths), records=records)


def leaves(value: Any, path: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Each filled value with its path. A list of objects is also entered, at its first."""
    value = opened(value)
    if not isinstance(value, Mapping):
        yield from [(path, value)] * (not is_blank(value))
    if depth < _DEEPEST and isinstance(value, Mapping):
        for key, item in value.items():
            yield from leaves(item, f"{path}.{key}" if path else key, depth + 1)
    elif depth < _DEEPEST and value and isinstance(value, list) and isinstance(value[0], Mapping):
        yield from leaves(value[0], f"{path}.0", depth + 1)
