"""The report's figures, made without pyplot so that no global state changes.

They hold no user's text, so they can be shared when the page cannot.
"""

import io
import re

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter
from numpy.typing import ArrayLike

from ptrue.reporting.analysis import Analysis
from ptrue.stats.bootstrap import risk_band, wilson
from ptrue.stats.tally import Tally

_BLUE, _ORANGE, _INK, _GREY, _GRID = "#2166ac", "#d9711f", "#22272e", "#8b949e", "#eceff2"
# The page's variable for each colour, which follows its light or dark theme.
_THEMED = {_BLUE: "blue", _ORANGE: "orange", _INK: "ink", _GRID: "grid", "#ffffff": "paper"}
_MOST_POINTS = 1000


def figures(found: Analysis) -> dict[str, Figure]:
    results = found.evidence.results
    threshold = float(found.gating.shown) if found.gating and found.gating.shown else None
    scored = found.tally.n / found.evidence.rows
    made = {
        "reliability": reliability_diagram(found.tally, found.summary.ece_noise_floor),
        "histograms": confidence_histograms(found.tally, threshold),
        "risk": risk_against_coverage(
            results.confidence, results.correct, threshold, found.risk, scored
        ),
    }
    if found.comparison:
        made["comparison"] = two_runs(*found.comparison.tallies)
    return made


def reliability_diagram(tally: Tally, noise_floor: float) -> Figure:
    """Accuracy against mean confidence in equal-count bins, above the count in each."""
    bins = tally.reliability()
    figure = _figure()
    axes, below = figure.subplots(2, sharex=True, height_ratios=(5, 1))
    style(axes, "", "Share right")
    style(below, "Mean confidence", "Rows")
    line = np.array([0, 1])
    axes.plot(line, line, color=_GREY, linestyle="--", linewidth=1, label="Calibrated")
    band = (line - noise_floor, line + noise_floor)
    axes.fill_between(line, *band, color=_GREY, alpha=0.2, linewidth=0, label="Noise floor")
    axes.vlines(bins.confidence, *wilson(bins.accuracy, bins.rows), color=_BLUE, alpha=0.45)
    axes.plot(bins.confidence, bins.accuracy, "o-", color=_BLUE, markersize=4.5, label="Observed")
    note = f"ECE {tally.ece():.3f}\nNoise floor {noise_floor:.3f}"
    crowded = ((bins.confidence < 0.35) & (bins.accuracy > 0.7)).any()
    x, y, side, level = (0.98, 0.02, "right", "bottom") if crowded else (0.02, 0.98, "left", "top")
    axes.text(x, y, note, color=_INK, fontsize=9, ha=side, va=level)
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    below.bar(bins.confidence, bins.rows, 0.015, color=_BLUE, alpha=0.6)
    below.set_yticks([0, bins.rows.max()], ["0", f"{bins.rows.max():,}"])
    return _with_legend(figure)


def confidence_histograms(tally: Tally, threshold: float | None = None) -> Figure:
    edges = np.arange(21) / 20
    figure, axes = _canvas("Confidence", "Answers")
    for label, weights, colour in (("Right", tally.right, _BLUE), ("Wrong", tally.wrong, _ORANGE)):
        counts = np.histogram(tally.values, edges, weights=weights)[0]
        axes.stairs(counts, edges, fill=True, color=colour, alpha=0.25)
        axes.stairs(counts, edges, color=colour, linewidth=1.5, label=label)
    if threshold is not None:
        axes.axvline(threshold, color=_INK, linestyle=":", label=f"Threshold {threshold}")
    axes.set_xlim(-0.02, 1.02)
    axes.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.yaxis.set_major_formatter(EngFormatter(sep=""))
    return _with_legend(figure)


def risk_against_coverage(
    confidence: ArrayLike,
    correct: ArrayLike,
    threshold: float | None = None,
    risk: float | None = None,
    scored: float = 1.0,
) -> Figure:
    """`scored` is the share of all the answers that have a confidence."""
    tally, band = Tally.of(confidence, correct), risk_band(confidence, correct)
    figure, axes = _risk_canvas()
    _draw_curve(axes, tally, _BLUE, "Risk", scored)
    axes.fill_between(
        band.coverage * scored,
        band.low,
        band.high,
        color=_BLUE,
        alpha=0.15,
        linewidth=0,
        label="95% band",
    )
    if risk is not None:
        axes.axhline(risk, color=_ORANGE, linestyle="--", linewidth=1, label="Target")
    curve = tally.risk_coverage()
    if threshold is not None and (passed := np.count_nonzero(curve.thresholds >= threshold)):
        point = curve.coverage[passed - 1] * scored, curve.risk[passed - 1]
        axes.axvline(point[0], color=_INK, linestyle=":")
        axes.plot(*point, "o", color=_INK, label=f"Threshold {threshold}")
    axes.set(xlim=(0, 1.01), ylim=(0, min(1.02, axes.get_ylim()[1])))
    axes.patch.set_gid("area")  # The page's slider places its marker by this rectangle.
    return _with_legend(figure)


def two_runs(this: Tally, other: Tally) -> Figure:
    figure, axes = _risk_canvas()
    _draw_curve(axes, this, _BLUE, "This run")
    _draw_curve(axes, other, _ORANGE, "Other")
    axes.lines[-1].set_linestyle("--")  # The curves may coincide.
    axes.set(xlim=(0, 1.01), ylim=(0, None))
    return _with_legend(figure)


def as_bytes(figure: Figure, kind: str) -> bytes:
    """`kind` is svg or png."""
    buffer = io.BytesIO()
    fields = ["Creator", "Date", "Format", "Type"] if kind == "svg" else ["Software"]
    figure.savefig(buffer, format=kind, dpi=200, metadata=dict.fromkeys(fields))
    return buffer.getvalue()


def inline_svg(figure: Figure, name: str) -> str:
    """An <svg> element in the page's colours. Its ids begin with `name`, to keep them distinct."""
    document = as_bytes(figure, "svg").decode()
    # Matplotlib's style sheet would apply to the whole page, which has the same rule for plots.
    svg = re.sub(r"<style.*?</style>", "", document[document.index("<svg") :], flags=re.DOTALL)
    svg = re.sub(r'( id="|href="#|url\(#)', rf"\g<1>{name}-", svg)
    themed = "|".join(_THEMED)
    return re.sub(f"(?<=: )({themed})", lambda m: f"var(--{_THEMED[m[0]]}, {m[0]})", svg)


def _draw_curve(axes: Axes, tally: Tally, colour: str, label: str, scored: float = 1.0) -> None:
    curve = tally.risk_coverage()
    points = np.unique(np.searchsorted(curve.coverage, np.linspace(0, 1, _MOST_POINTS + 1)[1:]))
    # With few distinct confidences, only the marked points can be reached.
    marker = "o" if len(curve.risk) <= 30 else None
    coverage, risk = curve.coverage[points] * scored, curve.risk[points]
    axes.plot(coverage, risk, color=colour, marker=marker, markersize=4, label=label)


def _risk_canvas() -> tuple[Figure, Axes]:
    figure, axes = _canvas("Share of answers accepted", "Share of accepted that are wrong")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure, axes


def _figure() -> Figure:
    return Figure(figsize=(4.6, 3.9), layout="constrained", facecolor="#ffffff")


def _canvas(xlabel: str, ylabel: str) -> tuple[Figure, Axes]:
    figure = _figure()
    return figure, style(figure.add_subplot(), xlabel, ylabel)


def style(axes: Axes, xlabel: str, ylabel: str) -> Axes:
    axes.set_facecolor("#ffffff")
    axes.set_xlabel(xlabel, color=_INK)
    axes.set_ylabel(ylabel, color=_INK)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(_GREY)
    axes.tick_params(color=_GREY, labelcolor=_INK, labelsize=9)
    axes.grid(color=_GRID)
    axes.set_axisbelow(True)
    return axes


def _with_legend(figure: Figure) -> Figure:
    spacing = {"columnspacing": 1, "handlelength": 1.4, "handletextpad": 0.5}
    figure.legend(
        loc="outside upper right", ncols=4, frameon=False, fontsize=9, labelcolor=_INK, **spacing
    )
    return figure
