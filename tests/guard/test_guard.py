import asyncio
import json

import pytest
from scripted import questions

import ptrue
from ptrue.data.tables import read_table
from ptrue.models.protocol import Choose, Inspect, Missing


@pytest.fixture
def model(script):
    return script(verdict=2)


@pytest.fixture
def profile(model):
    options = {"risk": 0.2, "budget": 0, "description": "numbered items", "progress": False}
    made = ptrue.calibrate(questions(300), model="scripted", **options)
    model.served.clear()
    return made


def test_decisions_follow_the_threshold_with_no_surprise_calls(model, profile):
    results = ptrue.load(profile).ask_many(f"Question {n}?" for n in range(1000, 1040))
    assert [result.question for result in results] == [f"Question {n}?" for n in range(1000, 1040)]
    assert {result.decision for result in results} == {"accept", "abstain"}
    for result in results:
        assert (result.decision == "accept") == (result.confidence >= profile.threshold)
        assert (result.calibrated, result.certified) == (True, not result.unfamiliar)
        assert (result.reason is None) == result.certified
        assert result.calibrated_on == "numbered items"
    assert sum(result.certified for result in results) > 35
    assert len(model.served) == 40


def test_every_way_of_asking_agrees(profile):
    guard, question = ptrue.load(profile), "Question 1000?"
    result = guard.ask(question)
    assert guard.ask([{"role": "user", "content": question}]) == result
    assert asyncio.run(guard.aask(question)) == result
    assert asyncio.run(guard.aask_many([question] * 2)) == [result] * 2
    assert guard.score(question, result.answer) == result
    assert guard.ask_many([]) == []


def test_explain_adds_p_true_and_leaves_the_confidence_alone(profile):
    guard = ptrue.load(profile)
    plain, explained = guard.ask("Question 1000?"), guard.ask("Question 1000?", explain=True)
    assert "p_true" not in plain.signals
    assert {"p_true", "likelihood", "entropy", "p_ik"} <= explained.signals.keys()
    assert explained.confidence == plain.confidence


def test_p_ik_reads_the_question_alone(model, profile):
    guard = ptrue.load(profile)
    chance = guard.p_ik("Question 1000?")
    assert [type(request) for request in model.served] == [Inspect]
    assert chance == guard.ask("Question 1000?", explain=True).signals["p_ik"]
    with pytest.raises(ptrue.InputError, match="Calibrate with p_ik"):
        ptrue.load(model="scripted").p_ik("Question 1?")


def test_the_answerer_and_the_judge_both_see_the_context(model):
    ptrue.load(model="scripted").ask("Question 1?", context="A passage.")
    answering, judging = model.served
    assert answering.prompt[-1].content == "A passage.\n\nQuestion 1?"
    assert "A passage.\nQuestion 1?" in judging.prompt


def test_a_model_without_a_profile_gives_plain_p_true_uncalibrated(model):
    result = ptrue.load(model="scripted").ask("Question 1?")
    assert result.signals == {"p_true": result.confidence}
    assert (result.calibrated, result.certified, result.decision) == (False, False, "review")
    assert ptrue.load(model="scripted", threshold=0).ask("Question 1?").decision == "accept"


@pytest.mark.parametrize(
    ("options", "calibrated", "reason"),
    [
        ({"threshold": 0.5}, True, "set by hand"),
        ({"precision": "bfloat16"}, True, "calibrated in float32, not bfloat16"),
        ({"max_tokens": 64}, True, "max_tokens 32"),
        ({"system": "Be a pirate."}, False, "prompt differs"),
        ({"signals": "p_true"}, False, "plain p_true"),
    ],
)
def test_a_departure_from_the_profile_voids_the_certificate(profile, options, calibrated, reason):
    result = ptrue.load(profile, **options).ask("Question 1000?")
    assert (result.calibrated, result.certified) == (calibrated, False)
    assert reason in result.reason


def test_history_keeps_the_certificate_but_a_system_turn_or_foreign_answer_does_not(profile):
    guard, last = ptrue.load(profile), {"role": "user", "content": "Question 1000?"}
    history = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    assert guard.ask([*history, last]).certified
    assert "prompt differs" in guard.ask([{"role": "system", "content": "Rhyme."}, last]).reason
    foreign = guard.score("Question 1000?", "a guess")
    assert "this is not one" in foreign.reason
    assert not foreign.calibrated


def test_an_answer_that_cannot_be_scored_is_never_accepted(model):
    model.override = lambda request: Missing("timed out") if isinstance(request, Choose) else None
    guard = ptrue.load(model="scripted", threshold=0)
    for result, reason in (
        (guard.ask("Question 1?"), "timed out"),
        (guard.score("Question 1?", " "), "the answer is empty"),
    ):
        assert (result.confidence, result.decision, result.reason) == (None, "abstain", reason)


def test_bad_arguments_are_named(script, profile):
    script("other")
    guard = ptrue.load(profile)
    for call, message in (
        (lambda: ptrue.load(profile, model="other"), "calibrated for scripted, not other"),
        (lambda: ptrue.load(profile, threshold=80), "threshold is 80"),
        (lambda: ptrue.load(model="other", signals="entropy"), "entropy is not a confidence"),
        (lambda: guard.ask("  "), "blank"),
        (lambda: guard.ask("x" * 30_000), "too long"),
        (lambda: guard.ask_many("Question 1?"), "list of questions"),
        (lambda: guard.ask_many(["Question 1?", ""]), "Question 2: .*blank"),
        (lambda: guard.ask_many(["a", "b"], context=["c"]), "1 contexts for 2"),
        (lambda: guard.score("Question 1?", None), "answer must be text"),
    ):
        with pytest.raises(ptrue.InputError, match=message):
            call()


def test_a_prompt_file_reads_the_same_however_it_was_saved(model, tmp_path):
    (tmp_path / "p.txt").write_bytes(b"\xef\xbb\xbfBe brief.\r\nNo jokes.\r\n")
    (tmp_path / "p.json").write_text('[{"role": "system", "content": "Be brief.\\nNo jokes."}]')
    ptrue.load(model="scripted", system="Be brief.\nNo jokes.").ask("Question 1?")
    turn = '{"role": "system", "content": "Be brief.\\nNo jokes."}'
    (tmp_path / "p.jsonl").write_text(f"\ufeff{turn}\r\n\r\n")
    (tmp_path / "turns.txt").write_text(f'{{"messages": [{turn}]}}')
    for name in ("p.txt", "p.json", "p.jsonl", "turns.txt"):
        ptrue.load(model="scripted", prompt_file=tmp_path / name).ask("Question 1?")
    assert len(set(model.served[::2])) == 1
    (tmp_path / "rich.txt").write_text(r"{\rtf1\ansi Be brief.}")
    with pytest.raises(ptrue.InputError, match="not plain text"):
        ptrue.load(model="scripted", prompt_file=tmp_path / "rich.txt")


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".json", ".jsonl", ".parquet", ".xlsx"])
def test_scoring_a_file_keeps_its_columns_and_can_be_reported_on(model, profile, tmp_path, suffix):
    rows = [
        row | {"answer": model.answer(n), "ticket": "007", "score": 5, "Decision": "old"}
        for n, row in enumerate(questions(30, start=1000), 1000)
    ]
    rows[3]["answer"] = ""
    output = tmp_path / f"out{suffix}"
    results = ptrue.load(profile).score_file(rows, output, explain=True, progress=False)
    records = read_table(output).records
    assert [record["decision"] for record in records] == [result.decision for result in results]
    assert {(record["ticket"], record["Decision_1"]) for record in records} == {("007", "old")}
    assert float(records[0]["confidence"]) == pytest.approx(results[0].confidence)
    figures = ptrue.report(output).to_dict()
    assert (figures["n"], figures["skipped"]) == (29, 1)
    assert figures["auroc"] > 0.8


def test_interrupted_scoring_writes_nothing_and_resumes(model, profile, tmp_path):
    rows = [row | {"answer": "x"} for row in questions(40, start=1000)]

    def interrupt(request):
        if len(model.served) >= 20:
            raise KeyboardInterrupt

    guard, model.override = ptrue.load(profile), interrupt
    with pytest.raises(KeyboardInterrupt):
        guard.score_file(rows, tmp_path / "out.json", progress=False)
    assert list(tmp_path.iterdir()) == []
    model.override = lambda request: None
    guard.score_file(rows, tmp_path / "out.json", progress=False)
    assert len(json.loads((tmp_path / "out.json").read_text())) == len(model.served) == 40
