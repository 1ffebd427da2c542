"""The routes that give no answer to judge, and pass through untouched."""

import asyncio
import re
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from ptrue.models.protocol import Failed
from ptrue.models.server import TIMEOUT
from ptrue.server.apis.api import encoded
from ptrue.server.asking import Origin
from ptrue.server.errors import Refusal, failed
from ptrue.server.limits import SMALL_BODY, aside
from ptrue.server.outlet import Outlet
from ptrue.server.routing import Routes

PASSED = (
    "/embeddings",
    "/moderations",
    "/rerank",
    "/audio/speech",
    "/audio/transcriptions",
    "/audio/translations",
    "/images/generations",
    "/images/edits",
    "/messages/count_tokens",
    "/responses/input_tokens",
)
_IN_A_FORM = re.compile(rb'name="model"\r\n(?:[^\r\n]{1,200}\r\n){0,3}\r\n([^\r\n]{1,300})')


async def pass_on(
    routes: Routes, route: str, body: bytes | None, origin: Origin, outlet: Outlet
) -> None:
    """With no `body`, it is a GET."""
    content, large = body or b"", len(body or b"") > SMALL_BODY
    parsed = await aside(lambda: _parsed(content), large)
    async with routes.using(origin.deployment or _model(parsed, content)) as chosen:
        if (upstream := chosen.upstream) is None:
            message = f"{route} is passed to the model's server, and this model has none."
            raise Refusal(404, "not_found", f"{message} Start the gateway with --base-url.")
        if parsed and origin.deployment and (named := upstream.naming(parsed, origin)):
            content = await aside(lambda: encoded(parsed | named), large)
        request = upstream.request(route, content, origin, "GET" if body is None else "POST")
        if isinstance(response := await upstream.transport.forward(request), Failed):
            raise failed(response, relayed=True)
        try:
            kind = {"content-type": response.headers.get("content-type", "application/json")}
            pieces = response.aiter_bytes()
            while piece := await asyncio.wait_for(anext(pieces, b""), TIMEOUT):
                await outlet.write(piece, kind)
            await outlet.write(b"", kind, last=True)
        finally:
            await response.aclose()


def _parsed(content: bytes) -> dict[str, Any]:
    """Whether it is valid is for the upstream to say."""
    with suppress(ValueError):
        if isinstance(value := from_json(content), dict):
            return value
    return {}


def _model(parsed: dict[str, Any], content: bytes) -> str | None:
    if parsed:
        return parsed["model"] if isinstance(parsed.get("model"), str) else None
    found = _IN_A_FORM.search(content)
    return found[1].decode(errors="replace") if found else None
