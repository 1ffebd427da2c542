import shutil
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from ptrue.data.records import Message, Row
from ptrue.errors import InputError, PtrueError
from ptrue.guard.result import Result
from ptrue.models.protocol import Failed, ModelOutput
from ptrue.server.exchange import Exchange, Promise
from ptrue.server.ledger import retention
from ptrue.server.ledger.ledger import Ledger

PROMISE = Promise("first", "shop-bot", 0.1, 0.7, tuple(n / 500 for n in range(500)), "shop-bot-may")
TESTS = Path(__file__).parents[1]
DAY = 86_400


def exchange(decision="accept", confidence=0.9, *, row=None, answer="Oslo", **changes):
    row = row or Row((Message("user", "What is the capital of Norway?"),))
    result = Result(
        question=row.question,
        answer=answer,
        confidence=confidence,
        decision=decision,
        signals={},
        missing={},
        calibrated=changes.pop("calibrated", confidence is not None),
        certified=changes.pop("certified", confidence is not None),
        reason=changes.pop("reason", None),
        calibrated_on=None,
    )
    reading = ModelOutput(text=answer, tool_calls=changes.pop("tool_calls", ()))
    return replace(Exchange(row, result, reading, None, decision != "accept", None), **changes)


def opened(folder, promise=PROMISE, **options):
    return closing(Ledger(folder / "gateway.sqlite", promise, **{"seed": 0} | options))


def only(ledger):
    return lambda: {"": (ledger, None)}


def on_disk(folder):
    return b"".join(path.read_bytes() for path in folder.glob("gateway.sqlite*"))


def queue_of(ledger, **options):
    items = [ledger.next_item(**options)]
    while items[-1]:
        items.append(ledger.next_item(items[-1].place, **options))
    return items[:-1]


@pytest.fixture
def clock(monkeypatch):
    """Moves the time by which text falls due."""
    fake = SimpleNamespace(ahead=0, time=lambda: time.time() + fake.ahead, sleep=time.sleep)
    monkeypatch.setattr(retention, "time", fake)
    return fake


def test_text_is_kept_only_for_what_a_person_will_see(tmp_path):
    with opened(tmp_path, audit_rate=0) as ledger:
        for decision in ("accept", "abstain", "review"):
            ledger.record(decision, exchange(decision, answer=f"text to {decision}"))
        ledger.record("failed", exchange("review", None, answer="", failure=Failed("down")))
        assert [item.id for item in queue_of(ledger)] == ["review"]
        assert ledger.waiting() == 1
        assert ledger.verdict("accept") == {"status": "none", "correct": None, "answer": None}
        assert ledger.verdict("unknown") is None
        assert not ledger.label("accept", True)
        assert {path.stat().st_mode & 0o777 for path in tmp_path.iterdir()} == {0o600}
    assert b"text to review" in on_disk(tmp_path)
    assert b"text to a" not in on_disk(tmp_path)


def test_audits_are_drawn_at_the_rate_whatever_the_decision(tmp_path):
    def drawn(folder, decision):
        folder.mkdir()
        with opened(folder, audit_rate=0.2) as ledger:
            for n in range(600):
                ledger.record(str(n), exchange(decision, None if decision == "abstain" else 0.9))
            return [item.id for item in queue_of(ledger, audits_only=True)]

    accepted, *others = (drawn(tmp_path / d, d) for d in ("accept", "abstain", "review"))
    assert others == [accepted, accepted]
    assert 90 < len(accepted) < 150
    assert accepted == sorted(accepted, key=int, reverse=True)


def test_an_audit_shows_nothing_of_the_gates_opinion(tmp_path):
    for rate, expected in ((0, (0.4, "review", "unsure")), (1, (None, None, None))):
        with opened(tmp_path, audit_rate=rate) as ledger:
            ledger.record(str(rate), exchange("review", 0.4, reason="unsure"))
            item = queue_of(ledger)[-1]
        assert (item.confidence, item.decision, item.reason) == expected


def test_an_answer_is_released_only_once_approved_or_corrected(tmp_path):
    with opened(tmp_path) as ledger:
        ledger.record("a", exchange("review", answer="Bergen"))
        for label, expected in (
            ((True,), ("reviewed", True, "Bergen")),
            ((False, "Oslo"), ("reviewed", False, "Oslo")),
            ((False,), ("reviewed", False, None)),
            ((None,), ("waiting", None, None)),
        ):
            assert ledger.label("a", *label)
            assert tuple(ledger.verdict("a").values()) == expected
            assert ledger.waiting() == (expected[0] == "waiting")


def test_repeats_count_once_and_the_last_stands(tmp_path):
    with opened(tmp_path, audit_rate=1) as ledger:
        for correct in (True, True, False):
            ledger.record("a", exchange())
            assert ledger.feedback("a", correct, f"said {correct}")
            assert ledger.label("a", correct)
        assert not ledger.feedback("b", True)
        overview = ledger.overview()
    assert overview["decisions"] == {"accept": 1, "abstain": 0, "review": 0}
    assert (overview["labelled"], overview["observed_risk"]["count"]) == (1, 1)
    feedback = overview["feedback"]
    assert (feedback["right"], feedback["wrong"]) == (0, 1)
    assert [said["comment"] for said in feedback["comments"]] == ["said False"]


def test_half_of_a_character_loses_nothing_else(tmp_path):
    with opened(tmp_path, audit_rate=1) as ledger:
        ledger.record("a", exchange(answer="Tromsø \ud83d\0!"))
        assert ledger.feedback("a", True, "\ud83d")
        assert ledger.next_item().answer == "Tromsø ?\0!"
        assert ledger.verdict("\ud83d") is None


def test_overdue_text_is_never_served_and_is_gone_after_a_restart(tmp_path, clock):
    with opened(tmp_path, audit_rate=1) as ledger:
        for id in "ab":
            ledger.record(id, exchange(answer="private answer " * 2000))
        ledger.label("a", False, "private correction")
        ledger.feedback("a", False, "private comment")
        clock.ahead = 29 * DAY
        assert ledger.waiting() == len(ledger.labelled_audits()) == 1
        clock.ahead = 31 * DAY
        assert (ledger.waiting(), ledger.next_item(), ledger.labelled_audits()) == (0, None, [])
        assert ledger.verdict("a") == {"status": "expired", "correct": False, "answer": None}
        assert not ledger.label("b", True)
        assert ledger.overview()["feedback"] == {"right": 0, "wrong": 1, "comments": []}
    with opened(tmp_path) as ledger:
        assert b"private" not in on_disk(tmp_path)
        assert ledger.overview()["labelled"] == 1


def test_text_is_erased_while_the_gateway_is_idle(tmp_path):
    with opened(tmp_path, retention_days=0.2 / DAY) as ledger:
        ledger.record("a", exchange("review", answer="private answer"))
        deadline = time.monotonic() + 60
        while b"private" in on_disk(tmp_path) and time.monotonic() < deadline:
            time.sleep(0.05)
        assert b"private" not in on_disk(tmp_path)
    assert "ptrue retention" not in [thread.name for thread in threading.enumerate()]


def test_no_retention_writes_no_text(tmp_path):
    with opened(tmp_path, retention_days=0) as ledger:
        ledger.record("a", exchange("review", answer="private answer"))
        assert ledger.feedback("a", True, "private comment")
        assert b"private" not in on_disk(tmp_path)
        assert ledger.verdict("a")["status"] == "expired"


def test_old_exchanges_are_forgotten_unless_they_are_in_the_queue(tmp_path, monkeypatch):
    monkeypatch.setattr(retention, "MAX_EXCHANGES", 10)
    with opened(tmp_path, audit_rate=0) as ledger:
        for n in range(500):
            ledger.record(str(n), exchange("review" if n == 3 else "accept"))
    with opened(tmp_path) as ledger:
        assert [n for n in range(500) if ledger.verdict(str(n))] == [3, *range(490, 500)]
        assert ledger.overview()["decisions"]["accept"] == 499


def test_past_the_size_limit_the_oldest_text_goes_and_audits_stay(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(retention, "MAX_BYTES", 600_000)
    with opened(tmp_path, audit_rate=0.1) as ledger:
        for n in range(100):
            ledger.record(str(n), exchange("review", answer="x" * 20_000))
        audits = queue_of(ledger, audits_only=True)
    with opened(tmp_path) as ledger:
        assert 15 < ledger.waiting() < 30
        assert queue_of(ledger, audits_only=True) == audits
        assert ledger.verdict("99")["status"] == "waiting"
    assert "erased early" in caplog.text


@pytest.mark.parametrize("kind", ["text", "one byte", "other database", "newer"])
def test_a_foreign_or_newer_file_is_refused_and_untouched(tmp_path, kind):
    path = tmp_path / "gateway.sqlite"
    if kind in ("text", "one byte"):
        path.write_text("question,answer\n" * 20 if kind == "text" else "\n")
    else:
        if kind == "newer":
            Ledger(path, PROMISE).close()
        with closing(sqlite3.connect(path)) as db:
            db.execute("PRAGMA user_version = 5" if kind == "newer" else "CREATE TABLE t (x)")
    before = path.read_bytes(), path.stat().st_mode
    with pytest.raises(InputError, match="newer ptrue" if kind == "newer" else "not a ledger"):
        Ledger(path, PROMISE)
    assert (path.read_bytes(), path.stat().st_mode) == before
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("absent/file", {}, "Cannot open"),
        (".", {}, "Cannot open"),
        ("file", {"audit_rate": 5}, "from 0 to 1"),
        ("file", {"audit_rate": float("nan")}, "from 0 to 1"),
        ("file", {"retention_days": -1}, "from 0 up"),
    ],
)
def test_bad_settings_are_refused(tmp_path, name, options, message):
    with pytest.raises(InputError, match=message):
        Ledger(tmp_path / name, PROMISE, **options)


def test_a_write_that_fails_is_raised(tmp_path):
    with opened(tmp_path) as ledger:
        pass
    with pytest.raises(PtrueError, match="Cannot use the ledger"):
        ledger.record("a", exchange())


def test_threads_and_a_second_ledger_lose_nothing(tmp_path):
    with opened(tmp_path) as one, opened(tmp_path) as two, ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: (one, two)[n % 2].record(str(n), exchange("review")), range(400)))
        assert one.waiting() == two.overview()["decisions"]["review"] == 400


WRITER = """
import itertools, pathlib, sys
from server.test_ledger import exchange, opened
with opened(pathlib.Path(sys.argv[1])) as ledger:
    for n in itertools.count():
        ledger.record(str(n), exchange("review"))
        ledger.feedback(str(n), True)
        print(n, flush=True)
"""


def test_what_was_acknowledged_survives_a_kill(tmp_path):
    command = [sys.executable, "-c", WRITER, tmp_path]
    with subprocess.Popen(command, cwd=TESTS, stdout=subprocess.PIPE) as writer:
        acknowledged = [int(writer.stdout.readline()) for _ in range(50)]
        writer.kill()
        acknowledged += map(int, writer.stdout.read().split())
    with opened(tmp_path) as ledger:
        assert {ledger.verdict(str(n))["status"] for n in acknowledged} == {"waiting"}
        assert ledger.overview()["feedback"]["right"] >= len(acknowledged)


def test_a_version_1_file_keeps_its_queue_labels_and_monitor(tmp_path):
    """Never write the stored file again: add a new folder."""
    shutil.copy(TESTS / "stored/gateway-v1/gateway.sqlite", tmp_path)
    with opened(tmp_path, retention_days=1e6, audit_rate=0) as ledger:
        assert ledger.verdict("audit-0")["answer"] == "Norway"
        assert ledger.verdict("plain")["status"] == "none"
        first, *rest = ledger.labelled_audits()
        assert (first["messages"][2]["content"], len(rest)) == ("Where is Tromsø?", 10)
        assert [item.id for item in queue_of(ledger)] == ["audit-11", "held"]
        overview = ledger.overview()
        assert overview["decisions"] == {"accept": 13, "abstain": 0, "review": 1}
        assert overview["feedback"]["comments"][0]["comment"] == "Not Sweden"
        assert [alarm.kind for alarm in ledger.alarms()] == ["model"]
        ledger.label("audit-11", False)
        ledger.audit_rate = 1
        ledger.record("last", exchange())
        ledger.label("last", False)  # The thirteenth in a row raises the alarm.
        assert [alarm.kind for alarm in ledger.alarms()] == ["model", "risk"]
