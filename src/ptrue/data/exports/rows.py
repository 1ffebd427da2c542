"""What the readers of other tools' files share."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from ptrue.data.columns import named_column, role_of
from ptrue.data.layout import Origin, Table, from_records
from ptrue.data.logs import understanding
from ptrue.data.paths import opened
from ptrue.errors import InputError

Record = Mapping[str, Any]
Placed = Iterable[tuple[str, Record]]


def field(record: Any, name: str) -> Any:
    """In camel case or snake case, and decoded if it was saved as text."""
    key = named_column(list(record), name) if isinstance(record, Mapping) else None
    return None if key is None else opened(record[key])


def flattened(record: Record, program: str, prefix: str = "") -> dict[str, Any]:
    """Every value under its dotted path. One that would pass for a role takes the tool's name."""
    found: dict[str, Any] = {}
    for key, value in record.items():
        if isinstance(value, Mapping):
            found |= flattened(value, program, f"{prefix}{key}.")
        else:
            clashes = role_of(name := f"{prefix}{key}") not in (None, "id")
            found[f"{program.lower()}.{name}" if clashes else name] = value
    return found


def rebuilt(
    name: str,
    program: str,
    placed: Placed,
    convert: Callable[[Record], Record | None],
    left_out: str,
    remedy: str = "",
) -> Table:
    """`convert` gives None for a record that `left_out` describes, such as "failed calls"."""
    kept, dropped = [], 0
    for place, record in placed:
        with understanding(place, program):
            if (row := convert(record)) is None:
                dropped += 1
            else:
                kept.append((place, {key: v for key, v in row.items() if v not in (None, [])}))
    if not kept:
        found = f"only {left_out}" if dropped else "no rows"
        raise InputError(f"{name} is a file of {program}, with {found}. {remedy}".strip())
    note = f"{name} is read as a file of {program}."
    note += f" Left out as {left_out}: {dropped:,} of {dropped + len(kept):,}." * bool(dropped)
    return replace(from_records(name, kept), origin=Origin((note,)))
