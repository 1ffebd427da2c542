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
from ptrue.server.ledger.file import LedgerFile, storable

# Another model's answers would not calibrate this one, but those under an earlier profile do.
EXPORTABLE = (
    "FROM items JOIN exchanges USING (seq) WHERE audit AND exportable "
    "AND (correct IS NOT NULL OR seen = 2) "
    "AND items.time > ? AND promise IN (SELECT key FROM promises WHERE model = ?)"
)


def is_ledger(path: Path) -> bool:
    return opening(path, 16) == b"SQLite format 3\0"


def read_ledger(path: Path) -> Table:
    """The audits of the model that answered last."""
    with closing(LedgerFile(path)) as file:
        with file.reading() as db:
            last = db.execute("SELECT model FROM promises ORDER BY last_seq DESC").fetchone()
        return as_table(path.name, exported(file, last[0], 0) if last else ())


def as_table(name: str, audits: Iterable[Mapping[str, Any]]) -> Table:
    if not (placed := [(f"audit {one['id']}", one) for one in audits]):
        raise InputError("No audit has a verdict yet. Label some on the gateway's review page.")
    return from_records(name, placed)


def exported(file: LedgerFile, model: str, cutoff: float) -> Iterator[dict[str, Any]]:
    """Read a few at a time, so that a large export does not hold up requests."""
    query = (
        f"SELECT seq, id, items.time, correct, correction, confidence, body {EXPORTABLE} "
        "AND seq > ? ORDER BY seq LIMIT 100"
    )
    seq = 0
    while True:
        with file.reading() as db:
            rows = db.execute(query, (cutoff, storable(model), seq)).fetchall()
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
