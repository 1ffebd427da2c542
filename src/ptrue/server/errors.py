"""Errors, in the shape that each kind of client reads."""

import logging
import math
from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ptrue.errors import InputError, PtrueError
from ptrue.models.protocol import Failed, Missing
from ptrue.models.remote.failures import MODERATED, NO_QUOTA

log = logging.getLogger("ptrue.gateway")

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_ANTHROPICS_TYPES = _TYPES | {402: "billing_error", 404: "not_found_error"}
_ANTHROPICS_TYPES |= {413: "request_too_large", 504: "timeout_error"}
_CODES = {401: "invalid_api_key", 404: "not_found", 405: "method_not_allowed"}
_ADVICE = {
    "Not Found": "There is no such route. The base URL ends in /v1, and /docs lists the routes.",
    "Method Not Allowed": "This route takes another method. The Allow header names it.",
}


class Refusal(HTTPException):
    """Ends a request with an error. The message gives the cause, then the remedy."""

    def __init__(
        self,
        status: int,
        code: str,
        message: str,
        *,
        param: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(status, message.encode(errors="replace").decode(), headers)
        self.code = code
        self.param = param

    def response(self, path: str = "") -> JSONResponse:
        content = self.for_anthropic() if "/v1/messages" in path else self.for_openai()
        return JSONResponse(content, self.status_code, self.headers)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self.response(scope.get("path", ""))(scope, receive, send)

    def for_openai(self) -> dict[str, Any]:
        usual = "server_error" if self.status_code >= 500 else "invalid_request_error"
        kind = _TYPES.get(self.status_code, usual)
        error = {"message": self.detail, "type": kind, "param": self.param, "code": self.code}
        return {"error": error}

    def for_anthropic(self) -> dict[str, Any]:
        usual = "api_error" if self.status_code >= 500 else "invalid_request_error"
        kind = _ANTHROPICS_TYPES.get(self.status_code, usual)
        return {"type": "error", "error": {"type": kind, "message": self.detail, "code": self.code}}


def failed(failure: Missing, relayed: bool = False) -> Refusal:
    """The error for a request that got no answer. If `relayed`, the client chose the model.

    Only a complaint about the request is repeated. Any other cause is for the operator, and might
    quote text that was never judged.
    """
    if not isinstance(failure, Failed):
        return Refusal(502, "no_answer", f"The model gave no answer: {failure.reason}.")
    if failure.code == NO_QUOTA:
        log.warning("The upstream has no credit: %s", ascii(failure.reason))
        message = "The gateway's account with the model's server has no credit. Its operator "
        return Refusal(402, NO_QUOTA, f"{message}must add some.")
    if failure.status in (400, 413, 422, *[404] * relayed) or failure.code == MODERATED:
        status = 400 if failure.status == 422 else failure.status
        message = f"The model's server refused the request: {failure.reason}"
        return Refusal(status, failure.code or "upstream_refused", message)
    log.warning("The upstream failed: %s", ascii(failure.reason))
    wait = failure.retry_after
    retry = {"retry-after": str(math.ceil(wait))} if wait and 0 < wait < math.inf else {}
    if failure.status == 429:
        message = "The model's server is over its rate limit. Try again later."
        return Refusal(429, "upstream_busy", message, headers={"retry-after": "1"} | retry)
    if failure.status in (408, 504):
        return Refusal(504, "upstream_timeout", "The model's server took too long. Try again.")
    if failure.status in (401, 403):
        message = "The model's server refused the gateway's key. Its operator must replace it."
        return Refusal(502, "upstream_key_refused", message)
    if failure.code == "upstream_cut":
        return Refusal(502, "upstream_failed", "The model's reply was cut off. Try again.")
    message = "The model's server gave no usable reply. The gateway's log has the cause."
    return Refusal(502, "upstream_failed", message, headers=retry)


def invalid(problem: Mapping[str, object]) -> Refusal:
    """The refusal for one of Pydantic's findings. It never repeats the input."""
    place = problem["loc"]
    assert isinstance(place, tuple)
    param = ".".join(map(str, place))[:200]
    message = str(problem["msg"]).removeprefix("Value error, ").removesuffix(".")
    if problem["type"] == "model_type":
        message = "Input should be a JSON object"
    message = f"{param or 'The body'}: {message}. /docs describes the request."
    return Refusal(400, "invalid_request", message, param=param or None)


def shape_errors(app: FastAPI) -> None:
    async def handle(request: Request, error: Exception) -> JSONResponse:
        return refusal_for(error).response(request.url.path)

    for kind in (HTTPException, RequestValidationError):
        app.add_exception_handler(kind, handle)
    app.add_middleware(_LastResort)


class _LastResort:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = False

        async def watch(message: Message) -> None:
            nonlocal started
            started = True
            await send(message)

        try:
            await self._app(scope, receive, watch)
        except Exception as error:
            if started or scope["type"] != "http":
                raise
            await refusal_for(error)(scope, receive, send)


def refusal_for(error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, HTTPException):
        code = _CODES.get(error.status_code, "invalid_request")
        message = _ADVICE.get(str(error.detail), str(error.detail))
        return Refusal(error.status_code, code, message, headers=error.headers)
    if isinstance(error, RequestValidationError):
        return invalid(error.errors()[0])
    if isinstance(error, InputError):
        return Refusal(400, "invalid_request", str(error))
    if isinstance(error, ClientDisconnect):
        return Refusal(499, "client_left", "The client left before its answer was ready.")
    if isinstance(error, PtrueError):
        log.error("A request failed: %s", ascii(str(error)))
    else:
        log.error("A request failed unexpectedly.", exc_info=error)
    return Refusal(500, "internal_error", "The gateway failed. Its log has the cause.")
