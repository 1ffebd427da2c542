"""The whole job on real models, and the manual's examples with it."""

import os
import runpy
import shutil
from pathlib import Path

import pytest
from manual import PAGES, ROOT, commands, snippets

import ptrue
from ptrue.data.tables import read_table
from ptrue.signals.catalogue import SIGNALS

pytestmark = pytest.mark.real

STARTER = ROOT / "examples/starter.csv"
SMALLEST = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="module")
def private_store(tmp_path_factory):
    """One store for this module, so that each reply is paid for once, and in float32."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ptrue.models.local.hardware.prefers_bfloat16", lambda device: False)
        patch.setenv("PTRUE_CACHE_DIR", str(tmp_path_factory.mktemp("store")))
        yield


@pytest.fixture(scope="module")
def profile(private_store):
    return ptrue.calibrate(STARTER, model=SMALLEST, risk=0.3, progress=False)


def test_calibration_measures_every_signal_and_finds_some_that_help(profile):
    figures = ptrue.report(profile).to_dict()
    assert figures["auroc"] > 0.75
    assert figures["observed_risk"] < 0.3
    signals = figures["signal_metrics"]
    assert len(signals) == 17
    stated = signals.pop("verbalised")  # A model this small cannot keep to the format.
    assert (stated["kept"], stated["missing"] > 0) == (False, True)
    assert all(one["rows"] >= (6 if one["tokens"] else 35) for one in signals.values())
    assert all(one["auroc"] for one in signals.values() if one["kept"] or not one["tokens"])
    assert 0 == signals["p_ik"]["tokens"] < signals["p_true_turn"]["tokens"] < 25
    assert 30 < signals["p_true"]["tokens"] < signals["p_true_samples"]["tokens"] < 150


def test_a_new_risk_does_not_even_load_the_weights(profile, monkeypatch):
    monkeypatch.delattr("ptrue.models.local.model.load_network")
    looser = ptrue.calibrate(STARTER, model=SMALLEST, risk=0.45, progress=False)
    assert looser.threshold < profile.threshold


def test_the_guard_accepts_what_the_model_knows_and_withholds_what_it_does_not(profile):
    guard = ptrue.load(profile)
    easy, obscure = "What is the capital of Italy?", "Who was the second Doge of Genoa?"
    known, guessed = guard.ask_many([easy, obscure], explain=True)
    assert (known.answer, known.decision, known.certified) == ("Rome", "accept", True)
    assert guessed.decision == "abstain"
    assert guard.p_ik(easy) > guard.p_ik(obscure)
    right, wrong = guard.score(easy, "Rome"), guard.score(easy, "Jane Austen")
    assert right.confidence == pytest.approx(known.confidence, abs=0.01)
    assert (right.certified, wrong.certified, wrong.decision) == (True, False, "abstain")
    with pytest.raises(ptrue.InputError, match="reads at most 8,192 tokens"):
        guard.ask("Why? " * 9000)


def test_a_base_model_answers_uncalibrated_and_is_refused_the_profile(profile):
    result = ptrue.load(model="openai-community/gpt2").ask("What is the capital of France?")
    assert (result.answer, result.calibrated) == ("Paris", False)
    assert 0 < result.confidence < 1
    with pytest.raises(ptrue.InputError, match="not openai-community/gpt2"):
        ptrue.load(profile, model="openai-community/gpt2")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_manuals_examples_run(page, profile, run, monkeypatch, request):
    """With the smallest model standing in for the default one."""
    for module in ("calibration.answers", "research.studies.running"):
        monkeypatch.setattr(f"ptrue.{module}.DEFAULT_MODEL", SMALLEST)
    monkeypatch.setattr("ptrue.guard.load.DEFAULT", Path("support.ptrue"))
    profile.save("support.ptrue")
    shutil.copy(STARTER, "questions.csv")
    shutil.copytree(ROOT / "examples", "examples")
    Path("log.csv").write_text(
        "question,answer,reference\nCapital of Italy?,Rome,Rome\nCapital of Peru?,Quito,Lima\n"
    )
    names, built_in = {}, set(SIGNALS)
    request.addfinalizer(lambda: [SIGNALS.pop(name) for name in set(SIGNALS) - built_in])
    for language, code in snippets(page):
        if language == "python":
            exec(code, names)
        for program, *words in commands(language, code):
            if (language, program) == ("sh", "ptrue"):
                status, _, err = run(*words)
                assert status == 0, err


@pytest.mark.skipif("PTRUE_DATA_DIR" not in os.environ, reason="needs TriviaQA and 3.4 GB of model")
def test_the_default_model_is_calibrated_out_of_the_box():
    guard = ptrue.load()
    result = guard.ask("Who wrote Middlemarch?")
    assert (result.answer, result.decision) == ("George Eliot", "accept")
    assert (result.calibrated, result.certified) == (True, True)
    assert "TriviaQA" in result.calibrated_on
    wrong = guard.score("Who wrote Middlemarch?", "Jane Austen")
    assert (wrong.decision, wrong.confidence < 0.5) == ("abstain", True)


def test_the_gain_skips_questions_that_only_a_search_answers(profile):
    rows = read_table(STARTER).records[:160]
    places = {row["question"]: row["reference"] for row in rows if "Which" not in row["question"]}

    def search(question):
        return [f"The answer is {places.get(question, 'not known')}."]

    policy = [{"action": "accept", "skip_from_gain": 0.3}, {"action": "retrieve", "search": search}]
    options = {"model": SMALLEST, "signals": "likelihood", "risk": 0.4, "progress": False}
    guard = ptrue.load(ptrue.calibrate(rows, policy=policy, **options), policy=policy)
    obscure, easy = "Who was the second Doge of Genoa?", "Which animal barks?"
    assert "expected gain" in guard.ask(obscure).trail[0].reason
    assert guard.ask(easy).trail[0].confidence is not None


def test_a_head_learns_which_claims_are_false(private_store):
    plain = [row for row in read_table(STARTER).records if row["reference"][0] != "["][:120]
    rows = [
        {"question": row["question"], "answer": text, "claims": [text], "claim_labels": [right]}
        for number, row in enumerate(plain)
        for right in [number % 2 == 0]
        for text in [f"It is {plain[number if right else number - 1]['reference']}."]
    ]
    fitted = ptrue.calibrate_claims(ptrue.load(model=SMALLEST), rows, risk=0.3, progress=False)
    assert fitted.to_dict()["trained_head"]
    assert fitted.to_dict()["auroc"] > 0.7


def example(name, capsys, *models):
    runpy.run_path(ROOT / f"examples/{name}.py")["main"](*models)
    return capsys.readouterr().out.splitlines()


def test_the_rag_example_finds_its_answer_in_the_notes(private_store, capsys):
    first, second, *_ = example("rag", capsys, SMALLEST)
    assert "Leeds" not in first
    assert second.startswith("retrieve:") and "Leeds" in second


def test_the_agent_example_holds_a_call_that_breaks_its_schema(private_store, capsys):
    *judged, broken = example("agent_guard", capsys, SMALLEST)
    assert all("confidence 0." in line for line in judged)
    assert broken.startswith("hold") and "does not fit its schema" in broken


def test_the_escalation_example_asks_the_larger_model_only_when_unsure(profile, capsys):
    lines = example("escalation", capsys)
    easy = lines.index("What is the capital of Italy? accept")
    assert "135M-Instruct: 'Rome'" in lines[easy + 1]
    assert not lines[easy + 2].startswith(" ")
    assert "360M-Instruct" in lines[-1]
