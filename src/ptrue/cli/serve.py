"""The `serve` command."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import ptrue
from ptrue.cli import options as o
from ptrue.server.settings import ABSTAIN_MESSAGE, AUDIT_RATE, MAX_QUEUE, RETENTION_DAYS, Settings


@o.shared(o.GUARD, "threshold signals policy", o.PROMPT)
def serve(
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    allow_hosts: Annotated[
        list[str] | None,
        Option("--allow-host", metavar="NAME", help="A name that clients use. May be repeated."),
    ] = None,
    db: Annotated[Path, Option(help="The file of answers, reviews and feedback.")] = Path(
        "ptrue-gateway.sqlite"
    ),
    audit_rate: Annotated[
        float, Option(help="The share of answers drawn at random for review.")
    ] = AUDIT_RATE,
    retention_days: Annotated[float, Option(help="How long text is kept.")] = RETENTION_DAYS,
    tool_threshold: Annotated[
        float | None, Option(help="Release tool calls from this confidence up.")
    ] = None,
    max_queue: Annotated[int, Option(help="The most requests in hand at once.")] = MAX_QUEUE,
    abstain_message: Annotated[
        str, Option(help="Sent in place of an answer that is not accepted.")
    ] = ABSTAIN_MESSAGE,
    **options: Any,
) -> None:
    """Run an OpenAI-compatible gateway that gates each answer.

    Clients' keys come from PTRUE_API_KEYS, separated by commas, and the review page's key from
    PTRUE_REVIEW_KEY. Off loopback, both are required.
    """
    given = o.passed(locals() | {"options": {}}, "host", "port", "allow_hosts")
    if not all(map(find_spec, ("fastapi", "prometheus_client", "uvicorn"))):
        raise ptrue.PtrueError(
            "The gateway needs the `serve` extra. Install it from the ptrue checkout: "
            'pip install ".[serve]"'
        )
    import gc
    import logging
    import secrets

    from ptrue.server.access import is_loopback
    from ptrue.server.ledger.file import LedgerFile
    from ptrue.server.running import Runner, address, listen

    api_keys, own_review_key = _keys(required=not is_loopback(host.lower()))
    review_key = own_review_key or secrets.token_urlsafe(24)
    hosts = [*(allow_hosts or ()), *({host} - {"0.0.0.0", "::"})]
    settings = Settings(**given, allow_hosts=hosts, api_keys=api_keys, review_key=review_key)
    if db.exists():
        LedgerFile(db).close()
    with listen(host, port) as listener:
        from ptrue.cli import output
        from ptrue.guard.guard import engine_of
        from ptrue.models.absent import Absent
        from ptrue.server.app import build_app

        output.note("Loading the model")
        guard = ptrue.load(**options)
        engine_of(guard).start()
        app, url = build_app(guard, settings), address(listener)

        def ready() -> None:
            gc.freeze()  # Or a request would now and then wait for a scan of every module.
            if isinstance(engine_of(guard).gate.setup.model, Absent):
                output.note("With no --base-url or --model, only /v1/score can be used.")
            if app.state.gateway.chat.promise.threshold is None:
                output.note(
                    "There is no threshold, so answers are scored and released ungated, "
                    "whatever the policy."
                )
            key = " (with PTRUE_REVIEW_KEY)" if own_review_key else f"#key={review_key}"
            output.note(f"Base URL: {url}/v1\nReview:   {url}/review{key}")

        logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
        Runner(app, ready).run([listener])


def _keys(required: bool) -> tuple[list[str], str | None]:
    listed = os.environ.get("PTRUE_API_KEYS", "")
    api_keys = [key.strip() for key in listed.split(",") if key.strip()]
    review_key = os.environ.get("PTRUE_REVIEW_KEY", "").strip() or None
    if listed and not api_keys:
        raise ptrue.InputError("PTRUE_API_KEYS is set but holds no key. List keys, or unset it.")
    if required and not (api_keys and review_key):
        raise ptrue.InputError(
            "Off loopback, anyone who can reach the port could use the model and read its answers. "
            "Set PTRUE_API_KEYS and PTRUE_REVIEW_KEY, or leave out --host."
        )
    return api_keys, review_key
