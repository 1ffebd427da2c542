"""The `serve` command."""

import os
import sys
from dataclasses import fields
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import ptrue
from ptrue.cli import options as o
from ptrue.server.settings import (
    ABSTAIN_MESSAGE,
    AUDIT_RATE,
    MAX_QUEUE,
    RETENTION_DAYS,
    Gating,
    Settings,
)


@o.shared(o.GUARD, "threshold signals policy", o.PROMPT)
def serve(
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    allow_hosts: Annotated[
        list[str] | None,
        Option("--allow-host", metavar="NAME", help="A name that clients use. May be repeated."),
    ] = None,
    mode: Annotated[
        str, Option(metavar="hold|flag|checked", help="When an answer's text is released.")
    ] = "hold",
    on_fail: Annotated[
        str | None,
        Option(metavar="drop|hedge|stop", help="In the mode checked, for a sentence that fails."),
    ] = None,
    score_share: Annotated[
        float, Option(help="In the mode flag, the share of answers that is scored.")
    ] = 1.0,
    config: Annotated[
        Path | None, Option(help="A TOML file of routes, each with its profile and server.")
    ] = None,
    db: Annotated[
        str, Option(help="The file, or postgresql:// URL, for answers, reviews and feedback.")
    ] = "ptrue-gateway.sqlite",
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
    """Run a gateway that gates each answer, for OpenAI's and Anthropic's clients.

    Clients' keys come from PTRUE_API_KEYS, separated by commas, and the review page's key from
    PTRUE_REVIEW_KEY. Off loopback, both are required.
    """
    given = locals()
    gating = {one.name: given[one.name] for one in fields(Gating)}
    if not all(map(find_spec, ("fastapi", "opentelemetry", "prometheus_client", "uvicorn"))):
        raise ptrue.PtrueError(
            "The gateway needs the `serve` extra. Install it from the ptrue checkout: "
            'pip install ".[serve]"'
        )
    import gc
    import logging
    import secrets

    from ptrue.server.access import is_loopback
    from ptrue.server.running import Runner, address, listen

    api_keys, own_review_key = _keys(required=not is_loopback(host.lower()))
    review_key = own_review_key or secrets.token_urlsafe(24)
    hosts = [*(allow_hosts or ()), *({host} - {"0.0.0.0", "::"})]
    usual = Gating(**gating)
    settings = Settings(
        db=db,
        api_keys=api_keys,
        review_key=review_key,
        allow_hosts=hosts,
        audit_rate=audit_rate,
        retention_days=retention_days,
        max_queue=max_queue,
    )
    with listen(host, port) as listener:
        from ptrue.cli import output
        from ptrue.guard.guard import engine_of
        from ptrue.server.app import build_app
        from ptrue.server.config import Config
        from ptrue.server.routing import Plan
        from ptrue.server.tracing import export_spans

        routes = Config(config, options | gating) if config else None
        output.note("Loading the model")
        plans = routes.plans() if routes else [Plan(ptrue.load(**options), usual)]
        engine_of(plans[0].guard).start()
        app, url = build_app(plans, settings, routes), address(listener)

        def ready() -> None:
            gc.freeze()  # Or a request would now and then wait for a scan of every module.
            # Or the event loop would wait 5 ms, many times a request, for a thread that is busy.
            sys.setswitchinterval(0.0002)
            for route in app.state.gateway.routes.current:
                for remark in route.remarks():
                    output.note(f"{route.plan.name}: {remark}" if route.plan.name else remark)
            key = " (with PTRUE_REVIEW_KEY)" if own_review_key else f"#key={review_key}"
            output.note(f"Base URL: {url}/v1\nReview:   {url}/review{key}")

        logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
        export_spans()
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
