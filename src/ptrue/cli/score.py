"""`ptrue score`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import ptrue
from ptrue.cli import options as o

if TYPE_CHECKING:
    from ptrue.guard.engine import Engine
    from ptrue.guard.routing import Route

_CHOOSING = (
    *("profile", "observer", "model", "base_url"),
    *("judge", "judge_base_url", "signals", "threshold"),
)
_KINDS = {"grounded": "sources", "tools": "tools"}


@o.shared(o.GUARD, "threshold signals system prompt_file columns limit ray")
def score(
    file: Annotated[str, Argument(help="A file of questions and answers.")],
    target: Annotated[Path, Option("--output", "-o", help="The file to write.")],
    explain: o.Explain = False,
    as_json: o.Json = False,
    **options: Any,
) -> None:
    """Add a confidence and a decision to existing answers. Run it again to resume.

    Unless an option says otherwise, an observer checks the rows that have sources or tool calls.
    """
    from ptrue.cli import output
    from ptrue.cli.highlights import Doubts
    from ptrue.guard.scored_file import ScoreOptions, score_table, scoring

    reading, doubts = ScoreOptions(options.pop("columns"), options.pop("limit")), Doubts()
    counts = dict.fromkeys(
        ("n", "accept", "abstain", "review", "unscored", "calibrated", "certified"), 0
    )
    for row, result in score_table(route_for(options), file, target, reading, scoring(explain)):
        doubts.add(row.where, result)
        counts["n"] += 1
        counts[result.decision] += 1
        counts["unscored"] += result.confidence is None
        counts["calibrated"] += result.calibrated
        counts["certified"] += result.certified
    if as_json:
        output.print_json(counts | {"output": str(target)})
    else:
        doubts.print()
        output.print_counts(counts, target)


def route_for(options: Mapping[str, Any], **if_default: Any) -> "Route":
    """`if_default` holds further options for the default model."""
    from ptrue.cli import output
    from ptrue.guard.guard import engine_of
    from ptrue.guard.routing import Route
    from ptrue.profiles.profile import SHIPPED

    def open_engine(name: str | None) -> "Engine":
        if name is None:
            return engine_of(ptrue.load(**{**options, **if_default}))
        output.note(f"Rows with {_KINDS[name]} are scored by the shipped profile '{name}'.")
        return engine_of(ptrue.load(**{**options, "profile": SHIPPED[name]}))

    if any(options.get(name) is not None for name in _CHOOSING):
        return Route(open_engine(None))
    return Route(open=open_engine)
