"""Heads that tune a copy of the model, on tiny random models, and one run on a real one."""

import json
import os
import shutil
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from heads import write
from scipy.spatial.distance import jensenshannon
from tiny import save_tiny
from transformers import AutoConfig, AutoModelForCausalLM

import ptrue
from ptrue.profiles.profile import read_profile
from ptrue.research.training import network
from ptrue.research.training.checkpoints import Run
from ptrue.research.training.heads import students, train_head

pytestmark = pytest.mark.slow

STARTER = Path(__file__).parents[2] / "examples/starter.csv"
SMALLEST = "HuggingFaceTB/SmolLM2-135M-Instruct"


def rows(count, start=0):
    return [
        {"question": f"{n} {'aaaaaa' if n % 2 else 'zzzzzz'}", "reference": "x", "id": str(n)}
        for n in range(start, start + count)
    ]


def by_letter(answer, references, question):
    return "a" in question


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    """A model that soon stops, since a fifth of its tokens end an answer."""
    folder = tmp_path_factory.mktemp("tiny")
    model = save_tiny(folder / "model", dtype=torch.float32, num_hidden_layers=2)
    ends = {"eos_token_id": [1, *range(200, 258)]}
    Path(model, "generation_config.json").write_text(json.dumps(ends))
    return {
        "data": write(folder / "train.jsonl", rows(60)),
        "test": write(folder / "test.jsonl", rows(24, 100)),
        **{"model": model, "precision": "float32", "device": "cpu", "progress": False},
        **{"system": "", "max_tokens": 12, "grader": by_letter, "samples": 1},
        **{"epochs": 3, "learning_rate": 5e-3},
    }


@pytest.fixture(scope="module")
def private_store(tmp_path_factory):
    """One store for this module, so that each sample is drawn once."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PTRUE_CACHE_DIR", str(tmp_path_factory.mktemp("store")))
        yield


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.rglob("*.safetensors")}


@pytest.mark.parametrize(
    ("kind", "mode"),
    [("ik", "frozen"), ("ik", "full"), ("ik", "language"), ("true", "language")],
)
def test_each_mode_learns_and_a_guard_repeats_its_report(settings, tmp_path, kind, mode):
    longer = {"epochs": 5, "batch_size": 12} if mode == "language" else {}
    report = train_head(kind, output=tmp_path / "head", mode=mode, **settings | longer)
    assert report["auroc"] > 0.9
    assert not (tmp_path / "head/checkpoints").exists()
    lines = map(json.loads, (tmp_path / "head/held_out.jsonl").read_text().splitlines())
    line = next(line for line in lines if line["correct"])
    (row,) = rows(1, int(line["id"]))
    guard = ptrue.load(head=tmp_path / "head")
    assert guard.ask(row["question"]).confidence == pytest.approx(line["confidence"], abs=1e-3)
    if kind == "ik":
        assert guard.p_ik(row["question"]) == pytest.approx(line["confidence"], abs=1e-3)


@pytest.mark.parametrize(("kind", "mode"), [("ik", "lora"), ("true", "full")])
def test_an_interrupted_run_resumes_to_the_same_weights(
    settings, tmp_path, monkeypatch, kind, mode
):
    settings = settings | {"mode": mode, "epochs": 1.5, "batch_size": 24}
    whole = train_head(kind, output=tmp_path / "whole", **settings)
    saved, steps = Run._saved, []

    def dying(run, step):
        steps.append(step)
        if len(steps) == 2:  # As if killed while the second checkpoint was being written.
            (run.checkpoints / f"checkpoint-{step}/optimizer.pt").write_bytes(b"PK")
            raise KeyboardInterrupt
        saved(run, step)

    def dying_later(run):
        raise KeyboardInterrupt

    monkeypatch.setattr(Run, "_saved", dying)
    with pytest.raises(KeyboardInterrupt):
        train_head(kind, output=tmp_path / "broken", **settings)
    with pytest.raises(ptrue.InputError, match="batch size was 24 and is now 4"):
        train_head(kind, output=tmp_path / "broken", **settings | {"batch_size": 4})
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Run, "finish", dying_later)
        train_head(kind, output=tmp_path / "broken", **settings)
    assert train_head(kind, output=tmp_path / "broken", **settings) == whole
    assert steps == [1, 2, *range(2, max(3, steps[-1]) + 1)]
    assert contents(tmp_path / "broken") == contents(tmp_path / "whole")


def test_an_adapter_only_judges_and_a_profile_finds_it_again(settings, tmp_path):
    assert train_head("true", output=tmp_path / "head", mode="lora", **settings)["auroc"] > 0.9
    asked = [row["question"] for row in rows(12, 200)]
    prompt = {name: settings[name] for name in ("system", "max_tokens", "precision")}

    def answers(**options):
        return [result.answer for result in ptrue.load(**prompt, **options).ask_many(asked)]

    own = answers(model=settings["model"])
    assert answers(head=tmp_path / "head") == own != answers(model=tmp_path / "head/model")

    quiet = {"signals": "tuned_true_head", "grader": by_letter, "risk": 0.3, "progress": False}
    profile = ptrue.calibrate(rows(80, 300), head=tmp_path / "head", **quiet)
    assert read_profile(profile).stats.signals["tuned_true_head"].tokens > 0
    before = ptrue.load(profile).ask_many(asked)
    shutil.move(tmp_path / "head", tmp_path / "moved")
    with pytest.raises(ptrue.InputError, match="pass it with --head"):
        ptrue.load(profile)
    assert ptrue.load(profile, head=tmp_path / "moved").ask_many(asked) == before
    with (tmp_path / "moved/model/adapter_config.json").open("a") as file:
        file.write(" ")
    with pytest.raises(ptrue.InputError, match="have changed since"):
        ptrue.load(head=tmp_path / "moved")


def test_the_divergence_holds_answers_near_the_originals(settings, monkeypatch):
    first, second = torch.tensor([[0.0, 1.0, 3.0]]), torch.tensor([[2.0, 0.0, -1.0]])
    expected = jensenshannon(first.softmax(-1)[0], second.softmax(-1)[0]) ** 2
    assert students.jensen_shannon(first, second).item() == pytest.approx(expected, abs=1e-6)

    examples = [students.Example([0, n, 7, n, 9, 11], n % 2, range(1, 4)) for n in range(20, 28)]
    batch, plan = students.collate(examples), network.plan_training(settings["model"], device="cpu")

    def drift(weight):
        monkeypatch.setattr(students, "DIVERGENCE_WEIGHT", weight)
        tuned, _ = network.load_network(replace(plan, precision="float32"), seed=0)
        before = tuned(batch["tokens"]).logits[batch["span"]].detach()
        student = students.VerdictStudent(tuned, [5, 6], is_fresh_adapter=True)
        optimiser = torch.optim.Adam(student.parameters(), 3e-3)
        for _ in range(25):
            optimiser.zero_grad()
            student(**batch)["loss"].backward()
            optimiser.step()
        return students.jensen_shannon(tuned(batch["tokens"]).logits[batch["span"]], before)

    assert drift(1.0) < drift(0.0) / 2


def test_too_little_memory_is_refused_before_any_sample(settings, tmp_path, monkeypatch):
    monkeypatch.setattr("ptrue.models.local.hardware.free_memory", lambda device: 2_000_000)
    monkeypatch.delattr("ptrue.research.training.heads.lesson.Sampler")
    with pytest.raises(ptrue.PtrueError, match=r"GB free\. Use a smaller --batch-size"):
        train_head("ik", output=tmp_path / "head", mode="full", **settings | {"batch_size": 512})
    with pytest.raises(ptrue.InputError, match="--four-bit needs a CUDA GPU"):
        train_head("ik", output=tmp_path / "head", mode="lora", four_bit=True, **settings)


def test_a_head_trained_on_four_bit_weights_works_on_the_whole_ones(
    settings, tmp_path, monkeypatch
):
    """On the CPU kernels of bitsandbytes, which stand in for CUDA's."""
    layers = pytest.importorskip("bitsandbytes").nn
    monkeypatch.setattr(network, "_check_four_bit", lambda tuning, device: None)
    calls, forward = [], layers.Linear4bit.forward
    monkeypatch.setattr(layers.Linear4bit, "forward", lambda *a: calls.append(1) or forward(*a))
    report = train_head("ik", output=tmp_path / "head", mode="lora", four_bit=True, **settings)
    assert calls
    assert report["auroc"] > 0.9


def test_by_the_estimate_an_8b_model_trains_in_24_gb_only_with_an_adapter(settings):
    sizes = {"hidden_size": 4096, "intermediate_size": 14336, "vocab_size": 128256}
    with torch.device("meta"):
        config = AutoConfig.for_model("llama", num_key_value_heads=8, **sizes)
        outline = AutoModelForCausalLM.from_config(config)
    plan = network.plan_training(settings["model"], device="cpu", precision="bfloat16")
    plan = replace(plan, device=torch.device("cuda"))
    full, lora, packed = (
        network.memory_needed(replace(plan, **way), outline, 8 * 256, logits=True) / 1e9
        for way in ({"tuning": "full"}, {}, {"four_bit": True})
    )
    assert 4 < packed < 12 and 16 < lora < 24 and full > 128


def test_two_processes_train_one_head(settings, tmp_path):
    """Started with the variables that `accelerate launch` sets."""
    given = {k: str(v) if isinstance(v, Path) else v for k, v in settings.items() if k != "grader"}
    code = (
        "from ptrue.research.training.heads import train_head\n"
        f"print(train_head('true', output={str(tmp_path / 'head')!r}, mode='lora', **{given!r},"
        " grader=lambda answer, references, question: 'a' in question)['auroc'])"
    )
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "WORLD_SIZE": "2"}
    shared |= {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": socket.if_indextoname(1)}
    started = [
        subprocess.Popen(
            [sys.executable, "-c", code],
            env=os.environ | shared | {"RANK": rank, "LOCAL_RANK": rank},
            stdout=subprocess.PIPE,
        )
        for rank in "01"
    ]
    try:
        first, second = (float(process.communicate(timeout=300)[0]) for process in started)
    finally:
        for process in started:
            process.kill()
    assert first == second > 0.8
    assert json.loads((tmp_path / "head/training.json").read_text())["settings"]["processes"] == 2


@pytest.mark.real
def test_real_heads_know_an_easy_question_from_an_obscure_one(tmp_path):
    settings = {
        "model": SMALLEST,
        "samples": 0,
        "precision": "float32",
        "test_limit": 40,
        "progress": False,
    }
    for kind in ("ik", "true"):
        assert train_head(kind, STARTER, tmp_path / kind, **settings)["auroc"] > 0.7
    guard, easy = (
        ptrue.load(head=[tmp_path / "ik", tmp_path / "true"]),
        "What is the capital of Italy?",
    )
    result = guard.ask(easy)
    assert guard.p_ik(easy) == pytest.approx(result.signals["ik_head"], abs=0.03)
    assert guard.p_ik(easy) > guard.p_ik("Who was the second Doge of Genoa?")
    assert result.confidence > guard.score(easy, "Jane Austen").confidence

    for signal in ("judge_agreement", "judge_head"):
        second = ptrue.load(head=tmp_path / "true", signals=signal)
        right, wrong = (second.score(easy, f"It is {city}.") for city in ("Rome", "Oslo"))
        assert right.confidence > wrong.confidence
