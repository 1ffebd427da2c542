import json
from pathlib import Path

import numpy as np
import pytest
from scripted import questions

import ptrue
from ptrue.data.writing import write_table


@pytest.fixture(autouse=True)
def runs(run, monkeypatch):
    """new.csv, and old.csv with noisier numbers in another order."""
    monkeypatch.setattr("ptrue.stats.bootstrap.resamples_for", lambda rows: 100)
    rng = np.random.default_rng(0)
    rows = [
        {"id": i, "question": f"Q{i % 150}", "topic": "[red]a\x1b[2J" if i % 3 else "b"}
        | {"confidence": p, "correct": rng.random() < p}
        for i, p in enumerate(rng.random(300))
    ]
    old = [row | {"confidence": (row["confidence"] + rng.random()) / 2} for row in rows[:9:-1]]
    for name, records in (("new.csv", rows), ("old.csv", old)):
        write_table(name, list(rows[0]), records)
    write_table("bare.csv", ["confidence", "correct"], rows)
    write_table("others.csv", list(rows[0]), [r | {"id": -1, "question": "Q"} for r in rows])
    return rows


def figures(run, *arguments):
    status, out, err = run("report", *arguments, "--json")
    assert status == 0, err
    return json.loads(out)


def test_a_failed_check_exits_with_1_and_still_writes_everything(run):
    checks = ("--fail-under", "auroc=0.99,n=300", "--fail-over", "ece=50%")
    status, out, err = run("report", "new.csv", *checks, "-o", "r.html", "--plots", "p", "--json")
    assert status == 1
    assert [check["passed"] for check in json.loads(out)["checks"]] == [False, True, True]
    assert "Check failed: auroc is 0.8" in err
    assert (verdict := json.loads(out)["verdict"]).startswith("A check failed: auroc is 0.8")
    assert "no fault" not in verdict
    assert "Check failed: auroc" in Path("r.html").read_text(encoding="utf-8")
    for name in ("reliability", "histograms", "risk"):
        assert Path(f"p/{name}.png").read_bytes().startswith(b"\x89PNG")
        assert "</svg>" in Path(f"p/{name}.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("new.csv --fail-under auroc=0.7 --fail-over diagnoses=0", 0),
        ("new.csv --fail-over diagnoses=0 --threshold 0.2 --risk 0.1", 1),
        ("new.csv --fail-over observed_risk=0.5", 1),
        ("new.csv --fail-over observed_risk=0.5 --threshold 0.8", 0),
        ("new.csv --against old.csv --fail-under difference.auroc=-0.01", 0),
        ("old.csv --against new.csv --fail-under difference.auroc=-0.01", 1),
    ],
)
def test_checks_decide_the_exit_status(run, arguments, status):
    assert run("report", *arguments.split())[0] == status


def test_the_terminal_gives_groups_and_remedies_and_text_stays_text(run):
    out = run("report", "new.csv", "--by", "topic", "--threshold", "0.2", "--risk", "0.1")[1]
    assert "[red]a\\x1b[2J" in out
    assert out.startswith("This run needs attention: too many wrong answers pass.")
    assert (
        "\n1. Too many wrong answers pass: Raise the threshold" in out.split("What to do next")[1]
    )


def test_groups_and_a_suggested_threshold_are_true_of_the_rows(run, runs):
    advice = figures(run, "new.csv", "--risk", "0.2")["summary"][-1]
    threshold = float(advice.split("threshold of ")[1].split()[0])
    found = figures(run, "new.csv", "--by", "topic", "--threshold", threshold)
    assert 0.18 < found["observed_risk"] <= 0.2
    confidence, correct = np.array([[r["confidence"], r["correct"]] for r in runs[::3]]).T
    group = found["groups"]["b"]
    assert group["auroc"] == ptrue.metrics.auroc(confidence, correct)
    assert (group["rows"], group["wrong"]) == (100, ((confidence >= threshold) > correct).sum())


def test_runs_are_matched_by_id_or_else_by_question(run):
    found = figures(run, "new.csv", "--against", "old.csv")["comparison"]
    assert (found["matched_by"], found["n"], found["unmatched"]) == ("id", 290, 10)
    assert found["metrics"]["accuracy"]["interval"] == [0, 0]
    assert [found["metrics"][key]["outcome"] for key in ("accuracy", "auroc", "brier")] == [
        *("unclear", "better", "better")
    ]
    same = figures(run, "new.csv", "--against", "new.csv", "--column", "id=")["comparison"]
    assert (same["matched_by"], same["n"]) == ("question", 300)
    assert same["metrics"]["auroc"]["interval"] == [0, 0]


def test_a_calibration_by_groups(run, script):
    script()
    rows = [row | {"topic": "rare" if i < 10 else "usual"} for i, row in enumerate(questions(300))]
    options = {"signals": "likelihood", "risk": 0.2, "progress": False, "run_dir": "p.run"}
    ptrue.calibrate(rows, model="scripted", by="topic", **options).save("p.ptrue")
    brief, full = figures(run, "p.ptrue"), figures(run, "p.run", "--by", "topic")
    assert "1 of 2. Nothing is accepted in rare." in " ".join(brief["summary"])
    assert brief["groups"]["usual"]["accepted"] == full["groups"]["usual"]["accepted"] > 0
    assert (brief["groups"]["usual"]["auroc"], full["groups"]["rare"]["accepted"]) == (None, 0)
    assert full["groups"]["usual"]["auroc"] > 0.8
    assert figures(run, "p.run", "--against", "p.run")["comparison"]["matched_by"] == "question"
    assert figures(run, "new.csv", "--against", "p.ptrue")["comparison"]["matched_by"] is None
    assert "usual" in run("report", "p.ptrue")[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--fail-under 0.8", "Write it like auroc=0.8"),
        ("--fail-over ece=nan", "Write it like ece=0.05"),
        ("--fail-under aurok=0.8", "no metric 'aurok'"),
        ("--fail-under difference.auroc=0", "--against"),
        ("--by team", "names no column"),
        ("--threshold 80", "Give a probability"),
        ("--risk 0", "risk is 0"),
        ("--against bare.csv", "--column id="),
        ("--against others.csv", "no id or question in common"),
        ("--against r.html", "would overwrite"),
        ("--plots new.csv", "Cannot make the folder"),
        ("-p absent.ptrue", "There is no profile"),
    ],
)
def test_bad_options_get_one_message_and_no_page(run, arguments, message):
    status, out, err = run("report", "new.csv", "-o", "r.html", *arguments.split())
    assert (status, out, Path("r.html").exists()) == (2, "", False)
    assert message in err
