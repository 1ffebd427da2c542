"""The `move-ledger` command."""

from typing import Annotated

from typer import Argument


def move_ledger(
    source: Annotated[str, Argument(help="A gateway's SQLite file, or a postgresql:// URL.")],
    target: Annotated[str, Argument(help="A postgresql:// URL, or a new SQLite file.")],
) -> None:
    """Copy a gateway's whole ledger into an empty database. The source is left as it is.

    Stop the gateways first, since what they record afterwards would stay behind.
    """
    from ptrue.cli import output
    from ptrue.server.ledger import move

    name, counts = move.move_ledger(source, target)
    output.note(
        f"Copied the ledger to {name}. Answers: {counts['exchanges']:,}. "
        f"Texts for review: {counts['items']:,}. Audit labels: {counts['audits']:,}. "
        f"Alarms: {counts['alarms']:,}.\nStart the gateways with that --db. "
        "The source still holds users' text, so delete it when you no longer need it."
    )
