"""Bad input, limits, and failures of the upstream and of the gateway itself."""

import asyncio
import json
import socket
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import openai
import pytest
from gateway import PATIENCE, asking, serving, wait_until
from stub_server import Fault, completion, text_of

from ptrue.models.server import Server
from ptrue.server.limits import MAX_BODY, MAX_VALUES

CHAT = "/v1/chat/completions"
WHY = asking("Why?")


def error_of(response):
    (error,) = response.json().values()
    assert error.keys() == {"message", "type", "param", "code"} and error["message"]
    assert "Traceback" not in response.text
    return response.status_code, error["code"]


def opened(gateway, header, body=b""):
    """A connection on which the start of a chat request has been sent."""
    port = gateway.http.base_url.port
    connection = socket.create_connection(("127.0.0.1", port), timeout=PATIENCE)
    head = f"POST {CHAT} HTTP/1.1\r\nhost: 127.0.0.1:{port}\r\n{header}\r\n\r\n"
    connection.sendall(head.encode() + body)
    return connection


def with_extra(text):
    return b'{"messages": [{"role": "user", "content": "Why?"}], "extra": %s}' % text


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("faults"), threshold=0.5) as gateway:
        yield gateway


@pytest.fixture
def gateway(shared):
    shared.stub.override = lambda body: None
    shared.stub.requests.clear()
    yield shared
    shared.stub.override = lambda body: None
    assert shared.chat("Why?").status_code == 200


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (b"", "invalid_json"),
        (b'{"messages": [', "invalid_json"),
        (b"[]", "invalid_request"),
        (b"null", "invalid_request"),
        (with_extra(b"NaN"), "invalid_json"),
        (with_extra(b"[-Infinity]"), "invalid_json"),
        (with_extra(b"[1e999]"), "invalid_json"),
        (with_extra(b"9" * 5000), "invalid_json"),
        (with_extra(rb'"\ud83d"'), "invalid_json"),
        (with_extra(rb'{"\udc00": 1}'), "invalid_json"),
        (with_extra(b'"\xff"'), "invalid_json"),
        (with_extra(b"[" * 51 + b"]" * 51), "nested_too_deep"),
        (with_extra(b'{"a":' * 100_000), "nested_too_deep"),
        (b"[" * 1_000_000, "nested_too_deep"),
    ],
    ids=lambda value: str(value[-20:]),
)
def test_unreadable_bodies(gateway, body, code):
    for path in (CHAT, "/v1/score", "/v1/feedback"):
        assert error_of(gateway.http.post(path, content=body)) == (400, code)
    assert not gateway.stub.requests


def test_nesting_within_the_limit_is_served(gateway):
    body = with_extra(b"[" * 49 + b'"[[[[[[[["' + b"]" * 49)
    assert gateway.http.post(CHAT, content=body).status_code == 200


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"messages": None}, "messages"),
        ({"messages": []}, "messages"),
        ({"messages": ["Why?"]}, "messages.0"),
        ({"messages": asking(5)}, "messages.0.content"),
        ({"messages": asking(" ")}, "blank"),
        ({"messages": [{"role": "robot", "content": "Why?"}]}, "role"),
        ({"messages": [*WHY, {"role": "assistant", "content": "So."}]}, "ends with"),
        ({"n": 17}, "16"),
        ({"n": True}, "n:"),
        ({"stream": "yes"}, "stream"),
        ({"stream_options": []}, "stream_options"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"temperature": "hot"}, "temperature"),
        ({"tools": {}}, "tools"),
        ({"tools": [{"type": "function"}]}, "tools.0.function"),
        ({"functions": [{"name": "f"}]}, "as 'tools'"),
        ({"ptrue": {"threshold": 0}}, "ptrue.threshold"),
        ({"ptrue": {"context": [1]}}, "ptrue.context"),
        ({"ptrue": {"fields": "yes"}}, "ptrue.fields"),
    ],
)
def test_wrong_fields_are_named(gateway, fields, named):
    response = gateway.chat("Why?", **fields)
    assert error_of(response) == (400, "invalid_request")
    assert named in response.json()["error"]["message"]
    assert not gateway.stub.requests


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("score", {"answer": "A"}),
        ("score", {"question": "Q?"}),
        ("score", {"question": "Q?", "messages": WHY, "answer": "A"}),
        ("score", {"question": "Q?", "answer": "A", "contxt": "C"}),
        ("score", {"question": "Q?", "answer": "A", "support": True}),
        ("feedback", {"id": "x", "correct": "false"}),
        ("feedback", {"id": "x", "correct": True, "comment": "x" * 10_001}),
    ],
)
def test_wrong_scores_and_feedback(gateway, path, body):
    assert error_of(gateway.http.post(f"/v1/{path}", json=body)) == (400, "invalid_request")


def test_wrong_routes_hosts_and_origins(gateway):
    assert error_of(gateway.http.post("/chat/completions")) == (404, "not_found")
    assert error_of(response := gateway.http.get(CHAT)) == (405, "method_not_allowed")
    assert response.headers["allow"] == "POST"
    for path in ("/health", "/review", "/v1/models"):
        response = gateway.http.get(path, headers={"host": "other.example"})
        assert error_of(response) == (403, "foreign_host")
    response = gateway.chat("Why?", {"origin": "https://other.example"})
    assert error_of(response) == (403, "foreign_origin")
    assert not gateway.stub.requests


def test_a_large_body_is_refused_before_it_ends(gateway):
    endless = b"%x\r\n%s\r\n" % (2**16, b" " * 2**16) * (MAX_BODY // 2**16 + 1)
    for start in [f"content-length: {MAX_BODY + 1}"], ["transfer-encoding: chunked", endless]:
        with opened(gateway, *start) as connection:
            assert connection.recv(12) == b"HTTP/1.1 413"
    full = with_extra(b"1").ljust(MAX_BODY)
    assert gateway.http.post(CHAT, content=full).status_code == 200
    for body in (full + b" ", iter([full, b" "]), with_extra(b"[%s0]" % (b"0," * MAX_VALUES))):
        assert error_of(gateway.http.post(CHAT, content=body)) == (413, "body_too_large")


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        (Fault(400), (400, "bad_request")),
        (Fault(401), (502, "upstream_key_refused")),
        (Fault(404), (502, "upstream_failed")),
        (Fault(429), (429, "upstream_busy")),
        (Fault(500), (502, "upstream_failed")),
        (Fault(504), (504, "upstream_timeout")),
        (Fault(200, body=b"<html>SECRET"), (502, "upstream_failed")),
        (Fault(200, body={"choices": [], "text": "SECRET"}), (502, "upstream_failed")),
        (Fault(cut=True), (502, "upstream_failed")),
    ],
)
def test_upstream_failures_keep_an_http_status(gateway, fault, expected, stream):
    gateway.stub.override = lambda body: fault
    response = gateway.chat("Why?", stream=stream)
    assert error_of(response) == expected
    assert "SECRET" not in response.text
    assert response.status_code != 429 or response.headers["retry-after"] == "1"


def test_a_stalled_upstream_is_a_504(tmp_path):
    with serving(tmp_path, threshold=0.5, timeout=1) as gateway:
        sent, retries = gateway.stub.requests, Server.retries
        gateway.stub.override = lambda body: Fault(stall=True) if sent[retries:] else Fault(500)
        assert error_of(gateway.chat("Why?")) == (504, "upstream_timeout")


def test_a_full_queue_refuses_at_once_and_recovers(tmp_path):
    with (
        serving(tmp_path, {"max_queue": 2}, threshold=0.5) as gateway,
        ThreadPoolExecutor() as pool,
    ):
        gateway.stub.override = lambda body: Fault(stall=True)
        waiting = [pool.submit(gateway.chat, f"Why {i}?") for i in range(2)]
        wait_until(lambda: gateway.stub.open == 2)
        assert error_of(refused := gateway.chat("Why?")) == (429, "queue_full")
        assert refused.headers["retry-after"] == "1"
        assert gateway.metric("ptrue_queue") == 2
        gateway.stub.override = lambda body: None
        gateway.stub.release()
        assert [reply.result().status_code for reply in waiting] == [200, 200]
        assert gateway.chat("Why?").status_code == 200


@pytest.mark.parametrize("stalled", ["Why?", "True"], ids=["answer", "verdict"])
def test_leaving_cancels_the_upstream_request(gateway, stalled, caplog):
    stub, before = gateway.stub, gateway.stub.abandoned
    stub.override = lambda body: Fault(stall=True) if stalled in text_of(body) else None
    body = json.dumps({"messages": WHY, "stream": True}).encode()
    with opened(gateway, f"content-length: {len(body)}", body):
        wait_until(lambda: stub.open and stalled in text_of(stub.requests[-1]))
    wait_until(lambda: stub.abandoned == before + 1)
    assert gateway.metric("ptrue_queue") == 0
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


def test_nothing_is_acknowledged_if_the_ledger_fails(tmp_path):
    with serving(tmp_path, threshold=0.5) as gateway:
        id = gateway.chat("Why?").json()["id"]
        with closing(sqlite3.connect(tmp_path / "gateway.sqlite")) as db:
            db.executescript("ALTER TABLE exchanges RENAME TO lost")
        assert error_of(gateway.chat("Why?")) == (503, "ledger_failed")
        feedback = gateway.http.post("/v1/feedback", json={"id": id, "correct": True})
        assert error_of(feedback) == (503, "ledger_failed")


def test_a_bug_is_logged_and_not_shown(gateway, monkeypatch, caplog):
    with monkeypatch.context() as patch:
        patch.setattr("ptrue.server.delivery.completion", lambda *_, **__: {}["SECRET"])
        response = gateway.chat("Why?")
    assert error_of(response) == (500, "internal_error")
    assert "SECRET" in caplog.text and "SECRET" not in response.text


def test_two_hundred_clients_at_once_get_their_own_answers(gateway):
    def echo(body):
        text = text_of(body)
        return None if "True" in text else completion(text.splitlines()[-1].upper())

    async def ask():
        async with gateway.client(kind=openai.AsyncOpenAI) as client:
            create = client.chat.completions.create
            replies = asyncio.gather(*(create(model="m", messages=asking(q)) for q in questions))
            await asyncio.to_thread(wait_until, lambda: gateway.metric("ptrue_queue") == 200)
            held_back.set()
            return await replies

    questions = [f"say {i}" for i in range(200)]
    held_back = threading.Event()
    gateway.stub.override = lambda body: held_back.wait(PATIENCE) and echo(body)
    replies = asyncio.run(ask())
    assert [r.choices[0].message.content for r in replies] == [q.upper() for q in questions]
    assert len({reply.id for reply in replies}) == 200
