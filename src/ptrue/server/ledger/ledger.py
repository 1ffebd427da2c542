"""The gateway's record of its decisions, with the review queue and the monitor's state."""

import copy
import json
import math
import random
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from ptrue.errors import InputError
from ptrue.server.desk import Item, Seen, Verdict, require_seen
from ptrue.server.exchange import Exchange, Promise
from ptrue.server.ledger import queue, views
from ptrue.server.ledger.audits import exported
from ptrue.server.ledger.database import connect
from ptrue.server.ledger.items import body_of, verdict_of
from ptrue.server.ledger.monitor import Alarm, Monitor, Test, calls_tools
from ptrue.server.ledger.retention import Retention
from ptrue.server.ledger.sql import Disconnected, Mode, Record, Transaction, indexable, storable
from ptrue.server.ledger.turns import recall, remember

__all__ = ["Alarm", "Ledger"]

T = TypeVar("T")


class Ledger:
    """Safe to share between threads. A method has committed when it returns."""

    def __init__(
        self,
        db: str | Path,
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
        self._database = connect(db)
        self._first = True
        self.remote = self._database.remote
        try:
            self._database.prepare()
            self._watch(promise)
            self._retention = Retention(self._database, retention_days)
        except BaseException:
            self._database.close()
            raise

    def under(self, promise: Promise) -> "Ledger":
        """The same ledger, for another promise. It is open for as long as the first is."""
        view = copy.copy(self)
        view._first = False
        view._watch(promise)
        return view

    def record(self, id: str, exchange: Exchange, alias: str | None = None) -> None:
        """Note a decision, and keep its text if a person is to see it. An id counts once.

        `alias` is the upstream's id for the answer, which need not be unique.
        """
        result, now = exchange.result, time.time()
        audit, uniform = self._random.random() < self.audit_rate, self._random.random()
        wanted = audit or result.decision == "review"
        queued = wanted and exchange.sampled and exchange.failure is None
        kept = queued and self.retention_days
        body = body_of(exchange, self.promise, self.audit_rate) if kept else None
        names = (storable(id), indexable(alias) if alias else None, self.promise.key)

        def write(db: Transaction) -> None:
            seq = db.insert(
                "INSERT INTO exchanges (id, alias, promise, time, decision, confidence, certified, "
                "queued) VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO NOTHING",
                (*names, now, result.decision, result.confidence, result.certified, queued),
            )
            if seq is None:
                return
            if body:
                exportable = bool(result.answer.strip()) and not calls_tools(exchange)
                db.execute(
                    "INSERT INTO items (seq, time, audit, waiting, exportable, body) "
                    "VALUES (?, ?, ?, TRUE, ?, ?)",
                    (seq, now, audit, exportable, body),
                )
            self._monitor.observe(db, seq, exchange, uniform)

        self._run("write", write)

    def feedback(self, id: str, correct: bool, comment: str | None = None) -> bool:
        """Keep a user's opinion, in place of any earlier one. False if the id is unknown."""
        kept = storable(comment) if comment and self.retention_days else None

        def write(db: Transaction) -> bool:
            if (seq := _seq_of(db, id)) is None:
                return False
            db.execute("DELETE FROM feedback WHERE seq = ?", (seq,))
            db.execute("INSERT INTO feedback VALUES (?,?,?,?)", (seq, time.time(), correct, kept))
            return True

        return self._run("synced", write)

    def verdict(self, id: str) -> dict[str, Any] | None:
        """What a person made of an answer. Its text comes only once approved or corrected."""
        if (row := self._run("read", self._find, id)) is None:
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

    def remember(self, id: str, previous: str | None, turns: list[dict[str, Any]]) -> None:
        """Keep the turns that one reply added to a conversation, in place of any under its id."""
        if self.retention_days:
            self._run("write", remember, id, previous, turns)

    def recall(self, id: str) -> list[dict[str, Any]] | None:
        """The conversation up to that reply. None if a part is gone, or it is too long."""
        return self._run("read", recall, id, self._retention.cutoff())

    def check(self) -> None:
        """Raise a PtrueError unless a record could be written now."""
        self._database.check()

    def alarms(self) -> list[Alarm]:
        return self._run("read", self._monitor.alarms)

    def acknowledge(self, test: Test) -> None:
        self._run("synced", self._monitor.acknowledge, test)

    def waiting(self, audits: bool = True) -> int:
        return self._run("read", queue.waiting, self._retention.cutoff(), audits)

    def next_item(
        self, after: int | None = None, audits_only: bool = False, reviewer: str | None = None
    ) -> Item | None:
        """Oldest first, or the newest audit. An order by time alone keeps the audits random.

        The item at `after` has been skipped.
        """
        cutoff = self._retention.cutoff()
        return self._run("write", queue.next_item, cutoff, after, audits_only, reviewer)

    def renew(self, reviewer: str) -> None:
        self._run("write", queue.renew, reviewer)

    def earlier(self, start: int = 0) -> list[Item]:
        return self._run("read", queue.earlier, self._retention.cutoff(), start)

    def label(
        self, id: str, correct: Verdict, correction: str | None = None, seen: Seen | None = None
    ) -> bool:
        """Save a person's verdict, or take it back with None. False if the text is not kept."""
        if correct == "skip":
            raise InputError("An audit is skipped by asking for the next one.")
        correction = storable(correction) if correction and correct is False else None
        tried = False

        def write(db: Transaction) -> bool:
            nonlocal tried
            if (row := self._find(db, id)) is None or row["body"] is None:
                return False
            current = verdict_of(row), row["correction"]
            if not (tried and current == (correct, correction)):
                require_seen(seen, current)
                tried = True
                queue.label(db, row, correct, correction)
            return True

        return self._run("synced", write)

    def overview(self) -> dict[str, Any]:
        """Live calibration under the current promise, and what its route's users said."""
        return self._run("read", views.overview, self.promise, self._retention.cutoff())

    def labelled_audits(self) -> list[dict[str, Any]]:
        """Rows for `certify` and `calibrate`. Those that a reviewer skipped have no label."""
        promise, cutoff = self.promise, self._retention.cutoff()
        return list(exported(self._database, promise.route, promise.model, cutoff))

    def close(self) -> None:
        if self._first:
            self._retention.stop()
            self._database.close()

    def _watch(self, promise: Promise) -> None:
        self._monitor = self._run("write", Monitor, promise)
        self.promise = replace(promise, key=self._monitor.key)

    def _run(self, mode: Mode, work: Callable[..., T], *arguments: object) -> T:
        """A lost connection may hide a commit, so `work` must count once if it is done twice."""
        try:
            with self._database.transaction(mode) as db:
                return work(db, *arguments)
        except Disconnected:
            with self._database.transaction(mode) as db:
                return work(db, *arguments)

    def _find(self, db: Transaction, id: str) -> Record | None:
        row: Record | None = db.execute(
            "SELECT exchanges.*, audit, seen, body, correction FROM exchanges "
            "LEFT JOIN items ON items.seq = exchanges.seq AND items.time > ? "
            "WHERE exchanges.seq = ?",
            (self._retention.cutoff(), _seq_of(db, id)),
        ).fetchone()
        return row


def _seq_of(db: Transaction, id: str) -> int | None:
    """Of the answer with that id, or else of the latest with that alias."""
    seq: int | None = db.value(
        "SELECT coalesce((SELECT seq FROM exchanges WHERE id = ?), "
        "(SELECT max(seq) FROM exchanges WHERE alias = ?))",
        (storable(id), indexable(id)),
    )
    return seq
