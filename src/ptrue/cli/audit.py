"""`ptrue audit` and `ptrue certify`, which start from a log and share their labels."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import ptrue
from ptrue.cli import options as o
from ptrue.cli.label import open_judge, page_of
from ptrue.files import check_target

Log = Annotated[str, Argument(help="A file of logged answers, or a gateway's database.")]
Verdicts = Annotated[
    Path | None, Option(help="Where a person's verdicts are saved. By default, LOG.verdicts.")
]


@o.shared("profile observer columns limit seed judge prices device", o.SERVER, o.PAGE)
def audit(
    log: Log,
    target: Annotated[Path | None, Option("--output", "-o", help="An HTML page to write.")] = None,
    labels: Annotated[
        int | None, Option(min=1, help="Label this many random answers, for an error rate.")
    ] = None,
    by: Annotated[str | None, Option(metavar="COLUMN", help="The column of groups.")] = None,
    threshold: Annotated[float | None, Option(help="Flag answers under this confidence.")] = None,
    against: Annotated[Path | None, Option(help="An earlier log of the same questions.")] = None,
    fail_under: Annotated[
        list[str] | None,
        Option(
            metavar="X",
            help="Exit with 1 if under this share passes or, with --against, on a regression.",
        ),
    ] = None,
    verdicts: Verdicts = None,
    as_json: o.Json = False,
    **options: Any,
) -> None:
    """Find what is wrong in a log of answers. It needs no labels and no key.

    With --labels it adds an error rate. With --judge, a model gives labels, which those correct.
    """
    from ptrue.cli import output
    from ptrue.guard.gate import check_threshold
    from ptrue.labelling import audit as auditing
    from ptrue.reporting.regression import audit_limits, checked

    check_threshold(threshold)
    limits = audit_limits(fail_under or (), comparing=against is not None)
    if target:
        check_target(target, log, against, options["profile"], verdicts)
    server = {name: options.pop(name) for name in (*o.SERVER.split(), "device")}
    name, prices, page = options.pop("judge"), options.pop("prices"), page_of(options)
    judge = open_judge(name, prices, server) if name else None
    if not judge and (prices or (server["base_url"] and not options["profile"])):
        raise ptrue.InputError("No judge is named. Add --judge MODEL, or leave out its options.")
    loading = {"device": server["device"]} if judge else server
    options |= {"labels": labels, "by": by, "threshold": threshold, "against": against}
    chosen = auditing.AuditOptions(
        **options, verdicts=verdicts, label=page, judge=judge, loading=loading
    )
    findings = ptrue.Report(checked(auditing.audit(log, chosen), limits))
    output.finish_report(findings, target, as_json)


@o.shared("profile observer columns limit seed base_url device precision", o.PAGE)
def certify(
    log: Log,
    target: Annotated[Path, Option("--output", "-o", help="The profile to write.")],
    risk: Annotated[float, Option(help="The share of accepted answers that may be wrong.")] = 0.1,
    delta: Annotated[float, Option(help="The chance that the guarantee fails.")] = 0.1,
    labels: Annotated[
        int | None, Option(min=1, help="The most to ask for: 150, or any number from a column.")
    ] = None,
    model: Annotated[
        str | None,
        Option("--model", "-m", help="The model that answered, if the log does not say."),
    ] = None,
    verdicts: Verdicts = None,
    as_json: o.Json = False,
    **options: Any,
) -> None:
    """Certify a threshold from a log of answers, asking only for the labels that matter.

    Stop when you like, and run it again to go on. The guarantee holds either way.
    """
    given = o.passed(locals(), "log", "target")
    from ptrue.cli import output

    other = target.with_suffix(".fallback.ptrue")
    for path in (target, other):
        check_target(path, log, verdicts, options["profile"])
    page = page_of(given)
    profile = ptrue.certify(log, **given, label=page)
    profile.save(target)
    output.note(f"Wrote {target}")
    if fallback := profile.fallback:
        fallback.save(other)
        output.note(f"Wrote {other}, which is certified for a risk of {fallback.risk:g}")
    output.print_report(ptrue.report(target), as_json)
