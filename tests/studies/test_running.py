"""Plans, folders and bad input."""

import json
import os
import resource
import shutil
from pathlib import Path

import polars as pl
import pytest
from pupil import choices, short

import ptrue
from ptrue import InputError, PtrueError
from ptrue.files import exclusive
from ptrue.models.protocol import Missing
from ptrue.research.studies.catalogue import STUDIES

pytestmark = pytest.mark.slow

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def saved(folder, name, rows):
    (path := folder / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_all_plans_first_and_writes_rows_figures_and_a_page(pupils, run, tmp_path, monkeypatch):
    monkeypatch.setattr("ptrue.research.studies.estimates._RESAMPLES", 20)
    pupils("$pupil_|<b>$")
    quiz = saved(tmp_path, "quiz.jsonl", choices(40))
    status, out, err = run("study", "all", "-m", "$pupil_|<b>$", "--data", quiz, "--json")
    assert status == 0, err
    found = json.loads(out)
    ran = ["multiple-choice", "none-of-the-above", "true-false", "temperature"]
    assert [step["study"] for step in found["plan"]] == ran
    assert err.startswith("Plan")
    assert "cross-evaluation cannot run: it needs another model" in err
    assert "pass --base" in err

    page = (tmp_path / "studies/README.md").read_text()
    assert r"\$pupil_\|\<b>\$" in page and "|<b>" not in page
    for name in ran:
        place = tmp_path / "studies" / name
        summary = json.loads((place / "summary.json").read_text())
        assert summary["results"] == [line for line in found["results"] if line["study"] == name]
        lines = (place / "rows.jsonl").read_text().splitlines()
        assert pl.read_parquet(place / "rows.parquet").to_dicts() == list(map(json.loads, lines))
        assert summary["figures"]
        for figure in summary["figures"]:
            assert (place / f"{figure}.png").read_bytes().startswith(b"\x89PNG")
            assert f"({name}/{figure}.svg)" in page


def test_a_studys_rows_can_be_reported_on(pupils, study, run):
    pupils()
    (line,) = study("true-false", choices(40))["results"]
    status, _, err = run("report", "run")
    assert status == 2 and "rows.parquet --by condition" in err
    status, out, _ = run("report", "run/true-false/rows.parquet", "--by", "condition", "--json")
    assert json.loads(out)["auroc"] == pytest.approx(line["auroc"])


def test_help_names_every_study(run):
    text = "".join(run("study", "--help")[1].split())
    assert all(name in text for name in STUDIES)


def test_a_budget_sizes_the_studies_and_a_resumed_run_keeps_the_sizes(
    pupils, study, tmp_path, monkeypatch
):
    pupils()
    data = [saved(tmp_path, "a.jsonl", choices(400)), saved(tmp_path, "b.jsonl", choices(15))]
    monkeypatch.setattr("ptrue.research.studies.plan.speed", lambda model: 10.0)
    found = study("true-false", data, budget=0.2)
    plan = found["plan"]
    # 7,200 tokens, at 60 a question. What the small file cannot use goes to the other.
    assert [(step["rows"], step["tokens"]) for step in plan] == [(105, 6300), (15, 900)]
    assert sum(step["minutes"] for step in plan) == pytest.approx(12)
    assert [line["n"] for line in found["results"]] == [210, 30]

    monkeypatch.setattr("ptrue.research.studies.plan.speed", lambda model: 20.0)
    assert study("true-false", data, budget=0.2)["plan"] == plan
    with pytest.raises(InputError, match="too few for 10 rows"):
        study("true-false", data, budget=0.001)


def test_a_dry_run_counts_the_work_and_does_none(pupils, study, tmp_path):
    model = pupils()
    (step,) = study("self-evaluation", short(100), dry_run=True)["plan"]
    assert step["minutes"] > 0 and not (tmp_path / "run").exists()
    assert all(" times " in request.prompt for request in model.served)  # They only time it.
    model.served.clear()
    study("self-evaluation", short(100))
    assert step["tokens"] == model.cost((request, None) for request in model.served)


def test_a_study_whose_rows_all_fail_still_reports(pupils, study):
    pupils("other")
    pupils().override = lambda request: Missing("no reply")
    for data in (choices(5), short(5)):
        found = study("all", data, model=["pupil", "other"], samples=2)
        own = [line for line in found["results"] if line["model"] == "pupil"]
        assert own and all(line["n"] == 0 and line["auroc"] is None for line in own)
        assert {one["verdict"] for one in found["claims"]} == {"too little data"}


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("calibration", {}, "Choose from multiple-choice"),
        ("self-evaluation", {}, "without options"),
        ("cross-evaluation", {}, "needs another model"),
        ("true-false", {"budget": float("nan")}, "hours above 0"),
        ("true-false", {"limit": 0}, "limit"),
        ("true-false", {"limit": {"mmlu": 5}}, "limit for mmlu"),
        ("temperature", {"base": "pupil"}, "as a model and as a base"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(
    pupils, study, tmp_path, name, options, words
):
    model = pupils()
    with pytest.raises(InputError, match=words):
        study(name, choices(5), **options)
    assert not model.served and not (tmp_path / "run").exists()


def test_other_peoples_files_are_safe(pupils, study, tmp_path):
    pupils()
    (folder := tmp_path / "run").mkdir()
    (folder / "README.md").write_text("mine")
    with pytest.raises(InputError, match="holds no studies"):
        study("true-false", choices(5))
    (folder / "README.md").unlink()
    study("true-false", choices(5))
    (folder / "true-false/notes.txt").write_text("mine")
    study("true-false", choices(6))
    assert (folder / "true-false/notes.txt").read_text() == "mine"
    (folder / "studies.json").write_text('{"version": 2}')
    with pytest.raises(InputError, match="newer ptrue"):
        study("true-false", choices(5))


def test_a_second_process_and_a_full_disk_damage_nothing(pupils, study, tmp_path, monkeypatch):
    pupils()
    assert study("true-false", choices(400), limit={"data": 5})["results"][0]["n"] == 10
    before = contents(tmp_path / "run")
    with exclusive(tmp_path / "run"), pytest.raises(PtrueError, match="Another process"):
        study("true-false", choices(400))

    monkeypatch.setattr("ptrue.runs.store.Store.put", lambda store, entries: None)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(PtrueError, match=r"Cannot write .*true-false"):
            study("true-false", choices(400), progress=False)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(tmp_path / "run") == before
    assert study("true-false", choices(400))["results"][0]["n"] == 800


def test_a_released_folder_still_opens(pupils, study, tmp_path):
    pupils()
    shutil.copytree(Path(__file__).parents[1] / "stored/studies-v1", tmp_path / "run")
    page = (tmp_path / "run/README.md").read_text()
    study("loss-and-entropy", short(5), samples=2)
    assert (tmp_path / "run/README.md").read_text().startswith(page)


@pytest.mark.real
@pytest.mark.skipif("PTRUE_DATA_DIR" not in os.environ, reason="needs the benchmark data")
def test_a_real_model_on_real_benchmarks(study, tmp_path):
    options = {"limit": 3, "samples": 2, "shots": 1, "budget": 1}
    found = study("all", ["mmlu:marketing", "triviaqa"], model=SMALL, **options)
    assert {line["study"] for line in found["results"]} >= {"temperature", "loss-and-entropy"}
    assert all(step["minutes"] > 0 for step in found["plan"])
    rows = pl.read_parquet(tmp_path / "run/multiple-choice/rows.parquet")
    assert rows["probabilities"].list.sum().to_list() == pytest.approx([1] * 9)

    # The same prompts through the guard give the same numbers.
    rows = pl.read_parquet(tmp_path / "run/self-evaluation/rows.parquet")
    row = rows.filter(condition="zero-shot").drop_nulls("confidence").row(0, named=True)
    plain = ptrue.load(model=SMALL).score(row["question"], row["answer"])
    assert row["confidence"] == pytest.approx(plain.confidence, abs=1e-3)
