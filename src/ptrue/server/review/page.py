"""The page under /review, and the routes of its queue."""

from collections.abc import Callable, Coroutine
from dataclasses import asdict
from importlib.resources import files
from typing import Annotated, Any

from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from pydantic import BaseModel, ConfigDict, ValidationError

from ptrue.errors import InputError, PtrueError
from ptrue.server.access import Keys, check_keys
from ptrue.server.desk import EARLIER, Conflict, Desk, Seen, Verdict
from ptrue.server.errors import Refusal

MAX_BODY = 2**18
Reviewer = Annotated[str | None, Header(alias="x-ptrue-reviewer", max_length=100)]

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        "img-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


class _Verdict(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    id: str
    correct: Verdict
    correction: str | None = None
    seen: Seen | None = None


def page_router(
    desk: Callable[[], Desk], key: str, status: Callable[[str | None], dict[str, Any]]
) -> APIRouter:
    """The page's files are open to all. Every route under /review/api needs the key.

    `status` is given the name of the gateway's route that the page has chosen, if any.
    """
    check_keys((), key)
    router = APIRouter(prefix="/review", route_class=_keyed(key), include_in_schema=False)
    static = {file.name: file.read_bytes() for file in (files(__package__) / "static").iterdir()}

    @router.get("")
    async def page() -> Response:
        return Response(static["review.html"], media_type="text/html")

    @router.get("/static/{name}")
    async def asset(name: str) -> Response:
        kind = _TYPES.get(name.rpartition(".")[2])
        if kind is None or name not in static:
            raise Refusal(404, "not_found", "The review page has no such file.")
        return Response(static[name], media_type=kind)

    @router.get("/api/status")
    def current(route: str | None = None, reviewer: Reviewer = None) -> Response:
        if reviewer:
            desk().renew(reviewer)
        return JSONResponse({"waiting": desk().waiting()} | status(route))

    @router.get("/api/next")
    def next_item(
        after: Annotated[int | None, Query(ge=0, le=2**62)] = None,
        audits_only: bool = False,
        reviewer: Reviewer = None,
    ) -> Response:
        item = desk().next_item(after, audits_only, reviewer)
        return JSONResponse({"item": item and asdict(item)})

    @router.get("/api/earlier")
    def earlier(start: Annotated[int, Query(ge=0, le=2**62)] = 0) -> Response:
        items = desk().earlier(start)
        return JSONResponse({"items": list(map(asdict, items)), "more": len(items) == EARLIER})

    @router.post("/api/label")
    async def label(request: Request, route: str | None = None) -> Response:
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BODY:
                message = f"The verdict is over {MAX_BODY // 1024} KiB. Shorten the correction."
                raise Refusal(413, "too_large", message)
        verdict = _Verdict.model_validate_json(body)
        correction = (verdict.correction or "").strip() or None
        if correction and verdict.correct is not False:
            raise InputError("Only a wrong answer takes a correction. Clear it, or choose Wrong.")
        given = verdict.id, verdict.correct, correction, verdict.seen
        try:
            known = await run_in_threadpool(desk().label, *given)
        except Conflict as conflict:
            error = {"code": "conflict", "message": str(conflict), "current": conflict.current}
            return JSONResponse({"error": error}, 409)
        if not known:
            raise Refusal(404, "not_found", "That item is not in the queue. It may have expired.")
        return await run_in_threadpool(current, route)

    return router


def _keyed(key: str) -> type[APIRoute]:
    """Routes that check the key before they read anything else of a request."""
    keys = Keys([key])

    def check(request: Request) -> None:
        try:
            keys.check(request.headers.get("authorization"))
        except Refusal as refusal:
            message = "The review key is missing or wrong. Use the link that ptrue printed."
            raise Refusal(401, refusal.code, message, headers=refusal.headers) from None

    class Keyed(APIRoute):
        def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
            handle = super().get_route_handler()
            public = self.path.endswith(("/review", "/review/static/{name}"))

            async def respond(request: Request) -> Response:
                try:
                    if not public:
                        check(request)
                    response = await handle(request)
                except (Refusal, PtrueError, RequestValidationError, ValidationError) as error:
                    response = _as_refusal(error).response()
                response.headers.update(_HEADERS)
                return response

            return respond

    return Keyed


def _as_refusal(error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, RequestValidationError | ValidationError):
        first = error.errors()[0]
        field = first["loc"][-1] if first["loc"] else "The body"
        return Refusal(400, "invalid_request", f"{field}: {first['msg']}.")
    if isinstance(error, InputError):
        return Refusal(400, "invalid_request", str(error))
    return Refusal(500, "storage_failed", str(error))
