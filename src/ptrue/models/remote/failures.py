"""What servers' errors say, and which of them end a run."""

import json
import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from ptrue.errors import InputError, PtrueError
from ptrue.models.protocol import Failed
from ptrue.models.server import Server

UNREACHABLE = "upstream_unreachable"
REDIRECTED = "upstream_redirect"
MALFORMED = "upstream_malformed"
NO_QUOTA = "insufficient_quota"
MODERATED = "upstream_moderated"
_LONGEST_MESSAGE = 500


def from_response(status: int, headers: Mapping[str, str], text: str, key: str | None) -> Failed:
    if 300 <= status < 400:
        target = tidy(headers.get("location", "another address"), key)
        return Failed(f"the server redirects to {target}", code=REDIRECTED)
    try:
        message, code = _describe(json.loads(text))
    except (ValueError, RecursionError):
        message, code = text, None
    return Failed(
        f"the server replied {status}: {tidy(message, key) or 'no reason given'}",
        status if 400 <= status < 600 else 502,
        code and tidy(code, key),
        _retry_after(headers),
    )


def tidy(text: str, key: str | None) -> str:
    """A server's words as one short, printable line, without the key or its masked ends."""
    text = text[: 100 * _LONGEST_MESSAGE]
    if key and len(key) < 8:  # A placeholder such as "x", which may also be part of a word.
        text = re.sub(rf"(?<!\w){re.escape(key)}(?!\w)", "[key]", text)
    elif key:
        ends = key[:8], key[-8:], f"*{key[-4:]}", f"...{key[-4:]}"
        words = text.replace(key, "[key]").split()
        text = " ".join("[key]" if any(end in word for end in ends) else word for word in words)
    return "".join(filter(str.isprintable, " ".join(text.split())[:_LONGEST_MESSAGE]))


def is_transient(failure: Failed) -> bool:
    if failure.code in (NO_QUOTA, REDIRECTED):
        return False
    return failure.status in (408, 409, 429) or (failure.status >= 500 and failure.status != 501)


def is_hopeless(failure: Failed) -> bool:
    """Whether every other request would fail alike."""
    return failure.status in (401, 403, 404) or failure.code in (UNREACHABLE, REDIRECTED, NO_QUOTA)


def as_error(failure: Failed, name: str, server: Server) -> PtrueError:
    cause = f"Cannot use {name} at {server.base_url}: {failure.reason.rstrip('.')}."
    said = f"{failure.reason} {failure.code}".lower()
    if failure.status in (401, 403):
        return PtrueError(f"{cause} {server.key_advice}")
    if failure.status in (400, 404) and re.search(_UNKNOWN_MODEL, said):
        return InputError(f"{cause} Give a model name that this server lists.")
    if failure.code == NO_QUOTA:
        return PtrueError(f"{cause} Add credit to the account.")
    if failure.code == REDIRECTED:
        return PtrueError(f"{cause} If you trust that address, give it as the base URL.")
    if failure.status in (404, 405) or failure.code == MALFORMED:
        return PtrueError(f"{cause} Check the base URL, which usually ends in /v1.")
    return PtrueError(f"{cause} Check that the server is running and serves this model.")


_UNKNOWN_MODEL = (
    r"(invalid|unknown|no such) model|(model|deployment).*(not[ _]?found|does not exist)"
)


def _describe(error: Any) -> tuple[str, str | None]:
    """The message and code of an error in the shape of OpenAI, Gemini, SGLang or FastAPI."""
    if isinstance(error, list):
        parts = list(map(_describe, error))
        return "; ".join(message for message, _ in parts), parts[0][1] if parts else None
    if not isinstance(error, dict):
        return str(error or ""), None
    if not isinstance(error.get("error"), dict) and (
        said := error.get("message", error.get("msg"))
    ):
        place = error.get("loc")
        param = place[-1] if isinstance(place, list) and place else error.get("param")
        named = f" ({param})" if param and str(param) not in str(said) else ""
        codes = (error.get(field) for field in ("code", "type", "status"))
        code = next((c for c in codes if isinstance(c, str) and c and not c.isdigit()), None)
        return f"{said}{named}", code
    return _describe(error.get("error") or error.get("detail"))


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with suppress(KeyError, ValueError):
            if math.isfinite(seconds := float(headers[name]) * unit):
                return max(seconds, 0.0)
    with suppress(KeyError, ValueError, OverflowError):
        return max(parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(), 0.0)
    return None
