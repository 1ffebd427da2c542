"""Calibrating and asking a served model, with judges, keys and prices."""

import asyncio
import json
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from scripted import questions
from stub_server import Fault, StubServer, text_of

import ptrue
from ptrue.models.pool import ModelPool
from ptrue.models.protocol import Choose, Identity
from ptrue.signals.catalogue import SIGNALS

QUIET = {"risk": 0.3, "progress": False}


@pytest.fixture
def stub(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with StubServer() as stub:
        yield stub


def served(stub):
    return {"model": "bot", "base_url": stub.base_url}


def test_a_served_profile_holds_no_key_and_needs_no_address(stub, tmp_path):
    profile = ptrue.calibrate(questions(200), api_key="sk-secret", **served(stub), **QUIET)
    profile.save(tmp_path / "bot.ptrue")
    assert b"sk-secret" not in zipfile.ZipFile(tmp_path / "bot.ptrue").read("profile.json")
    assert "p_ik, answer_probe, as a server gives no hidden states" in str(ptrue.report(profile))
    stub.requests.clear()
    guard = ptrue.load(tmp_path / "bot.ptrue")
    assert stub.requests == []
    result = guard.ask("Question 1000?")
    assert (result.calibrated, result.certified) == (True, True)
    assert result.cost.calls == len(stub.requests)
    assert asyncio.run(guard.aask("Question 1000?")) == result

    with pytest.raises(ptrue.InputError, match="calibrated for bot, not other"):
        ptrue.load(profile, model="other")
    stub.served_as = "stub-2"
    changed = guard.ask("Question 1000?")
    assert (changed.calibrated, changed.certified) == (False, False)
    assert "now reports the model stub-2" in changed.reason


def test_a_local_profile_is_refused_for_a_server(script, stub):
    script()
    profile = ptrue.calibrate(questions(100), model="scripted", budget=0, **QUIET)
    with pytest.raises(ptrue.InputError, match="run another way"):
        ptrue.load(profile, base_url=stub.base_url)
    with pytest.raises(ptrue.InputError, match="Name the served model"):
        ptrue.load(base_url=stub.base_url)


def test_without_logprobs_it_uses_verbalised_and_agreement_and_says_so(stub):
    stub.logprobs = False
    guard = ptrue.load(threshold=0.1, **served(stub))
    stub.override = lambda body: "False | 0.8" if " | " in text_of(body) else "Lima"
    result = guard.ask("What is the capital of Peru?")
    assert result.signals == {"verbalised": pytest.approx(0.2), "agreement": 1.0}
    assert (result.confidence, result.calibrated) == (pytest.approx(0.6), False)
    assert "the server gives no log-probabilities" in result.reason

    stub.override = lambda body: "Hard to say." if " | " in text_of(body) else "Lima"
    unread = guard.ask("What is the capital of Peru?")
    assert (unread.confidence, unread.decision) == (None, "abstain")

    stub.override = lambda body: None
    profile = ptrue.calibrate(questions(200), **served(stub), **QUIET)
    assert ptrue.report(profile).to_dict()["signal_metrics"].keys() == {"verbalised", "agreement"}
    with pytest.raises(ptrue.InputError, match="p_true, as the server gives no log-prob"):
        ptrue.load(signals="p_true", **served(stub))


def test_a_local_judge_gives_the_verdicts_on_a_served_models_answers(script, stub):
    judge = script("judge", verdict=3.0)
    script("another")
    stub.logprobs = False
    options = {"judge": "judge", "judge_base_url": "local", "signals": "p_true"}
    profile = ptrue.calibrate(questions(200), **options, **served(stub), **QUIET)
    assert ptrue.report(profile).to_dict()["auroc"] > 0.9
    assert {type(request) for request in judge.served} == {Choose}
    stub.requests.clear()
    assert ptrue.load(profile).ask("Question 1000?").certified
    assert len(stub.requests) == 1
    with pytest.raises(ptrue.InputError, match="calibrated for judge, not another"):
        ptrue.load(profile, judge="another", judge_base_url="local")


def test_a_served_judge_that_fails_never_lets_an_answer_pass(script, stub):
    script()
    guard = ptrue.load(model="scripted", judge="bot", judge_base_url=stub.base_url, threshold=0)
    assert guard.ask("Question 1?").decision == "accept"
    stub.override = lambda body: Fault(400)
    for result in (guard.ask("Question 1?"), asyncio.run(guard.aask("Question 1?"))):
        assert (result.confidence, result.decision) == (None, "abstain")


def test_no_answer_is_an_error_for_one_question_and_a_gap_among_many(stub):
    guard = ptrue.load(threshold=0, **served(stub))
    stub.override = lambda body: Fault(400) if "Question 2?" in text_of(body) else None
    with pytest.raises(ptrue.PtrueError, match="There is no answer"):
        guard.ask("Question 2?")
    results = guard.ask_many([f"Question {n}?" for n in (1, 2, 3)])
    assert [result.decision for result in results] == ["accept", "abstain", "accept"]


def test_threads_do_not_wait_for_each_other_at_a_server(stub):
    guard = ptrue.load(**served(stub))
    stub.override = lambda body: Fault(stall=True)
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(guard.ask, [f"Question {n}?" for n in range(4)])
        try:
            stub.wait_until(lambda: stub.open == 4)
        finally:
            stub.override = lambda body: None
            stub.release()
        assert [result.answer for result in results] == list(map(stub.answer, range(4)))


def test_cost_is_the_servers_count_at_the_given_price(stub):
    guard = ptrue.load(prices={"bot": (2, 10)}, **served(stub))
    stub.requests.clear()
    cost = guard.ask("Question 1?").cost
    usage = [stub.reply(body)["usage"] for body in stub.requests]
    read, written = (sum(u[key] for u in usage) for key in ("prompt_tokens", "completion_tokens"))
    assert (cost.calls, cost.input_tokens, cost.output_tokens) == (2, read, written)
    assert cost.price == pytest.approx((2 * read + 10 * written) / 1e6)
    for prices, message in (({"bto": (1, 1)}, "not a served model"), ({"bot": (1, -1)}, "two am")):
        with pytest.raises(ptrue.InputError, match=message):
            ptrue.load(prices=prices, **served(stub))


def test_the_estimate_comes_before_any_request_and_covers_what_is_spent(stub, run):
    with open("q.json", "w") as file:  # noqa: PTH123
        json.dump(questions(120), file)
    command = ["calibrate", "q.json", "-o", "p.ptrue", "-m", "bot", "--base-url", stub.base_url]
    command += ["--price", "bot=2,10", "--risk", 0.3, "--json"]
    status, _, err = run(*command, "--max-cost", 0)
    assert (status, stub.requests) == (2, [])
    most = float(err.partition("This could cost ")[2].partition(",")[0])
    status, out, err = run(*command, "--max-cost", most + 0.001)
    assert status == 0
    assert err.index("Estimated cost") < err.index("Answering")
    assert most / 10 < json.loads(out)["spent"]["price"] < most


def test_the_estimate_counts_a_judges_grading(stub):
    def most(**options):
        with pytest.raises(ptrue.InputError, match="could cost") as refusal:
            limit = {"prices": {"bot": (100, 100)}, "max_cost": 0, "signals": "likelihood"}
            ptrue.calibrate(questions(100), **options, **limit, **served(stub), **QUIET)
        return float(str(refusal.value).split()[3].rstrip(","))

    assert most(grader="judge") > 2 * most()


def test_extra_fields_are_sent_kept_and_compared(stub):
    body = {"temperature": 0.7, "reasoning_effort": "none"}
    options = {"extra_body": body, "signals": "p_true"}
    profile = ptrue.calibrate(questions(200), **options, **served(stub), **QUIET)
    stub.requests.clear()
    assert ptrue.load(profile).ask("Question 1000?").certified
    assert stub.requests[0].items() >= body.items()
    other = ptrue.load(profile, extra_body={"temperature": 0.2}).ask("Question 1000?")
    assert "differs from the profile's in reasoning_effort, temperature" in other.reason
    with pytest.raises(ptrue.InputError, match="'stream'"):
        ptrue.load(profile, extra_body={"stream": True})


@pytest.fixture
def keys(monkeypatch):
    """A pool that opens nothing, and gives the key that each model would be sent."""
    monkeypatch.setattr("ptrue.models.pool.open_model", lambda name, api_key, **_: api_key)
    monkeypatch.setenv("OPENAI_API_KEY", "main")
    monkeypatch.setenv("OTHER_KEY", "other")
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    return ModelPool()


KNOWN = Identity("m", "", base_url="https://models.example/v1")


def test_a_key_goes_only_to_an_address_that_its_user_gave(keys):
    assert replace(keys, _opened={}, _keys={}).main("m", None, KNOWN) == ""
    assert keys.main("m", KNOWN.base_url, KNOWN) == "main"
    assert keys.other("judge", None, "UNSET_KEY") == "main"
    assert keys.other("large", "https://elsewhere.example/v1", None) == ""
    assert keys.other("larger", "https://third.example/v1", "OTHER_KEY") == "other"
    stored = replace(KNOWN, base_url="https://stored.example/v1")
    assert keys.other("m", None, "OTHER_KEY", stored, beside_main=False) == ""


def test_a_panel_is_kept_in_the_profile_and_asked_again(stub, tmp_path):
    options = {"panel": ["second", "third"], "signals": "panel"}
    ptrue.calibrate(questions(120), **options, **served(stub), **QUIET).save(tmp_path / "p.ptrue")
    guard = ptrue.load(tmp_path / "p.ptrue")
    stub.requests.clear()
    assert guard.ask("Question 1000?").calibrated
    assert sorted(body["model"] for body in stub.requests) == ["bot", "bot", "second", "third"]


def test_a_profile_with_a_users_signal_reports_without_it_but_does_not_load(
    stub, tmp_path, monkeypatch
):
    monkeypatch.setitem(SIGNALS, "custom_length", None)  # So that it is gone after the test.
    ptrue.add_signal("custom_length", lambda case: -len(case.answer))
    profile = ptrue.calibrate(questions(120), signals="custom_length", **served(stub), **QUIET)
    profile.save(tmp_path / "p.ptrue")
    assert ptrue.load(tmp_path / "p.ptrue").ask("Question 1000?").certified
    monkeypatch.delitem(SIGNALS, "custom_length")
    assert ptrue.report(tmp_path / "p.ptrue").to_dict()["auroc"] == 1
    with pytest.raises(ptrue.InputError, match="add_signal"):
        ptrue.load(tmp_path / "p.ptrue")


def test_a_profile_of_questions_scores_a_log_or_is_refused_before_any_call(stub):
    guard = ptrue.load(ptrue.calibrate(questions(200), **served(stub), **QUIET))
    stub.requests.clear()
    log = [row | {"answer": row["reference"]} for row in questions(3)]
    with pytest.raises(ptrue.InputError, match=r"cannot score logged.*--signals (\S+)\.") as error:
        guard.score_file(log, progress=False)
    assert not stub.requests
    signals = str(error.value).rpartition(" ")[2].removesuffix(".").split(",")
    guard = ptrue.load(ptrue.calibrate(questions(200), signals=signals, **served(stub), **QUIET))
    assert all(result.confidence is not None for result in guard.score_file(log, progress=False))
