"""What the audit labels show."""

from sqlite3 import Connection
from typing import Any

from ptrue.server.exchange import Promise
from ptrue.server.ledger.audits import EXPORTABLE
from ptrue.server.ledger.file import storable
from ptrue.stats.bootstrap import wilson

_BINS = 10
_COMMENTS = 20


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
    exportable = db.execute(f"SELECT count(*) {EXPORTABLE}", (cutoff, storable(promise.model)))
    return {
        "model": promise.model,
        "risk": promise.risk,
        "threshold": promise.threshold,
        "decisions": dict(decisions.fetchone()),
        "labelled": labelled,
        "observed_risk": _share(int(wrong), int(promised)) if promised else None,
        "uncertified": _uncertified(db, promise),
        "bins": [
            {"from": index / _BINS, "to": (index + 1) / _BINS, "confidence": mean}
            | _share(right, count)
            for index, mean, right, count in bins
        ],
        "exportable": exportable.fetchone()[0],
        "feedback": _feedback(db, cutoff),
    }


def _uncertified(db: Connection, promise: Promise) -> dict[str, Any]:
    """The answers that were released outside the promise, which no alarm watches."""
    query = "SELECT code, count FROM uncertified WHERE promise = ? ORDER BY count DESC, code"
    causes = dict(map(tuple, db.execute(query, (promise.key,))))
    audited, wrong = db.execute(
        "SELECT count(*), total(NOT audits.correct) FROM audits JOIN exchanges USING (seq) "
        "WHERE audits.promise = ? AND NOT promised AND (decision = 'accept' OR ?)",
        (promise.key, promise.threshold is None),
    ).fetchone()
    observed = _share(int(wrong), audited) if audited else None
    return {"count": causes.pop("", 0), "causes": causes, "observed_risk": observed}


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
