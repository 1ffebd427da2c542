"""Errors in the shape that OpenAI's clients read."""

import logging
from collections.abc import Mapping

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ptrue.errors import InputError, PtrueError

log = logging.getLogger("ptrue.gateway")

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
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

    def response(self) -> JSONResponse:
        usual = "server_error" if self.status_code >= 500 else "invalid_request_error"
        kind = _TYPES.get(self.status_code, usual)
        error = {"message": self.detail, "type": kind, "param": self.param, "code": self.code}
        return JSONResponse({"error": error}, self.status_code, self.headers)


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
        return _refusal(error).response()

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
            await _refusal(error).response()(scope, receive, send)


def _refusal(error: Exception) -> Refusal:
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
