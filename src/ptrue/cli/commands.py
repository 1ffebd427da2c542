"""The list of commands. Each reads its options, calls the library and prints."""

from typing import Annotated

from typer import Exit, Option, Typer

import ptrue
from ptrue.cli import train_heads, train_scoring
from ptrue.cli.ask import ask
from ptrue.cli.audit import audit, certify
from ptrue.cli.calibrate import calibrate
from ptrue.cli.claims import claims
from ptrue.cli.label import label
from ptrue.cli.ledger import move_ledger
from ptrue.cli.report import report
from ptrue.cli.score import score
from ptrue.cli.serve import serve
from ptrue.cli.study import study

app = Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _version(wanted: bool) -> None:
    if wanted:
        print(f"ptrue {ptrue.__version__}")
        raise Exit


@app.callback()
def _ptrue(
    version: Annotated[
        bool, Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """How likely is a language model's answer to be right?"""


train = Typer(no_args_is_help=True, help="Train a model to know what it knows.")
for command in (audit, certify, ask, calibrate, score, report, claims, label, serve, study):
    app.command()(command)
app.command()(move_ledger)
for trainer in (*train_heads.COMMANDS, *train_scoring.COMMANDS):
    train.command()(trainer)
app.add_typer(train, name="train")
