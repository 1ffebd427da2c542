"""Trained heads in guards, calibrations and profiles."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from heads import files, knowing
from scipy.special import expit
from scripted import noise, questions
from stub_server import StubServer

import ptrue
from ptrue.calibration.select import _starting_from_a_head
from ptrue.metrics import auroc
from ptrue.models.protocol import Generate
from ptrue.research.training.heads import train_head
from ptrue.signals.catalogue import SIGNALS
from ptrue.signals.tokens import SIGNALS as TOKENS
from ptrue.stats.features import Features

STORED = Path(__file__).parents[1] / "stored/heads-v1"
IK, TRUE = STORED / "ik", STORED / "true"
NEW = [f"Question {n}?" for n in range(500, 504)]
FRESH = questions(200, start=2000)
QUIET = {"risk": 0.3, "progress": False}


@pytest.fixture
def model(script):
    return knowing(script())


def test_stored_heads_and_their_profile_give_the_same_answers(model):
    guard = ptrue.load(head=[IK, TRUE])
    results = guard.ask_many(NEW)
    assert [guard.p_ik(question) for question in NEW] == pytest.approx(
        [0.132236, 0.063176, 0.842164, 0.70234], abs=1e-6
    )
    assert [result.confidence for result in results] == pytest.approx(
        [0.033263, 0.006188, 0.993805, 0.935859], abs=1e-6
    )
    results = ptrue.load(STORED / "profile.ptrue").ask_many(NEW)
    assert [result.confidence for result in results] == pytest.approx(
        [0.0551, 0.013051, 0.982739, 0.906483], abs=1e-6
    )
    assert all(result.caveats == ["unfamiliar"] for result in results)  # To this old profile.


def test_with_no_profile_a_head_is_the_confidence_and_costs_no_call(model):
    result = ptrue.load(head=[IK, TRUE]).ask(NEW[0])
    assert (result.confidence, result.calibrated) == (result.signals["true_head"], False)
    assert len(model.served) == 1
    alone = ptrue.load(head=IK)
    assert alone.ask(NEW[0]).confidence == alone.p_ik(NEW[0]) == result.signals["ik_head"]


def test_a_profile_carries_its_heads_and_routes_by_them(model, script, tmp_path):
    script("large", accuracy=0.9)
    shutil.copytree(STORED, tmp_path / "heads")
    policy = [{"action": "accept", "min_p_ik": 0.3}, {"action": "escalate", "model": "large"}]
    heads = [tmp_path / "heads/ik", tmp_path / "heads/true"]
    profile = ptrue.calibrate(FRESH, head=heads, policy=policy, budget=0, **QUIET)
    assert {"ik_head", "true_head"} <= set(ptrue.report(profile).to_dict()["signal_metrics"])
    profile.save(tmp_path / "p.ptrue")
    shutil.rmtree(tmp_path / "heads")
    guard, asked = ptrue.load(tmp_path / "p.ptrue"), [f"Question {n}?" for n in range(500, 540)]
    model.served.clear()
    results = guard.ask_many(asked)
    skipped = [result.question for result in results if result.trail[0].confidence is None]
    assert 5 < len(skipped) == 40 - sum(isinstance(one, Generate) for one in model.served)
    assert skipped == [one for one in asked if ptrue.load(head=IK).p_ik(one) < 0.3]
    assert all(result.certified for result in results)


def test_escalating_to_a_profile_uses_its_heads(model, script):
    script("small", accuracy=0.0)
    policy = [{"action": "escalate", "profile": str(STORED / "profile.ptrue")}]
    result = ptrue.load(model="small", policy=policy, threshold=1.0).ask(NEW[0])
    assert result.trail[1].confidence == ptrue.load(STORED / "profile.ptrue").ask(NEW[0]).confidence


def test_another_head_cannot_stand_in_for_a_profiles_own(model, tmp_path):
    quiet = {"model": "scripted", "samples": 0, "progress": False}
    train_head("true", output=tmp_path / "other", **files(tmp_path, 60, 10), **quiet)
    with pytest.raises(ptrue.InputError, match="calibrated with another true_head"):
        ptrue.load(STORED / "profile.ptrue", head=tmp_path / "other")
    with pytest.raises(ptrue.InputError, match="would both be true_head"):
        ptrue.load(head=[TRUE, tmp_path / "other"])
    assert ptrue.load(STORED / "profile.ptrue", head=TRUE).ask(NEW[0]).calibrated


def test_a_head_is_refused_another_model_and_its_own_questions(model, script):
    other = script("other")
    with pytest.raises(ptrue.InputError, match="trained for scripted, and would mean nothing"):
        ptrue.load(head=IK, model="other")
    with pytest.raises(ptrue.InputError, match="trained for scripted"):
        ptrue.calibrate(FRESH, head=IK, model="other", **QUIET)
    seen = {"question": "question 3", "reference": "item 3"}
    with pytest.raises(ptrue.InputError, match="trained on 1 of these 201 questions"):
        ptrue.calibrate([*FRESH, seen], head=IK, **QUIET)
    with pytest.raises(ptrue.InputError, match="no such head is given"):
        ptrue.load(head=IK, signals="true_head")
    assert model.served == other.served == []


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("head.json", b'"version": 1', b'"version": 2', "newer ptrue"),
        ("head.json", b'"frozen"', b'"lora"', "damaged.*does not go with"),
        ("head.json", b"{", b"", "damaged"),
        ("head.safetensors", b"readout", b"readoff", "damaged"),
    ],
)
def test_a_damaged_or_newer_head_is_refused(model, tmp_path, file, old, new, message):
    folder = shutil.copytree(IK, tmp_path / "head")
    (folder / file).write_bytes((folder / file).read_bytes().replace(old, new))
    with pytest.raises(ptrue.InputError, match=message):
        ptrue.load(head=folder)
    with pytest.raises(ptrue.InputError, match="no head at"):
        ptrue.load(head=tmp_path)


def test_a_profile_with_heads_has_version_3_and_needs_them(model, tmp_path):
    with zipfile.ZipFile(STORED / "profile.ptrue") as file:
        document, arrays = json.loads(file.read("profile.json")), file.read("probes.safetensors")
    assert document["version"] == 3
    with zipfile.ZipFile(tmp_path / "p.ptrue", "w") as file:
        file.writestr("profile.json", json.dumps(document | {"heads": []}))
        file.writestr("probes.safetensors", arrays)
    with pytest.raises(ptrue.InputError, match="_head is absent"):
        ptrue.load(tmp_path / "p.ptrue")


def test_p_ik_is_traced_along_the_question(model, run):
    question, guard = "Question 502? \x1b[2J Now", ptrue.load(head=IK)
    trace = guard.p_ik_tokens(question)
    assert [token for token, _ in trace] == ["Question", " 502", "?", " \x1b", "[", "2J", " Now"]
    assert trace[2][1] == guard.p_ik("Question 502?") != trace[1][1]
    status, out, _ = run("ask", question, "--head", IK, "--tokens", "--json")
    assert (status, [tuple(one.values()) for one in json.loads(out)["p_ik_tokens"]]) == (0, trace)
    status, out, _ = run("ask", question, "--head", IK, "--tokens")
    assert out.splitlines()[-1].split() == [f"{100 * p_ik:.0f}" for _, p_ik in trace]
    assert "\x1b" not in out
    with pytest.raises(ptrue.InputError, match="at most 1,000"):
        guard.p_ik_tokens("why " * 1001)


@pytest.fixture
def shipped(monkeypatch, model, tmp_path):
    """The scripted model's profile stands in for the default one."""
    ptrue.calibrate(FRESH, head=TRUE, budget=0, **QUIET).save(path := tmp_path / "shipped.ptrue")
    monkeypatch.setattr("ptrue.profiles.heads.DEFAULT", path)


def signals_tried(profile):
    return set(ptrue.report(profile).to_dict()["signal_metrics"])


def test_a_calibration_starts_from_the_shipped_head_unless_that_saw_its_rows(shipped, script):
    options = {"model": "scripted", "budget": 0, **QUIET}
    assert "true_head" in ptrue.calibrate(questions(200, start=3000), **options).signals
    assert "true_head" not in signals_tried(ptrue.calibrate(questions(200), **options))
    script("other")
    assert "true_head" not in signals_tried(ptrue.calibrate(FRESH, **options | {"model": "other"}))


@pytest.mark.parametrize("given", [None, TRUE])
def test_a_second_model_judges_a_hosted_model_s_logged_answers(shipped, given, tmp_path):
    def logged(rows):
        right = [noise("hosted", row["question"]).random() < 0.7 for row in rows]
        return [
            {"question": row["question"], "answer": row["reference"] if x else "no", "correct": x}
            for row, x in zip(rows, right, strict=True)
        ]

    names = ["judge_agreement", "judge_confidence", "judge_head"]
    with StubServer() as stub:
        hosted = {"model": "hosted", "base_url": stub.base_url}
        local = {"judge": "scripted", "judge_base_url": "local", "head": given}
        profile = ptrue.calibrate(logged(FRESH), **hosted, **local, **QUIET)
        assert signals_tried(profile) >= set(names)
        ptrue.calibrate(logged(FRESH), signals=names, **hosted, **local, **QUIET).save(
            tmp_path / "p.ptrue"
        )
        new = logged(questions(100, start=4000))
        results = ptrue.load(tmp_path / "p.ptrue").score_file(new, progress=False)
    assert all(result.certified for result in results)
    labels = [row["correct"] for row in new]
    assert ptrue.metrics.auroc([result.confidence for result in results], labels) > 0.85


def test_a_sentence_agrees_with_the_judge_by_the_words_that_the_question_lacks(model):
    known = next(n for n in range(50) if model.answer(n) != "something")
    guard = ptrue.load(model="scripted", signals="judge_agreement")
    scores = [
        guard.score(f"Question {known}?", answer).confidence
        for answer in (f"I would say that it is item {known}.", f"Question {known} is hard.")
    ]
    assert scores == [1, 0]


def test_a_few_rows_do_not_spoil_a_trained_head():
    """The others are what the head was made of, with noise, and none adds anything."""
    gaps = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        head = rng.normal(0, 2, 2100)
        correct = (rng.random(2100) < expit(head)).astype(float)
        columns = {"true_head": head} | {s.name: head + rng.normal(0, 1.5, 2100) for s in TOKENS}
        few = Features(correct[:100], np.arange(100), np.arange(100) % 10, np.ones(100))
        few.columns.update({name: column[:100] for name, column in columns.items()})
        few.penalties.update(_starting_from_a_head(few, [SIGNALS[name] for name in columns]))
        weights = few.fit_stage(list(columns), rng)[0].weights
        combined = sum(weights[name] * column for name, column in columns.items())
        gaps.append(np.subtract(*(auroc(x[100:], correct[100:]) for x in (combined, head))))
    assert np.mean(gaps) > -0.002 and min(gaps) > -0.008
