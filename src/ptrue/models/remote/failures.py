"""What servers' errors say, and which of them end a run."""

import json
import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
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
# These two match only at the start, since a complaint may go on to quote the question.
_BAD_KEY = re.compile(
    r"api key (not valid|expired|not found)|(incorrect|invalid|please pass a valid) api key"
    r"|missing (or invalid )?authorization header"
)
_NO_CREDIT = re.compile(r"your credit balance is too low|key limit exceeded|insufficient credits")
_OF_CONTENT = re.compile(
    r"moderation|guardrail|content[ _](policy|filter|violates)"
    r"|(input|prompt|content) (was |is |has been )?(flagged|blocked)"
)


@dataclass(frozen=True)
class _Said:
    """What the body of an error says."""

    message: str
    code: str | None = None
    status: int | None = None
    wait: float | None = None
    flagged: bool = False


def from_response(status: int, headers: Mapping[str, str], text: str, key: str | None) -> Failed:
    if 300 <= status < 400:
        target = tidy(headers.get("location", "another address"), key)
        return Failed(f"the server redirects to {target}", code=REDIRECTED)
    try:
        said = _describe(json.loads(text))
    except (ValueError, RecursionError):
        said = _Said(text)
    if status < 400:  # An error that comes after the reply has begun has its status inside.
        status = said.status or status
    message, code = tidy(said.message, key), said.code and tidy(said.code, key)
    reason = f"the server replied {status}: {message or 'no reason given'}"
    if status == 402 or (status in (400, 403) and _NO_CREDIT.match(message.lower())):
        code = NO_QUOTA
    elif status == 403 and (said.flagged or _OF_CONTENT.search(f"{message} {code}".lower())):
        code = MODERATED
    elif status == 400 and _BAD_KEY.match(message.lower()):
        status = 401
    wait = _retry_after(headers)
    return Failed(
        reason, status if 400 <= status < 600 else 502, code, said.wait if wait is None else wait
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
    if failure.code == MODERATED:
        return False
    return failure.status in (401, 403, 404) or failure.code in (UNREACHABLE, REDIRECTED, NO_QUOTA)


def as_error(failure: Failed, name: str, server: Server) -> PtrueError:
    cause = f"Cannot use {name} at {server.base_url}: {failure.reason.rstrip('.')}."
    said = f"{failure.reason} {failure.code}".lower()
    if failure.code == NO_QUOTA:
        return PtrueError(f"{cause} Add credit to the account, then run this again.")
    if failure.code == MODERATED:
        return PtrueError(f"{cause} Use a model whose provider allows such requests.")
    if failure.status in (401, 403):
        return PtrueError(f"{cause} {server.key_advice}")
    if failure.status in (400, 404) and re.search(_UNKNOWN_MODEL, said):
        return InputError(f"{cause} Give a model name that this server lists.")
    if failure.code == REDIRECTED:
        return PtrueError(f"{cause} If you trust that address, give it as the base URL.")
    if failure.status in (404, 405) or failure.code == MALFORMED:
        return PtrueError(f"{cause} Check the base URL, which usually ends in /v1.")
    return PtrueError(f"{cause} Check that the server is running and serves this model.")


_UNKNOWN_MODEL = (
    r"(invalid|unknown|no such) model|(model|deployment).*(not[ _]?found|does not exist)"
)


def _describe(error: Any) -> _Said:
    """An error in the shape of OpenAI, OpenRouter, Gemini, SGLang or FastAPI."""
    if isinstance(error, list) and error:
        parts = list(map(_describe, error))
        return replace(parts[0], message="; ".join(part.message for part in parts))
    if not isinstance(error, dict):
        return _Said(str(error or ""))
    if not isinstance(error.get("error"), dict) and (
        said := error.get("message", error.get("msg"))
    ):
        place = error.get("loc")
        param = place[-1] if isinstance(place, list) and place else error.get("param")
        named = f" ({param})" if param and str(param) not in str(said) else ""
        codes = (error.get(field) for field in ("code", "type", "status"))
        code = next((c for c in codes if isinstance(c, str) and c and not c.isdigit()), None)
        number = error.get("code")
        status = number if isinstance(number, int) and 400 <= number < 600 else None
        own = _Said(f"{said}{named}", code, status, _retry_delay(error.get("details")))
        return _beneath(own, error["metadata"]) if isinstance(error.get("metadata"), dict) else own
    return _describe(error.get("error") or error.get("detail"))


def _beneath(own: _Said, metadata: dict[str, Any]) -> _Said:
    """A router says only that its provider failed, and gives that provider's error as `raw`."""
    own = replace(own, flagged="flagged_input" in metadata)
    if isinstance(raw := metadata.get("raw"), str):
        with suppress(ValueError):
            raw = json.loads(raw)
    if not (inner := _describe(raw)).message:
        return own
    message, code = f"{inner.message} ({own.message})", inner.code or own.code
    return replace(own, message=message, code=code, wait=inner.wait or own.wait)


def _retry_delay(details: Any) -> float | None:
    """Gemini's, such as "34.5s"."""
    for detail in details if isinstance(details, list) else ():
        delay = detail.get("retryDelay") if isinstance(detail, dict) else None
        if isinstance(delay, str) and re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?s", delay):
            return float(delay[:-1])
    return None


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with suppress(KeyError, ValueError):
            if math.isfinite(seconds := float(headers[name]) * unit):
                return max(seconds, 0.0)
    with suppress(KeyError, ValueError, OverflowError):
        return max(parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(), 0.0)
    return None
