"""Watches one promise. Its state is in the ledger, and changes in the ledger's transactions."""

import json
import logging
import time
from dataclasses import dataclass
from sqlite3 import Connection
from typing import Literal

import numpy as np

from ptrue.server.exchange import Exchange, Promise
from ptrue.server.ledger.file import storable
from ptrue.stats import alarms as tests

Test = Literal["risk", "drift", "unscored", "model"]
Kind = Literal["risk", "drift", "model"]

_KNOWN_MODELS = 20
_CEILING = 1e100  # Keeps a statistic finite while its alarm stands.
_NO_BETS = np.zeros(len(tests.SHIFTS), "<f8").tobytes()

_log = logging.getLogger("ptrue")


@dataclass(frozen=True)
class Alarm:
    test: Test
    message: str
    time: float

    @property
    def kind(self) -> Kind:
        return "drift" if self.test == "unscored" else self.test


class Monitor:
    def __init__(self, db: Connection, promise: Promise) -> None:
        self._promise = promise
        self.key = promise.key
        self._baseline = tests.histogram(promise.confidences).astype("<i8").tobytes()
        served = json.dumps([promise.served_as] if promise.served_as else [])
        known = "SELECT 1 FROM promises WHERE key = ?"
        if db.execute(known, (promise.first_key,)).fetchone():
            self.key = promise.first_key
        db.execute(
            "INSERT OR IGNORE INTO promises (key, model, bets, seen, served) VALUES (?,?,?,?,?)",
            (self.key, storable(promise.model), _NO_BETS, self._baseline, served),
        )

    def alarms(self, db: Connection) -> list[Alarm]:
        query = "SELECT test, message, time FROM alarms WHERE promise = ? ORDER BY time, test"
        return [Alarm(*row) for row in db.execute(query, (self.key,))]

    def observe(self, db: Connection, seq: int, exchange: Exchange, uniform: float) -> None:
        """Take in one exchange. `uniform` is a fresh random number."""
        result = exchange.result
        unscored, bets, seen, served = db.execute(
            "SELECT unscored, bets, seen, served FROM promises WHERE key = ?", (self.key,)
        ).fetchone()
        if exchange.failure is None:
            unscored = self._watch_unscored(db, unscored, result.confidence is None)
            if result.confidence is not None and self._comparable(exchange):
                bets, seen = self._watch_drift(db, bets, seen, result.confidence, uniform)
        if exchange.served_as:
            served = self._watch_model(db, served, exchange.served_as)
        if not (exchange.held or result.certified) and (
            result.decision == "accept" or self._promise.threshold is None
        ):
            db.executemany(
                "INSERT INTO uncertified VALUES (?, ?, 1) "
                "ON CONFLICT DO UPDATE SET count = count + 1",
                [(self.key, code) for code in ("", *result.caveats)],
            )
        counted = [result.decision == decision for decision in ("accept", "abstain", "review")]
        db.execute(
            "UPDATE promises SET last_seq = ?, unscored = ?, bets = ?, seen = ?, served = ?, "
            "accept = accept + ?, abstain = abstain + ?, review = review + ? WHERE key = ?",
            (seq, unscored, bets, seen, served, *counted, self.key),
        )

    def relabelled(self, db: Connection, position: int) -> None:
        """Run the risk test again from an audit label that was added, changed or taken back."""
        if (risk := self._promise.risk) is None:
            return
        watched = (
            "FROM audits WHERE promise = :key AND promised "
            "AND position > (SELECT risk_from FROM promises WHERE key = :key)"
        )
        names = {"key": self.key, "position": position}
        before = db.execute(
            f"SELECT statistic {watched} AND position < :position ORDER BY position DESC LIMIT 1",
            names,
        ).fetchone()
        statistic = (before and before[0]) or 0.0
        crossed = None
        for place, correct in db.execute(
            f"SELECT position, correct {watched} AND position >= :position ORDER BY position", names
        ).fetchall():
            statistic = min(tests.rate_step(statistic, not correct, risk), _CEILING)
            db.execute("UPDATE audits SET statistic = ? WHERE position = ?", (statistic, place))
            if crossed is None and statistic >= tests.RISK_LIMIT:
                crossed = place
        standing = self._cause(db, "risk")
        if standing is not None and int(standing) < position:
            crossed = int(standing)
        if crossed is None:
            if standing is not None:
                self._clear(db, "risk")
                _log.warning("The risk alarm is withdrawn, as a label behind it was changed.")
            return
        count, wrong = db.execute(
            f"SELECT count(*), sum(NOT correct) FROM (SELECT correct {watched} "
            "ORDER BY position DESC LIMIT 100)",
            names,
        ).fetchone()
        message = (
            f"More accepted answers were wrong than the promised {100 * risk:g}%. So far, "
            f"{wrong} of the last {count} audited are. Certify again from the audits."
        )
        self._raise(db, "risk", message, str(crossed))
        db.execute(
            "UPDATE alarms SET message = ?, cause = ? WHERE promise = ? AND test = 'risk'",
            (message, str(crossed), self.key),
        )

    def acknowledge(self, db: Connection, test: Test) -> None:
        """Clear an alarm, and restart its test on the answers, or the verdicts, from now on."""
        if (cause := self._cause(db, test)) is None:
            return
        self._clear(db, test)
        query = "SELECT (SELECT max(position) FROM audits), served FROM promises WHERE key = ?"
        last, served = db.execute(query, (self.key,)).fetchone()
        changes: dict[str, object]
        if test == "risk":
            changes = {"risk_from": last or 0}
        elif test == "drift":
            changes = {"bets": _NO_BETS, "seen": self._baseline}
        elif test == "unscored":
            changes = {"unscored": 0}
        else:
            first, *others = json.loads(served)
            changes = {"served": json.dumps([first, *others[-_KNOWN_MODELS:], json.loads(cause)])}
        for column, value in changes.items():
            db.execute(f"UPDATE promises SET {column} = ? WHERE key = ?", (value, self.key))

    def _comparable(self, exchange: Exchange) -> bool:
        if calls_tools(exchange):
            return False
        return exchange.result.calibrated or not self._promise.confidences

    def _watch_unscored(self, db: Connection, statistic: float, unscored: bool) -> float:
        statistic = min(tests.rate_step(statistic, unscored, tests.UNSCORED_SHARE), _CEILING)
        if statistic >= tests.DRIFT_LIMIT:
            message = (
                f"More than {tests.UNSCORED_SHARE:.0%} of recent answers have no confidence, so "
                "they cannot be accepted. The `reason` in their replies gives the cause."
            )
            self._raise(db, "unscored", message)
        return statistic

    def _watch_drift(
        self, db: Connection, stored: bytes, seen: bytes, confidence: float, uniform: float
    ) -> tuple[bytes, bytes]:
        bets, counts = tests.drift_step(
            np.frombuffer(stored, "<f8"), np.frombuffer(seen, "<i8"), confidence, uniform
        )
        if bets.sum() >= tests.DRIFT_LIMIT * len(bets):
            bets = np.minimum(bets, _CEILING)
            baseline = "at calibration" if self._promise.confidences else "at first"
            message = (
                f"Confidences are {tests.SHIFTS[bets.argmax()]} than they were {baseline}, so the "
                "questions or the model have changed. Label recent audits, and calibrate on them."
            )
            self._raise(db, "drift", message)
        return bets.astype("<f8").tobytes(), counts.astype("<i8").tobytes()

    def _watch_model(self, db: Connection, served: str, name: str) -> str:
        if not (known := json.loads(served)):
            return json.dumps([name])
        if name not in known:
            since = "at calibration" if self._promise.served_as else "at first"
            message = (
                f"The upstream now reports the model {name[:200]!r}, and {since} it reported "
                f"{known[0][:200]!r}. Pin the model's version, or calibrate again."
            )
            self._raise(db, "model", message, json.dumps(name))
        return served

    def _raise(self, db: Connection, test: Test, message: str, cause: str = "") -> None:
        row = (self.key, test, time.time(), message, cause)
        if db.execute("INSERT OR IGNORE INTO alarms VALUES (?,?,?,?,?)", row).rowcount:
            _log.warning(f"Alarm: {message}")

    def _cause(self, db: Connection, test: Test) -> str | None:
        """The position of the audit, or the model's name, that raised a standing alarm."""
        query = "SELECT cause FROM alarms WHERE promise = ? AND test = ?"
        row = db.execute(query, (self.key, test)).fetchone()
        return None if row is None else str(row[0])

    def _clear(self, db: Connection, test: Test) -> None:
        db.execute("DELETE FROM alarms WHERE promise = ? AND test = ?", (self.key, test))


def calls_tools(exchange: Exchange) -> bool:
    return bool(exchange.reading and exchange.reading.tool_calls)
