"""A report as one HTML file that needs no network."""

import base64
import hashlib
import html
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from ptrue.errors import InputError
from ptrue.files import check_writable, write_whole
from ptrue.observer.findings import marked
from ptrue.reporting.analysis import Analysis
from ptrue.reporting.brief import Brief
from ptrue.reporting.mistakes import mistakes_of
from ptrue.reporting.next_steps import next_steps
from ptrue.reporting.quotes import Quotes
from ptrue.reporting.slider import slider
from ptrue.reporting.tables import grids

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
        shared = _shared(found, found.quotes, "quotes.js")
        text = TEMPLATES.get_template("brief.html.jinja").render(brief=found, **shared)
    else:
        text = _with_plots(found)
    # A file's name or a log's text can hold code points that are not valid text.
    return text.encode(errors="backslashreplace").decode()


def _with_plots(found: Analysis) -> str:
    from ptrue.reporting import plots

    figures = plots.figures(found)
    limits = figures["risk"].axes[0].axis()
    return TEMPLATES.get_template("page.html.jinja").render(
        found=found,
        grids=grids(found),
        svg={name: Markup(plots.inline_svg(figure, name)) for name, figure in figures.items()},
        slider=slider(found) | {"right": float(limits[1]), "top": float(limits[3])},
        **_shared(found, mistakes_of(found), "page.js", "quotes.js"),
    )


def _shared(found: Analysis | Brief, quotes: Quotes, *scripts: str) -> dict[str, Any]:
    folder = files("ptrue.reporting") / "templates"
    script = "".join((folder / name).read_text(encoding="utf-8") for name in scripts)
    return {
        "quotes": quotes,
        "numbers": {group: number for number, group in enumerate(quotes.groups)},
        "steps": next_steps(found, on_page=True),
        "script": Markup(script),
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }


def _commands(text: str) -> Markup:
    """Our own sentences put commands between backticks."""
    parts = enumerate(text.split("`"))
    return Markup().join(Markup("<code>%s</code>") % part if i % 2 else part for i, part in parts)


TEMPLATES.filters["commands"] = _commands
TEMPLATES.filters["marked"] = marked
