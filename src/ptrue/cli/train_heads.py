"""`ptrue train ik`, `ptrue train true` and `ptrue train observer`."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from ptrue.cli import options as o

_MODES = "frozen, lora, full, language or embedding. By default frozen, or embedding if served."


def _command(kind: Literal["ik", "true"], about: str, samples_help: str) -> Callable[..., None]:
    @o.shared("model columns data_dir seed ray", o.JUDGE, o.PROMPT, o.SERVER, o.LOCAL)
    def train(
        data: Annotated[list[str], Argument(help="Files of questions, or benchmarks' names.")],
        target: Annotated[Path, Option("--output", "-o", help="The head's folder.")],
        mode: Annotated[str | None, Option(help=_MODES)] = None,
        samples: Annotated[int | None, Option(min=0, help=samples_help)] = None,
        greedy: Annotated[
            bool,
            Option("--greedy", help="Count the greedy answer as a sample.", hidden=kind == "true"),
        ] = False,
        test: Annotated[
            list[str] | None,
            Option(metavar="DATA", help="Report on these questions instead. May be repeated."),
        ] = None,
        limit: Annotated[
            int | None, Option(min=1, help="The most training questions from each DATA.")
        ] = None,
        test_limit: Annotated[
            int | None, Option(min=1, help="The most test questions: 1,000, or --limit if less.")
        ] = None,
        grader: Annotated[
            str | None, Option(help="What decides right and wrong, in place of the data's own.")
        ] = None,
        epochs: Annotated[float, Option(help="Passes over the examples, when tuning.")] = 2,
        batch_size: Annotated[int, Option(min=1, help="Examples in a step, on each device.")] = 8,
        learning_rate: Annotated[
            float | None, Option(help="By default 2e-4 for an adapter, and 1e-5 in full.")
        ] = None,
        four_bit: Annotated[
            bool, Option("--four-bit", help="Train the adapter on 4-bit weights. Needs CUDA.")
        ] = False,
        as_json: o.Json = False,
        **options: Any,
    ) -> None:
        given = o.passed(locals(), "kind", "data", "target", "test")
        from ptrue.cli import head_output, output
        from ptrue.research.training import processes
        from ptrue.research.training.heads import train_head

        report = train_head(kind, data, target, test=test or (), **given)
        if processes.is_first():
            output.note(f"The head is in {target}{os.sep}. Use it with --head.")
            (output.print_json if as_json else head_output.print_head_report)(report)

    train.__name__, train.__doc__ = kind, f"{about}\n\nRun it again to resume."
    return train


@o.shared("columns limit device")
def observer(
    file: Annotated[str, Argument(help="Answers with their sources, and labels or spans.")],
    target: Annotated[Path, Option("--output", "-o", help="The observer's folder.")],
    observer: Annotated[
        str | None,
        Option(help="The classifier that reads, or a trained folder. By default the shipped one."),
    ] = None,
    as_json: o.Json = False,
    **options: Any,
) -> None:
    """Train a head that tells whether an answer's sources support it, on your own labels.

    Run it again to resume.
    """
    from ptrue.cli import head_output, output
    from ptrue.research.training.observer import train_observer

    report = train_observer(file, target, observer=observer, **options)
    output.note(f"The observer is in {target}{os.sep}. Use it with --observer.")
    (output.print_json if as_json else head_output.print_observer_report)(report)


COMMANDS = (
    _command(
        "ik",
        "Train a head that tells, from the question alone, whether the model will answer rightly.",
        "Graded samples of each question: 30. With 0, the greedy answer is the label.",
    ),
    _command(
        "true",
        "Train a head that tells whether an answer is right.",
        "Sampled answers to learn from, beside the greedy one: 4.",
    ),
    observer,
)
