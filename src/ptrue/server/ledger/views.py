"""What the audit labels show, and the rows that they give `calibrate`."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime
from sqlite3 import Connection
from typing import Any

from ptrue.data.audits import CLIENT, ORIGIN
from ptrue.server.chat import Promise
from ptrue.server.ledger.file import LedgerFile, storable
from ptrue.stats.bootstrap import wilson

_BINS = 10
_COMMENTS = 20
# Another model's answers would not calibrate this one, but those under an earlier profile do.
_EXPORTABLE = (
    "FROM items JOIN exchanges USING (seq) WHERE audit AND exportable "
    "AND (correct IS NOT NULL OR seen = 2) "
    "AND items.time > ? AND promise IN (SELECT key FROM promises WHERE model = ?)"
)


def overview(db: Connection, promise: Promise, cutoff: float) -> dict[str, Any]:
    key = (promise.key,)
    decisions = db.execute("SELECT accept, abstain, review FROM promises WHERE key = ?", key)
    bins = db.execute(
        f"SELECT min(CAST(confidence * {_BINS} AS INTEGER), {_BINS - 1}) AS bin, avg(confidence), "
        "sum(correct), count(*) FROM audits WHERE promise = ? AND confidence IS NOT NULL "
        "GROUP BY bin ORDER BY bin",
        key,
    )
    labelled, promised, wrong = db.execute(
        "SELECT count(*), total(promised), total(promised AND NOT correct) "
        "FROM audits WHERE promise = ?",
        key,
    ).fetchone()
    exportable = db.execute(f"SELECT count(*) {_EXPORTABLE}", (cutoff, storable(promise.model)))
    return {
        "model": promise.model,
        "risk": promise.risk,
        "threshold": promise.threshold,
        "decisions": dict(decisions.fetchone()),
        "labelled": labelled,
        "observed_risk": _share(int(wrong), int(promised)) if promised else None,
        "bins": [
            {"from": index / _BINS, "to": (index + 1) / _BINS, "confidence": mean}
            | _share(right, count)
            for index, mean, right, count in bins
        ],
        "exportable": exportable.fetchone()[0],
        "feedback": _feedback(db, cutoff),
    }


def exported(file: LedgerFile, promise: Promise, cutoff: float) -> Iterator[dict[str, Any]]:
    """Read a few at a time, so that a large export does not hold up requests."""
    query = (
        f"SELECT seq, id, items.time, correct, correction, body {_EXPORTABLE} "
        "AND seq > ? ORDER BY seq LIMIT 100"
    )
    seq = 0
    while True:
        with file.reading() as db:
            rows = db.execute(query, (cutoff, storable(promise.model), seq)).fetchall()
        if not rows:
            return
        seq = rows[-1]["seq"]
        for _, id, time, correct, correction, text in rows:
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
            }


def _feedback(db: Connection, cutoff: float) -> dict[str, Any]:
    right, wrong = db.execute("SELECT total(correct), total(NOT correct) FROM feedback").fetchone()
    comments = db.execute(
        "SELECT id, feedback.time, feedback.correct, substr(comment, 1, 2000) AS comment "
        "FROM feedback JOIN exchanges USING (seq) WHERE comment IS NOT NULL AND feedback.time > ? "
        f"ORDER BY feedback.time DESC LIMIT {_COMMENTS}",
        (cutoff,),
    )
    return {"right": int(right), "wrong": int(wrong), "comments": list(map(dict, comments))}


def _share(count: int, n: int) -> dict[str, float]:
    """A share with Wilson's 95% interval."""
    low, high = map(float, wilson(count / n, n))
    return {"count": count, "n": n, "share": count / n, "low": low, "high": high}
