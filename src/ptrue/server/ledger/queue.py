"""The review queue, which all routes and gateways share: who is shown what, and their verdicts."""

import time

from ptrue.server.desk import EARLIER, LEASE_SECONDS, Item
from ptrue.server.ledger.items import ITEMS, item_of
from ptrue.server.ledger.monitor import relabelled
from ptrue.server.ledger.sql import Record, Transaction

_WAITING = "FROM items INDEXED BY items_waiting WHERE waiting AND time > ?"


def waiting(db: Transaction, cutoff: float, audits: bool) -> int:
    return int(
        db.value(f"SELECT count(*) {_WAITING}{'' if audits else ' AND NOT audit'}", [cutoff])
    )


def next_item(
    db: Transaction, cutoff: float, after: int | None, audits_only: bool, reviewer: str | None
) -> Item | None:
    rest = "audit AND seq < ? ORDER BY seq DESC" if audits_only else "seq > ? ORDER BY seq"
    start, now = 2**62 if audits_only else 0, time.time()
    db.execute("UPDATE items SET seen = 2 WHERE seq = ? AND waiting", (after,))
    db.execute("DELETE FROM leases WHERE reviewer = ? OR until <= ?", (reviewer, now))
    seq = db.value(
        f"SELECT seq {_WAITING} AND seq NOT IN (SELECT seq FROM leases) AND {rest} LIMIT 1",
        (cutoff, start if after is None else after),
    )
    if seq is None:
        return None
    db.execute("UPDATE items SET seen = 1 WHERE seq = ? AND seen = 0", (seq,))
    if reviewer:
        db.execute("INSERT INTO leases VALUES (?, ?, ?)", (reviewer, seq, now + LEASE_SECONDS))
    return item_of(db.execute(f"{ITEMS} WHERE seq = ?", (seq,)).fetchone())


def renew(db: Transaction, reviewer: str) -> None:
    query = "UPDATE leases SET until = ? WHERE reviewer = ?"
    db.execute(query, (time.time() + LEASE_SECONDS, reviewer))


def earlier(db: Transaction, cutoff: float, start: int) -> list[Item]:
    query = f"{ITEMS} WHERE NOT waiting AND items.time > ? ORDER BY labelled DESC, seq DESC"
    found = db.execute(f"{query} LIMIT {EARLIER} OFFSET ?", (cutoff, start))
    return list(map(item_of, found.fetchall()))


def label(db: Transaction, row: Record, correct: bool | None, correction: str | None) -> None:
    """`row` has the columns of an exchange, and its item's `audit` and `seen`."""
    db.execute("UPDATE exchanges SET correct = ? WHERE seq = ?", (correct, row["seq"]))
    db.execute(
        "UPDATE items SET waiting = ?, correction = ?, labelled = ? WHERE seq = ?",
        (correct is None, correction, time.time(), row["seq"]),
    )
    if row["audit"] and not row["seen"]:  # Picked by its id, over its route's earlier ones.
        db.execute(
            "UPDATE items INDEXED BY items_waiting SET seen = 2 "
            "WHERE waiting AND audit AND seen < 2 AND seq < ? AND EXISTS ("
            "SELECT 1 FROM exchanges JOIN promises ON key = promise "
            "WHERE exchanges.seq = items.seq "
            "AND route = (SELECT route FROM promises WHERE key = ?))",
            (row["seq"], row["promise"]),
        )
    if row["audit"] and row["correct"] != correct:
        _label_audit(db, row, correct)


def _label_audit(db: Transaction, row: Record, correct: bool | None) -> None:
    """A changed label keeps its position in the order of labelling."""
    promised = row["decision"] == "accept" and bool(row["certified"])
    position = db.value(
        "INSERT INTO audits (seq, promise, confidence, promised, correct) VALUES (?, ?, ?, ?, ?) "
        "ON CONFLICT (seq) DO UPDATE SET correct = excluded.correct RETURNING position",
        (row["seq"], row["promise"], row["confidence"], promised, bool(correct)),
    )
    if correct is None:
        db.execute("DELETE FROM audits WHERE position = ?", (position,))
    if promised:
        relabelled(db, row["promise"], position)
