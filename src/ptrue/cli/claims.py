"""The `claims` command."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import ptrue
from ptrue.cli import options as o
from ptrue.cli.score import route_for
from ptrue.errors import InputError
from ptrue.files import check_target

if TYPE_CHECKING:
    from ptrue.guard.result import Claims

_SYSTEM = "Answer in a few complete sentences."
_MAX_TOKENS = 512
_COLOURS = {"known": "green", "unsure": "yellow", "likely wrong": "red"}


@o.shared(o.GUARD, "system prompt_file extra_body columns limit")
def claims(
    question: Annotated[str | None, Argument(help="The question. Leave it out with --fit.")] = None,
    answer: Annotated[
        str | None, Option(help="The answer to score, or - for stdin. By default the model's own.")
    ] = None,
    context: Annotated[str | None, Option(help="Text that should back the answer.")] = None,
    file: Annotated[
        str | None, Option(help="Score every answer in this file, and write a table to -o.")
    ] = None,
    calibration: Annotated[Path | None, Option(help="A file made by --fit.")] = None,
    threshold: Annotated[
        float | None, Option(help="Keep claims from this confidence up, uncertified.")
    ] = None,
    drop: Annotated[bool, Option("--drop", help="Print the answer without weak claims.")] = False,
    hedge: Annotated[bool, Option("--hedge", help="Print it with weak claims marked.")] = False,
    target: Annotated[
        Path | None,
        Option("--output", "-o", help="An HTML page to write, or with --fit the calibration."),
    ] = None,
    fit: Annotated[
        str | None, Option(metavar="DATA", help="Calibrate on answers with labelled claims.")
    ] = None,
    risk: Annotated[
        float | None,
        Option(help="With --fit: the share of answers that may keep a false claim. 0.1 if unset."),
    ] = None,
    max_tokens: Annotated[
        int | None, Option(min=1, help="The longest answer: 512, or the profile's limit.")
    ] = None,
    as_json: o.Json = False,
    **options: Any,
) -> None:
    """Score a long answer claim by claim: known, unsure or likely wrong."""
    from ptrue.cli import output
    from ptrue.data.messages import to_row
    from ptrue.guard import claims as scoring
    from ptrue.guard.guard import calibrate_claims, engine_of
    from ptrue.guard.routing import Route
    from ptrue.guard.scored_file import ScoreOptions, claiming, score_table
    from ptrue.profiles.claims import read_calibration
    from ptrue.reporting.spans import write_spans
    from ptrue.signals.task_options import check_fit

    columns, limit = options.pop("columns") or None, options.pop("limit")
    single = {"A question": question, "--answer": answer, "--context": context}
    if drop and hedge:
        raise InputError("Both --drop and --hedge are given. Keep one.")
    if file is not None:
        _refuse({**single, "--fit": fit, "--risk": risk}, "does not go with --file")
        if target is None:
            raise InputError("--file needs a file to write. Add -o claims.jsonl.")
    elif fit is None:
        _refuse({"--risk": risk}, "goes only with --fit")
        _refuse({"--column": columns, "--limit": limit}, "goes only with --fit or --file")
        if question is None:
            raise InputError("There is no question. Give one, or calibrate with --fit DATA.")
        row = to_row(question, context, *([] if answer is None else [_text_of(answer)]))
    else:
        gating = {"--calibration": calibration, "--threshold": threshold}
        rewriting = {"--drop": drop or None, "--hedge": hedge or None}
        _refuse({**single, **gating, **rewriting}, "does not go with --fit")
        if target is None:
            raise InputError("--fit needs a file to write. Add -o claims.json.")
    if target:
        check_target(target, fit, calibration, options["profile"], options["prompt_file"])
    if calibration is not None:  # Before a model is opened.
        read_calibration(calibration)
    options |= {"threshold": threshold, "max_tokens": max_tokens}
    longer: dict[str, Any] = {}
    if options["profile"] is None:  # The default prompt asks for a few words.
        longer = {"max_tokens": max_tokens or _MAX_TOKENS}
        if options["system"] is None and options["prompt_file"] is None:
            longer["system"] = _SYSTEM
    if file is not None:
        route = Route(engine_of(ptrue.load(**options | longer))) if calibration else None
        rewrite = ptrue.Claims.dropped if drop else ptrue.Claims.hedged if hedge else None
        reading = ScoreOptions(columns, limit, whole_answers=False)
        work = claiming(calibration, rewrite)
        found = score_table(route or route_for(options, **longer), file, target, reading, work)
        _print_counts((one for _, one in found), str(target), as_json)
        return

    guard = ptrue.load(**options | longer)
    if fit is not None and target is not None:
        wanted = 0.1 if risk is None else risk
        fitted = calibrate_claims(
            guard, fit, risk=wanted, columns=columns, limit=limit, seed=options["seed"]
        )
        fitted.save(target)
        output.note(f"Wrote {target}")
        if as_json:
            output.print_json(fitted.to_dict())
        else:
            print(output.printable(str(fitted)))
        return

    engine = engine_of(guard)
    if row.answer is None:
        check_fit(engine.gate.setup, [row])
    with output.working("Loading the model and judging claims"):
        scored = engine.one(scoring.claims(engine.gate, row, calibration))
    rewritten = scored.dropped() if drop else scored.hedged() if hedge else None
    _print(scored, rewritten, as_json)
    if target:
        write_spans(target, scored)
        output.note(f"Wrote {target}")


def _refuse(options: dict[str, object], fault: str) -> None:
    for name, value in options.items():
        if value is not None:
            raise InputError(f"{name} {fault}. Leave it out.")


def _text_of(answer: str) -> str:
    from ptrue.data.sentences import MOST_CHARACTERS

    if answer != "-":
        return answer
    most = 4 * MOST_CHARACTERS  # bytes of UTF-8
    if len(data := sys.stdin.buffer.read(most + 1)) > most:
        raise InputError(f"The answer has over {MOST_CHARACTERS:,} characters. Score it in parts.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError("The answer on stdin is not UTF-8 text. Convert it.") from None


def _print_counts(answers: Iterable["Claims | None"], target: str, as_json: bool) -> None:
    from ptrue.cli import output

    counts = dict.fromkeys(("n", "unscored", *_COLOURS), 0)
    for scored in answers:
        counts["n"] += 1
        counts["unscored"] += scored is None
        for claim in scored.claims if scored else ():
            counts[claim.label] += 1
    if as_json:
        output.print_json(counts | {"output": target})
        return
    labels = ", ".join(f"{counts[label]:,} {label}" for label in _COLOURS)
    print(output.printable(f"Wrote {counts['n']:,} rows to {target}. Claims: {labels}."))
    if counts["unscored"]:
        print(f"Not checked: {counts['unscored']:,} (see 'reason').")


def _print(scored: "Claims", rewritten: str | None, as_json: bool) -> None:
    from rich.console import Console
    from rich.text import Text

    from ptrue.cli import output
    from ptrue.guard.result import pieces
    from ptrue.reporting.spans import confidence_text, findings, threshold_text

    def shown(text: str) -> str:
        return output.printable(text.replace("\r\n", "\n"))

    if as_json:
        output.print_json(scored.to_dict() | ({} if rewritten is None else {"text": rewritten}))
        return
    if rewritten is not None:
        print(shown(rewritten))
        known = sum(claim.label == "known" for claim in scored.claims)
        output.note(f"{known} of {len(scored.claims)} claims reach {threshold_text(scored)}")
        return
    marked = Text()
    for text, claim in pieces(scored):
        if claim is None:
            marked.append(shown(text))
        elif claim.confidence is None:
            marked.append(shown(text), "yellow").append(" [not scored]", "dim")
        else:
            marked.append(shown(text), _COLOURS[claim.label])
            marked.append(f" [{claim.label} {confidence_text(scored, claim.confidence)}]", "dim")
    marked.rstrip()
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    console.print(marked, end="\n\n")
    for heading, text in findings(scored):
        console.print(Text.assemble((f"{heading:<12}", "dim"), shown(text)))
