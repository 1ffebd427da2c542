"""The shipped profiles on the networks that they were trained on."""

import json
import os
import runpy
from pathlib import Path

import pytest
from manual import ROOT
from observer.test_turns import REFUND, REQUEST, call

import ptrue
from benchmarks.grounding_sets import read, reporting, sample
from ptrue import metrics

pytestmark = pytest.mark.real
needs_data = pytest.mark.skipif("PTRUE_DATA_DIR" not in os.environ, reason="needs the data sets")


def test_the_demo_opens_with_an_invented_sentence_marked(capfd, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(ROOT / "examples/demo.py")["check_a_log"]()
    marked = [line for line in capfd.readouterr().out.splitlines() if "[[" in line]
    assert sorted(("courier" in line, "five-year" in line) for line in marked) == [
        (False, True),
        (True, False),
    ]
    rows = map(json.loads, Path("demo.scored.jsonl").read_text().splitlines())
    assert [row["decision"] for row in rows] == ["accept", "abstain", "abstain", "accept"]


def test_a_contradiction_in_the_sources_own_words_is_caught():
    guard, source = ptrue.load("grounded"), "Ana paid Ben 40 euros. Ben did not pay Carla."
    answers = "Ana paid Ben 40 euros.", "Ben paid Carla."
    right, wrong = (guard.score("Who paid?", answer, context=source) for answer in answers)
    assert (right.decision, wrong.decision) == ("accept", "abstain")


def test_a_tool_that_does_not_suit_the_request_is_withheld():
    guard, other = ptrue.load("tools"), "What will the weather be like at gate AB1042?"
    right, wrong = (guard.check_call(text, call(), tools=[REFUND]) for text in (REQUEST, other))
    assert (right.decision, wrong.decision) == ("accept", "abstain")


@needs_data
def test_real_answers_that_it_never_saw_are_ranked():
    records = sample([one for one in reporting("ragtruth") if one["task"] == "QA"], 30, 3)
    results = ptrue.load("grounded").score_file(records, progress=False)
    assert metrics.auroc([x.confidence for x in results], [r["supported"] for r in records]) > 0.75


@needs_data
def test_an_agents_log_is_read_as_it_is():
    (record,) = sorted(read("tau_airline", "tool_use"), key=lambda one: len(str(one)))[20:21]
    (result,) = ptrue.load("tools").score_file([record], progress=False)
    assert len(result.turns) > 2
    assert result.confidence == min(x.confidence for x in result.turns if x.confidence is not None)
