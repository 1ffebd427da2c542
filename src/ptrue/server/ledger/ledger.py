"""The gateway's record of its decisions, with the review queue and the monitor's state."""

import json
import math
import random
import sqlite3
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from ptrue.data.audits import CLIENT
from ptrue.data.keys import canonical
from ptrue.data.records import Fields
from ptrue.errors import InputError
from ptrue.observer.findings import doubtful_in
from ptrue.server.chat import Exchange, Promise
from ptrue.server.desk import Item
from ptrue.server.ledger import views
from ptrue.server.ledger.file import LedgerFile, storable
from ptrue.server.ledger.monitor import Alarm, Monitor, Test, calls_tools
from ptrue.server.ledger.retention import Retention
from ptrue.signals.signal import Attempt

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
                    "INSERT INTO items VALUES (?, ?, ?, 1, ?, NULL, ?, 0)",
                    (seq, now, audit, exportable, _body(exchange, self.audit_rate)),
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
        correct = None if row["correct"] is None else bool(row["correct"])
        if row["body"] is None:
            status, answer = "expired" if row["queued"] else "none", None
        else:
            status = "waiting" if correct is None else "reviewed"
            answer = json.loads(row["body"])["answer"] if correct else row["correction"]
        return {"status": status, "correct": correct, "answer": answer}

    def alarms(self) -> list[Alarm]:
        with self._file.reading() as db:
            return self._monitor.alarms(db)

    def acknowledge(self, test: Test) -> None:
        with self._file.writing(synced=True) as db:
            self._monitor.acknowledge(db, test)

    def waiting(self) -> int:
        with self._file.reading() as db:
            query = "SELECT count(*) FROM items INDEXED BY items_waiting WHERE waiting AND time > ?"
            return int(db.execute(query, (self._retention.cutoff(),)).fetchone()[0])

    def next_item(self, after: int | None = None, audits_only: bool = False) -> Item | None:
        """Oldest first, or the newest audit. An order by time alone keeps the audits random.

        The item at `after` has been skipped.
        """
        rest = "audit AND seq < ? ORDER BY seq DESC" if audits_only else "seq > ? ORDER BY seq"
        start = 2**62 if audits_only else 0
        with self._file.writing() as db:
            db.execute("UPDATE items SET seen = 2 WHERE seq = ? AND waiting", (after,))
            row = db.execute(
                "SELECT id, seq, items.time, audit, confidence, decision, body "
                "FROM exchanges JOIN items USING (seq) WHERE seq = (SELECT seq FROM items "
                f"INDEXED BY items_waiting WHERE waiting AND time > ? AND {rest} LIMIT 1)",
                (self._retention.cutoff(), start if after is None else after),
            ).fetchone()
            if row is None:
                return None
            db.execute("UPDATE items SET seen = 1 WHERE seq = ? AND NOT seen", (row["seq"],))
        fields = json.loads(row["body"]) | {key: row[key] for key in ("confidence", "decision")}
        fields.pop("origin", None)
        if row["audit"]:
            fields |= dict.fromkeys(("confidence", "decision", "reason")) | {"unsupported": ()}
        audit = bool(row["audit"])
        return Item(id=row["id"], place=row["seq"], time=row["time"], audit=audit, **fields)

    def label(self, id: str, correct: bool | None, correction: str | None = None) -> bool:
        """Save a person's verdict, or take it back with None. False if the text is not kept."""
        correction = storable(correction) if correction and correct is False else None
        with self._file.writing(synced=True) as db:
            row = self._find(db, id)
            if row is None or row["body"] is None:
                return False
            db.execute("UPDATE exchanges SET correct = ? WHERE seq = ?", (correct, row["seq"]))
            db.execute(
                "UPDATE items SET waiting = ?, correction = ? WHERE seq = ?",
                (correct is None, correction, row["seq"]),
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
        """Rows for `calibrate`. Those that a reviewer skipped have no label."""
        return list(views.exported(self._file, self.promise, self._retention.cutoff()))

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


def _body(exchange: Exchange, chance: float) -> str:
    body: dict[str, Any] = {
        "messages": [turn.to_dict() for turn in exchange.row.messages],
        "context": exchange.row.context,
        "answer": exchange.result.answer,
        "references": exchange.row.references,
        "tool_call": calls_tools(exchange),
        "reason": exchange.result.reason,
        "origin": {"author": CLIENT, "group": exchange.row.group, "chance": chance},
    }
    if marks := doubtful_in(exchange.result.spans):
        body["unsupported"] = marks
    if exchange.steps:
        first, final = exchange.steps
        task, model = first.step.setup.task, first.step.setup.model
        task = replace(task, fields=Fields(dict(sorted(task.settings(first.row).items()))) or None)
        name = first.row.field("model") or model.name
        ran = {"model": name, "served": model.remote, "max_tokens": None}
        body["origin"] |= {
            "author": exchange.row.field("model") or final.step.setup.model.name,
            "step": final.step.rule.label,
            "context": first.row.context,
            "first_answer": first.answer if isinstance(first.attempt, Attempt) else None,
            "settings": json.dumps(ran | canonical(task)),
        }
    asked = exchange.steps[0].row if exchange.steps else exchange.row
    if exchange.result.spans and asked.passages:  # Citations count them, so an export keeps them.
        body["origin"]["context"] = asked.passages
    return storable(json.dumps(body, ensure_ascii=False))
