"""The command that compares the signals, on a scripted model."""

import json
import os
from importlib import import_module
from pathlib import Path

import pytest
from scripted import SamplingModel

import ptrue
from ptrue.data.records import Message, Row


@pytest.fixture
def benchmark(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    return import_module("benchmarks.signals")


def test_it_reports_writes_its_answers_and_resumes(benchmark, monkeypatch, tmp_path, capsys):
    model = SamplingModel()
    rows = [Row((Message("user", f"Question {n}?"),), (f"item {n}",)) for n in range(160)]
    monkeypatch.setitem(benchmark.TASKS, "toy", lambda: benchmark.Rows(rows[:100], rows[100:]))
    monkeypatch.setattr(benchmark, "open_model", lambda name, **_: model)
    command = ["--tasks", "toy", "--signals", "cocoa,p_ik,p_true,verbalised", "--resamples", "10"]
    command += ["--costly-rows", "40", "--few-rows", "60", "--output", str(tmp_path)]
    benchmark.main(command)
    out = capsys.readouterr().out
    cells = [line.strip("| ").split(" | ") for line in out.splitlines() if line.startswith("|")]
    table = {name: rest for name, *rest in reversed(cells)}
    assert [table[name][0] for name in ("combination", "cocoa", "p_true")] == ["60", "60", "40"]
    assert [table[name][6] for name in ("p_ik", "cocoa", "p_true")] == ["0", "25", "30"]
    assert table["p_true"][7].startswith("-0.")
    assert "60 labels, half fitting, as in calibrate" in table
    assert "Left out: verbalised, missing in 40 fitting rows" in out

    written = list(map(json.loads, (tmp_path / "toy-scripted.jsonl").read_text().splitlines()))
    assert [row["question"] for row in written] == [row.question for row in rows]
    assert all(len(row["samples"]) == 5 for row in written)
    assert all(row["correct"] == (row["answer"] in row["reference"]) for row in written)
    reported = [row for row in written if row["split"] == "report"]
    confidence = [row["confidence"]["combination"] for row in reported]
    auroc = ptrue.metrics.auroc(confidence, [row["correct"] for row in reported])
    assert auroc > 0.9
    assert table["combination"][2].startswith(f"{auroc:.3f}")

    model.served.clear()
    benchmark.main(command)
    assert (model.served, capsys.readouterr().out) == ([], out)


def test_arithmetic_is_right_and_never_repeats(benchmark):
    rows = benchmark.TASKS["arithmetic"]()
    both = [*rows.fit, *rows.report]
    assert len({row.question for row in both}) == 600
    assert all(row.references == (str(eval(row.question[8:-1])),) for row in both)
    assert benchmark.TASKS["arithmetic"](5, 9).report == rows.report[:9]


@pytest.mark.skipif("PTRUE_DATA_DIR" not in os.environ, reason="needs SQuAD")
def test_squad_shares_no_paragraph_between_fitting_and_reporting(benchmark):
    rows = benchmark.TASKS["squad"]()
    assert len(rows.fit) == len(rows.report) == 300
    assert {row.context for row in rows.fit}.isdisjoint(row.context for row in rows.report)
