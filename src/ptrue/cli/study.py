"""`ptrue study`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import ptrue
from ptrue.cli import options as o


@o.shared("seed columns data_dir ray", o.SERVER, o.LOCAL)
def study(
    name: Annotated[str, Argument(help="A study from the list above, or all.")],
    target: Annotated[Path, Option("--output", "-o", help="The folder to write.")] = Path(
        "studies"
    ),
    models: Annotated[
        list[str] | None, Option("--model", "-m", help="A model to study. May be repeated.")
    ] = None,
    data: Annotated[
        list[str] | None,
        Option(help="A benchmark or a file, in place of the paper's. May be repeated."),
    ] = None,
    bases: Annotated[
        list[str] | None, Option("--base", help="For temperature: a model before its tuning.")
    ] = None,
    heads: Annotated[
        list[str] | None,
        Option("--head", metavar="DIR", help="A head from `ptrue train ik`. May be repeated."),
    ] = None,
    budget: Annotated[
        float | None, Option(metavar="HOURS", help="Size the studies to take about this long.")
    ] = None,
    limit: Annotated[int | None, Option(min=1, help="The most rows of each benchmark.")] = None,
    samples: Annotated[
        int | None, Option(min=1, help="Samples of each question, in place of the paper's number.")
    ] = None,
    shots: Annotated[
        int | None, Option(min=1, help="Examples in a few-shot prompt, in place of 5 or 20.")
    ] = None,
    grader: Annotated[str | None, Option(help="In place of each benchmark's own.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the plan and its time.")] = False,
    as_json: o.Json = False,
    **options: Any,
) -> None:
    """Run an experiment of "Language Models (Mostly) Know What They Know" on your models.

    The studies are multiple-choice, none-of-the-above, true-false, temperature, self-evaluation,
    cross-evaluation and loss-and-entropy, and with a head p-ik, p-ik-generalisation, p-ik-sources,
    p-ik-hints and p-ik-models. Run it again to resume.
    """
    given = o.passed(locals(), "name", "target", "models", "bases", "heads", "data")
    from ptrue.cli import output
    from ptrue.research.studies import folder, summary

    found = ptrue.study(
        name, target, model=models, base=bases or (), head=heads or (), data=data or None, **given
    )
    if as_json:
        output.print_json(found)
    elif not dry_run:
        print(output.printable("\n".join(summary.in_words(found["claims"], found["results"]))))
    if not dry_run:
        output.note(f"Wrote {target}. {target / folder.PAGE} has the figures and every result.")
