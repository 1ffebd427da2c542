"""The signals that read the samples, and those that ask for further verdicts."""

import hashlib
import math
import re

import numpy as np
import pytest
from scripted import ScriptedClassifier, ScriptedModel, scripted_nli, text_of

from ptrue.data.records import Message, Row
from ptrue.models import classifier as classifiers
from ptrue.models.protocol import Choose, Generate, Likelihood, Missing, ModelOutput
from ptrue.observer.observer import Observer
from ptrue.profiles.observers import shipped_heads
from ptrue.runs.scheduler import run_jobs
from ptrue.signals.catalogue import SIGNALS, find_signals
from ptrue.signals.head_features import FeatureExtractor
from ptrue.signals.heads import Head, OpenHead
from ptrue.signals.measuring import attempt_row, measure
from ptrue.signals.signal import Setup
from ptrue.signals.task import SHORT_ANSWERS
from ptrue.stats.linear import Linear

ROW = Row((Message("user", "Question 1?"),))
MIXED = ["Oslo", "Christiania", "oslo.", "Bergen", "Bergen"]
RENAMED = {("Oslo", "Christiania"), ("Christiania", "Oslo")}


def verdict(p):
    return ModelOutput(logprobs=(math.log(p), math.log(1 - p)))


def entropy(*shares):
    return pytest.approx(-sum(share * math.log(share) for share in shares))


class World(ScriptedModel):
    """Answers Oslo with a probability of 0.6. As judge and as NLI model, it follows `entails`."""

    def __init__(self, samples=MIXED, entails=RENAMED, name="scripted"):
        super().__init__(name)
        self.samples, self.entails, self.compared = samples, entails, []

    def compare(self, *pair):
        self.compared.append(pair)
        return pair in self.entails

    def _reply(self, request):
        if isinstance(request, Generate):
            text = self.samples[request.seed] if request.temperature else "Oslo"
            logprob = math.log(0.6 if text == "Oslo" else 0.1)
            return ModelOutput(text, logprobs=(logprob, 0.0), entropies=(1.0, 0.0))
        if pairs := re.findall(r"First answer: (.*)\nSecond answer: (.*)", text_of(request.prompt)):
            return verdict(0.9 if self.compare(*pairs[-1]) else 0.1)
        return super()._reply(request)


@pytest.fixture
def values(monkeypatch):
    def measured(model, names, row=ROW, judge=None, panel=()):
        nli = ScriptedClassifier(lambda *pair: model.compare(*(t.split("? ")[1] for t in pair)))
        scripted_nli(monkeypatch, lambda: nli)
        measured.nli = nli

        def job():
            observer = Observer.open(shipped_heads())
            head = Head(None, Linear(np.zeros(53), 0.0))
            heads = {"judge_head": OpenHead(head, FeatureExtractor("true", "frozen"))}
            setup = Setup(SHORT_ANSWERS, model, judge or model, panel, heads, observer)
            attempt = yield from attempt_row(row, setup)
            return (yield from measure(attempt, find_signals(names), {}))

        return dict(run_jobs(model, [job()]))[0]

    return measured


@pytest.fixture(params=["", "_nli"], ids=["judge", "nli"])
def semantic(request, values):
    names = [f"semantic_{kind}{request.param}" for kind in ("entropy", "agreement")]
    return lambda model: tuple(values(model, names).values())


def test_samples_are_grouped_by_meaning(semantic):
    assert semantic(World()) == (entropy(0.6, 0.4), 0.6)


def test_the_groups_probabilities_sum_to_one_however_often_a_sample_repeats(semantic):
    assert semantic(World(["Oslo"] * 3 + ["Bergen", "Oslo"])) == (entropy(0.8, 0.2), 0.8)


@pytest.mark.parametrize("entails", [set(), {("A river", "A city")}, {("A city", "A river")}])
def test_neither_a_lack_of_contradiction_nor_entailment_one_way_is_agreement(semantic, entails):
    assert semantic(World(["A river"] * 2 + ["A city"] * 3, entails))[0] == entropy(0.4, 0.6)


def test_a_consistent_mistake_has_no_entropy_and_no_agreement(semantic):
    assert semantic(World(["Bergen"] * 5)) == (0, 0)


def test_texts_that_normalise_alike_and_empty_ones_need_no_model(semantic):
    model = World(["Oslo", "oslo.", "The Oslo", "", "OSLO!"])
    assert semantic(model) == (entropy(0.8, 0.2), 0.8)
    assert model.compared == []


def test_a_pair_is_compared_once_and_backwards_only_if_it_holds_forwards(semantic):
    semantic(model := World(MIXED[::-1]))
    assert sorted(model.compared) == sorted([*RENAMED, ("Oslo", "Bergen")])


def test_every_signal_shares_one_set_of_samples_and_no_request_is_repeated(values):
    values(model := World(), SIGNALS)
    assert sorted(r.seed for r in model.served if getattr(r, "temperature", 0)) == [0, 1, 2, 3, 4]
    assert len(model.served) == len(set(model.served))
    assert len(values.nli.pairs) == len(set(values.nli.pairs)) == 4


def test_a_judge_without_logprobs_states_its_comparisons(values):
    judge = ScriptedModel("judge")
    judge.operations = frozenset([Generate])
    judge.override = lambda r: ModelOutput(f"{'Christiania' in text_of(r.prompt)} | 0.9")
    assert values(World(), "semantic_agreement", judge=judge) == {"semantic_agreement": 0.6}


def test_a_comparison_that_fails_is_not_a_disagreement(values):
    model = World()
    model.override = lambda r: Missing("timed out") if "Bergen" in text_of(r.prompt) else None
    found = values(model, "semantic_entropy,semantic_agreement")
    assert list(found.values()) == [Missing("timed out")] * 2


def test_cocoa_is_surprise_times_distance_and_comes_with_both_factors(values):
    surprise, alike = -math.log(0.6), (1 + 0.9 + 1 + 0.1 + 0.1) / 5
    assert values(World(), "cocoa") == pytest.approx(
        {"cocoa": surprise * 0.6, "total_likelihood": -surprise, "agreement": 0.4}
    )
    assert values(World(), "cocoa_nli") == pytest.approx(
        {
            "cocoa_nli": surprise * (1 - alike),
            "total_likelihood": -surprise,
            "similarity_nli": alike,
        }
    )
    agreed = values(World(["Oslo"] * 5), "cocoa")
    assert agreed == pytest.approx({"cocoa": 0, "total_likelihood": -surprise, "agreement": 1})


def test_answer_entropy_is_the_samples_mean_surprise(values):
    found = values(World(["Oslo"] * 4 + ["Bergen"]), "answer_entropy")
    assert found["answer_entropy"] == pytest.approx(-(4 * math.log(0.6) + math.log(0.1)) / 5)


@pytest.mark.parametrize("name", ["cocoa", "answer_entropy", "joint_likelihood"])
def test_without_logprobs_there_is_no_number(values, name):
    model = World()
    model.override = lambda request: ModelOutput("Oslo")
    assert "log-probabilities" in values(model, name)[name].reason


def test_joint_likelihood_is_a_mean_over_the_samples_read_by_the_answerer(values):
    model, judge = World(["Oslo", "Old\nOslo", "Oslo", "Bergen", "Oslo"]), ScriptedModel("judge")
    reading = ModelOutput(logprobs=(-1.0, -2.0, -30.0))
    model.override = lambda request: reading if isinstance(request, Likelihood) else None
    assert values(model, "joint_likelihood", judge=judge) == {"joint_likelihood": -1.5}
    assert (model.served[-1].text, judge.served) == ("Oslo\nOld Oslo\nOslo\nBergen\nOslo\n", [])


@pytest.mark.parametrize(("swapped", "expected"), [(0.9, 0.5), (0.3, 0.8)])
def test_both_orders_cancel_a_liking_for_the_first_letter(values, swapped, expected):
    judge = ScriptedModel("judge")
    judge.override = lambda request: verdict(0.9 if "(A) True" in request.prompt else swapped)
    found = values(World(), "p_true,p_true_both_orders", judge=judge)
    assert found == pytest.approx({"p_true": 0.9, "p_true_both_orders": expected})
    assert len(judge.served) == 2


@pytest.mark.parametrize(
    ("reasoning", "expected"),
    [
        (ModelOutput("<think>Hm.</think>It is the capital."), pytest.approx(0.8)),
        (ModelOutput("It is the capital.", finished=False), pytest.approx(0.8)),
        (ModelOutput("<think>Perhaps", finished=False), Missing("the judge gave no reasoning")),
    ],
)
def test_the_reasoned_verdict_follows_the_judges_reasoning(values, reasoning, expected):
    def reply(request):
        if isinstance(request, Generate):
            return reasoning
        return verdict(0.8 if request.prompt[1].content == "It is the capital." else 0.1)

    judge = ScriptedModel("judge")
    judge.override = reply
    assert values(World(), "p_true_reasoned", judge=judge) == {"p_true_reasoned": expected}


def member(name, reply, *operations):
    model = ScriptedModel(name)
    model.operations, model.override = frozenset([Generate, *operations]), lambda request: reply
    return model


def test_a_panel_gives_the_mean_verdict_with_each_judge_asked_once(values):
    first, second = member("a", verdict(0.9), Choose), member("b", verdict(0.4), Choose)
    panel = (second, member("c", ModelOutput("False | 0.8")), first)
    found = values(World(), "p_true,panel", judge=first, panel=panel)
    assert found == pytest.approx({"p_true": 0.9, "panel": 0.5})
    assert len(first.served) == 1


def test_a_panel_that_lacks_a_verdict_is_missing(values):
    found = values(World(), "panel,p_true", panel=(member("b", Missing("timed out"), Choose),))
    assert found["panel"] == Missing("b gave no verdict: timed out")
    assert 0 < found["p_true"] < 1
    assert "no further judges" in values(World(), "panel")["panel"].reason


def test_entropies_point_down_and_the_steps_of_semantic_entropy_stay_even():
    names = ("cocoa", "cocoa_nli", "answer_entropy", "semantic_entropy", "semantic_entropy_nli")
    assert {SIGNALS[name].direction for name in names} == {-1}
    assert [SIGNALS["semantic_entropy"].feature(x) for x in (0, 0.5, 1)] == [0, -0.5, -1]


@pytest.mark.parametrize("name", SIGNALS)
def test_judged_says_whether_the_judge_is_asked(values, name):
    judge, row = World(name="judge"), Row(ROW.messages, context="C")
    values(World(), name, row, judge, panel=(World(name="other"),))
    assert bool(judge.served) == getattr(SIGNALS[name], "judged", False)


@pytest.mark.parametrize(
    ("name", "digest"),
    [
        ("joint_likelihood", "fc08cbe95dff"),
        ("p_true_both_orders", "f0a84f4f698a"),
        ("p_true_reasoned", "7241d3228f35"),
        ("panel", "f96d26d99764"),
        ("semantic_entropy,semantic_agreement", "9d2ac0955b5d"),
        ("semantic_entropy_nli,semantic_agreement_nli,cocoa_nli", "6406dda25176"),
    ],
)
def test_no_signal_changes_its_requests_under_its_name(values, name, digest):
    """Stored profiles hold weights for these very prompts. A new prompt needs a new name."""
    model, other = World(), World(name="other")
    row = Row((Message("user", "Hi"), Message("assistant", "Hello"), *ROW.messages), context="C")
    values(model, name, row, panel=(other,))
    parts = ("text", "choices", "max_tokens")
    asked = [
        repr([text_of(request.prompt), *(getattr(request, part, None) for part in parts)])
        for request in (*model.served, *other.served)
    ]
    everything = repr([sorted(asked), sorted(values.nli.pairs), classifiers.NLI.identity.revision])
    assert hashlib.sha256(everything.encode()).hexdigest()[:12] == digest
