"""The labelled audits, as rows for `certify` and `calibrate`."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ptrue.data.audits import CLIENT, ORIGIN
from ptrue.data.layout import from_records
from ptrue.data.logs import opening
from ptrue.data.tables import Table
from ptrue.errors import InputError
from ptrue.server.ledger.database import connect_existing
from ptrue.server.ledger.sql import Database, storable

# Another model's answers would not calibrate this one, but those under an earlier profile do.
EXPORTABLE = (
    "FROM items JOIN exchanges USING (seq) WHERE audit AND exportable "
    "AND (correct IS NOT NULL OR seen = 2) "
    "AND items.time > ? AND promise IN (SELECT key FROM promises WHERE route = ? AND model = ?)"
)


def is_ledger(path: Path) -> bool:
    return opening(path, 16) == b"SQLite format 3\0"


def read_ledger(source: str | Path) -> Table:
    """The audits of the route and the model that answered last."""
    with closing(connect_existing(source)) as database:
        database.prepare()
        with database.reading() as db:
            last = db.execute("SELECT route, model FROM promises ORDER BY last_seq DESC").fetchone()
        audits = exported(database, last["route"], last["model"], 0) if last else ()
        return as_table(Path(database.name).name or "the ledger", audits)


def as_table(name: str, audits: Iterable[Mapping[str, Any]]) -> Table:
    if not (placed := [(f"audit {one['id']}", one) for one in audits]):
        raise InputError("No audit has a verdict yet. Label some on the gateway's review page.")
    return from_records(name, placed)


def exported(database: Database, route: str, model: str, cutoff: float) -> Iterator[dict[str, Any]]:
    """Read a few at a time, so that a large export does not hold up requests."""
    query = (
        f"SELECT seq, id, items.time, correct, correction, confidence, body {EXPORTABLE} "
        "AND seq > ? ORDER BY seq LIMIT 100"
    )
    seq = 0
    while True:
        with database.reading() as db:
            rows = db.execute(query, (cutoff, storable(route), storable(model), seq)).fetchall()
        if not rows:
            return
        seq = rows[-1]["seq"]
        for _, id, time, correct, correction, confidence, text in rows:
            body = json.loads(text)
            # A ledger of version 1 recorded no origin.
            origin = body.get("origin") or {"author": CLIENT if id.startswith("score-") else None}
            context = origin.get("context", body["context"])
            # Text that looks like a list would be read back as several passages.
            looks_listed = isinstance(context, str) and context.lstrip().startswith("[")
            yield {
                "id": id,
                "time": datetime.fromtimestamp(time, UTC).isoformat(timespec="seconds"),
                "messages": body["messages"],
                "context": [context] if looks_listed else context,
                "answer": body["answer"],
                "correct": None if correct is None else bool(correct),
                "reference": [*body["references"], *filter(None, [correction])] or None,
                **{name: origin.get(name) for name in ORIGIN},
                "confidence": confidence,
                **{name: origin.get(name) for name in ("caveats", "scorer")},
            }
