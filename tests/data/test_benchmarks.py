import os
import sys
from pathlib import Path
from types import SimpleNamespace

import polars as pl
import pytest

from ptrue.data.questions import load_rows
from ptrue.errors import InputError, PtrueError

DATA_DIR = Path(os.environ.get("PTRUE_DATA_DIR", "no-data")).resolve()


def load(source, **options):
    return load_rows(source, purpose="calibrate", **options)[0]


@pytest.fixture(autouse=True)
def hub(monkeypatch, tmp_path):
    """An empty working folder, no data folder, and a hub that cannot be reached."""

    def unreachable(*args, **options):
        raise ConnectionError

    fake = SimpleNamespace(hf_hub_download=unreachable)
    monkeypatch.setitem(sys.modules, "huggingface_hub", fake)
    monkeypatch.delenv("PTRUE_DATA_DIR", raising=False)
    monkeypatch.chdir(tmp_path)
    return fake


def test_local_copies(tmp_path, monkeypatch):
    (tmp_path / "triviaqa").mkdir()
    for split in "dev", "train":
        row = f'{{"question": "{split}?", "reference": ["a"]}}'
        (tmp_path / "triviaqa" / f"{split}.jsonl").write_text(row)
    monkeypatch.setenv("PTRUE_DATA_DIR", str(tmp_path))
    assert [load(name)[0].question for name in ("TriviaQA", "triviaqa:train")] == ["dev?", "train?"]
    with pytest.raises(InputError, match=r"elsewhere.*does not exist.*--data-dir"):
        load("triviaqa", data_dir=tmp_path / "elsewhere")


def test_download(hub, tmp_path):
    answer = {"value": "Lyon", "aliases": ["Lyo", "Lyon"], "normalized_value": "lyon"}
    frame = pl.DataFrame([{"question": "Where?", "question_id": "tc_1", "answer": answer}])
    frame.write_parquet(tmp_path / "hub.parquet")
    files = {"rc.nocontext/validation-00000-of-00001.parquet": str(tmp_path / "hub.parquet")}
    repositories = {("mandarjoshi/trivia_qa", "dataset"): files}
    hub.hf_hub_download = lambda name, file, repo_type: repositories[name, repo_type][file]
    (row,) = load("triviaqa")
    assert (row.id, row.question, row.references) == ("tc_1", "Where?", ("Lyon", "Lyo"))
    assert (row.answer, row.where) == (None, "triviaqa:dev, row 1")


def test_no_hub_points_at_data_dir(monkeypatch):
    with pytest.raises(PtrueError, match=r"Cannot download.*--data-dir"):
        load("triviaqa")
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(PtrueError, match=r"needs huggingface_hub.*--data-dir"):
        load("triviaqa")


def test_unknown_names():
    with pytest.raises(InputError, match="triviaqa:dev or triviaqa:train"):
        load("triviaqa:test")
    with pytest.raises(InputError, match=r"neither a file nor a benchmark.*triviaqa"):
        load("trivia")


def test_a_file_of_that_name_wins(tmp_path):
    (tmp_path / "triviaqa").write_text("question,reference\nQ,A\n")
    with pytest.raises(InputError, match="known table format"):
        load("triviaqa")


@pytest.mark.skipif(not (DATA_DIR / "triviaqa").is_dir(), reason="needs PTRUE_DATA_DIR")
def test_the_real_file():
    rows = load("triviaqa", data_dir=DATA_DIR, limit=1000)
    assert len({row.id for row in rows}) == 1000
    assert all(row.references and row.answer is None for row in rows)
