import json

import numpy as np
import pytest
from scripted import questions

import ptrue
from ptrue.models.protocol import Choose, Generate, Likelihood, Missing, ModelOutput
from ptrue.profiles.profile import read_profile


def calibrate(rows, **options):
    return ptrue.calibrate(rows, **{"model": "scripted", "risk": 0.2, "progress": False} | options)


def fresh(profile, n=1500):
    """Confidences, labels and acceptances on questions that calibration never saw."""
    rows = questions(n, start=10**6)
    results = ptrue.load(profile).ask_many(row["question"] for row in rows)
    correct = [r.answer == row["reference"] for r, row in zip(results, rows, strict=True)]
    accepted = [result.decision == "accept" for result in results]
    return np.array([r.confidence for r in results]), np.array(correct), np.array(accepted)


def verdicts(model):
    return [request for request in model.served if isinstance(request, Choose)]


def test_the_profile_is_calibrated_and_keeps_its_promise_on_new_questions(script):
    script()
    profile = calibrate(questions(1000))
    confidence, correct, accepted = fresh(profile)
    assert ptrue.metrics.auroc(confidence, correct) > 0.93
    assert ptrue.metrics.ece(confidence, correct) < 0.04
    assert accepted.mean() > 0.4
    assert 1 - correct[accepted].mean() < 0.2


def test_a_useful_paid_signal_is_kept_and_a_useless_free_one_is_not(script):
    script(verdict=2.5, states=0)
    profile = calibrate(questions(600), signals="likelihood,p_ik,p_true")
    assert profile.signals == ["likelihood", "p_true"]
    assert ptrue.report(profile).to_dict()["extra_cost"] == pytest.approx(1)


@pytest.mark.slow
def test_a_budget_makes_a_cascade_that_spends_that_much(script):
    model = script(tokens=1.5, verdict=1.5)
    options = {"signals": "likelihood,p_true", "risk": 0.1, "delta": 0.01}
    full, half = (calibrate(questions(2000), budget=b, **options) for b in (None, 0.5))
    report = ptrue.report(half).to_dict()
    assert report["extra_cost"] == pytest.approx(0.5, abs=0.05)
    assert [point["extra_cost"] for point in report["cost_curve"]] == [0, 0.1, 0.25, 0.5, 0.75, 1]
    assert report["cost_curve"][-1]["auroc"] > report["cost_curve"][0]["auroc"] + 0.03
    model.served.clear()
    _, correct, accepted = fresh(half)
    assert len(verdicts(model)) / len(accepted) == pytest.approx(0.5, abs=0.05)
    assert 1 - correct[accepted].mean() < 0.11
    assert accepted.mean() > fresh(full)[2].mean() - 0.03


def test_a_budget_of_nothing_never_calls_a_paid_signal(script):
    model = script(verdict=3)
    calibrate(questions(200), budget=0)
    assert len(model.served) == 200


def test_a_budget_that_no_signal_meets_is_refused(script):
    script(verdict=3)
    with pytest.raises(ptrue.InputError, match=r"over the budget of 0\.1"):
        calibrate(questions(200), budget=0.1, signals="p_true")


def test_the_guard_gives_the_very_numbers_that_were_certified(script, tmp_path):
    script(verdict=2)
    calibrate(questions(400), budget=0.5, run_dir=tmp_path / "run").save(tmp_path / "p.ptrue")
    rows = map(json.loads, (tmp_path / "run/rows.jsonl").read_text().splitlines())
    held_out = [row for row in rows if row["split"] == "certify"]
    results = ptrue.load(tmp_path / "p.ptrue").ask_many(row["question"] for row in held_out)
    assert len(held_out) == 200
    assert [result.confidence for result in results] == [row["confidence"] for row in held_out]


def test_certifying_labels_play_no_part_in_the_fit(script, tmp_path):
    script()
    rows = questions(300)
    first = calibrate(rows, run_dir=tmp_path)
    for row, line in zip(rows, (tmp_path / "rows.jsonl").read_text().splitlines(), strict=True):
        if json.loads(line)["split"] == "certify":
            row["reference"] = "something"
    second = calibrate(rows)
    assert read_profile(second).scorer == read_profile(first).scorer
    assert first.threshold is not None
    assert second.threshold is None


def test_an_interrupted_run_resumes_to_the_same_profile(script, tmp_path, monkeypatch):
    model = script()

    def interrupt(request):
        if len(model.served) >= 150:
            raise KeyboardInterrupt

    model.override = interrupt
    with pytest.raises(KeyboardInterrupt):
        calibrate(questions(200))
    model.override = lambda request: None
    calibrate(questions(200)).save(tmp_path / "resumed.ptrue")
    assert len(model.served) == len(set(model.served))

    monkeypatch.setenv("PTRUE_CACHE_DIR", str(tmp_path / "empty"))
    calibrate(questions(200)).save(tmp_path / "unbroken.ptrue")
    assert (tmp_path / "resumed.ptrue").read_bytes() == (tmp_path / "unbroken.ptrue").read_bytes()


def test_a_new_risk_needs_no_model_time_and_a_new_prompt_does(script):
    model = script(verdict=2)
    loose = calibrate(questions(400))
    model.served.clear()
    assert calibrate(questions(400), risk=0.1).threshold > loose.threshold
    assert model.served == []
    calibrate(questions(400), system="Be terse.", budget=0)
    assert len(model.served) == 400


def test_given_answers_are_scored_as_they_are_and_labels_beat_the_grader(script):
    model = script()
    rows = [
        {
            "question": f"Question {i}?",
            "answer": f"item {i}" if i % 4 else "no",
            "correct": i % 4 > 0,
        }
        for i in range(200)
    ]
    rows = [row | {"reference": "no"} for row in rows]
    rows.append({"question": "Question 999?", "answer": "unlabelled"})
    report = ptrue.report(calibrate(rows, budget=0))
    assert {type(request) for request in model.served} == {Likelihood}
    assert report.to_dict()["accuracy"] == pytest.approx(0.75, abs=0.1)
    assert "no label or reference: 1." in str(report)


def test_failed_rows_are_counted_and_never_become_wrong_answers(script, tmp_path):
    model = script(verdict=3)

    def fail(request):
        if isinstance(request, Generate) and request.prompt[-1].content.endswith("7?"):
            return ModelOutput("cut", finished=False)
        if isinstance(request, Choose) and "Question 12?" in request.prompt:
            return Missing("refused")

    model.override = fail
    report = ptrue.report(calibrate(questions(300), signals="likelihood,p_true", run_dir=tmp_path))
    rows = list(map(json.loads, (tmp_path / "rows.jsonl").read_text().splitlines()))
    assert [row["correct"] for row in rows[7::10]] == [None] * 30
    assert rows[12]["confidence"] is None
    assert report.to_dict()["auroc"] > 0.95
    assert "cut off at 32 tokens" in str(report)


def test_no_threshold_is_a_result_with_a_trade_off(script):
    script(tokens=0, states=0)
    profile = calibrate(questions(300), budget=0)
    assert profile.threshold is None
    assert "No signal clearly helps" in str(ptrue.report(profile))
    assert "Without a guarantee, --threshold" in str(ptrue.report(profile))
    result = ptrue.load(profile).ask("Question 5000?")
    assert (result.decision, result.calibrated, result.certified) == ("review", True, False)
    assert result.confidence == pytest.approx(0.5, abs=0.2)


def test_rows_too_few_for_the_risk_are_called_out_before_any_model_time(script, caplog):
    model = script()
    warned = []
    model.override = lambda request: warned.append("No threshold can qualify" in caplog.text)
    assert calibrate(questions(60), risk=0.01, budget=0).threshold is None
    assert warned[0]


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (questions(39), {}, "Too few rows: there are 39"),
        (questions(10) * 10, {}, "there are 10 different questions"),
        (
            [r | {"answer": "x", "correct": 1} for r in questions(50)],
            {},
            "All 50 answers are right",
        ),
        ([r | {"answer": "x"} for r in questions(50)], {}, "All 50 answers are wrong"),
        ([*questions(50), {"question": "x" * 30_000, "reference": "y"}], {}, "51.*too long"),
        ([*questions(50), {"question": "Why?", "reference": "?!"}], {}, "51.*no reference"),
        (questions(50), {"risk": 20}, "risk is 20"),
        (questions(50), {"budget": -1}, "budget is -1"),
        (questions(50), {"signals": "vibes"}, "Unknown signal 'vibes'"),
        (questions(50), {"prompt_file": "absent.txt"}, "Cannot read the prompt"),
    ],
)
def test_bad_input_is_refused_before_any_model_time(script, rows, options, message):
    model = script()
    with pytest.raises(ptrue.InputError, match=message):
        calibrate(rows, **options)
    assert model.served == []


@pytest.mark.parametrize(("accuracy", "word"), [(1, "right"), (0, "wrong")])
def test_a_model_that_is_always_right_or_always_wrong_is_reported(script, accuracy, word):
    script(accuracy=accuracy)
    with pytest.raises(ptrue.InputError, match=f"All 80 answers are {word}"):
        calibrate(questions(80))
