import json
import shutil
from pathlib import Path

import pytest
import torch
from self_scoring import Interrupted, interrupt_at, save_task, sparing

import ptrue
from ptrue.errors import InputError, PtrueError
from ptrue.research.training.scoring.comparison import compare_stages
from ptrue.research.training.scoring.sft import train_sft
from ptrue.research.training.scoring.sft_trainer import score_loss

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    with sparing():
        yield save_task(tmp_path_factory.mktemp("task"))


@pytest.fixture(scope="module")
def trained(task, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PTRUE_CACHE_DIR", str(folder / "store"))
        return train_sft(output=folder / "sft", mode="full", epochs=50, learning_rate=0.01, **task)


@pytest.mark.parametrize("right", [0.1, 0.3, 0.7])
def test_the_likeliest_digit_is_the_mean_score_and_not_the_commonest(right):
    scores = (torch.arange(10) < 10 * right).float()
    logits = torch.zeros(10, requires_grad=True)
    optimiser = torch.optim.SGD([logits], 2.0)
    for _ in range(300):
        optimiser.zero_grad()
        score_loss(logits.log_softmax(0).expand(10, 10), scores).backward()
        optimiser.step()
    assert logits.argmax() / 10 == pytest.approx(right)
    assert (logits.detach().softmax(0) @ torch.arange(10.0)) / 10 == pytest.approx(right, abs=0.02)


def test_a_model_learns_the_format_and_which_of_its_answers_are_right(trained):
    assert (trained["n"], trained["parse_rate"], trained["oracle_score"]) == (24, 1, 0.5)
    assert min(trained["intervals"][key][0] for key in ("pearson", "expected_pearson")) > 0.8
    assert trained["brier"] < 0.05 < trained["constant_brier"]
    assert trained["warnings"] == []
    folder = Path(trained["model"])
    assert json.loads((folder / "report.json").read_text()) == trained
    assert len((folder / "held_out.jsonl").read_text().splitlines()) == 24


def test_a_guard_gives_the_bare_answer_with_the_stated_signal(trained):
    guard = ptrue.load(model=trained["model"], precision="float32")
    known, unknown = guard.ask_many(["12a", "12b"])
    assert (known.answer, unknown.answer) == ("x", "x")
    assert known.confidence > 0.7 > 0.2 > unknown.confidence
    first = Path(trained["model"], "held_out.jsonl").read_text().splitlines()[0]
    assert known.confidence == pytest.approx(json.loads(first)["expected"], abs=1e-4)
    assert guard.score("12a", "x").confidence == pytest.approx(known.confidence)


def test_calibration_takes_the_stated_signal(trained):
    rows = [
        {"question": f"{n}{kind}", "reference": reference}
        for n in range(24, 74)
        for kind, reference in ("ax", "by")
    ]
    options = {"signals": "stated", "system": "", "risk": 0.3, "progress": False}
    profile = ptrue.calibrate(rows, model=trained["model"], **options)
    results = ptrue.load(profile).ask_many(["13a", "13b"])
    assert [result.decision for result in results] == ["accept", "abstain"]


def test_an_interrupted_run_resumes_to_the_same_weights(task, tmp_path, monkeypatch):
    options = task | {"epochs": 3, "test_limit": 2}
    train_sft(output=tmp_path / "whole", **options)
    interrupt_at(monkeypatch, 6)
    with pytest.raises(Interrupted):
        train_sft(output=tmp_path / "broken", **options)
    interrupt_at(monkeypatch, 2)  # Which a fresh start would meet.
    train_sft(output=tmp_path / "broken", **options)
    whole, resumed = (tmp_path / name / "adapter_model.safetensors" for name in ("whole", "broken"))
    assert whole.read_bytes() == resumed.read_bytes()
    with pytest.raises(InputError, match="epochs was 3 and is now 4"):
        train_sft(output=tmp_path / "whole", **options | {"epochs": 4})


def test_answers_that_the_oracle_fails_on_are_left_out_and_counted(task, tmp_path, capsys):
    def oracle(answer, references, question):
        return 1 / 0 if question.startswith("1") else 0.25 + 0.5 * (answer in references)

    options = task | {"oracle": oracle, "epochs": 1, "progress": True}
    report = train_sft(output=tmp_path / "out", **options)
    assert "6 could not be scored" in capsys.readouterr().err
    assert (report["unscored"], report["oracle"]) == (16, "custom:oracle")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"oracle": lambda a, r, q: 0}, InputError, "All 24 answers have the score 0"),
        ({"oracle": lambda a, r, q: None}, PtrueError, "could be scored.*gave no score"),
        ({"oracle": "blue"}, InputError, "Unknown oracle 'blue'"),
        ({"oracle": "judge"}, InputError, "--judge"),
        ({"judge": "some/model"}, InputError, "would not be asked"),
        ({"learning_rate": float("nan")}, InputError, "learning rate"),
        ({"epochs": 0}, InputError, "epochs"),
        ({"max_tokens": 600}, InputError, "train.jsonl.*at most 512 tokens"),
        ({"batch_size": 10**9}, PtrueError, "needs about .* GB"),
    ],
)
def test_bad_input_is_refused_before_training(task, tmp_path, monkeypatch, options, error, message):
    monkeypatch.delattr("ptrue.research.training.scoring.sft_trainer.load_network")
    with pytest.raises(error, match=message):
        train_sft(output=tmp_path / "out", **task | options)


def test_questions_that_any_stage_trained_on_are_not_held_out(task, trained, tmp_path):
    with pytest.raises(InputError, match="also training questions"):
        train_sft(output=tmp_path / "out", **task | {"test": task["data"]})
    with pytest.raises(InputError, match="was trained on 24 of these 24 questions"):
        compare_stages([trained["model"]], task["test"], test=task["data"])


def test_a_misspelt_option_of_a_comparison_is_refused(task):
    with pytest.raises(TypeError, match="test_limt"):
        compare_stages([task["model"]], task["data"], test_limt=8)


def test_a_newer_format_is_refused(trained, tmp_path):
    file = shutil.copytree(trained["model"], tmp_path / "copy") / "tokenizer_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"ptrue_self_scoring": 2}))
    with pytest.raises(InputError, match="newer ptrue"):
        ptrue.load(model=file.parent)


def test_the_commands_print_tables_and_json(task, trained, run):
    shared = ["--test", task["test"], "--system", "", "--max-tokens", 4, "--precision", "float32"]
    arguments = ["train", "compare", task["model"], trained["model"], "--data", task["data"]]
    status, out, _ = run(*arguments, *shared, "--json")
    base, sft = json.loads(out)["stages"]
    assert (status, base["parse_rate"], base["pearson"], base["changes"]) == (0, None, None, None)
    assert sft["pearson"] == pytest.approx(trained["pearson"])
    assert (sft["changes"]["since"], sft["latent_knowledge"]["n"]) == (task["model"], 12)
    assert "replaces a wrong answer" in run(*arguments, *shared)[1]
    again = ["--mode", "full", "--epochs", 50, "--learning-rate", 0.01, "--device", "cpu", *shared]
    status, out, _ = run(
        "train", "sft", task["data"], "-o", sft["model"], "-m", base["model"], *again
    )
    assert (status, "Readable outputs" in out, "1.000 (0.862 to 1.000)" in out) == (0, True, True)
