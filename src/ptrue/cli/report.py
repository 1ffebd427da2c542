"""`ptrue report`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import ptrue
from ptrue.cli import options as o
from ptrue.files import check_target


@o.shared("columns limit seed")
def report(
    source: Annotated[
        Path,
        Argument(
            help="A profile, a run folder, a table with confidence or correct, "
            "or a log of lm-evaluation-harness or Inspect."
        ),
    ],
    target: Annotated[Path | None, Option("--output", "-o", help="An HTML page to write.")] = None,
    plots: Annotated[Path | None, Option(help="A folder for the plots, as SVG and PNG.")] = None,
    by: Annotated[
        str | None, Option(metavar="COLUMN", help="Also give figures for each group of rows.")
    ] = None,
    against: Annotated[Path | None, Option(help="Another run to compare with.")] = None,
    profile: Annotated[
        Path | None, Option("--profile", "-p", help="Hold a table to its threshold and risk.")
    ] = None,
    threshold: Annotated[
        float | None, Option(help="See what accepting from this confidence up would do.")
    ] = None,
    risk: Annotated[
        float | None, Option(help="The share of accepted answers that may be wrong.")
    ] = None,
    fail_under: Annotated[
        list[str] | None,
        Option(
            metavar="METRIC=X", help="Exit with 1 below this, as in auroc=0.8. May be repeated."
        ),
    ] = None,
    fail_over: Annotated[
        list[str] | None,
        Option(metavar="METRIC=X", help="Exit with 1 above this, as in ece=0.05. May be repeated."),
    ] = None,
    as_json: o.Json = False,
    **options: Any,
) -> None:
    """Measure how good confidences are, and diagnose their faults. This needs no model."""
    given = o.passed(locals(), "target", "plots", "fail_under", "fail_over")
    from ptrue.cli import output
    from ptrue.reporting.limits import parse_limits
    from ptrue.reporting.report import with_checks

    limits = parse_limits(fail_under or (), fail_over or (), comparing=against is not None)
    if target:
        check_target(target, source, against, profile)
    findings = with_checks(ptrue.report(**given), limits)
    if plots:
        output.note(f"Wrote {', '.join(map(str, findings.save_plots(plots)))}")
    output.finish_report(findings, target, as_json)
