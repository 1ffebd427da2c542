"""A report as one HTML file that needs no network."""

import base64
import hashlib
import html
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from ptrue.errors import InputError
from ptrue.files import check_writable, write_whole
from ptrue.observer.findings import marked
from ptrue.reporting.analysis import Analysis
from ptrue.reporting.brief import Brief
from ptrue.reporting.gating import shortest
from ptrue.reporting.tables import grids

_MOST_STOPS = 400
TEMPLATES = Environment(
    loader=PackageLoader("ptrue.reporting"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def write_page(path: Path, found: Analysis | Brief) -> None:
    check_writable(path)
    write_whole(path, render(found))


def write_plots(folder: Path, found: Analysis) -> list[Path]:
    from ptrue.reporting import plots  # matplotlib is slow to import

    try:
        folder.mkdir(exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot make the folder {folder}: {error.strerror}. Name another for the plots."
        ) from error
    written = []
    for name, figure in plots.figures(found).items():
        for kind in ("svg", "png"):
            written.append(folder / f"{name}.{kind}")
            write_whole(written[-1], plots.as_bytes(figure, kind))
    return written


def framed(found: Analysis | Brief) -> str:
    """The page inside a notebook, where neither can restyle or script the other."""
    return (
        '<iframe title="ptrue report" sandbox="allow-scripts allow-downloads" '
        f'style="width: 100%; height: 48rem; border: 0" srcdoc="{html.escape(render(found))}">'
        "</iframe>"
    )


def render(found: Analysis | Brief) -> str:
    if isinstance(found, Brief):
        text = TEMPLATES.get_template("brief.html.jinja").render(brief=found)
    else:
        text = _with_plots(found)
    # A file's name or a log's text can hold code points that are not valid text.
    return text.encode(errors="backslashreplace").decode()


def _with_plots(found: Analysis) -> str:
    from ptrue.reporting import plots

    figures = plots.figures(found)
    script = (files("ptrue.reporting") / "templates/page.js").read_text(encoding="utf-8")
    limits = figures["risk"].axes[0].axis()
    return TEMPLATES.get_template("page.html.jinja").render(
        found=found,
        grids=grids(found),
        svg={name: Markup(plots.inline_svg(figure, name)) for name, figure in figures.items()},
        slider=_slider(found) | {"right": float(limits[1]), "top": float(limits[3])},
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _slider(found: Analysis) -> dict[str, Any]:
    """Thresholds from the loosest up, each with the answers that it accepts and the wrong ones."""
    tally, gating = found.tally, found.gating
    curve = tally.risk_coverage()
    accepted, wrong = np.cumsum(tally.rows[::-1]), np.cumsum(tally.wrong[::-1])
    points = set(np.searchsorted(curve.coverage, np.linspace(0, 1, _MOST_STOPS)).tolist())
    stops = {i: shortest(curve.thresholds, i) for i in points}
    start, certified = int(np.searchsorted(curve.coverage, 0.5)), False
    if gating and gating.threshold is not None and gating.accepted:
        start = int(np.count_nonzero(curve.thresholds >= gating.threshold)) - 1
        stops[start], certified = gating.threshold, gating.source == "certified"
    elif gating and gating.accepted:
        start = min(int(np.searchsorted(accepted, gating.accepted)), len(accepted) - 1)
    stops.setdefault(start, shortest(curve.thresholds, start))
    order = sorted(stops, reverse=True)
    return {
        "stops": [[stops[i], int(accepted[i]), int(wrong[i])] for i in order],
        "start": order.index(start),
        "certified": certified,
        "scored": tally.n,
        "rows": gating.rows if gating else tally.n + found.evidence.results.unscored,
    }


def _commands(text: str) -> Markup:
    """Our own sentences put commands between backticks."""
    parts = enumerate(text.split("`"))
    return Markup().join(Markup("<code>%s</code>") % part if i % 2 else part for i, part in parts)


TEMPLATES.filters["commands"] = _commands
TEMPLATES.filters["marked"] = marked
