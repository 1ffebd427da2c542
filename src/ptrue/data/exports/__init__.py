"""The files of other tools, as tables with a column for each role.

Each is known by its keys, never by its name. The logs of Inspect and lm-evaluation-harness are
known by their first bytes, and are read beside this package.
"""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from ptrue.data.columns import plain_name
from ptrue.data.exports import batch, deepeval, langfuse, otel, promptfoo
from ptrue.data.layout import Table
from ptrue.data.logs import understanding


class _Producer(NamedTuple):
    name: str
    signs: Iterable[str]
    """Sets of keys, any of which gives its file away."""
    convert: Callable[[Table, Path | None], Table]


_PRODUCERS = [
    _Producer(module.PROGRAM, module.SIGNS, module.convert)
    for module in (deepeval, promptfoo, batch, langfuse, otel)
]


def is_export(keys: Iterable[str]) -> bool:
    return _producer(keys) is not None


def converted(table: Table, path: Path | None = None) -> Table:
    """Any other table is returned as it is."""
    if (producer := _producer(table.columns)) is None:
        return table
    with understanding(table.name, producer.name):
        return producer.convert(table, path)


def _producer(keys: Iterable[str]) -> _Producer | None:
    present = set(map(plain_name, keys))
    for producer in _PRODUCERS:
        if any(present.issuperset(map(plain_name, sign.split())) for sign in producer.signs):
            return producer
    return None
