"""A report as one HTML file that needs no network and no scripts."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from numpy.typing import ArrayLike

from ptrue.errors import InputError
from ptrue.files import check_writable, replacing
from ptrue.guard.findings import CostPoint, SignalMetrics
from ptrue.reporting.summary import Summary


def write_page(
    path: str | Path,
    *,
    title: str,
    sentences: Sequence[str],
    summary: Summary,
    confidence: ArrayLike,
    correct: ArrayLike,
    threshold: float | None = None,
    signals: Mapping[str, SignalMetrics] | None = None,
    cost_curve: Sequence[CostPoint] = (),
) -> None:
    """Write the page whole or not at all. `summary` describes `confidence` and `correct`."""
    from ptrue.reporting import plots  # matplotlib is slow to import

    check_writable(Path(path))
    if threshold is not None and not 0 <= threshold <= 1:
        raise InputError(f"The threshold is {threshold}. Give a probability from 0 to 1.")
    figures = {
        "reliability": plots.reliability_diagram(confidence, correct),
        "histograms": plots.confidence_histograms(confidence, correct, threshold),
        "risk": plots.risk_against_coverage(confidence, correct, threshold),
    }
    templates = Environment(
        loader=PackageLoader("ptrue.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    html = templates.get_template("page.html.jinja").render(
        title=title,
        sentences=sentences,
        summary=summary,
        signals=signals,
        cost_curve=cost_curve,
        svg={name: plots.inline_svg(figure, name) for name, figure in figures.items()},
    )
    with replacing(Path(path)) as scratch:
        # A title made from a file name can hold bytes that are not valid text.
        scratch.write_text(html, encoding="utf-8", errors="backslashreplace")
