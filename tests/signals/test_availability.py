"""Which signals calibration tries, what they are expected to cost, and the NLI model at work."""

import asyncio
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from scripted import SamplingModel, ScriptedClassifier, ScriptedModel, questions, scripted_nli
from stub_server import StubServer, text_of

import ptrue
from ptrue.calibration.cost import estimate
from ptrue.data.records import Message, Row
from ptrue.models import classifier as classifiers
from ptrue.models.opening import open_model
from ptrue.models.protocol import Choose, Classify, Generate, Missing, ModelOutput, Price
from ptrue.policy.run import PolicyStep
from ptrue.policy.spec import Rule
from ptrue.signals.availability import default_signals, obstacle
from ptrue.signals.catalogue import SIGNALS, find_signals
from ptrue.signals.scorer import RawScorer
from ptrue.signals.signal import Setup
from ptrue.signals.task import SHORT_ANSWERS

QUIET = {"model": "scripted", "risk": 0.3, "progress": False}
ROWS = [Row((Message("user", f"Question {n}?"),)) for n in range(80)]


@pytest.fixture
def model(monkeypatch):
    model = SamplingModel(tokens=0.5, states=0)
    monkeypatch.setattr("ptrue.models.pool.open_model", lambda name, **_: model)
    return model


@pytest.fixture
def nli(monkeypatch):
    """A scripted classifier, which notes each thread that opens it."""
    classifier = ScriptedClassifier()
    classifier.openings, classifier.error = [], None

    def opener():
        classifier.openings.append(threading.current_thread())
        if classifier.error:
            raise classifier.error
        return classifier

    scripted_nli(monkeypatch, opener)
    return classifier


def able(*operations):
    model = ScriptedModel()
    model.operations = frozenset(operations)
    return model


def test_by_default_only_the_cheap_signals_are_tried_and_nothing_is_opened(model, nli):
    tried = ptrue.report(ptrue.calibrate(questions(100), **QUIET)).to_dict()["signal_metrics"]
    assert {"cocoa", "answer_entropy", "joint_likelihood", "p_true_both_orders"} <= set(tried)
    assert not [name for name in tried if name.startswith("semantic") or name.endswith("_nli")]
    assert not {"p_true_reasoned", "panel"} & set(tried)
    assert nli.openings == []


def test_a_panel_is_tried_when_there_is_one():
    setup = Setup(SHORT_ANSWERS, one := ScriptedModel(), one)
    seated, signal = replace(setup, panel=(ScriptedModel(),)), SIGNALS["panel"]
    assert signal not in default_signals(ROWS, setup)
    assert signal in default_signals(ROWS, seated)
    assert obstacle(signal, seated) is None
    assert "no further judges" in obstacle(signal, replace(setup, panel=(one,)))


@pytest.mark.parametrize(
    ("name", "operations", "given", "reason"),
    [
        ("cocoa", (Generate, Choose), False, None),
        ("cocoa", (Generate, Choose), True, "for a logged answer"),
        ("cocoa_nli", (Generate,), False, "gives no log-probabilities"),
        ("answer_entropy", (Generate, Choose), False, "samples are drawn without"),
        ("joint_likelihood", (Generate, Choose), False, "a text that it did not write"),
        ("p_true_both_orders", (Generate,), False, "gives no log-probabilities"),
        ("p_true_reasoned", (Generate,), False, "gives no log-probabilities"),
        ("p_true_reasoned", (Generate, Choose), True, None),
        ("semantic_entropy", (Generate,), True, None),
        ("semantic_agreement_nli", (Generate,), True, None),
    ],
)
def test_a_server_that_lacks_what_a_signal_needs_gives_the_reason(name, operations, given, reason):
    server = able(*operations)
    found = obstacle(SIGNALS[name], Setup(SHORT_ANSWERS, server, server), given)
    assert found is None if reason is None else reason in found


def test_a_local_judge_makes_up_for_verdicts_but_not_for_the_answerers_logprobs():
    setup = Setup(SHORT_ANSWERS, able(Generate), ScriptedModel())
    assert obstacle(SIGNALS["p_true_both_orders"], setup) is None
    assert all(obstacle(SIGNALS[name], setup) for name in ("cocoa", "joint_likelihood"))


def test_nli_signals_name_the_extra_that_they_need(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(ptrue.InputError, match="needs the `local` extra"):
        ptrue.calibrate(questions(100), signals="semantic_entropy_nli", **QUIET)


def test_an_nli_signal_is_calibrated_costed_stored_and_kept_off_the_event_loop(model, nli):
    options = {"signals": "semantic_entropy_nli", **QUIET}
    profile = ptrue.calibrate(questions(160), **options)
    figures = ptrue.report(profile).to_dict()
    assert (profile.signals, figures["auroc"] > 0.85) == (["semantic_entropy_nli"], True)
    assert figures["signal_metrics"]["semantic_entropy_nli"]["tokens"] > 5 * 5 + 7
    nli.pairs.clear()
    ptrue.calibrate(questions(160), **options)
    assert nli.pairs == []

    guard, threads = ptrue.load(profile), set()
    asked = [f"Question {n}?" for n in range(500, 508)]
    expected = guard.ask_many(asked)
    nli.entails = lambda *pair: threads.add(threading.current_thread())

    async def at_once():
        return await asyncio.gather(*map(guard.aask, asked))

    assert asyncio.run(at_once()) == expected
    assert threads
    assert threading.current_thread() not in threads
    assert len(nli.openings) == 1


def test_an_nli_model_that_cannot_be_opened_is_a_missing_signal(model, nli, monkeypatch):
    nli.error = OSError("No connection.\nMore advice.")
    model.override = lambda r: ModelOutput(f"guess {r.seed}") if r.temperature else None
    guard = ptrue.load(model="scripted", signals="semantic_agreement_nli", threshold=0)
    for result in (guard.ask("Question 1?"), asyncio.run(guard.aask("Question 1?"))):
        assert (result.confidence, result.decision) == (None, "abstain")
        assert result.reason.endswith("bart-large-mnli failed: No connection")
    assert len(nli.openings) == 1
    nli.error = None
    monkeypatch.setattr(classifiers.time, "monotonic", lambda: float("inf"))
    assert guard.ask("Question 1?").confidence == 0


def test_threads_that_share_the_nli_model_get_their_own_replies(nli):
    nli.entails = lambda premise, hypothesis: premise == hypothesis
    together = threading.Barrier(2)

    def entailed(hypothesis):
        classifiers.NLI.submit(0, Classify("yes", hypothesis, classifiers.NLI_LABELS))
        together.wait(60)
        return [reply.logprobs[0] > -0.5 for _, reply in classifiers.NLI.step()]

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(entailed, ["yes", "no"])) == [[True], [False]]


def test_a_batch_that_fails_spoils_no_later_one(nli):
    nli.entails = lambda premise, hypothesis: 1 / len(premise)
    replies = []
    for premise in ("", "text"):
        classifiers.NLI.submit(0, Classify(premise, "text", classifiers.NLI_LABELS))
        replies += [type(reply) for _, reply in classifiers.NLI.step()]
    assert replies == [Missing, ModelOutput]


@pytest.fixture
def stub():
    with StubServer() as stub:
        yield stub


def expected(stub, names, panel=(), rows=ROWS):
    bot = open_model("bot", base_url=stub.base_url, api_key="", price=Price(1, 1))
    step = PolicyStep(Rule(), Setup(SHORT_ANSWERS, bot, bot, panel), RawScorer((), ""))
    return estimate([step], rows, find_signals(names), judge_grades=False)


def test_the_dry_run_of_every_signal_sends_and_opens_nothing(stub, nli):
    other = open_model("other", base_url=stub.base_url, api_key="")
    assert not expected(stub, SIGNALS, (other,), ROWS[:2]).priced
    assert (stub.requests, nli.openings) == ([], [])


@pytest.mark.parametrize(
    ("name", "least", "most"),
    [
        ("cocoa_nli", 5, 5),
        ("joint_likelihood", 5, 5),
        ("p_true,p_true_both_orders", 2, 2),
        ("p_true_reasoned", 2, 2),
        ("semantic_agreement", 5, 5 + 2 * 5),
        ("semantic_entropy", 5, 5 + 2 * 10),
    ],
)
def test_the_estimate_spans_samples_that_all_agree_and_that_all_differ(stub, name, least, most):
    found = expected(stub, name)
    assert (found.least[0], found.most[0]) == pytest.approx((80 + 8 * least, 80 + 80 * most))


def test_the_estimate_counts_a_panel_and_the_whole_of_the_reasoning(stub):
    other = open_model("other", base_url=stub.base_url, api_key="")
    assert expected(stub, "panel", (other,)).most[0] == pytest.approx(80 * 3)
    reasoned, answers = (expected(stub, name).most for name in ("p_true_reasoned", "likelihood"))
    assert reasoned[1] - answers[1] > 80 * 2 * 128  # It is written, and then read.


def test_a_served_judge_reasons_and_is_not_asked_about_samples_that_are_the_same(stub):
    def reply(body):
        if body.get("temperature"):
            return "Kristiania"
        return "Let me see." if text_of(body).endswith("sentences.") else None

    stub.override = reply
    signals = "p_true_reasoned,semantic_entropy"
    guard = ptrue.load(model="bot", base_url=stub.base_url, api_key="", signals=signals)
    result = guard.ask("What is the capital of Norway?")
    assert result.signals == pytest.approx({"p_true_reasoned": 0.98, "semantic_entropy": 0})
    assert any("Let me see." in text_of(body) for body in stub.requests)
    assert not any("First answer" in text_of(body) for body in stub.requests)
