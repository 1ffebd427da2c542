"""The `label` command."""

import shlex
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ptrue.cli import options as o
from ptrue.errors import InputError
from ptrue.files import claimed, expanded

if TYPE_CHECKING:
    from ptrue.data.records import Row
    from ptrue.labelling.by_person import Page
    from ptrue.labelling.sample import Sample
    from ptrue.models.protocol import Missing

_REASONS_SHOWN = 5


@o.shared("columns limit seed prices device precision", o.SERVER, o.PAGE)
def label(
    file: Annotated[str, Argument(help="A file of logged questions or conversations, answered.")],
    target: Annotated[Path, Option("--output", "-o", help="The file to write.")],
    size: Annotated[int, Option("--sample", min=1, help="How many rows to draw, at most.")] = 500,
    model: Annotated[
        str | None, Option("--model", "-m", help="A judge model. Without one, a person labels.")
    ] = None,
    as_json: o.Json = False,
    **options: Any,
) -> None:
    """Mark a random sample of logged answers right or wrong, for `calibrate`.

    A person marks them in the browser, or with -m a judge model does. Run it again to resume.
    """
    from ptrue.cli import output
    from ptrue.data.writing import check_output
    from ptrue.labelling.output import Output
    from ptrue.labelling.sample import draw

    columns, limit, seed, prices = map(options.pop, ("columns", "limit", "seed", "prices"))
    page, placed = page_of(options), any(map(options.get, ("base_url", "device", "precision")))
    if not model and (placed or prices or model is not None):
        raise InputError("No judge is named. Add -m MODEL, or leave out the judge's options.")
    judge = open_judge(model, prices, options) if model else None
    check_output(target)
    source = expanded(file)
    if target.exists() and source.exists() and target.samefile(source):
        raise InputError(f"The output would overwrite {file}. Name another file with -o.")
    sample = draw(file, size, seed, columns, limit)
    check_output(target, like=sample.drawn_table())
    with claimed(target):
        labelled, reasons = Output(target, sample, by_person=not judge), Counter[str]()
        if (rows := labelled.waiting()) and judge:
            reasons = labelled.take_judged(rows, judge(list(rows.values())), model or "")
        elif rows:
            with page.opened() as serve:
                serve(labelled.desk())
        given = labelled.write()
    counts = {
        "n": len(given),
        "right": given.count(True),
        "wrong": given.count(False),
        "unlabelled": given.count(None),
        "kept": len(given) - len(sample.unlabelled),
        "empty_answers": sample.empty,
    }
    if as_json:
        output.print_json(counts | {"reasons": dict(reasons), "output": str(target)})
    else:
        print(output.printable(_summary(counts, reasons, sample, target)))


def page_of(options: dict[str, Any]) -> "Page":
    """Takes the page's options out of the others."""
    from ptrue.labelling.by_person import Page

    return Page(*map(options.pop, o.PAGE.split()))


def open_judge(
    name: str, prices: dict[str, tuple[float, float]], options: dict[str, Any]
) -> Callable[[Sequence["Row"]], list["bool | Missing"]]:
    """Its model is opened only once there are rows for it."""
    from ptrue.cli import output
    from ptrue.labelling import by_model
    from ptrue.models import opening
    from ptrue.models.pool import price_of

    if stray := prices.keys() - {name}:
        raise InputError(f"--price names {min(stray)!r}, but the judge is {name!r}. Use that name.")
    price = price_of(name, prices)

    def judge(rows: Sequence["Row"]) -> list["bool | Missing"]:
        output.note(by_model.estimate(rows, price))
        return by_model.judge(opening.open_model(name, price=price, **options), rows)

    return judge


def _summary(counts: dict[str, int], reasons: Counter[str], sample: "Sample", target: Path) -> str:
    lines = [
        f"Wrote {counts['n']:,} of {len(sample.rows):,} rows to {target}: {counts['right']:,} "
        f"right, {counts['wrong']:,} wrong, {counts['unlabelled']:,} unlabelled."
    ]
    if counts["kept"]:
        lines.append(f"Labels kept from the input: {counts['kept']:,}.")
    if counts["empty_answers"]:
        lines.append(f"Not drawn, as the answer is empty: {counts['empty_answers']:,}.")
    lines += [f"Left blank ({n:,}): {why}" for why, n in reasons.most_common(_REASONS_SHOWN)]
    if len(reasons) > _REASONS_SHOWN:
        lines.append("--json lists the other reasons.")
    if counts["unlabelled"] < counts["n"]:
        command = ["ptrue calibrate", shlex.quote(str(target)), *sample.calibrate_options()]
        lines.append(f"Next, with your model's options:\n  {' '.join(command)} -o NAME.ptrue")
    return "\n".join(lines)
