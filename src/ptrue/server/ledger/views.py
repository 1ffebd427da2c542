"""What the audit labels show."""

from typing import Any

from ptrue.server.exchange import Promise
from ptrue.server.ledger.audits import EXPORTABLE
from ptrue.server.ledger.sql import Transaction, storable
from ptrue.stats.bootstrap import wilson

_BINS = 10
_COMMENTS = 20
# One database rounds in a cast to a whole number, and the other may have no `floor`.
_BIN = " ".join(f"WHEN confidence * {_BINS} < {n + 1} THEN {n}" for n in range(_BINS - 1))


def overview(db: Transaction, promise: Promise, cutoff: float) -> dict[str, Any]:
    key, route = (promise.key,), storable(promise.route)
    query = "SELECT accept, abstain, review FROM promises WHERE key = ?"
    decisions = db.execute(query, key).fetchone()
    unscored = db.value("SELECT left_unscored FROM promises WHERE key = ?", key)
    bins = db.execute(
        f"SELECT CASE {_BIN} ELSE {_BINS - 1} END AS bin, avg(confidence), "
        "count(*) FILTER (WHERE correct), count(*) "
        "FROM audits WHERE promise = ? AND confidence IS NOT NULL GROUP BY bin ORDER BY bin",
        key,
    ).fetchall()
    labelled, promised, wrong = db.execute(
        "SELECT count(*), count(*) FILTER (WHERE promised), "
        "count(*) FILTER (WHERE promised AND NOT correct) FROM audits WHERE promise = ?",
        key,
    ).fetchone()
    exportable = db.value(f"SELECT count(*) {EXPORTABLE}", (cutoff, route, storable(promise.model)))
    return {
        "model": promise.model,
        "risk": promise.risk,
        "threshold": promise.threshold,
        "decisions": dict(decisions) | ({"unscored": unscored} if unscored else {}),
        "labelled": labelled,
        "observed_risk": _share(wrong, promised) if promised else None,
        "uncertified": _uncertified(db, promise),
        "bins": [
            {"from": index / _BINS, "to": (index + 1) / _BINS, "confidence": mean}
            | _share(right, count)
            for index, mean, right, count in bins
        ],
        "exportable": exportable,
        "feedback": _feedback(db, route, cutoff),
    }


def _uncertified(db: Transaction, promise: Promise) -> dict[str, Any]:
    """The answers that were released outside the promise, which no alarm watches."""
    query = "SELECT code, count FROM uncertified WHERE promise = ? ORDER BY count DESC, code"
    causes = dict(map(tuple, db.execute(query, (promise.key,)).fetchall()))
    audited, wrong = db.execute(
        "SELECT count(*), count(*) FILTER (WHERE NOT audits.correct) "
        "FROM audits JOIN exchanges USING (seq) "
        "WHERE audits.promise = ? AND NOT promised AND (decision = 'accept' OR ?)",
        (promise.key, promise.threshold is None),
    ).fetchone()
    observed = _share(wrong, audited) if audited else None
    return {"count": causes.pop("", 0), "causes": causes, "observed_risk": observed}


def _feedback(db: Transaction, route: str, cutoff: float) -> dict[str, Any]:
    given = (
        "FROM feedback CROSS JOIN exchanges WHERE exchanges.seq = feedback.seq "
        "AND promise IN (SELECT key FROM promises WHERE route = ?)"
    )
    right, count = db.execute(
        f"SELECT count(*) FILTER (WHERE feedback.correct), count(*) {given}", (route,)
    ).fetchone()
    latest = db.execute(
        f"SELECT id, feedback.time, feedback.correct, comment {given} AND comment IS NOT NULL "
        f"AND feedback.time > ? ORDER BY feedback.time DESC LIMIT {_COMMENTS}",
        (route, cutoff),
    )
    comments = [
        {"id": id, "time": time, "correct": int(correct), "comment": comment[:2000]}
        for id, time, correct, comment in latest.fetchall()
    ]
    return {"right": right, "wrong": count - right, "comments": comments}


def _share(count: int, n: int) -> dict[str, float]:
    """A share with Wilson's 95% interval."""
    low, high = map(float, wilson(count / n, n))
    return {"count": count, "n": n, "share": count / n, "low": low, "high": high}
