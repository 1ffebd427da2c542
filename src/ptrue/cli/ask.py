"""`ptrue ask`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import ptrue
from ptrue.cli import options as o
from ptrue.cli.score import score_file
from ptrue.files import check_target


@o.shared(o.GUARD, "head threshold signals policy columns limit", o.PROMPT)
def ask(
    question: Annotated[str | None, Argument(help="Or give a file of them, with --file.")] = None,
    file: Annotated[str | None, Option(help="A file of questions, with any context.")] = None,
    target: Annotated[
        Path | None, Option("--output", "-o", help="For --file, the file of answers to write.")
    ] = None,
    tokens: Annotated[
        bool, Option("--tokens", help="Also show P(IK) after each word of the question.")
    ] = False,
    context: Annotated[str | None, Option(help="Text to answer from.")] = None,
    group: Annotated[str | None, Option(help="For a profile calibrated with --by.")] = None,
    explain: o.Explain = False,
    as_json: o.Json = False,
    **options: Any,
) -> None:
    """Answer a question, or a file of them, with a confidence and a decision."""
    from ptrue.cli import output

    if file is not None and target and not (question or tokens or context or group):
        check_target(target, file)
        return score_file(file, target, "ask", explain, as_json, options)
    if question is None or any([file, target, options.pop("columns"), options.pop("limit")]):
        raise ptrue.InputError(
            "Give a question, or else --file QUESTIONS -o ANSWERS. --context, --group and "
            "--tokens are for one question, and --column and --limit for a file."
        )
    with output.working("Loading the model and answering"):
        guard = ptrue.load(**options)
        trace = guard.p_ik_tokens(question, context=context) if tokens else []
        result = guard.ask(question, context=context, group=group, explain=explain)
    if as_json:
        traced = [{"token": token, "p_ik": p_ik} for token, p_ik in trace]
        output.print_json(result.to_dict() | ({"p_ik_tokens": traced} if tokens else {}))
        return
    output.print_result(result, explain)
    if tokens:
        from ptrue.cli.head_output import print_tokens

        print_tokens(trace)
