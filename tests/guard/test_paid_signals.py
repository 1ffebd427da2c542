"""The search among paid signals, and the profile that is written before it."""

import json
import shutil
from pathlib import Path

import pytest
from scripted import questions

import ptrue
from benchmarks import paid_signals
from ptrue.calibration.paid import FIRST_ROWS
from ptrue.models.protocol import Choose, Missing
from ptrue.profiles.profile import read_profile


def calibrate(rows, **options):
    return ptrue.calibrate(rows, **{"model": "scripted", "risk": 0.2, "progress": False} | options)


def stop_at_a_verdict(request):
    if isinstance(request, Choose):
        raise KeyboardInterrupt


def test_a_search_that_finds_nothing_adds_at_most_two_fifths_to_the_answering():
    found = paid_signals.run(paid_signals.traffic(0), seed=0)
    assert (found.paid, 1.1 < found.cost <= 1.4) == (set(), True)


def test_the_one_paid_signal_that_clearly_helps_is_found_among_ten():
    found = paid_signals.run(paid_signals.traffic(1.8), seed=0)
    assert found.paid == {paid_signals.HELPFUL}
    assert found.coverage > 0
    assert max(found.risk, found.first_risk) < paid_signals.RISK


def test_a_useless_signal_is_dropped_early_and_gets_no_auroc_from_its_chosen_rows(script):
    model = script(verdict=-1)
    report = ptrue.report(calibrate(questions(200), signals="likelihood,p_true")).to_dict()
    verdict = report["signal_metrics"]["p_true"]
    assert (verdict["kept"], verdict["auroc"], report["extra_cost"]) == (False, None, 0)
    assert verdict["rows"] == len(model.served) - 200 < 30


def test_a_signal_that_keeps_failing_is_dropped_at_once_and_one_failure_is_forgiven(script):
    model = script(verdict=3, tokens=1)
    model.override = lambda request: Missing("no") if isinstance(request, Choose) else None
    stats = read_profile(calibrate(questions(120), signals="likelihood,p_true")).stats
    assert (stats.signals["p_true"].missing, stats.signals["p_true"].kept) == (FIRST_ROWS, False)

    first = next(request for request in model.served if isinstance(request, Choose))
    model.override = lambda request: Missing("no") if request == first else None
    stats = read_profile(calibrate(questions(120), signals="likelihood,p_true")).stats
    assert (stats.signals["p_true"].missing, stats.signals["p_true"].kept) == (1, True)


def test_certifying_rows_have_no_say_in_the_search(script, tmp_path, monkeypatch):
    model, rows = script(), questions(160)
    first = read_profile(calibrate(rows, run_dir=tmp_path / "run"))
    asked, model.served = model.served, []
    lines = map(json.loads, (tmp_path / "run/rows.jsonl").read_text().splitlines())
    certifying = [row for row, line in zip(rows, lines, strict=True) if line["split"] == "certify"]
    for row in certifying:
        row["reference"] = "something"
    monkeypatch.setenv("PTRUE_CACHE_DIR", str(tmp_path / "empty"))
    second = read_profile(calibrate(rows, run_dir=tmp_path / "run"))

    assert (first.spec.threshold is None, second.spec.threshold is None) == (False, True)
    assert (model.served, second.stats.signals) == (asked, first.stats.signals)
    paid = " ".join(map(str, asked[len(rows) :]))
    assert "Question" in paid
    assert not [row for row in certifying if row["question"] in paid]


@pytest.mark.parametrize("skill", [0, 3])
def test_an_interrupted_search_leaves_a_usable_profile_and_resumes(script, tmp_path, capsys, skill):
    model, rows, folder = script(verdict=skill), questions(160), tmp_path / "a.run"
    options = {"signals": "likelihood,p_true"}
    model.override = stop_at_a_verdict
    with pytest.raises(KeyboardInterrupt):
        calibrate(rows, run_dir=folder, progress=True, **options)
    assert f"ready to use: {folder / 'profile.ptrue'}" in capsys.readouterr().err
    assert "No paid signal had been tried" in str(ptrue.report(folder))
    early, free = read_profile(folder / "profile.ptrue"), calibrate(rows, budget=0, **options)
    assert (early.scorer, early.spec) == (read_profile(free).scorer, read_profile(free).spec)
    assert ptrue.load(folder / "profile.ptrue").ask("Question 5000?").certified

    model.override = lambda request: None
    resumed = calibrate(rows, run_dir=folder, **options)
    assert ("p_true" in resumed.signals) == bool(skill)
    assert len(model.served) == len(set(model.served))
    calibrate(rows, **options).save(tmp_path / "direct.ptrue")
    assert (folder / "profile.ptrue").read_bytes() == (tmp_path / "direct.ptrue").read_bytes()


def test_a_released_run_folder_is_calibrated_into_again(script, tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "stored/5dc2d7b/run", tmp_path / "a.run")
    model, options = script(verdict=3), {"signals": "likelihood,p_true", "run_dir": folder}
    model.override = stop_at_a_verdict
    with pytest.raises(KeyboardInterrupt):
        calibrate(questions(120), **options)
    assert read_profile(folder / "profile.ptrue").scorer.signals == ["likelihood"]
    model.override = lambda request: None
    assert calibrate(questions(120), **options).signals == ["likelihood", "p_true"]
    assert ptrue.report(folder).to_dict()["signal_metrics"]["p_true"]["kept"]
