import os
import shutil
import sqlite3
import subprocess
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from uuid import uuid4

import pytest
from postgres import place as place

from ptrue.data.records import Message, Row
from ptrue.errors import InputError, PtrueError
from ptrue.guard.result import Result
from ptrue.models.protocol import Failed, ModelOutput
from ptrue.server.exchange import Exchange, Promise
from ptrue.server.ledger import file, retention, turns
from ptrue.server.ledger.audits import read_ledger
from ptrue.server.ledger.database import check_database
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


def opened(place, promise=PROMISE, **options):
    db = place / "gateway.sqlite" if isinstance(place, Path) else place
    return closing(Ledger(db, promise, **{"seed": 0} | options))


def only(ledger):
    return lambda: {"": (ledger, None)}


def said(*texts):
    return [{"role": "user", "content": text} for text in texts]


def on_disk(folder):
    return b"".join(path.read_bytes() for path in folder.glob("gateway.sqlite*"))


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (held := condition()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return held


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


def test_an_audit_shows_nothing_of_the_gates_opinion(place):
    for rate, expected in ((0, (0.4, "review", "unsure")), (1, (None, None, None))):
        with opened(place, audit_rate=rate) as ledger:
            ledger.record(str(rate), exchange("review", 0.4, reason="unsure"))
            item = queue_of(ledger)[-1]
        assert (item.confidence, item.decision, item.reason) == expected


def test_an_answer_is_released_only_once_approved_or_corrected(place):
    with opened(place) as ledger:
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


def test_repeats_count_once_and_the_last_stands(place):
    with opened(place, audit_rate=1) as ledger:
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


def test_half_of_a_character_loses_nothing_else(place):
    with opened(place, audit_rate=1) as ledger:
        ledger.record("a", exchange(answer="Tromsø \ud83d\0!"))
        assert ledger.feedback("a", True, "\ud83d")
        assert ledger.next_item().answer == "Tromsø ?\0!"
        assert ledger.verdict("\ud83d") is None
        odd = "a\0b \1a \1b %s ? \\0 😀"
        ledger.record(odd, exchange(), alias=f"{odd}!")
        assert ledger.feedback(f"{odd}!", False, odd) and ledger.label(odd, False, odd)
        assert ledger.verdict(odd)["answer"] == odd
        assert ledger.overview()["feedback"]["comments"][0]["comment"] == odd


def test_overdue_text_is_never_served_and_is_gone_after_a_restart(tmp_path, clock):
    with opened(tmp_path, audit_rate=1) as ledger:
        for id in "ab":
            ledger.record(id, exchange(answer="private answer " * 2000))
        ledger.label("a", False, "private correction")
        ledger.feedback("a", False, "private comment")
        ledger.remember("a", None, said("private turn"))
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
        assert eventually(lambda: b"private" not in on_disk(tmp_path))
    assert "ptrue retention" not in [thread.name for thread in threading.enumerate()]


def test_no_retention_writes_no_text(tmp_path):
    with opened(tmp_path, retention_days=0) as ledger:
        ledger.record("a", exchange("review", answer="private answer"))
        assert ledger.feedback("a", True, "private comment")
        ledger.remember("a", None, said("private turn"))
        assert b"private" not in on_disk(tmp_path)
        assert ledger.verdict("a")["status"] == "expired"


def test_old_exchanges_are_forgotten_unless_they_are_in_the_queue(place, monkeypatch):
    monkeypatch.setattr(retention, "MAX_EXCHANGES", 10)
    with opened(place, audit_rate=0) as ledger:
        for n in range(500):
            ledger.record(str(n), exchange("review" if n == 3 else "accept"))
    with opened(place) as ledger:
        assert [n for n in range(500) if ledger.verdict(str(n))] == [3, *range(490, 500)]
        assert ledger.overview()["decisions"]["accept"] == 499


def test_past_the_size_limit_the_oldest_text_goes_and_audits_stay(place, monkeypatch, caplog):
    monkeypatch.setattr(retention, "MAX_BYTES", 600_000)
    with opened(place, audit_rate=0.1) as ledger:
        for n in range(100):
            ledger.record(str(n), exchange("review", answer=os.urandom(10_000).hex()))
        audits = queue_of(ledger, audits_only=True)
        ledger.remember("last", None, said("the newest text"))
    with opened(place) as ledger:
        assert 15 < ledger.waiting() < 30
        assert queue_of(ledger, audits_only=True) == audits
        assert ledger.verdict("99")["status"] == "waiting"
        assert ledger.recall("last") is None
        kept = ledger.waiting()
    with opened(place) as ledger:
        assert ledger.waiting() == kept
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
    for attempt in (check_database, lambda path: Ledger(path, PROMISE)):
        with pytest.raises(InputError, match="newer ptrue" if kind == "newer" else "not a ledger"):
            attempt(path)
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


def test_a_write_that_fails_is_raised(place):
    with opened(place) as ledger:
        pass
    with pytest.raises(PtrueError, match="Cannot use the ledger"):
        ledger.record("a", exchange())


def test_threads_and_a_second_ledger_lose_nothing(place):
    with opened(place) as one, opened(place) as two, ThreadPoolExecutor(8) as pool:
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


def test_an_upstreams_id_stands_for_its_latest_answer_and_never_hides_an_own_id(place):
    long = "".join(uuid4().hex for _ in range(500))
    with opened(place, audit_rate=0) as ledger:
        ledger.record("a", exchange("review"), alias="resp_1")
        ledger.record("b", exchange(), alias="resp_1")
        ledger.record("c", exchange(), alias="a")
        ledger.record("d", exchange("review"), alias=long)
        statuses = [ledger.verdict(id)["status"] for id in ("resp_1", "a", long)]
        assert statuses == ["none", "waiting", "waiting"]
        assert ledger.feedback("resp_1", True, "fine")
        assert [one["id"] for one in ledger.overview()["feedback"]["comments"]] == ["b"]


def test_a_conversation_is_recalled_whole_or_not_at_all(place, clock, monkeypatch):
    with opened(place) as ledger:
        for id, previous, texts in (
            ("1", None, "ab"),
            ("2", "1", "c\0"),
            ("2", "1", "c\0"),
            ("3", "2", "d"),
            ("branch", "1", "e"),
            ("orphan", "unknown", "f"),
            ("hen", "egg", "g"),
            ("egg", "hen", "h"),
        ):
            ledger.remember(id, previous, said(*texts))
        assert ledger.recall("3") == said(*"abc\0d")
        assert ledger.recall("branch") == said(*"abe")
        assert [ledger.recall(id) for id in ("unknown", "orphan", "hen")] == [None] * 3
        for limit, value in (("MAX_LINKS", 2), ("MAX_BYTES", 150)):
            with monkeypatch.context() as patch:
                patch.setattr(turns, limit, value)
                assert (ledger.recall("2"), ledger.recall("3")) == (said(*"abc\0"), None)

        clock.ahead = 31 * DAY
        monkeypatch.setattr(turns, "time", clock)
        ledger.remember("4", "3", said("i"))
        ledger.remember("new", None, said("j"))
        assert (ledger.recall("4"), ledger.recall("new")) == (None, said("j"))


def test_an_answer_that_was_not_sampled_is_only_counted(place):
    with opened(place, audit_rate=1) as ledger:
        for n in range(30):
            ledger.record(str(n), exchange("unscored", None, sampled=False, held=False))
        assert ledger.feedback("0", True)
        assert (ledger.waiting(), ledger.alarms(), ledger.verdict("0")["status"]) == (0, [], "none")
        assert ledger.overview()["decisions"]["unscored"] == 30
        for n in range(30, 60):  # These were meant to be scored.
            ledger.record(str(n), exchange("unscored", None, held=False))
        assert (ledger.waiting(), [alarm.test for alarm in ledger.alarms()]) == (30, ["unscored"])


def test_each_route_has_its_own_audits_even_under_one_profile(place):
    shop = replace(PROMISE, route="shop", scorer="digest")
    with opened(place, shop, audit_rate=1) as first:
        second = first.under(replace(shop, route="help"))
        second.record("waits", exchange())
        first.record("a", exchange())
        second.record("b", exchange(release="drop"))
        first.label("a", True)
        assert second.labelled_audits() == []
        second.feedback("b", False)
        second.close()
        first.label("b", False)
        exports = [
            [(row["id"], row["correct"], row["scorer"]) for row in one.labelled_audits()]
            for one in (first, second)
        ]
        assert exports == [
            [("a", True, "digest")],
            [("waits", None, "digest"), ("b", False, "digest/drop")],
        ]
        overviews = first.overview(), second.overview()
    assert [(one["exportable"], one["feedback"]["wrong"]) for one in overviews] == [(1, 0), (2, 1)]
    table = read_ledger(place / "gateway.sqlite" if isinstance(place, Path) else place)
    assert [record["id"] for record in table.records] == ["waits", "b"]


def test_reviewers_on_two_gateways_hold_different_items_until_they_leave(place, clock, monkeypatch):
    monkeypatch.setattr("ptrue.server.ledger.queue.time", clock)
    with opened(place, audit_rate=0) as one, opened(place) as two:
        for id in "ab":
            one.record(id, exchange("review"))
        assert one.next_item(reviewer="Ann").id == two.next_item(reviewer="Ann").id == "a"
        assert two.next_item(reviewer="Bo").id == "b"
        assert one.next_item(reviewer="Cy") is None
        clock.ahead = 60
        two.renew("Ann")
        clock.ahead = 120
        assert one.next_item(reviewer="Cy").id == "b"


@pytest.mark.parametrize("stored", [None, "gateway-v1", "5dc2d7b"])
def test_the_file_shrinks_when_its_text_expires(tmp_path, clock, stored):
    path = tmp_path / "gateway.sqlite"
    if stored:
        shutil.copy(TESTS / "stored" / stored / path.name, path)
    with opened(tmp_path, retention_days=1 / DAY) as ledger:
        clock.ahead = -DAY
        for n in range(100):
            ledger.record(str(n), exchange("review", answer="x" * 100_000))
        assert len(on_disk(tmp_path)) > 10_000_000
        clock.ahead = DAY
        assert eventually(lambda: len(on_disk(tmp_path)) < 500_000)
        assert ledger.verdict("0")["status"] == "expired"


def test_a_disk_that_is_nearly_full_or_a_lost_file_fails_the_check(tmp_path, monkeypatch):
    with opened(tmp_path) as ledger:
        ledger.check()
        with monkeypatch.context() as patch:
            patch.setattr(file, "MIN_FREE", 2 * shutil.disk_usage(tmp_path).total)
            with pytest.raises(PtrueError, match="full or nearly so"):
                ledger.check()
        ledger.check()
        (tmp_path / "gateway.sqlite").unlink()
        with pytest.raises(PtrueError, match="No such file"):
            ledger.check()


def test_a_record_that_found_no_room_fails_the_check_for_a_while(tmp_path, monkeypatch):
    with opened(tmp_path) as ledger:
        with ledger._database.writing() as db:  # As a quota would, this leaves the disk free.
            db.execute("PRAGMA max_page_count = 50")
        with pytest.raises(PtrueError, match="disk is full"):
            ledger.record("a", exchange("review", answer="x" * 500_000))
        with pytest.raises(PtrueError, match="disk is full"):
            ledger.check()
        later = SimpleNamespace(monotonic=lambda: time.monotonic() + 60, time=time.time)
        monkeypatch.setattr("ptrue.server.ledger.sql.time", later)
        ledger.check()
        assert ledger.verdict("a") is None


def test_checking_a_database_neither_creates_nor_upgrades_it(tmp_path):
    check_database(path := tmp_path / "gateway.sqlite")
    assert not list(tmp_path.iterdir())
    shutil.copy(stored := TESTS / "stored/5dc2d7b/gateway.sqlite", path)
    check_database(path)
    assert on_disk(tmp_path) == stored.read_bytes()


@pytest.mark.parametrize(
    ("db", "message"),
    [
        ("absent/file", "does not exist"),
        ("mysql://me:hush@127.0.0.1/db", "unknown scheme 'mysql'"),
        (Path("postgresql://me:hush@127.0.0.1/db"), "not a URL"),
        ("host=127.0.0.1 password=hush", "not a URL"),
        ("postgresql://me:hush%zz@127.0.0.1/db", "cannot be read"),
        ("postgresql://me:x@hush@127.0.0.1/db", "cannot be read"),
        ("postgresql://me:12/hush@127.0.0.1/db", "cannot be read"),
        ("postgresql://me:hush/db", "cannot be read"),
    ],
)
def test_a_bad_address_is_refused_without_its_password(tmp_path, monkeypatch, db, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message) as refusal:
        check_database(db)
    assert "hush" not in "".join(traceback.format_exception(refusal.value))
    assert not list(tmp_path.iterdir())


def test_postgresql_without_its_extra_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    monkeypatch.delitem(sys.modules, "ptrue.server.ledger.postgres", raising=False)
    with pytest.raises(PtrueError, match=r"pip install \"\.\[postgres\]"):
        check_database("postgres:///ledger")
