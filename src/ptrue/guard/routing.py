"""Which engine scores each row of a file."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ptrue.data.questions import QUESTIONS, RowReader
from ptrue.data.records import Row
from ptrue.data.row_parsing import Purpose
from ptrue.data.turns import LOGS, stating
from ptrue.errors import InputError
from ptrue.guard.engine import Engine
from ptrue.observer.sources import has_sources
from ptrue.observer.tool_use import uses_tools


@dataclass(frozen=True)
class Route:
    """The engine that the user named, or else the one that suits each row."""

    named: Engine | None = None
    open: Callable[[str | None], Engine] | None = None
    """Given a shipped profile's name, or None for the default model."""
    _opened: dict[str | None, Engine] = field(default_factory=dict)

    @property
    def reader(self) -> RowReader:
        if self.named is None:
            return RowReader(LOGS.roles, _either)
        if (spec := self.named.gate.spec) and spec.column:
            return stating(spec.column)
        return LOGS if self.named.gate.setup.observing else QUESTIONS

    def engine(self, row: Row) -> Engine:
        if self.named:
            return self.named
        assert self.open
        if (name := shipped_for(row)) not in self._opened:
            self._opened[name] = self.open(name)
        return self._opened[name]


def shipped_for(row: Row) -> str | None:
    return "tools" if uses_tools(row) else "grounded" if has_sources(row) else None


def _either(
    record: Mapping[str, Any], place: str, found: Mapping[str, str], purpose: Purpose, comma: bool
) -> Row:
    given = record, place, found, purpose, comma
    try:
        logged = LOGS.parse(*given)
    except InputError:  # Perhaps over a column that only an observer reads.
        if shipped_for(plain := QUESTIONS.parse(*given)):
            raise
        return plain
    return logged if shipped_for(logged) else QUESTIONS.parse(*given)
