"""Results on stdout, and everything else on stderr."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from rich.table import Table
from rich.text import Text
from typer import Exit

from ptrue.guard.result import Result
from ptrue.observer.findings import doubtful_in, marked
from ptrue.reporting.report import Report, analysis_of
from ptrue.reporting.terminal import renderables
from ptrue.runs.progress import plain_console
from ptrue.signals.catalogue import SIGNALS

_COLOURS = {"accept": "green", "abstain": "red", "review": "yellow"}
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """A model's or a file's text, unable to steer the terminal."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def highlighted(text: str, stretches: Iterable[tuple[int, int]]) -> Text:
    """With brackets around the stretches too, for where there is no colour."""
    return Text.assemble(
        *(
            (f"[[{printable(piece)}]]", "bold reverse red") if doubtful else printable(piece)
            for piece, doubtful in marked(text, stretches)
        )
    )


def working(message: str) -> AbstractContextManager[Any]:
    return plain_console(stderr=True).status(message)


def note(message: str) -> None:
    plain_console(stderr=True).print(printable(message), soft_wrap=True)


def print_json(content: Mapping[str, Any]) -> None:
    print(json.dumps(content, indent=2, allow_nan=False))


def print_result(result: Result, explain: bool) -> None:
    if result.confidence is None:
        confidence = "none"
    elif result.calibrated:
        confidence = f"{result.confidence:.2f} (calibrated on {result.calibrated_on})"
    else:
        confidence = f"{result.confidence:.2f} (uncalibrated)"
    standing = " (certified)" if result.certified else f" (not certified: {result.reason})"
    console = plain_console()
    answer = highlighted(result.answer, doubtful_in(result.spans))
    answer.stylize("bold")
    for label, *parts in (
        ("Answer", answer),
        ("Confidence", printable(confidence)),
        ("Decision", (result.decision, _COLOURS[result.decision]), printable(standing)),
    ):
        console.print(Text.assemble((f"{label:<12}", "dim"), *parts), soft_wrap=True)
    if result.unfamiliar:
        warning = "This question is unlike the calibration's, so the confidence may be off."
        console.print(Text.assemble((f"{'Warning':<12}", "dim"), (warning, "yellow")))
    if len(result.trail) > 1:
        console.print()
        console.print(_trail(result))
    if result.cost.price is not None:
        console.print(Text.assemble((f"{'Price':<12}", "dim"), f"{result.cost.price:.6f}"))
    if explain:
        console.print()
        console.print(_signal_values(result))


def print_counts(counts: Mapping[str, int], target: Path) -> None:
    lines = [
        f"Wrote {counts['n']:,} rows to {target}: {counts['accept']:,} accept, "
        f"{counts['abstain']:,} abstain, {counts['review']:,} review."
    ]
    shortfalls = {
        "Without a confidence": counts["unscored"],
        "Uncalibrated": counts["n"]
        - counts["unscored"]
        - max(counts["calibrated"], counts["certified"]),
        "Not certified": counts["n"] - counts["certified"],
    }
    lines += [f"{label}: {rows:,} (see 'reason')." for label, rows in shortfalls.items() if rows]
    print(printable("\n".join(lines)))


def print_report(report: Report, as_json: bool) -> None:
    if as_json:
        print_json(report.to_dict())
        return
    console = plain_console()
    for number, part in enumerate(renderables(report)):
        if number:
            console.print()
        console.print(part, soft_wrap=isinstance(part, Text) and not console.is_terminal)


def finish_report(report: Report, target: Path | None, as_json: bool) -> None:
    """Write its page, print it, and exit with 1 if a check failed."""
    if target:
        report.save(target)
        note(f"Wrote {target}")
    print_report(report, as_json)
    if failed := [check for check in analysis_of(report).checks if not check.passed]:
        note("\n".join(map(str, failed)))
        raise Exit(1)


def _trail(result: Result) -> Table:
    table = Table("Step", "Model", "Confidence", "Answer", box=None, pad_edge=False)
    for step in result.trail:
        confidence = "none" if step.confidence is None else f"{step.confidence:.2f}"
        cells = (step.action, step.model, confidence, step.answer or f"({step.reason})")
        table.add_row(*map(printable, cells))
    return table


def _signal_values(result: Result) -> Table:
    table = Table("Signal", box=None, pad_edge=False)
    table.add_column("Raw value", justify="right")
    table.add_column("Better if")
    table.add_column("What it is", style="dim")
    for name, value in result.signals.items():
        better = "higher" if SIGNALS[name].direction > 0 else "lower"
        about = printable(result.missing.get(name, SIGNALS[name].about))
        table.add_row(name, "missing" if value is None else f"{value:.3f}", better, about)
    return table
