"""The gateway's routes under /review: the queue, live calibration, alarms and the export."""

import base64
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response
from fastapi.responses import JSONResponse

from ptrue.certifying.certification import recertify
from ptrue.data.audits import EXPORTED, SCORED
from ptrue.data.cells import show
from ptrue.data.writing import write_table
from ptrue.errors import InputError
from ptrue.profiles.profile import StoredProfile
from ptrue.reporting.report import report
from ptrue.server.errors import Refusal
from ptrue.server.ledger.audits import as_table
from ptrue.server.ledger.ledger import Ledger
from ptrue.server.ledger.monitor import Test
from ptrue.server.review.page import page_router

Route = tuple[Ledger, StoredProfile | None]

_TYPES = {"csv": "text/csv", "jsonl": "application/jsonl"}


def review_router(routes: Callable[[], Mapping[str, Route]], key: str) -> APIRouter:
    """`routes` gives the gateway's routes by name. They share one queue, and may change."""

    def chosen(route: str | None = None) -> Route:
        current = routes()
        if route is None:
            return next(iter(current.values()))
        if route not in current:
            message = f"The gateway has no route {show(route)}. Choose from {show([*current])}."
            raise Refusal(404, "unknown_route", message, param="route")
        return current[route]

    def status(route: str | None) -> dict[str, Any]:
        """A page whose route has gone is moved to the first."""
        current = routes()
        alarms = {name: ledger.alarms() for name, (ledger, _) in current.items()}
        name = route if route is not None and route in current else next(iter(current))
        ledger, _ = current[name]
        return {
            "mode": "gateway",
            "title": ledger.promise.model,
            "question": ledger.promise.question,
            "held": ledger.waiting(audits=False),
            "alarms": list(map(asdict, alarms[name])),
            "route": name,
            "routes": [{"name": name, "alarms": len(raised)} for name, raised in alarms.items()],
        }

    router = page_router(lambda: chosen()[0], key, status)

    @router.get("/api/overview")
    def overview(route: str | None = None) -> Response:
        ledger, profile = chosen(route)
        settings = {"audit_rate": ledger.audit_rate, "retention_days": ledger.retention_days}
        target = profile and (profile.spec.risk or 0.1)
        return JSONResponse(ledger.overview() | settings | {"target_risk": target})

    @router.post("/api/recertify")
    def certify_again(
        risk: Annotated[float, Query(gt=0, lt=1)], route: str | None = None
    ) -> Response:
        ledger, profile = chosen(route)
        if profile is None:
            raise InputError("This gateway has no profile. Run `ptrue calibrate` on the export.")
        made = recertify(as_table("the audits", ledger.labelled_audits()), profile, risk)
        file, best = None, made if made.threshold is not None else made.fallback
        if best:
            with tempfile.TemporaryDirectory() as folder:
                best.save(path := Path(folder, "new.ptrue"))
                file = {"risk": best.risk, "content": base64.b64encode(path.read_bytes()).decode()}
        return JSONResponse({"summary": report(made).to_dict()["summary"], "profile": file})

    @router.post("/api/acknowledge/{test}")
    def acknowledge(test: Test, route: str | None = None) -> Response:
        ledger, _ = chosen(route)
        ledger.acknowledge(test)
        return JSONResponse({"waiting": ledger.waiting()} | status(route))

    @router.get("/api/audits.{suffix}")
    def export(suffix: Literal["csv", "jsonl"], route: str | None = None) -> Response:
        ledger, _ = chosen(route)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"audits.{suffix}")
            write_table(path, (*EXPORTED, *SCORED), ledger.labelled_audits())
            headers = {"Content-Disposition": f'attachment; filename="{path.name}"'}
            return Response(path.read_bytes(), headers=headers, media_type=_TYPES[suffix])

    return router
