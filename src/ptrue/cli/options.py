"""Options that several commands share."""

import json
from collections.abc import Callable
from functools import wraps
from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from ptrue.errors import InputError
from ptrue.models.server import CONCURRENCY, TIMEOUT

Command = Callable[..., None]
Json = Annotated[bool, Option("--json", help="Print machine-readable results.")]
Explain = Annotated[bool, Option("--explain", help="Also give the signals, with P(True).")]

PROMPT = "system prompt_file max_tokens extra_body"
JUDGE = "judge judge_base_url"
SERVER = "base_url concurrency timeout"
LOCAL = "device precision low_memory"
PAGE = "host port allow_hosts"
GUARD = f"profile observer model {JUDGE} seed prices {SERVER} {LOCAL}"


def _shared(
    profile: Annotated[
        Path | None, Option("--profile", "-p", help="A profile's file, or grounded or tools.")
    ] = None,
    model: Annotated[
        str | None,
        Option("--model", "-m", help="A Hugging Face id, a folder or, with --base-url, a name."),
    ] = None,
    base_url: Annotated[
        str | None, Option(help="An OpenAI-compatible server. Its key comes from OPENAI_API_KEY.")
    ] = None,
    judge: Annotated[str | None, Option(help="Another model to give the verdicts.")] = None,
    judge_base_url: Annotated[
        str | None, Option(help="The judge's server. By default it is --base-url; 'local' is here.")
    ] = None,
    head: Annotated[
        list[Path] | None, Option(metavar="DIR", help="A trained head. May be repeated.")
    ] = None,
    observer: Annotated[
        str | None,
        Option(help="What checks answers against sources: a trained folder, or a classifier."),
    ] = None,
    prices: Annotated[
        list[str] | None,
        Option("--price", metavar="MODEL=IN,OUT", help="Per million tokens. May be repeated."),
    ] = None,
    concurrency: Annotated[
        int, Option(min=1, help="The most requests open at one server.")
    ] = CONCURRENCY,
    timeout: Annotated[float, Option(help="Seconds to wait for a server's reply.")] = TIMEOUT,
    extra_body: Annotated[
        str | None,
        Option(metavar="JSON", help="More fields for the requests to the model's server."),
    ] = None,
    policy: Annotated[
        Path | None, Option(help="A TOML file of steps to try when confidence is too low.")
    ] = None,
    signals: Annotated[
        str | None, Option(metavar="NAME,...", help="Use only these signals, such as p_true.")
    ] = None,
    threshold: Annotated[
        float | None, Option(help="Accept from this confidence up. Set by hand, it is uncertified.")
    ] = None,
    limit: Annotated[int | None, Option(min=1, help="Read only the first N rows.")] = None,
    seed: Annotated[int, Option(min=0, help="Decides samples, splits and resampling.")] = 0,
    columns: Annotated[
        list[str] | None,
        Option("--column", metavar="ROLE=NAME", help="Which column has a role. May be repeated."),
    ] = None,
    system: Annotated[
        str | None, Option(help="A system prompt, in place of the default one for short answers.")
    ] = None,
    prompt_file: Annotated[
        Path | None, Option(help="The system prompt as text, or as .json with example turns.")
    ] = None,
    max_tokens: Annotated[
        int | None, Option(min=1, help="The longest answer: 32, or 256 under your own prompt.")
    ] = None,
    device: Annotated[
        str | None, Option(help="cpu, cuda or mps. By default, the fastest present.")
    ] = None,
    precision: Annotated[
        str | None, Option(help="float32, bfloat16 or int8. By default, the profile's.")
    ] = None,
    low_memory: Annotated[
        bool, Option("--low-memory", help="Use little memory, as happens anyway when it is short.")
    ] = False,
    ray: Annotated[
        str | None,
        Option(metavar="ADDRESS", help="Spread the work over a Ray cluster, a model per worker."),
    ] = None,
    host: Annotated[
        str, Option(help="Where the page listens. Off loopback it needs PTRUE_REVIEW_KEY.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="The page's port. 0 picks one.")] = 0,
    allow_hosts: Annotated[
        list[str] | None,
        Option("--allow-host", metavar="NAME", help="A name that browsers use. May be repeated."),
    ] = None,
    data_dir: Annotated[Path | None, Option(help="A folder with copies of benchmarks.")] = None,
) -> None:
    """Each is named as the library names it."""


def shared(*names: str, also: Command | None = None) -> Callable[[Command], Command]:
    """Give a command these options too. It receives them as `**options`, ready for the library.

    The parameters of `also` are further options that can be named.
    """
    known = {**signature(_shared).parameters, **signature(also or _shared).parameters}
    added = [known[name].replace(kind=Parameter.KEYWORD_ONLY) for name in " ".join(names).split()]

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**given: Any) -> None:
            command(**given | {k: parse(given[k]) for k, parse in _PARSERS.items() if k in given})

        *own, _ = signature(command).parameters.values()
        run.__signature__ = signature(command).replace(parameters=[*own, *added])  # type: ignore[attr-defined]
        run.__annotations__ = {one.name: one.annotation for one in (*own, *added)}
        return run

    return decorate


def passed(command_locals: dict[str, Any], *own: str) -> dict[str, Any]:
    """A command's `locals()` on entry, less those that the library does not take."""
    kept = {k: v for k, v in command_locals.items() if k not in ("options", "as_json", *own)}
    return kept | dict(command_locals["options"])


def _roles(columns: list[str] | None) -> dict[str, str]:
    for column in columns or ():
        if "=" not in column:
            raise InputError(f"--column {column} is incomplete. Write it like question=Prompt.")
    return dict(column.split("=", 1) for column in columns or ())


def _prices(listed: list[str] | None) -> dict[str, tuple[float, float]]:
    found = {}
    for entry in listed or ():
        model, _, amounts = entry.rpartition("=")
        try:
            read, written = map(float, amounts.split(","))
        except ValueError:
            model = ""
        if not model:
            raise InputError(f"--price {entry} is unreadable. Write it like my-model=0.15,0.60.")
        found[model] = read, written
    return found


def _body(text: str | None) -> dict[str, Any] | None:
    if text is None:
        return None
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise InputError('--extra-body is not a JSON object. Write it like {"top_p": 0.9}.')
    return fields


_PARSERS: dict[str, Callable[[Any], Any]] = {
    "columns": _roles,
    "prices": _prices,
    "extra_body": _body,
}
