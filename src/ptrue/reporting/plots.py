"""The report's figures, made without pyplot so that no global state changes."""

import io
import re

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import ArrayLike

from ptrue.stats.bootstrap import risk_band
from ptrue.stats.metrics import reliability, risk_coverage
from ptrue.stats.tally import Tally

_BLUE, _ORANGE, _INK, _GREY = "#2166ac", "#d9711f", "#22272e", "#8b949e"


def reliability_diagram(confidence: ArrayLike, correct: ArrayLike) -> Figure:
    """Accuracy against mean confidence in equal-count bins, with 95% Wilson intervals."""
    bins = reliability(confidence, correct)
    z2 = 1.96**2 / bins.rows
    centre = (bins.accuracy + z2 / 2) / (1 + z2)
    half = np.sqrt(z2 * (bins.accuracy * (1 - bins.accuracy) + z2 / 4)) / (1 + z2)
    figure, axes = _canvas("Mean confidence", "Share right")
    axes.plot([0, 1], [0, 1], color=_GREY, linestyle="--", linewidth=1, label="Calibrated")
    axes.vlines(bins.confidence, centre - half, centre + half, color=_BLUE, alpha=0.35)
    axes.plot(bins.confidence, bins.accuracy, "o-", color=_BLUE, markersize=4.5, label="Observed")
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return _with_legend(figure)


def confidence_histograms(
    confidence: ArrayLike, correct: ArrayLike, threshold: float | None = None
) -> Figure:
    tally = Tally.of(confidence, correct)
    edges = np.arange(21) / 20
    figure, axes = _canvas("Confidence", "Answers")
    for label, weights, colour in (("Right", tally.right, _BLUE), ("Wrong", tally.wrong, _ORANGE)):
        counts = np.histogram(tally.values, edges, weights=weights)[0]
        axes.stairs(counts, edges, fill=True, color=colour, alpha=0.25)
        axes.stairs(counts, edges, color=colour, linewidth=1.5, label=label)
    if threshold is not None:
        axes.axvline(threshold, color=_INK, linestyle=":", label=f"Threshold {threshold:.2f}")
    axes.set_xlim(-0.02, 1.02)
    axes.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    return _with_legend(figure)


def risk_against_coverage(
    confidence: ArrayLike, correct: ArrayLike, threshold: float | None = None
) -> Figure:
    curve, band = risk_coverage(confidence, correct), risk_band(confidence, correct)
    figure, axes = _canvas("Share of answers accepted", "Share of accepted that are wrong", width=9)
    # With few distinct confidences, only the marked points can be reached.
    marker = "o" if len(curve.risk) <= 30 else None
    axes.plot(curve.coverage, curve.risk, color=_BLUE, marker=marker, markersize=4, label="Risk")
    axes.fill_between(
        band.coverage, band.low, band.high, color=_BLUE, alpha=0.15, linewidth=0, label="95% band"
    )
    if threshold is not None and (passed := np.count_nonzero(curve.thresholds >= threshold)):
        coverage, risk = curve.coverage[passed - 1], curve.risk[passed - 1]
        label = f"Threshold {threshold:.2f}: {coverage:.1%} accepted, {risk:.1%} of them wrong"
        axes.axvline(coverage, color=_INK, linestyle=":")
        axes.plot(coverage, risk, "o", color=_INK, label=label)
    axes.set(xlim=(0, 1.01), ylim=(0, None))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return _with_legend(figure)


def inline_svg(figure: Figure, name: str) -> str:
    """An <svg> element whose ids begin with `name`, so that several can share a page."""
    buffer = io.StringIO()
    figure.savefig(
        buffer, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
    )
    document = buffer.getvalue()
    return re.sub(r'( id="|href="#|url\(#)', rf"\g<1>{name}-", document[document.index("<svg") :])


def _canvas(xlabel: str, ylabel: str, width: float = 4.4) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(width, 3.6), layout="constrained")
    axes = figure.add_subplot()
    axes.set_xlabel(xlabel, color=_INK)
    axes.set_ylabel(ylabel, color=_INK)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(_GREY)
    axes.tick_params(color=_GREY, labelcolor=_INK, labelsize=9)
    axes.grid(color="#eceff2")
    axes.set_axisbelow(True)
    return figure, axes


def _with_legend(figure: Figure) -> Figure:
    figure.legend(loc="outside upper right", ncols=3, frameon=False, fontsize=9)
    return figure
