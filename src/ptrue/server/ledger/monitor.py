"""Watches one promise. Its state is in the ledger, and changes in the ledger's transactions.

Risk. With a promised risk alpha, a Shiryaev-Roberts statistic starts at 0. For each audit, in the
order of labelling, it becomes (R + 1) * q/alpha if the answer is wrong, and (R + 1) * (1 - q)/(1 -
alpha) if it is right, where q = min(2alpha, (1 + alpha)/2). The alarm comes at 10,000. The bound
holds however often you look, and a long healthy past does not hide a later fault. It assumes that
each audited answer is wrong with a chance of at most alpha, whatever came before. With no audits
labelled, nothing watches the risk.

Drift. Each confidence is ranked among the profile's certifying confidences and the live ones so
far, with ties broken at random. If all come from one distribution, the ranks are independent and
uniform, however small the baseline. Six Shiryaev-Roberts bets look for too many low, high, extreme
or middling ranks, and the alarm comes when their mean reaches 1,000,000. Without a profile, the
first answers are the baseline. A small baseline, or a small shift early on, costs sensitivity.
Traffic that is not exchangeable, such as a burst of one repeated question, counts as drift.
"""

import json
import time
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ptrue.server.exchange import Exchange, Promise
from ptrue.server.ledger.sql import Transaction, indexable, storable
from ptrue.stats import alarms as tests

Test = Literal["risk", "drift", "unscored", "model"]
Kind = Literal["risk", "drift", "model"]

_KNOWN_MODELS = 20
_CEILING = 1e100  # Keeps a statistic finite while its alarm stands.
_NO_BETS = np.zeros(len(tests.SHIFTS), "<f8").tobytes()
_COUNTS = {name: name for name in ("accept", "abstain", "review")} | {"unscored": "left_unscored"}


@dataclass(frozen=True)
class Alarm:
    test: Test
    message: str
    time: float

    @property
    def kind(self) -> Kind:
        return "drift" if self.test == "unscored" else self.test


class Monitor:
    def __init__(self, db: Transaction, promise: Promise) -> None:
        self._promise = promise
        self._baseline = tests.histogram(promise.confidences).astype("<i8").tobytes()
        served = json.dumps([promise.served_as] if promise.served_as else [])
        route, model = storable(promise.route), storable(promise.model)
        if route:  # Two routes may make the same promise, and each has to keep it.
            self.key = f"{promise.key}/{indexable(route)}"
        else:
            known = "SELECT key FROM promises WHERE key = ?"
            self.key = db.value(known, (promise.first_key,)) or promise.key
        terms = (self.key, route, model, promise.risk, promise.question)
        db.execute(
            "INSERT INTO promises (key, route, model, risk, question, bets, seen, served) "
            "VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (key) DO UPDATE "
            "SET risk = coalesce(excluded.risk, promises.risk), question = excluded.question",
            (*terms, _NO_BETS, self._baseline, served),
        )

    def alarms(self, db: Transaction) -> list[Alarm]:
        query = "SELECT test, message, time FROM alarms WHERE promise = ? ORDER BY time, test"
        return [Alarm(*row) for row in db.execute(query, (self.key,)).fetchall()]

    def observe(self, db: Transaction, seq: int, exchange: Exchange, uniform: float) -> None:
        """Take in one exchange. `uniform` is a fresh random number."""
        result = exchange.result
        unscored, bets, seen, served = db.execute(
            "SELECT unscored, bets, seen, served FROM promises WHERE key = ?", (self.key,)
        ).fetchone()
        if exchange.failure is None and exchange.sampled:
            unscored = self._watch_unscored(db, unscored, result.confidence is None)
            if result.confidence is not None and self._comparable(exchange):
                bets, seen = self._watch_drift(db, bets, seen, result.confidence, uniform)
        if exchange.served_as:
            served = self._watch_model(db, served, exchange.served_as)
        released = result.decision == "accept" or self._promise.threshold is None
        if released and exchange.sampled and not (exchange.held or result.certified):
            db.execute_many(
                "INSERT INTO uncertified VALUES (?, ?, 1) "
                "ON CONFLICT (promise, code) DO UPDATE SET count = uncertified.count + 1",
                [(self.key, code) for code in ("", *result.caveats)],
            )
        counted = _COUNTS[result.decision]
        db.execute(
            "UPDATE promises SET last_seq = ?, unscored = ?, bets = ?, seen = ?, served = ?, "
            f"{counted} = {counted} + 1 WHERE key = ?",
            (seq, unscored, bets, seen, served, self.key),
        )

    def acknowledge(self, db: Transaction, test: Test) -> None:
        """Clear an alarm, and restart its test on the answers, or the verdicts, from now on."""
        if (cause := _cause(db, self.key, test)) is None:
            return
        _clear(db, self.key, test)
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

    def _watch_unscored(self, db: Transaction, statistic: float, unscored: bool) -> float:
        statistic = min(tests.rate_step(statistic, unscored, tests.UNSCORED_SHARE), _CEILING)
        if statistic >= tests.DRIFT_LIMIT:
            message = (
                f"More than {tests.UNSCORED_SHARE:.0%} of recent answers have no confidence, so "
                "they cannot be accepted. The `reason` in their replies gives the cause."
            )
            _raise(db, self.key, "unscored", message)
        return statistic

    def _watch_drift(
        self, db: Transaction, stored: bytes, seen: bytes, confidence: float, uniform: float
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
            _raise(db, self.key, "drift", message)
        return bets.astype("<f8").tobytes(), counts.astype("<i8").tobytes()

    def _watch_model(self, db: Transaction, served: str, name: str) -> str:
        if not (known := json.loads(served)):
            return json.dumps([name])
        if name not in known:
            since = "at calibration" if self._promise.served_as else "at first"
            message = (
                f"The upstream now reports the model {name[:200]!r}, and {since} it reported "
                f"{known[0][:200]!r}. Pin the model's version, or calibrate again."
            )
            _raise(db, self.key, "model", message, json.dumps(name))
        return served


def relabelled(db: Transaction, key: str, position: int) -> None:
    """Run a promise's risk test again from an audit label that was added, changed or taken back.

    The promise may be another route's or another gateway's, so its risk is read from the ledger.
    """
    risk, start = db.execute("SELECT risk, risk_from FROM promises WHERE key = ?", [key]).fetchone()
    if risk is None:
        return
    watched = "FROM audits WHERE promise = ? AND promised AND position > ?"
    before = f"SELECT statistic {watched} AND position < ? ORDER BY position DESC LIMIT 1"
    statistic = db.value(before, (key, start, position)) or 0.0
    crossed = None
    since = f"SELECT position, correct {watched} AND position >= ? ORDER BY position"
    steps = []
    for place, correct in db.execute(since, (key, start, position)).fetchall():
        statistic = min(tests.rate_step(statistic, not correct, risk), _CEILING)
        steps.append((statistic, place))
        if crossed is None and statistic >= tests.RISK_LIMIT:
            crossed = place
    db.execute_many("UPDATE audits SET statistic = ? WHERE position = ?", steps)
    standing = _cause(db, key, "risk")
    if standing is not None and int(standing) < position:
        crossed = int(standing)
    if crossed is None:
        if standing is not None:
            _clear(db, key, "risk")
            db.warnings.append("The risk alarm is withdrawn, as a label behind it was changed.")
        return
    count, wrong = db.execute(
        "SELECT count(*), count(*) FILTER (WHERE NOT correct) "
        f"FROM (SELECT correct {watched} ORDER BY position DESC LIMIT 100) AS latest",
        (key, start),
    ).fetchone()
    message = (
        f"More accepted answers were wrong than the promised {100 * risk:g}%. So far, "
        f"{wrong} of the last {count} audited are. Certify again from the audits."
    )
    _raise(db, key, "risk", message, str(crossed))
    db.execute(
        "UPDATE alarms SET message = ?, cause = ? WHERE promise = ? AND test = 'risk'",
        (message, str(crossed), key),
    )


def _raise(db: Transaction, key: str, test: Test, message: str, cause: str = "") -> None:
    row = (key, test, time.time(), message, cause)
    if db.execute("INSERT INTO alarms VALUES (?,?,?,?,?) ON CONFLICT DO NOTHING", row).rowcount:
        route = db.value("SELECT route FROM promises WHERE key = ?", (key,))
        db.warnings.append(f"Alarm{f' on the route {route}' if route else ''}: {message}")


def _cause(db: Transaction, key: str, test: Test) -> str | None:
    """The position of the audit, or the model's name, that raised a standing alarm."""
    query = "SELECT cause FROM alarms WHERE promise = ? AND test = ?"
    row = db.execute(query, (key, test)).fetchone()
    return None if row is None else str(row[0])


def _clear(db: Transaction, key: str, test: Test) -> None:
    db.execute("DELETE FROM alarms WHERE promise = ? AND test = ?", (key, test))


def calls_tools(exchange: Exchange) -> bool:
    return bool(exchange.reading and exchange.reading.tool_calls)
