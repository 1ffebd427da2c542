"""Policies, on a stub server whose model is right whenever its prompt holds the answer."""

import numpy as np
import pytest
from scripted import questions
from stub_server import Fault, StubServer, text_of

import ptrue
from ptrue.models.protocol import Generate, Inspect

SETTINGS = {"signals": "likelihood", "risk": 0.2, "progress": False}
NEW = [f"Question {n}?" for n in range(1000, 1300)]


@pytest.fixture
def small():
    with StubServer(accuracy=0.4) as stub:
        yield stub


@pytest.fixture
def large():
    with StubServer(accuracy=0.9) as stub:
        stub.served_as = "stub-large"
        yield stub


def served(stub):
    return {"model": "small", "base_url": stub.base_url}


def search(question):
    """Finds the answer to every other question."""
    number = int(question.split()[1].rstrip("?"))
    return [f"See item {number}"] if number % 2 else []


def coverage_and_risk(results):
    accepted = [result for result in results if result.decision == "accept"]
    wrong = [r.answer != f"item {r.question.split()[1][:-1]}" for r in accepted]
    return len(accepted) / len(results), np.mean(wrong)


def test_a_certified_ladder_accepts_more_within_the_same_risk(small, large, tmp_path):
    policy = [{"action": "escalate", "model": "large", "base_url": large.base_url}, "review"]
    alone = ptrue.calibrate(questions(400), **served(small), **SETTINGS)
    profile = ptrue.calibrate(questions(400), policy=policy, **served(small), **SETTINGS)
    profile.save(tmp_path / "ladder.ptrue")
    large.requests.clear()
    results = ptrue.load(tmp_path / "ladder.ptrue").ask_many(NEW)

    coverage, risk = coverage_and_risk(results)
    assert coverage > coverage_and_risk(ptrue.load(alone).ask_many(NEW))[0] + 0.3
    assert risk <= 0.2 + 0.05  # Two standard errors, on these 300 questions.
    assert all(result.certified and result.calibrated for result in results)
    assert {result.decision for result in results} <= {"accept", "review"}
    escalated = [result for result in results if len(result.trail) == 2]
    assert 0 < len(escalated) == len(large.requests) < len(results)
    assert all(result.trail[0].confidence < profile.threshold for result in escalated)
    assert [step.model for step in escalated[0].trail] == ["small", "large"]
    assert all(result.cost.calls == len(result.trail) for result in results)

    figures = ptrue.report(profile).to_dict()
    first, second = figures["steps"]
    assert (first["reached"], second["reached"]) == (200, 200 - first["accepted"])
    assert (first["accepted"] + second["accepted"]) / 200 == figures["coverage"]


def test_calibration_allows_for_picking_the_best_of_several(small):
    """Here a sample's likelihood is noise, so the best one is no likelier to be right."""

    def sample(body):
        if body.get("temperature"):
            reply = small.reply(body, f"guess{body['seed']}")
            draw = np.random.default_rng(
                [body["seed"], len(text_of(body)), *text_of(body)[-6:].encode()]
            )
            for token in reply["choices"][0]["logprobs"]["content"]:
                token["logprob"] = -draw.exponential(1.0)
            return reply

    small.override = sample
    policy = [{"action": "resample", "samples": 6}]
    alone = ptrue.calibrate(questions(400), **served(small), **SETTINGS)
    naive = ptrue.load(alone, policy=policy).ask_many(NEW[:100])
    assert coverage_and_risk(naive)[1] > 0.35
    assert not any(result.certified for result in naive)
    assert all("policy" in result.reason for result in naive)

    whole = ptrue.calibrate(questions(400), policy=policy, **served(small), **SETTINGS)
    coverage, risk = coverage_and_risk(ptrue.load(whole).ask_many(NEW[:100]))
    assert coverage > 0.1
    assert risk < 0.3


def test_a_search_function_is_never_stored_and_must_be_given_again(small, tmp_path):
    policy = [{"action": "retrieve", "search": search}]
    profile = ptrue.calibrate(questions(300), policy=policy, **served(small), **SETTINGS)
    with pytest.raises(ptrue.InputError, match="the function search"):
        ptrue.load(profile)
    results = ptrue.load(profile, policy=policy).ask_many(NEW[:60])
    assert all(result.certified for result in results)
    helped = [r for r in results if r.trail[0].answer == "something" and r.answer != "something"]
    assert helped
    assert "the search found nothing" in {result.trail[-1].reason for result in results}


def test_a_profile_opens_its_documents_only_while_they_are_unchanged(small, tmp_path):
    (folder := tmp_path / "docs").mkdir()
    for number in range(310):
        (folder / f"{number}.txt").write_text(f"item {number}")
    policy = [{"action": "retrieve", "documents": folder, "passages": 1}]
    profile = ptrue.calibrate(questions(300), policy=policy, **served(small), **SETTINGS)
    asked = [f"Question {n}?" for n in range(300, 310)]
    assert all(result.certified for result in ptrue.load(profile).ask_many(asked))

    (folder / "new.txt").write_text("More.")
    with pytest.raises(ptrue.InputError, match="have changed since"):
        ptrue.load(profile)
    assert not any(r.certified for r in ptrue.load(profile, policy=policy).ask_many(asked))


def test_a_failed_step_is_passed_over_and_noted(small, large):
    def broken(question):
        raise OSError("the index is offline")

    escalate = {"action": "escalate", "model": "large", "base_url": large.base_url}
    policy = [{"action": "retrieve", "search": broken}, escalate]
    guard = ptrue.load(policy=policy, threshold=1.0, **served(small))
    large.override = lambda body: Fault(400)
    result = guard.ask("Question 1?")
    assert (result.decision, result.answer) == ("abstain", small.answer(1))
    assert [step.confidence is None for step in result.trail] == [False, True, True]
    assert "the index is offline" in result.trail[1].reason


def test_later_steps_keep_the_retrieved_passages(small, large):
    escalate = {"action": "escalate", "model": "large", "base_url": large.base_url}
    policy = [{"action": "retrieve", "search": search}, escalate, "resample"]
    guard = ptrue.load(policy=policy, threshold=1.0, **served(small))
    large.requests.clear()
    guard.ask("Question 7?", context="Be brief.")
    assert sum(body["temperature"] == 1 for body in large.requests) == 4
    assert all("Be brief.\n\nSee item 7" in text_of(body) for body in large.requests)


def test_a_given_answer_is_never_replaced(small):
    profile = ptrue.calibrate(questions(200), policy=["resample"], **served(small), **SETTINGS)
    guard = ptrue.load(profile, signals="p_true", threshold=1.0, policy=["resample"])
    result = guard.score("Question 1?", "mine")
    assert (result.answer, len(result.trail)) == ("mine", 1)
    logged = [row | {"answer": f"item {i // 2 * 2}"} for i, row in enumerate(questions(200))]
    with pytest.raises(ptrue.InputError, match="never replaced"):
        ptrue.calibrate(logged, policy=["resample"], **served(small), **SETTINGS)


def test_p_ik_routes_before_any_answer_is_paid_for(script, tmp_path):
    small, large = script("small", accuracy=0.4), script("large", accuracy=0.9)
    policy = [{"action": "accept", "min_p_ik": 0.3}, {"action": "escalate", "model": "large"}]
    settings = {"model": "small", "risk": 0.2, "budget": 0, "progress": False}
    ptrue.calibrate(questions(500), policy=policy, **settings).save(tmp_path / "routed.ptrue")
    guard = ptrue.load(tmp_path / "routed.ptrue")
    small.served.clear()
    results = guard.ask_many(NEW)
    answered = [request for request in small.served if isinstance(request, Generate)]
    assert sum(isinstance(request, Inspect) for request in small.served) == len(NEW)
    skipped = [result for result in results if result.trail[0].confidence is None]
    assert 50 < len(skipped) == len(NEW) - len(answered)
    assert all(guard.p_ik(result.question) < 0.3 for result in skipped)
    assert all(result.certified and result.trail[1].model == "large" for result in skipped)
    assert coverage_and_risk(results)[1] <= 0.2

    large.identity = type(large.identity)("large", "other weights")
    with pytest.raises(ptrue.InputError, match="large, whose files have changed"):
        ptrue.load(tmp_path / "routed.ptrue")


class ByNumber:
    """Embeds what decides whether `search` finds the answer."""

    def embed(self, texts):
        odd = [int(text.split()[1].rstrip("?")) % 2 for text in texts]
        return np.array([[one, 1 - one] for one in odd], np.float32)


def test_the_expected_gain_routes_before_any_answer_is_paid_for(small, tmp_path, monkeypatch):
    monkeypatch.setattr("ptrue.profiles.assembly.open_embedder", lambda *_, **__: ByNumber())
    policy = [{"action": "accept", "skip_from_gain": 0.3}, {"action": "retrieve", "search": search}]
    searched = []

    def noted(question):
        searched.append(question)
        return search(question) or ["Nothing of use"]

    everywhere = [policy[0], policy[1] | {"search": noted}]
    profile = ptrue.calibrate(questions(400), policy=everywhere, **served(small), **SETTINGS)
    assert len(searched) == len(set(searched))
    profile.save(tmp_path / "gain.ptrue")
    small.requests.clear()
    results = ptrue.load(tmp_path / "gain.ptrue", policy=everywhere).ask_many(NEW)

    skipped = [result for result in results if result.trail[0].confidence is None]
    assert [result.question for result in skipped] == NEW[1::2]
    assert "expected gain is 0." in skipped[0].trail[0].reason
    assert len(small.requests) == sum(len(result.trail) for result in results) - len(skipped)
    assert all(result.certified for result in results)
    assert coverage_and_risk(results)[1] <= 0.2

    guard = ptrue.load(tmp_path / "gain.ptrue", policy=everywhere)
    assert guard.ask(NEW[1], explain=True).confidence == results[1].confidence

    with pytest.raises(ptrue.InputError, match="skip_from_gain needs the expected gain"):
        ptrue.load(policy=policy, threshold=0.5, **served(small))
    other = [policy[0], {"action": "escalate", "model": "large"}]
    with pytest.raises(ptrue.InputError, match="one pair of steps"):
        ptrue.load(tmp_path / "gain.ptrue", policy=other)


def test_a_policy_needs_a_threshold_and_routing_a_probe(small):
    with pytest.raises(ptrue.InputError, match="--threshold"):
        ptrue.load(policy=["resample"], **served(small))
    routed = [{"action": "accept", "min_p_ik": 0.3}]
    with pytest.raises(ptrue.InputError, match="min_p_ik needs"):
        ptrue.load(policy=routed, threshold=0.5, **served(small))
    with pytest.raises(ptrue.InputError, match="min_p_ik needs"):
        ptrue.calibrate(questions(100), policy=routed, **served(small), **SETTINGS)
