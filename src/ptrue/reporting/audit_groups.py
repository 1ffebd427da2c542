"""An audit's groups, the worst first."""

from typing import Any, Protocol

import numpy as np

from ptrue.data.answer_log import AnswerLog
from ptrue.data.cells import as_text, flat, show
from ptrue.data.columns import named_column, role_of
from ptrue.data.results import MOST_GROUPS
from ptrue.errors import InputError
from ptrue.reporting.tables import Grid
from ptrue.stats.bootstrap import Interval, wilson
from ptrue.stats.prevalence import Flags

_COLUMNS, _VALUES, _CHARACTERS = 3, 30, 60
_OURS = {"decision", "calibrated", "certified", "reason", "caveats", "unfamiliar", "labelled_by"}


class Audited(Protocol):
    @property
    def log(self) -> AnswerLog: ...
    @property
    def scored(self) -> Flags: ...
    @property
    def flagged(self) -> Flags: ...
    def share(self, rows: Flags, among: Flags | None = None) -> float: ...
    def error_rate(self, rows: Flags) -> Interval | None: ...


def group_columns(log: AnswerLog, by: str | None) -> list[str]:
    """The one that is named, or else the first few that hold categories."""
    columns = log.table.columns
    if by is not None:
        if (name := named_column(columns, by)) is None:
            listed = ", ".join(map(show, columns[:30]))
            raise InputError(f"--by {show(by)} names no column. Use one of {listed}.")
        if len(set(group_names(log, name))) > MOST_GROUPS:
            raise InputError(
                f"The column {name!r} has more than {MOST_GROUPS:,} different values. "
                "Give --by a column of categories."
            )
        return [name]
    taken = _OURS | {name for role, name in log.found.items() if role != "model"}

    def holds_categories(name: str) -> bool:
        cells = [record[name] for record in log.records]
        if not all(isinstance(cell, str | None) for cell in cells):
            return False
        few = 1 < len(values := set(group_names(log, name))) <= min(_VALUES, len(cells) / 5)
        return few and max(map(len, values)) <= _CHARACTERS

    free = (name for name in columns if name not in taken and not role_of(name))
    return list(filter(holds_categories, free))[:_COLUMNS]


def worst_groups(audit: Audited, column: str) -> tuple[dict[str, Any], Grid]:
    """By the low end of an interval, so that a tiny group does not lead by luck."""
    found: dict[str, dict[str, Any]] = {}
    names, ranks = np.array(group_names(audit.log, column), dtype=object), {}
    for name in dict.fromkeys(names):
        rate = audit.error_rate(rows := names == name)
        flagged = audit.share(audit.flagged, rows) if audit.scored.any() else None
        found[name] = {
            "rows": int(rows.sum()),
            "flagged": flagged,
            "error_rate": rate and rate.value,
            "error_interval": rate and [rate.low, rate.high],
        }
        by_labels = rate.low if rate else 0
        ranks[name] = by_labels if flagged is None else float(wilson(flagged, rows.sum())[0])
    found = {name: found[name] for name in sorted(found, key=lambda name: -ranks[name])}
    shown = list(found.items())
    cells = {"Group": [name or "(blank)" for name, _ in shown]}
    if audit.scored.any():
        cells["Flagged"] = [f"{one['flagged']:.0%}" for _, one in shown]
    if any(one["error_interval"] for _, one in shown):
        rates = [(one["error_rate"], one["error_interval"]) for _, one in shown]
        cells["Wrong"] = [f"{value:.0%}" if bounds else "no label" for value, bounds in rates]
        cells["95% interval"] = ["{:.0%} to {:.0%}".format(*x) if x else "" for _, x in rates]
    cells["Answers"] = [f"{one['rows']:,}" for _, one in shown]
    bars = [one["flagged"] for _, one in shown if one["flagged"] is not None]
    return found, Grid(
        list(cells),
        list(zip(*cells.values(), strict=True)),
        bars=bars,
        groups=[(column, name) for name in found],
    )


def group_names(log: AnswerLog, column: str) -> list[str]:
    cells = (record[column] for record in log.records)
    return [flat(x) if isinstance(x, list | dict) else as_text(x).strip() for x in cells]
