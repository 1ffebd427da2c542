"""The gateway's record of its decisions, with the review queue and the monitor's state."""

import json
import math
import random
import sqlite3
import time
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from ptrue.errors import InputError
from ptrue.server.desk import EARLIER, Item, Seen, Verdict, require_seen
from ptrue.server.exchange import Exchange, Promise
from ptrue.server.ledger import views
from ptrue.server.ledger.audits import exported
from ptrue.server.ledger.file import LedgerFile, storable
from ptrue.server.ledger.items import ITEMS, body_of, item_of, verdict_of
from ptrue.server.ledger.monitor import Alarm, Monitor, Test, calls_tools
from ptrue.server.ledger.retention import Retention

__all__ = ["Alarm", "Ledger"]


class Ledger:
    """Safe to share between threads. A method has committed when it returns."""

    def __init__(
        self,
        path: Path,
        promise: Promise,
        *,
        audit_rate: float = 0.05,
        retention_days: float = 30,
        seed: int | None = None,
    ) -> None:
        if not 0 <= audit_rate <= 1:
            raise InputError(f"The audit rate is {audit_rate}. Give a share from 0 to 1.")
        if not 0 <= retention_days < math.inf:
            raise InputError(f"The retention is {retention_days} days. Give a number from 0 up.")
        self.audit_rate = audit_rate
        self.retention_days = retention_days
        self._random = random.Random(seed)
        self._file = LedgerFile(Path(path))
        try:
            with self._file.writing() as db:
                self._monitor = Monitor(db, promise)
            self.promise = replace(promise, key=self._monitor.key)
            self._retention = Retention(self._file, retention_days)
        except BaseException:
            self._file.close()
            raise

    def record(self, id: str, exchange: Exchange) -> None:
        """Note a decision, and keep its text if a person is to see it. An id counts once."""
        result, now = exchange.result, time.time()
        with self._file.writing() as db:
            audit, uniform = self._random.random() < self.audit_rate, self._random.random()
            queued = (audit or result.decision == "review") and exchange.failure is None
            outcome = (result.decision, result.confidence, result.certified, queued)
            added = db.execute(
                "INSERT OR IGNORE INTO exchanges VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, NULL)",
                (storable(id), now, self.promise.key, *outcome),
            )
            if not added.rowcount or (seq := added.lastrowid) is None:
                return
            if queued and self.retention_days:
                exportable = bool(result.answer.strip()) and not calls_tools(exchange)
                db.execute(
                    "INSERT INTO items VALUES (?, ?, ?, 1, ?, NULL, ?, 0, 0)",
                    (seq, now, audit, exportable, body_of(exchange, self.promise, self.audit_rate)),
                )
            self._monitor.observe(db, seq, exchange, uniform)

    def feedback(self, id: str, correct: bool, comment: str | None = None) -> bool:
        """Keep a user's opinion, in place of any earlier one. False if the id is unknown."""
        kept = storable(comment) if comment and self.retention_days else None
        with self._file.writing(synced=True) as db:
            query = (
                "INSERT OR REPLACE INTO feedback SELECT seq, ?, ?, ? FROM exchanges WHERE id = ?"
            )
            return db.execute(query, (time.time(), correct, kept, storable(id))).rowcount > 0

    def verdict(self, id: str) -> dict[str, Any] | None:
        """What a person made of an answer. Its text comes only once approved or corrected."""
        with self._file.reading() as db:
            row = self._find(db, id)
        if row is None:
            return None
        correct = verdict_of(row)
        calls = {}
        if row["body"] is None:
            status, answer = "expired" if row["queued"] else "none", None
        else:
            status = "waiting" if correct is None else "reviewed"
            body = json.loads(row["body"])
            answer = body["answer"] if correct else row["correction"]
            calls = {"tool_calls": body["calls"]} if correct and "calls" in body else {}
        return {"status": status, "correct": correct, "answer": answer} | calls

    def alarms(self) -> list[Alarm]:
        with self._file.reading() as db:
            return self._monitor.alarms(db)

    def acknowledge(self, test: Test) -> None:
        with self._file.writing(synced=True) as db:
            self._monitor.acknowledge(db, test)

    def waiting(self, audits: bool = True) -> int:
        query = "SELECT count(*) FROM items INDEXED BY items_waiting WHERE waiting AND time > ?"
        query += "" if audits else " AND NOT audit"
        with self._file.reading() as db:
            return int(db.execute(query, (self._retention.cutoff(),)).fetchone()[0])

    def next_item(
        self, after: int | None = None, audits_only: bool = False, taken: Collection[str] = ()
    ) -> Item | None:
        """Oldest first, or the newest audit. An order by time alone keeps the audits random.

        The item at `after` has been skipped.
        """
        rest = "audit AND seq < ? ORDER BY seq DESC" if audits_only else "seq > ? ORDER BY seq"
        start = 2**62 if audits_only else 0
        with self._file.writing() as db:
            db.execute("UPDATE items SET seen = 2 WHERE seq = ? AND waiting", (after,))
            row = db.execute(
                f"{ITEMS} WHERE seq = (SELECT seq FROM items INDEXED BY items_waiting "
                "WHERE waiting AND time > ? AND seq NOT IN (SELECT seq FROM exchanges "
                f"WHERE id IN (SELECT value FROM json_each(?))) AND {rest} LIMIT 1)",
                (self._retention.cutoff(), json.dumps([*taken]), start if after is None else after),
            ).fetchone()
            if row is None:
                return None
            db.execute("UPDATE items SET seen = 1 WHERE seq = ? AND NOT seen", (row["seq"],))
        return item_of(row)

    def earlier(self, start: int = 0) -> list[Item]:
        query = f"{ITEMS} WHERE NOT waiting AND items.time > ? ORDER BY labelled DESC, seq DESC"
        with self._file.reading() as db:
            found = db.execute(f"{query} LIMIT ?, {EARLIER}", (self._retention.cutoff(), start))
            return list(map(item_of, found))

    def label(
        self, id: str, correct: Verdict, correction: str | None = None, seen: Seen | None = None
    ) -> bool:
        """Save a person's verdict, or take it back with None. False if the text is not kept."""
        if correct == "skip":
            raise InputError("An audit is skipped by asking for the next one.")
        correction = storable(correction) if correction and correct is False else None
        with self._file.writing(synced=True) as db:
            row = self._find(db, id)
            if row is None or row["body"] is None:
                return False
            require_seen(seen, (verdict_of(row), row["correction"]))
            db.execute("UPDATE exchanges SET correct = ? WHERE seq = ?", (correct, row["seq"]))
            db.execute(
                "UPDATE items SET waiting = ?, correction = ?, labelled = ? WHERE seq = ?",
                (correct is None, correction, time.time(), row["seq"]),
            )
            if row["audit"] and not row["seen"]:  # Picked by its id, over those before it.
                db.execute(
                    "UPDATE items INDEXED BY items_waiting SET seen = 2 "
                    "WHERE waiting AND audit AND seen < 2 AND seq < ?",
                    (row["seq"],),
                )
            if row["audit"] and row["correct"] != correct:
                self._label_audit(db, row, correct)
        return True

    def overview(self) -> dict[str, Any]:
        """Live calibration under the current promise, and what users said."""
        with self._file.reading() as db:
            return views.overview(db, self.promise, self._retention.cutoff())

    def labelled_audits(self) -> list[dict[str, Any]]:
        """Rows for `certify` and `calibrate`. Those that a reviewer skipped have no label."""
        return list(exported(self._file, self.promise.model, self._retention.cutoff()))

    def close(self) -> None:
        self._retention.stop()
        self._file.close()

    def _find(self, db: sqlite3.Connection, id: str) -> sqlite3.Row | None:
        row: sqlite3.Row | None = db.execute(
            "SELECT exchanges.*, audit, seen, body, correction FROM exchanges "
            "LEFT JOIN items ON items.seq = exchanges.seq AND items.time > ? WHERE id = ?",
            (self._retention.cutoff(), storable(id)),
        ).fetchone()
        return row

    def _label_audit(self, db: sqlite3.Connection, row: sqlite3.Row, correct: bool | None) -> None:
        """A changed label keeps its position in the order of labelling."""
        promised = row["decision"] == "accept" and row["certified"]
        db.execute(
            "INSERT INTO audits VALUES (NULL, ?, ?, ?, ?, ?, NULL) "
            "ON CONFLICT (seq) DO UPDATE SET correct = excluded.correct",
            (row["seq"], row["promise"], row["confidence"], promised, bool(correct)),
        )
        query = "SELECT position FROM audits WHERE seq = ?"
        (position,) = db.execute(query, (row["seq"],)).fetchone()
        if correct is None:
            db.execute("DELETE FROM audits WHERE position = ?", (position,))
        if promised and row["promise"] == self.promise.key:
            self._monitor.relabelled(db, position)
