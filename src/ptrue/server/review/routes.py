"""The gateway's routes under /review: the queue, live calibration, alarms and the export."""

import base64
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response
from fastapi.responses import JSONResponse

from ptrue.certifying.certification import recertify
from ptrue.data.audits import EXPORTED, SCORED
from ptrue.data.writing import write_table
from ptrue.errors import InputError
from ptrue.profiles.profile import StoredProfile
from ptrue.reporting.report import report
from ptrue.server.ledger.audits import as_table
from ptrue.server.ledger.ledger import Ledger
from ptrue.server.ledger.monitor import Test
from ptrue.server.review.page import page_router

_TYPES = {"csv": "text/csv", "jsonl": "application/jsonl"}


def review_router(ledger: Ledger, key: str, profile: StoredProfile | None = None) -> APIRouter:
    def status() -> dict[str, Any]:
        alarms = [asdict(alarm) for alarm in ledger.alarms()]
        about = {"title": ledger.promise.model, "question": ledger.promise.question}
        return {"mode": "gateway", "alarms": alarms, "held": ledger.waiting(audits=False)} | about

    router = page_router(ledger, key, status)

    @router.get("/api/overview")
    def overview() -> Response:
        settings = {"audit_rate": ledger.audit_rate, "retention_days": ledger.retention_days}
        target = profile and (profile.spec.risk or 0.1)
        return JSONResponse(ledger.overview() | settings | {"target_risk": target})

    @router.post("/api/recertify")
    def certify_again(risk: Annotated[float, Query(gt=0, lt=1)]) -> Response:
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
    def acknowledge(test: Test) -> Response:
        ledger.acknowledge(test)
        return JSONResponse({"waiting": ledger.waiting()} | status())

    @router.get("/api/audits.{suffix}")
    def export(suffix: Literal["csv", "jsonl"]) -> Response:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"audits.{suffix}")
            write_table(path, (*EXPORTED, *SCORED), ledger.labelled_audits())
            headers = {"Content-Disposition": f'attachment; filename="{path.name}"'}
            return Response(path.read_bytes(), headers=headers, media_type=_TYPES[suffix])

    return router
