"""A run's folder: a subfolder for each study, and one page about them all."""

import json
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ptrue.errors import PtrueError
from ptrue.files import check_folder, write_whole
from ptrue.formats import require_version, undamaged
from ptrue.research.studies import summary
from ptrue.research.studies.panels import Panel

VERSION = 1
PAGE = "README.md"
_MARKER, _SUMMARY = "studies.json", "summary.json"


def read_plans(folder: Path) -> dict[str, Any]:
    """The sizes that budgets gave earlier. Refuses a place that holds something else."""
    check_folder(folder, _MARKER, "holds no studies")
    return dict(_read(folder / _MARKER).get("plans", {})) if (folder / _MARKER).is_file() else {}


def write_plans(folder: Path, plans: Mapping[str, Any]) -> None:
    write_whole(folder / _MARKER, json.dumps({"version": VERSION, "plans": plans}, indent=2) + "\n")


@contextmanager
def rewriting(place: Path) -> Iterator[Path]:
    """An empty folder that takes the place of a study's, once the block has filled it."""
    new, old = (place.with_name(f".{place.name}.{age}") for age in ("new", "old"))
    try:
        for leftover in (new, old):
            shutil.rmtree(leftover, ignore_errors=True)
        new.mkdir()
        yield new
        if place.exists():
            ours = {path.name for path in new.iterdir()} | set(_figure_files(place))
            for path in place.iterdir():
                if path.name not in ours:  # The user put it there.
                    (shutil.copytree if path.is_dir() else shutil.copy2)(path, new / path.name)
            place.rename(old)
        new.rename(place)
        shutil.rmtree(old, ignore_errors=True)
    except OSError as error:
        raise PtrueError(
            f"Cannot write {place}: {error.strerror or error}. The replies so far are stored: "
            "free some space or name another folder, and run it again."
        ) from error
    finally:
        shutil.rmtree(new, ignore_errors=True)


def write_findings(
    folder: Path,
    content: Mapping[str, Any],
    figures: Mapping[str, Sequence[Panel]],
    titles: Mapping[str, str],
) -> None:
    from ptrue.reporting.plots import as_bytes  # matplotlib is slow to import
    from ptrue.research.studies.figures import draw

    drawn = []
    for name, panels in figures.items():
        if filled := [panel for panel in panels if panel.series]:
            figure = draw(filled, titles[name])
            for kind in ("svg", "png"):
                (folder / f"{name}.{kind}").write_bytes(as_bytes(figure, kind))
            drawn.append(name)
    whole = {"version": VERSION, **content, "figures": drawn}
    (folder / _SUMMARY).write_text(json.dumps(whole, indent=2, allow_nan=False) + "\n")


def write_page(folder: Path, names: Iterable[str]) -> None:
    """Of every study in the folder, whenever it was run."""
    parts = ["# Studies"]
    for name in (name for name in names if (folder / name / _SUMMARY).is_file()):
        found = _read(folder / name / _SUMMARY)
        remarks = [*found["notes"], *summary.failure_lines(found["results"])]
        parts += [
            f"## {found['title']}",
            markdown_table(summary.claim_cells(found["claims"])),
            *(f"![{figure}]({name}/{figure}.svg)" for figure in found["figures"]),
            markdown_table(summary.result_cells(found["results"])),
            "\n".join(f"- {_escaped(remark)}" for remark in remarks),
        ]
    write_whole(folder / PAGE, "\n\n".join(filter(None, parts)) + "\n")


def markdown_table(cells: Sequence[Sequence[str]]) -> str:
    header, *lines = (f"| {' | '.join(map(_escaped, line))} |" for line in cells)
    return "\n".join([header, "|---" * len(cells[0]) + "|", *lines])


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*\[\]<&|$~]|\b_", r"\\\g<0>", " ".join(text.split()))


def _figure_files(place: Path) -> list[str]:
    drawn = _read(place / _SUMMARY)["figures"] if (place / _SUMMARY).is_file() else []
    return [f"{name}.{kind}" for name in drawn for kind in ("svg", "png")]


def _read(path: Path) -> dict[str, Any]:
    with undamaged(f"{path} is damaged", "Delete its folder, and run it again."):
        content: dict[str, Any] = json.loads(path.read_bytes())
        require_version(content["version"], VERSION, path)
    return content
