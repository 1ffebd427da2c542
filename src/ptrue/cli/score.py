"""`ptrue score`."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import ptrue
from ptrue.cli import options as o

if TYPE_CHECKING:
    from ptrue.data.row_parsing import Purpose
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
    score_file(file, target, "score", explain, as_json, options)


def score_file(
    file: str,
    target: Path,
    purpose: "Purpose",
    explain: bool,
    as_json: bool,
    options: dict[str, Any],
) -> None:
    from ptrue.cli import output
    from ptrue.cli.highlights import Doubts
    from ptrue.guard.scored_file import ScoreOptions, score_table, scoring

    reading = ScoreOptions(options.pop("columns"), options.pop("limit"), purpose=purpose)
    route = _asking_route(options) if purpose == "ask" else route_for(options)
    doubts, unanswered = Doubts(), []
    counts = dict.fromkeys(
        ("n", "accept", "abstain", "review", "unscored", "calibrated", "certified"), 0
    )
    for row, result in score_table(route, file, target, reading, scoring(explain)):
        doubts.add(row.where, result)
        unanswered += [result.reason] * (purpose == "ask" and not result.answer)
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
    if unanswered:
        raise ptrue.PtrueError(
            f"Questions with no answer: {len(unanswered):,}. In the first, {unanswered[0]}. "
            "Run this again to ask them again."
        )


def _asking_route(options: Mapping[str, Any]) -> "Route":
    """Naming the model that answers leaves the choice of a scorer open."""
    from ptrue.models.opening import DEFAULT_MODEL

    choosing = {*_CHOOSING, "head", "policy"} - {"model", "base_url", "threshold"}
    model = options["model"] or (None if options["base_url"] else DEFAULT_MODEL)
    return route_for(options, choosing, {"model": model})


def route_for(
    options: Mapping[str, Any],
    choosing: Iterable[str] = _CHOOSING,
    if_shipped: Mapping[str, Any] = {},
    **if_default: Any,
) -> "Route":
    """The last two hold further options, for a shipped profile and for the default model."""
    from ptrue.cli import output
    from ptrue.guard.guard import engine_of
    from ptrue.guard.routing import Route
    from ptrue.profiles.profile import SHIPPED

    def open_engine(name: str | None) -> "Engine":
        if name is None:
            return engine_of(ptrue.load(**{**options, **if_default}))
        output.note(f"Rows with {_KINDS[name]} are scored by the shipped profile '{name}'.")
        return engine_of(ptrue.load(**{**options, **if_shipped, "profile": SHIPPED[name]}))

    if any(options.get(name) not in (None, []) for name in choosing):
        return Route(open_engine(None))
    return Route(open=open_engine)
