"""`ptrue calibrate`."""

import os
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import ptrue
from ptrue.cli import options as o
from ptrue.files import check_target


@o.shared(
    "model signals head observer policy columns limit seed data_dir prices ray",
    o.JUDGE,
    o.PROMPT,
    o.SERVER,
    o.LOCAL,
)
def calibrate(
    data: Annotated[str, Argument(help="A file of questions, or a benchmark's name.")],
    target: Annotated[Path, Option("--output", "-o", help="The profile to write.")],
    risk: Annotated[float, Option(help="The share of accepted answers that may be wrong.")] = 0.1,
    delta: Annotated[float, Option(help="The chance that the guarantee fails.")] = 0.1,
    budget: Annotated[
        float | None, Option(help="Cap the cost of signals, as a multiple of answering alone.")
    ] = None,
    description: Annotated[
        str | None, Option(help="What kind of questions these are. Answers repeat it.")
    ] = None,
    panel: Annotated[
        list[str] | None,
        Option(metavar="MODEL", help="A further judge, on the judge's server. May be repeated."),
    ] = None,
    grader: Annotated[
        str | None,
        Option(help="What decides right and wrong. By default, one that suits the references."),
    ] = None,
    by: Annotated[
        str | None, Option(metavar="COLUMN", help="Also certify a threshold for each group.")
    ] = None,
    own_answers: Annotated[
        bool, Option("--own-answers", help="This model wrote the given answers, under this prompt.")
    ] = False,
    max_cost: Annotated[
        float | None, Option(help="Stop before any request if the estimated price is higher.")
    ] = None,
    as_json: o.Json = False,
    **options: Any,
) -> None:
    """Calibrate a model on your questions, and certify a threshold.

    Beside NAME.ptrue it writes NAME.report.html and the folder NAME.run. Run it again to resume.
    NAME.run/profile.ptrue is ready sooner, from the free signals, while paid ones are tried.
    """
    given = o.passed(locals(), "target", "panel")
    from ptrue.cli import output

    check_target(target, data)
    page, run = target.with_suffix(".report.html"), target.with_suffix(".run")
    check_target(page, data)
    if target == run:
        raise ptrue.InputError(f"{target} is the run folder's name. End the name in .ptrue.")
    profile = ptrue.calibrate(**given, panel=panel or (), run_dir=run)
    profile.save(target)
    findings = ptrue.report(target)
    findings.save(page)
    output.note(f"Wrote {target}, {page} and {run}{os.sep}")
    output.print_report(findings, as_json)
