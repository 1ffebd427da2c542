"""The ledger on a real PostgreSQL: its faults, moving to it, and two gateways that share it."""

import os
import shutil
import signal
import socket
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from threading import Barrier, Event

import httpx2
import psycopg
import pytest
from gateway import REVIEW_KEY, bearer, in_subprocess, wait_until
from manual import ROOT, commands, snippets
from postgres import PASSWORD, empty_database, server, sql
from server.test_ledger import PROMISE, TESTS, exchange, opened, queue_of, said
from server.test_monitor import ENOUGH, mark_wrong, raised, serve
from stub_server import StubServer
from typer.main import get_command

from ptrue.cli.commands import app
from ptrue.errors import InputError, PtrueError
from ptrue.profiles.profile import read_profile
from ptrue.server.ledger import postgres
from ptrue.server.ledger.database import check_database
from ptrue.server.ledger.schema import TABLES

pytestmark = pytest.mark.slow

FOREVER = {"retention_days": 1e6}


@pytest.fixture
def url():
    return empty_database()


def tables_in(url):
    query = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema() ORDER BY 1"
    return [name for (name,) in sql(url, query)]


def test_gateways_that_start_at_once_make_one_ledger(url):
    check_database(url)
    assert tables_in(url) == []
    together = Barrier(4)

    def start(n):
        together.wait()
        check_database(url)
        with opened(url) as ledger:
            ledger.record(str(n), exchange())
            return ledger.remote

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(start, range(4)))
    assert sql(url, "SELECT accept FROM promises") == [(4,)]


@pytest.mark.parametrize("kind", ["foreign", "newer"])
def test_a_foreign_or_newer_database_is_refused_and_untouched(url, kind):
    if kind == "newer":
        with opened(url):
            sql(url, "UPDATE ptrue_ledger SET version = 5")
    else:
        sql(url, "CREATE TABLE items AS SELECT 'helmet' AS name")
    before = tables_in(url), sql(url, "SELECT * FROM items")
    for attempt in (check_database, opened):
        with pytest.raises(InputError, match="newer ptrue" if kind == "newer" else "names items"):
            attempt(url)
    assert (tables_in(url), sql(url, "SELECT * FROM items")) == before


def test_a_server_that_cannot_be_used_is_refused_without_the_password(url):
    sql(url, f"CREATE USER guest PASSWORD '{PASSWORD}'")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        for address, cause in (
            (url.replace(f":{server().port}/", f":{unused.getsockname()[1]}/"), "refused"),
            (url.replace(PASSWORD, "hush-wrong"), "authentication failed"),
            (f"{url}&password=hush-wrong", "authentication failed"),
            (url.replace("/postgres?", "/absent?"), "does not exist"),
            (server().url.replace("ptrue:", "guest:"), "permission denied|must be owner"),
            (f"{url}%20-cdefault_transaction_read_only%3Don", "read-only"),
        ):
            with pytest.raises(PtrueError, match=cause) as refusal:
                check_database(address)
            assert "hush" not in str(refusal.value)


def test_the_check_follows_the_server_down_and_up(url):
    with opened(url) as ledger:
        ledger.record("before", exchange())
        server().crash()
        try:
            for attempt in (ledger.check, lambda: ledger.record("during", exchange())):
                with pytest.raises(PtrueError, match="Cannot connect"):
                    attempt()
        finally:
            server().start()
        ledger.check()
        assert [bool(ledger.verdict(id)) for id in ("before", "during")] == [True, False]


def test_the_check_gives_up_on_a_lock_and_on_a_silent_server(url, monkeypatch):
    monkeypatch.setattr("ptrue.server.ledger.sql._CHECK_PATIENCE", 0.2)
    with opened(f"{url}&application_name=checked") as ledger:
        with psycopg.connect(url) as other:
            other.execute("LOCK TABLE checks")
            with pytest.raises(PtrueError, match="timeout"):
                ledger.check()
        ledger.record("a", exchange())
        query = "SELECT pid FROM pg_stat_activity WHERE application_name = 'checked' "
        ((pid,),) = sql(url, f"{query} ORDER BY backend_start DESC LIMIT 1")
        monkeypatch.setattr(postgres, "_GRACE", 0)
        os.kill(pid, signal.SIGSTOP)
        try:
            with pytest.raises(PtrueError, match="did not answer"):
                ledger.check()
        finally:
            os.kill(pid, signal.SIGCONT)
        assert ledger.verdict("a")


def test_a_gateway_that_stalls_in_a_write_does_not_stop_the_others(url):
    with opened(url) as ledger, closing(postgres.Postgres(url)) as stalled:
        with pytest.raises(PtrueError), stalled.transaction("write", patience=0.4) as db:
            db.execute("UPDATE promises SET accept = 100")
            ledger.record("a", exchange())
        assert ledger.overview()["decisions"]["accept"] == 1


@pytest.mark.parametrize("committed", [True, False])
def test_a_write_whose_reply_is_lost_counts_once(url, monkeypatch, committed):
    execute, commits = psycopg.Connection.execute, []

    def lose_every_other_commit(db, query, *values, **options):
        commits.extend([query] * (query == "COMMIT"))
        if query != "COMMIT" or len(commits) % 2 == 0:
            return execute(db, query, *values, **options)
        if committed:
            execute(db, query)
        db.close()
        raise psycopg.OperationalError("the connection is lost")

    with opened(url, audit_rate=1) as ledger:
        monkeypatch.setattr(psycopg.Connection, "execute", lose_every_other_commit)
        ledger.record("a", exchange())
        assert ledger.feedback("a", True)
        assert ledger.label("a", False, "Bergen", seen=(None, None))
        assert len(commits) == 6
        seen = ledger.overview()
    assert (seen["decisions"]["accept"], seen["feedback"]["right"], seen["labelled"]) == (1, 1, 1)


def contents(path):
    """Each table's columns and rows, read without ptrue."""
    with closing(sqlite3.connect(path)) as db:
        query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
        found = {name: db.execute(f"SELECT * FROM {name}") for (name,) in db.execute(query)}
        return {
            name: ([column[0] for column in rows.description], set(rows))
            for name, rows in found.items()
        }


def stored(name, folder):
    return shutil.copy(TESTS / "stored" / name / "gateway.sqlite", folder / "gateway.sqlite")


@pytest.mark.parametrize("name", ["gateway-v1", "5dc2d7b"])
def test_a_released_ledger_moves_over_whole(url, run, tmp_path, name):
    path = stored(name, tmp_path)
    before, tables = path.read_bytes(), contents(path)
    status, _, note = run("move-ledger", path, url)
    assert (status, "hush" in note, path.read_bytes()) == (0, False, before)
    assert f"Answers: {len(tables['exchanges'][1])}." in note
    for table, (columns, rows) in tables.items():
        assert set(sql(url, f"SELECT {', '.join(columns)} FROM {table}")) == rows

    def shown(place, key, model):
        with opened(place, replace(PROMISE, key=key, model=model), **FOREVER) as ledger:
            assert ledger.labelled_audits()
            queue = ledger.earlier(), queue_of(ledger)
            return ledger.overview(), ledger.alarms(), ledger.labelled_audits(), queue

    for promise in sql(url, "SELECT key, model FROM promises"):
        old, new = shown(tmp_path, *promise), shown(url, *promise)
        assert [pytest.approx(one) for one in old[0].pop("bins")] == new[0].pop("bins")
        assert old == new


def test_a_ledger_moves_there_and_back_and_its_tests_go_on(url, run, tmp_path):
    with opened(tmp_path, audit_rate=1) as ledger:
        ids = mark_wrong(ledger, serve(ledger, ENOUGH))
        ledger.acknowledge("risk")
        for id in ids[-3:]:
            ledger.label(id, None)
        ledger.record("odd", exchange(certified=False, served_as="other"), alias="resp_1")
        ledger.feedback("odd", False, "a\0b\t\\N\n")
        ledger.remember("resp_1", None, said("Tromsø"))
        ledger.next_item(reviewer="Ann")
    with opened(url):  # A gateway has started here, and answered nothing.
        pass
    (back := tmp_path / "back").mkdir()
    assert run("move-ledger", "gateway.sqlite", url)[0] == 0
    assert run("move-ledger", url, back / "gateway.sqlite")[0] == 0
    tables = contents(tmp_path / "gateway.sqlite")
    assert all(tables[name][1] for name in TABLES)
    assert contents(back / "gateway.sqlite") == tables
    for place in (url, back):
        with opened(place, audit_rate=1) as ledger:
            ledger.remember("resp_2", "resp_1", said("Oslo"))
            assert ledger.recall("resp_2") == said("Tromsø", "Oslo")
            mark_wrong(ledger, serve(ledger, ENOUGH))
            assert raised(ledger) == ["model", "risk"]


def test_a_move_that_fails_or_is_refused_changes_nothing(url, run, tmp_path):
    path = stored("5dc2d7b", tmp_path)
    with closing(sqlite3.connect(shutil.copy(path, "damaged"))) as db, db:
        db.execute("UPDATE alarms SET time = 'yesterday'")
    assert (run("move-ledger", "damaged", url)[0], tables_in(url)) == (1, [])
    for source, target, cause in (
        ("absent", url, "no ledger at absent"),
        (url, "new", "holds no ledger"),
        (path, path, "already holds records"),
    ):
        status, _, note = run("move-ledger", source, target)
        assert (status, cause in note, "hush" in note) == (2, True, False)
    with opened(url) as ledger:
        ledger.record("a", exchange())
    assert "already holds records" in run("move-ledger", path, url)[2]
    assert sql(url, "SELECT id FROM exchanges") == [("a",)]
    assert sorted(one.name for one in tmp_path.iterdir()) == ["damaged", "gateway.sqlite"]


def test_certify_reads_postgresql_as_it_reads_a_file(url, run, tmp_path):
    with opened(tmp_path, audit_rate=1) as ledger:
        for n in range(100):
            ledger.record(str(n), exchange(confidence=0.9 if n % 5 else 0.2))
            ledger.label(str(n), n % 5 > 0)
    run("move-ledger", "gateway.sqlite", url)
    thresholds = []
    for db in ("gateway.sqlite", url):
        status, *printed = run("certify", db, "--risk", 0.2, "-o", "new.ptrue")
        assert (status, "hush" in "".join(printed)) == (0, False)
        thresholds.append(read_profile("new.ptrue").spec.threshold)
    assert thresholds[0] == thresholds[1] is not None


def test_the_manuals_commands_are_commands():
    shown = [code for language, code in snippets(ROOT / "docs/files.md") if language == "text"]
    lines = [words for code in shown for words in commands("console", code) if words[0] == "ptrue"]
    assert {words[1] for words in lines} >= {"serve", "move-ledger"}
    for _, name, *words in lines:
        get_command(app).commands[name].make_context(name, words)


def test_two_gateways_lose_nothing_and_raise_one_alarm(url, tmp_path):
    answers, opinions, statuses, stop = ([], []), [], set(), Event()

    def client(gateway, own):
        while not stop.is_set():
            with suppress(httpx2.TransportError):
                statuses.add((reply := gateway.chat("Why?")).status_code)
                if reply.status_code == 200:
                    own.append(id := reply.json()["id"])
                    given = {"id": id, "correct": True}  # The other gateway has to know it too.
                    taken = survivor.http.post("/v1/feedback", json=given)
                    statuses.add(taken.status_code)
                    opinions.extend([id] * (taken.status_code == 200))
            if gateway.process.poll() is not None:
                return

    def more_from(*lists):
        wanted = [len(one) + 20 for one in lists]
        wait_until(lambda: all(len(one) >= n for one, n in zip(lists, wanted, strict=True)))

    with ExitStack() as stack:
        stub, pool = stack.enter_context(StubServer()), stack.enter_context(ThreadPoolExecutor(8))
        arguments = ["-m", "stub-1", "--base-url", stub.base_url, "--threshold", 0.5]
        arguments += ["--db", url, "--audit-rate", 1]
        env = {"PTRUE_REVIEW_KEY": REVIEW_KEY}
        starting = [in_subprocess(*arguments, cwd=tmp_path, env=env) for _ in range(2)]
        survivor, victim = both = list(pool.map(stack.enter_context, starting))
        stack.callback(stop.set)
        clients = [pool.submit(client, *pair) for pair in [*zip(both, answers, strict=True)] * 4]
        more_from(*answers)

        server().crash()
        try:
            wait_until(lambda: 503 in statuses)
        finally:
            server().start()
        more_from(*answers)

        stub.served_as = "stub-2"
        more_from(*answers)
        assert ["model" in one.http.get("/health").json()["alarms"] for one in both] == [True] * 2
        shown = [
            one.http.get(
                "/review/api/next", headers=bearer(REVIEW_KEY) | {"x-ptrue-reviewer": name}
            )
            for one, name in zip(both, ("Ann", "Bo"), strict=True)
        ]
        assert len({reply.json()["item"]["id"] for reply in shown}) == 2

        victim.process.kill()
        more_from(answers[0])
        stop.set()
        assert [one.exception() for one in clients] == [None] * 8

    assert statuses == {200, 503}
    kept = {id for (id,) in sql(url, "SELECT id FROM exchanges JOIN items USING (seq)")}
    assert kept >= {*answers[0], *answers[1]}
    assert sql(url, "SELECT accept + abstain + review FROM promises") == [(len(kept),)]
    kept = {id for (id,) in sql(url, "SELECT id FROM exchanges JOIN feedback USING (seq)")}
    assert kept >= set(opinions) != set()
    logs = survivor.log.read_text() + victim.log.read_text()
    assert (logs.count("Alarm: The upstream now reports"), "hush" in logs) == (1, False)
