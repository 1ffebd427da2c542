import csv
import io
from dataclasses import replace

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from postgres import place as place
from scipy.stats import binomtest
from server.test_ledger import PROMISE, exchange, only, opened

from ptrue.data.questions import load_rows
from ptrue.data.records import Message, Row, calls_in
from ptrue.errors import InputError
from ptrue.server.review.routes import review_router

CALL = '[{"id": "1", "function": {"name": "find", "arguments": "{}"}}]'
on_one_database = pytest.mark.parametrize("place", ["sqlite"], indirect=True)


@pytest.fixture
def ledger(place):
    with opened(place, audit_rate=1) as ledger:
        yield ledger


@pytest.fixture
def client(ledger):
    app = FastAPI()
    app.include_router(review_router(only(ledger), "secret"))
    with TestClient(app, headers={"Authorization": "Bearer secret"}) as client:
        yield client


@pytest.mark.parametrize("header", ["", "Bearer ", "Bearer secre", "secret", b"Bearer s\xe9cret"])
@on_one_database
def test_every_route_with_data_needs_the_key(ledger, client, header):
    routes = [route for route in review_router(only(ledger), "k").routes if "/api/" in route.path]
    assert len(routes) == 8
    for route in routes:
        path = route.path.format(test="risk", suffix="csv")
        reply = client.request(*route.methods, path, headers={"Authorization": header})
        assert (reply.status_code, reply.json()["error"]["type"]) == (401, "authentication_error")


@on_one_database
def test_an_empty_key_is_refused(ledger):
    with pytest.raises(InputError, match="empty"):
        review_router(only(ledger), "")


@on_one_database
def test_the_page_is_open_and_allows_only_its_own_scripts(client):
    del client.headers["Authorization"]
    page = client.get("/review")
    assert "default-src 'none'; script-src 'self';" in page.headers["content-security-policy"]
    assert page.headers["cache-control"] == "no-store"
    assert client.get("/review/static/review.js").status_code == 200
    assert client.get("/review/static/absent.js").status_code == 404


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ("{", 400),
        ("[" * 10_000, 400),
        ('{"id": "a"}', 400),
        ('{"id": "a", "correct": "no"}', 400),
        ('{"id": "a", "correct": true, "correction": "Bergen"}', 400),
        ('{"id": "b", "correct": true}', 404),
        ('{"id": "a", "correct": false, "correction": "' + "x" * 300_000 + '"}', 413),
    ],
    ids=range(7),
)
@on_one_database
def test_a_bad_verdict_changes_nothing(ledger, client, body, status):
    ledger.record("a", exchange())
    reply = client.post("/review/api/label", content=body)
    assert (reply.status_code, bool(reply.json()["error"]["message"])) == (status, True)
    assert ledger.verdict("a")["status"] == "waiting"


def test_live_calibration_counts_the_labelled_audits(ledger, client):
    given = [(0.0, False), (0.05, True), (0.9, True), (0.95, False), (1.0, True), (None, False)]
    for n, (confidence, correct) in enumerate(given):
        ledger.record(
            str(n), exchange("accept" if (confidence or 0) > 0.7 else "abstain", confidence)
        )
        ledger.label(str(n), correct)
    ledger.record("unlabelled", exchange())
    overview = client.get("/review/api/overview").json()
    bins = [(b["from"], b["confidence"], b["count"], b["n"]) for b in overview["bins"]]
    assert bins == [(0, 0.025, 1, 2), (0.9, pytest.approx(0.95), 2, 3)]
    low, high = binomtest(1, 3).proportion_ci(method="wilson")
    expected = {"count": 1, "n": 3, "share": 1 / 3, "low": low, "high": high}
    assert overview["observed_risk"] == pytest.approx(expected, abs=1e-4)
    assert overview["decisions"] == {"accept": 4, "abstain": 3, "review": 0}


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_calibrate_reads_the_export_as_it_is(ledger, client, tmp_path, suffix):
    asked = Message("user", 'Hvor er "Tromsø",\nda?')
    history = Message("system", "Be brief."), Message("user", "Hi"), Message("assistant", "Hello")
    tools = Message("assistant", "", calls_in(CALL)), Message("tool", "69°N", tool_call_id="1")
    rows = [
        Row((*history, asked), answer="In Norway.\n\nFar north.", correct=True, context="A; b\nc"),
        Row((asked, *tools), ("a | b",), answer="=1+1", correct=False, context='["a", "b"]'),
        Row((asked,), answer="Null", correct=False, context="@SUM(A1)"),
    ]
    for n, row in enumerate(rows):
        live = Row(row.messages, context=row.context)
        ledger.record(f"id-{n}", exchange("abstain", row=live, answer=row.answer))
        ledger.label(f"id-{n}", row.correct, *row.references)
    for id, changes in (
        ("tool", {"answer": CALL, "tool_calls": calls_in(CALL)}),
        ("blank", {"answer": " "}),
    ):
        ledger.record(id, exchange(**changes))
        assert ledger.label(id, False)
    ledger.record("unlabelled", exchange())

    reply = client.get(f"/review/api/audits.{suffix}")
    (path := tmp_path / f"audits.{suffix}").write_bytes(reply.content)
    read, _ = load_rows(path, purpose="calibrate")
    assert [replace(row, id=None, where="", passages=()) for row in read] == rows
    assert client.get("/review/api/overview").json()["exportable"] == 3
    if suffix == "csv":
        cells = [cell for row in csv.reader(io.StringIO(reply.text)) for cell in row]
        assert {"'=1+1", "'@SUM(A1)"} <= set(cells)


def test_a_long_export_has_each_row_once(ledger):
    for n in range(205):
        ledger.record(str(n), exchange())
        ledger.label(str(n), True)
    assert [row["id"] for row in ledger.labelled_audits()] == list(map(str, range(205)))


def test_routes_share_the_queue_and_are_asked_for_afresh(ledger):
    other = ledger.under(replace(PROMISE, route="help", model="helper", question="Is it kind?"))
    routes = {"shop": (ledger, None), "help": (other, None)}
    other.record("a", exchange(served_as="another model"))
    app = FastAPI()
    app.include_router(review_router(lambda: routes, "secret"))
    headers = {"Authorization": "Bearer secret"}
    with TestClient(app, "http://testserver/review/api", headers=headers) as client:
        item = client.get("next").json()["item"]
        assert (item["question"], item["route"]) == ("Is it kind?", "help")
        status = client.post("label", json={"id": "a", "correct": True}).json()
        assert (status["route"], status["alarms"]) == ("shop", [])
        assert status["routes"] == [{"name": "shop", "alarms": 0}, {"name": "help", "alarms": 1}]
        for query, count in (("", 0), ("?route=help", 1)):
            assert client.get(f"overview{query}").json()["labelled"] == count
            assert len(client.get(f"audits.jsonl{query}").text.splitlines()) == count
        assert client.post("acknowledge/model?route=help").json()["route"] == "help"
        assert other.alarms() == []

        del routes["help"]
        assert client.get("status?route=help").json()["route"] == "shop"
        assert client.get("audits.csv?route=help").json()["error"]["code"] == "unknown_route"
