"""Drawing a study's panels."""

import math
import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ptrue.reporting.plots import style
from ptrue.research.studies.panels import Panel, Series

# Okabe and Ito's colours, which stay apart for colour-blind readers.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_ACROSS = 3


def draw(panels: Sequence[Panel], title: str) -> Figure:
    """A series has one colour throughout, and the figure one legend."""
    across = 2 if len(panels) == 4 else min(len(panels), _ACROSS)
    down = math.ceil(len(panels) / across)
    names = list(dict.fromkeys(name for panel in panels for name in panel.series))
    columns = across + 1 if max(map(len, names)) < 25 else across
    height = 0.3 + 3.1 * down + 0.25 * math.ceil(len(names) / columns)
    figure = Figure(figsize=(max(5, 3.7 * across), height), layout="constrained", facecolor="white")
    figure.suptitle(title, fontsize=11, fontweight="bold")
    handles = {}
    for place, panel in enumerate(panels, 1):
        axes = style(figure.add_subplot(down, across, place), panel.xlabel, panel.ylabel)
        for label in (axes.xaxis.label, axes.yaxis.label):
            label.set_parse_math(False)
        axes.set_title(textwrap.fill(panel.title, 42), fontsize=10, parse_math=False)
        for number, (name, series) in enumerate(panel.series.items()):
            colour = _COLOURS[names.index(name) % len(_COLOURS)]
            # Side by side, so that intervals at one tick do not hide each other.
            shift = 0.05 * (number - (len(panel.series) - 1) / 2) if panel.ticks else 0
            handles[name] = _draw(axes, panel, series, colour, shift)
        if panel.diagonal:
            axes.plot((0, 1), (0, 1), color="grey", linestyle="--", linewidth=1)
        if panel.ticks:
            axes.set_xticks(range(len(panel.ticks)), map(_wrapped, panel.ticks), parse_math=False)
            axes.set_xlim(-0.4, len(panel.ticks) - 0.6)
    legend = figure.legend(
        handles.values(), handles, loc="outside lower center", ncols=columns, frameon=False
    )
    for text in legend.get_texts():
        text.set(parse_math=False, fontsize=9)
    return figure


def _wrapped(name: str) -> str:
    return textwrap.fill(name, 13)


def _draw(axes: Axes, panel: Panel, series: Series, colour: str, shift: float) -> Artist:
    if panel.style == "bars":
        return axes.stairs(series.y, series.x, fill=True, color=colour, alpha=0.55)
    if panel.style == "points":
        sizes = 16 if series.sizes is None else 20 + 120 * series.sizes / np.max(series.sizes)
        return axes.scatter(series.x, series.y, sizes, color=colour, alpha=0.6, linewidths=0)
    if series.bounds:
        axes.vlines(series.x + shift, *series.bounds, color=colour, alpha=0.4)
    return axes.plot(series.x + shift, series.y, "o-", color=colour, markersize=4)[0]
