"""When text is released, in each mode, and what a failure does to a stream."""

import asyncio
import random
import sqlite3
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import aiohttp
import anthropic
import openai
import pytest
from gateway import PATIENCE, in_thread, wait_until
from provider import ALL, Provider, Turn, text_in
from scripted import shared_words
from shop import (
    CHAT,
    INVENTED,
    MESSAGES,
    MODES,
    POLICY,
    REQUEST,
    RESPONSES,
    RETURNS,
    SHIPPING,
    ask,
    body_for,
    events_in,
    read,
    shop,
)

import ptrue
from benchmarks.traffic import simulated_observer
from ptrue.errors import PtrueError
from ptrue.server import limits
from ptrue.server.app import create_app
from ptrue.server.settings import ABSTAIN_MESSAGE

MIXED = f"{SHIPPING} {INVENTED} {RETURNS}"
ON_FAIL = {
    "drop": POLICY,
    "hedge": f"{SHIPPING} {INVENTED} [unsure] {RETURNS}",
    "stop": f"{SHIPPING}\n\n{ABSTAIN_MESSAGE}",
}


def early_and_late(gateway, route, text, enough):
    """What has come while the upstream's last word waits, and the events after it."""
    gateway.stub.says(text, pause=(pause := threading.Event()))
    with gateway.http.stream("POST", f"/v1{route}", json=body_for(route, stream=True)) as response:
        events, early = events_in(response.iter_lines()), ""
        while len(early) < len(enough):
            early += text_in(next(events))
        pause.set()
        return early, list(events)


@pytest.mark.parametrize("routes", [ALL, [CHAT]])
def test_flag_streams_at_once_and_says_what_it_would_do(tmp_path, routes):
    with shop(tmp_path, routes, mode="flag") as gateway:
        for route in ALL:
            all_but_one = MIXED.removesuffix(" delivery.")
            early, late = early_and_late(gateway, route, MIXED, all_but_one)
            assert (early, "".join(map(text_in, late))) == (all_but_one, " delivery.")
            (verdict,) = [v for one in late if (v := one.get("response", one).get("ptrue"))]
            assert (verdict["decision"], verdict["held"]) == ("abstain", False)
            assert [span["text"] for span in verdict["spans"] if span["unsupported"]] == [INVENTED]


def test_flag_streams_a_generating_profiles_answer(tmp_path):
    with Provider() as provider:
        provider.says("True | 0.9")
        guard = ptrue.load(model="m", base_url=provider.base_url, threshold=1)
        with in_thread(guard, tmp_path / "db", mode="flag") as gateway:
            gateway.stub = provider
            for route in ALL:
                early, late = early_and_late(gateway, route, "True | 0.9", "True |")
                assert early + "".join(map(text_in, late)) == "True | 0.9" != early
                assert '"decision": "abstain"' in str(late).replace("'", '"')


@pytest.mark.parametrize("routes", [ALL, [CHAT]])
@pytest.mark.parametrize("on_fail", ON_FAIL)
def test_checked_releases_each_sentence_that_passes(tmp_path, on_fail, routes):
    with shop(tmp_path, routes, mode="checked", on_fail=on_fail, audit_rate=1) as gateway:
        for route in ALL:
            early, late = early_and_late(gateway, route, MIXED, SHIPPING)
            assert early + "".join(map(text_in, late)) == ON_FAIL[on_fail]
            assert on_fail == "hedge" or "Glasgow" not in str(late)
            gateway.stub.says(MIXED)
            text, verdict, _ = read(ask(gateway, route))
            assert (text, verdict["failed_sentences"]) == (ON_FAIL[on_fail], 1)
            assert verdict["decision"] == ("abstain" if on_fail == "hedge" else "accept")
            assert all(text[s["start"] : s["end"]] == s["text"] for s in verdict["spans"])
        reviewed = gateway.review("next").json()["item"]["answer"]
        assert reviewed == ON_FAIL[on_fail].removesuffix(f"\n\n{ABSTAIN_MESSAGE}")


@pytest.mark.parametrize("texts", [(INVENTED, POLICY), (RETURNS, INVENTED, POLICY)])
def test_choices_open_in_order_whichever_passes_first(tmp_path, texts):
    with shop(tmp_path, mode="checked") as gateway:
        pause = threading.Event()
        gateway.stub.says(texts[0], others=texts[1:], thinking="Let me see.", pause=pause)
        with gateway.client().chat.completions.stream(**body_for(CHAT, n=len(texts))) as stream:
            early = next(event for event in stream if event.type == "content.delta" and event.delta)
            pause.set()
            messages = [choice.message for choice in stream.get_final_completion().choices]
        assert early.delta == SHIPPING
        assert [(one.content, getattr(one, "reasoning_content", None)) for one in messages] == [
            (ABSTAIN_MESSAGE, None) if text == INVENTED else (text, "Let me see.") for text in texts
        ]


def test_stop_hangs_up_on_the_upstream(tmp_path):
    with shop(tmp_path, mode="checked", on_fail="stop") as gateway:
        gateway.stub.says(MIXED, pause=threading.Event())
        for route in ALL:
            assert read(ask(gateway, route, stream=True))[0] == ON_FAIL["stop"]
        wait_until(lambda: not gateway.stub.open)


def test_checked_keeps_thinking_and_calls_whole(tmp_path):
    with shop(tmp_path, mode="checked") as gateway:
        client = anthropic.Anthropic(base_url=gateway.url, api_key="unused")
        for order, kinds in ("AB1042", ["tool_use"]), ("Glasgow", ["text"]):
            gateway.stub.says(MIXED, [("refund_order", {"order": order})], thinking="Let me see.")
            with client.messages.stream(**body_for(MESSAGES, REQUEST, tools=True)) as stream:
                events = [event.to_json() for event in stream]
                thought, text, last = (reply := stream.get_final_message()).content
            assert (thought.signature, text.text, [last.type]) == ("signed", POLICY, kinds)
            assert reply.stop_reason == ("tool_use" if order == "AB1042" else "end_turn")
            assert "Glasgow" not in "".join(events)


@pytest.mark.parametrize(
    ("options", "guard", "message"),
    [
        ({"mode": "checked"}, {}, "needs an observer"),
        ({"mode": "flag"}, {"policy": ["resample"], "threshold": 0.5}, "would replace"),
        ({"mode": "watch"}, {}, "hold, flag or checked"),
        ({"score_share": 0.5}, {}, "--mode flag"),
        ({"on_fail": "hedge"}, {}, "--mode checked"),
    ],
)
def test_a_mode_that_cannot_work_is_refused(tmp_path, script, options, guard, message):
    script()
    with pytest.raises(ptrue.InputError, match=message):
        create_app(ptrue.load(model="scripted", **guard), db=tmp_path / "db", **options)


def test_flag_scores_a_random_share_and_refuses_nothing(tmp_path):
    random.seed(0)
    with shop(tmp_path, mode="flag", score_share=0.25, audit_rate=1) as gateway:
        verdicts = [read(ask(gateway, CHAT))[1] for _ in range(80)]
        counts = Counter((one["decision"], one["confidence"] is None) for one in verdicts)
        assert counts.keys() == {("accept", False), ("unscored", True)}
        assert 8 < counts["accept", False] == gateway.metric("ptrue_review_backlog") < 36
        assert gateway.http.get("/health").json()["alarms"] == []
    with shop(tmp_path, mode="flag") as gateway:
        text, verdict, _ = read(ask(gateway, CHAT, functions=[{"name": "old"}]))
        assert (text, verdict["decision"], "functions" in verdict["reason"]) == (
            POLICY,
            "unscored",
            True,
        )


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("trouble", ["failed", "overloaded", "took over"])
def test_without_the_observer_flag_says_unscored_and_the_others_withhold(
    tmp_path, monkeypatch, mode, trouble
):
    def entails(*pair):
        if trouble == "failed":
            raise MemoryError
        return stuck.wait(PATIENCE) and shared_words(*pair)

    stuck = threading.Event()
    monkeypatch.setattr(limits, "SCORING_AT_ONCE", int(trouble != "overloaded"))
    for name in ("FLAG_PATIENCE", "HOLD_PATIENCE", *["SCORING_SECONDS"] * (trouble != "failed")):
        monkeypatch.setattr(limits, name, 0.05)
    with simulated_observer(entails), shop(tmp_path, mode=mode) as gateway:
        replies = [read(ask(gateway, route, stream=True)) for route in ALL]
        stuck.set()
    for text, verdict, _ in replies:
        expected = (POLICY, "unscored") if mode == "flag" else (ABSTAIN_MESSAGE, "abstain")
        assert (text, verdict["decision"], verdict["confidence"]) == (*expected, None)
        assert trouble in verdict["reason"]


@pytest.mark.parametrize("mode", MODES)
def test_a_cut_stream_raises_in_the_clients_library(tmp_path, mode):
    with shop(tmp_path, mode=mode) as gateway:
        client = gateway.client()
        claude = anthropic.Anthropic(base_url=gateway.url, api_key="unused", max_retries=0)
        creators = client.chat.completions.create, client.responses.create, claude.messages.create
        for fault in ("cut", "quiet", "error", "junk"):
            for route, create in zip(ALL, creators, strict=True):
                gateway.stub.says(POLICY, fault=fault, pause=(pause := threading.Event()))
                if mode == "hold":
                    pause.set()
                with pytest.raises((openai.APIError, anthropic.APIError), match="model's") as error:
                    stream = create(**body_for(route), stream=True)
                    pause.set()
                    list(stream)
                assert "SECRET" not in str(error.value)
        assert len(gateway.stub.requests) == 12


def test_a_client_that_leaves_a_stream_frees_the_upstream(tmp_path):
    with shop(tmp_path, mode="checked") as gateway:
        gateway.stub.says(POLICY, pause=threading.Event())
        with gateway.http.stream("POST", "/v1/responses", json=body_for(RESPONSES, stream=True)):
            assert gateway.stub.open == 1
        wait_until(lambda: not gateway.stub.open and not gateway.metric("ptrue_queue"))


@pytest.mark.parametrize("mode", MODES)
def test_two_hundred_streams_with_faults_lose_nothing(tmp_path, monkeypatch, mode):
    """Each ends in its own whole answer, which is in the ledger, or else in an error."""
    monkeypatch.setattr(limits, "FLAG_PATIENCE", PATIENCE)
    monkeypatch.setattr("ptrue.models.remote.transport.FIRST_WAIT", 0.001)
    faults, together, tried = (
        [None] * 5 + ["cut", "quiet", "error", "junk", 500],
        threading.Event(),
        set(),
    )

    def answer(number):
        return f"Parcel {number} is in Leeds. It weighs {number + 7} grams."

    def script(body):
        fault = faults[(number := int(body["model"])) % 10]
        if fault == 500 and number not in tried:  # Nothing was sent yet, so it is tried again.
            tried.add(number)
            return Turn(status=500)
        return Turn(answer(number), fault=None if fault == 500 else fault, pause=together)

    async def one(session, number):
        route = ALL[number % 3]
        body = body_for(route, "Where is it?", answer(number), stream=True, model=str(number))
        async with session.post(gateway.base_url + route, json=body) as response:
            text = await response.text()
            return list(events_in(text.splitlines())) if response.ok else [await response.json()]

    async def run():
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
            replies = asyncio.gather(*(one(session, number) for number in range(200)))
            await asyncio.to_thread(wait_until, lambda: gateway.stub.open == 200)
            together.set()
            return await replies

    with shop(tmp_path, mode=mode) as gateway:
        gateway.stub.script, acknowledged = script, set()
        for number, events in enumerate(asyncio.run(run())):
            text = "".join(map(text_in, events))
            ids = {v["id"] for one in events if (v := one.get("response", one).get("ptrue"))}
            if faults[number % 10] in (None, 500):
                assert (text, len(ids), "error" in events[-1]) == (answer(number), 1, False)
            else:
                assert answer(number).startswith(text) and events[-1]["error"] and not ids
            acknowledged |= ids
        wait_until(lambda: not gateway.stub.open and not gateway.metric("ptrue_queue"))
    with closing(sqlite3.connect(tmp_path / "gateway.sqlite")) as db:
        assert {id for (id,) in db.execute("SELECT id FROM exchanges")} == acknowledged
    assert len(acknowledged) == 120


def test_a_gateway_that_cannot_record_is_not_ready_and_pays_for_nothing(tmp_path, monkeypatch):
    def full(_):
        raise PtrueError("The disk is full.")

    with shop(tmp_path) as gateway:
        assert gateway.http.get("/health/ready").is_success
        with monkeypatch.context() as patch:
            patch.setattr("ptrue.server.ledger.ledger.Ledger.check", full)
            statuses = [
                gateway.http.get(f"/health/{kind}").status_code for kind in ("ready", "live")
            ]
            assert statuses == [503, 200]
            assert (ask(gateway, CHAT).status_code, gateway.stub.requests) == (503, [])
        assert ask(gateway, CHAT).is_success and gateway.http.get("/health/ready").is_success


def test_a_long_check_of_one_request_holds_up_no_other(tmp_path, monkeypatch):
    entered, leave = threading.Event(), threading.Event()

    def slow(*_):
        entered.set()
        assert leave.wait(PATIENCE)

    with shop(tmp_path) as gateway, ThreadPoolExecutor() as pool:
        for place in ("server.asking.read_tools", "observer.tool_use.schema_fault"):
            with monkeypatch.context() as patch:
                patch.setattr(f"ptrue.{place}", slow)
                costly = pool.submit(ask, gateway, CHAT, REQUEST, tools=True)
                assert entered.wait(PATIENCE) and read(ask(gateway, CHAT))[0] == POLICY
                leave.set()
                assert costly.result().is_success
            entered.clear()
            leave.clear()
