"""Filling a page's marked parts with the tables and figures of a folder of studies."""

import json
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from ptrue.research.studies import summary
from ptrue.research.studies.folder import markdown_table

_PART = re.compile(r"<!-- (\S+) -->\n(.*?)<!-- end -->", re.DOTALL)
_CLAIMS = ["Study", *summary.claim_cells([])[0]]
_FAMILY = re.compile(r"(?:HuggingFaceTB/)?SmolLM2-([\d.]+[MB])(-Instruct)?")


@dataclass(frozen=True)
class Shown:
    figures: Sequence[str]
    metrics: Sequence[str] = ()
    """With none, the study has no table of its own."""


def place_of(name: str, folder: Path) -> Path:
    """A folder holds each study once, so `GROUP/STUDY` goes in one beside it."""
    group, _, study = name.rpartition("/")
    return (folder.with_name(f"{folder.name}-{group}") if group else folder) / study


def publish(folder: Path, studies: Mapping[str, Shown], page: Path) -> None:
    """A part lies between `<!-- NAME -->` and `<!-- end -->`. NAME is a study's, or `claims`.

    A study that is not in the folder keeps what the page says of it.
    """
    text = page.read_text("utf-8")
    parts = {name: body.rstrip() for name, body in _PART.findall(text)}
    claims = {
        name: [line for line in parts["claims"].splitlines() if line.startswith(f"| {name} |")]
        for name in studies
    }
    for name, shown in studies.items():
        if (file := place_of(name, folder) / "summary.json").exists():
            found = json.loads(file.read_bytes())
            lines = summary.claim_cells([one for one in found["claims"] if one["n"]])[1:]
            claims[name] = _table([_CLAIMS, *([name, *line] for line in lines)]).splitlines()[2:]
            blocks = [_figure(file.with_name(f"{one}.png"), name, page) for one in shown.figures]
            blocks += [_results(found["results"], shown.metrics)] if shown.metrics else []
            parts[name] = "\n\n".join(blocks)
    parts["claims"] = "\n".join([_table([_CLAIMS]), *chain(*claims.values())])
    text = _PART.sub(lambda part: f"<!-- {part[1]} -->\n{parts[part[1]]}\n<!-- end -->", text)
    page.write_text(text, "utf-8")


def _figure(source: Path, study: str, page: Path) -> str:
    """Copy it beside the page."""
    names = dict.fromkeys((*study.split("/"), source.stem))
    link = f"figures/{'-'.join(names)}.png"
    (page.parent / "figures").mkdir(exist_ok=True)
    shutil.copy(source, page.parent / link)
    return f"![{': '.join(names)}]({link})"


def _results(results: Sequence[dict[str, Any]], metrics: Sequence[str]) -> str:
    lines = [
        line | {"intervals": {name: line["intervals"][name] for name in metrics}}
        for line in results
        if line["task"] is None
    ]
    return _table(summary.result_cells(lines))


def _table(cells: Sequence[Sequence[str]]) -> str:
    return _FAMILY.sub(lambda name: name[1] + ("" if name[2] else " base"), markdown_table(cells))
