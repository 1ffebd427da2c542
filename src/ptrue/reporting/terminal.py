"""A report for the terminal."""

import re

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from ptrue.observer.findings import marked
from ptrue.reporting.brief import Brief, Excerpt
from ptrue.reporting.next_steps import next_steps
from ptrue.reporting.report import Report, analysis_of
from ptrue.reporting.tables import Grid, grids

_EXCERPTS, _GROUPS, _NAME = 3, 20, 60
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def renderables(report: Report) -> list[RenderableType]:
    """The worst finding first, and what to do last, where it stays on the screen.

    Print them with a blank line between. No text in them can steer the terminal.
    """
    found = analysis_of(report)
    parts: list[RenderableType] = [_text(found.headline, "bold")]
    for one in () if isinstance(found, Brief) else found.diagnoses:
        parts.append(Text.assemble(_text(f"{one.title}. ", "bold yellow"), _text(one.finding)))
    if isinstance(found, Brief):
        parts += map(_excerpt, found.excerpts[:_EXCERPTS])
        for heading, grid in found.grids.items():
            parts.append(Group(_text(heading, "bold"), table_of(grid)))
    else:
        parts += map(table_of, grids(found).values())
    parts.append(Text("\n").join(map(_text, found.sentences)))
    if found.checks:
        lines = (_text(str(check), "green" if check.passed else "red") for check in found.checks)
        parts.append(Text("\n").join(lines))
    steps = (_text(f"{number}. {step}") for number, step in enumerate(next_steps(found), 1))
    return [*parts, Text("\n").join([_text("What to do next", "bold"), *steps])]


def table_of(grid: Grid) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for index, heading in enumerate(grid.headings):
        if index in grid.prose:
            table.add_column(heading, style="dim", overflow="fold")
        elif index:
            table.add_column(heading, justify="right", no_wrap=True)
        else:
            table.add_column(heading, overflow="fold")
    rows = grid.rows[:_GROUPS] if grid.groups else grid.rows
    for index, (name, *cells) in enumerate(rows):
        name = name if len(name) <= _NAME else f"{name[: _NAME - 1]}…"
        table.add_row(*map(_text, (name, *cells)), style="dim" if index in grid.faint else None)
    if len(rows) < len(grid.rows):
        table.caption = f"The worst {len(rows)} of {len(grid.rows):,}. The page has them all."
    return table


def _excerpt(one: Excerpt) -> Text:
    pieces = marked(one.text, one.unsupported)
    words = (_text(f"[[{x}]]", "bold reverse red") if bad else _text(x) for x, bad in pieces)
    note = one.reason or f"closest source: {one.passage or 'none'}"
    heading = _text(f"{one.place}: confidence {one.confidence:.2f}", "bold")
    return Text.assemble(heading, "\n  ", *words, "\n    ", _text(f"{note:.400}", "dim"))


def _text(text: str, style: str = "") -> Text:
    return Text(_CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text), style)
