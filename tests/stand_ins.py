"""Small stand-ins for the files and models that the manual's long commands name."""

import csv
import json
import math
import zipfile
from dataclasses import replace
from pathlib import Path

import polars as pl
from pupil import Pupil
from scripted import SamplingModel, noise, text_of

from ptrue.data.benchmarks.triviaqa import PROFILE_ROWS
from ptrue.signals.task import SHORT_ANSWERS

ROWS = 80


class StandIn(Pupil, SamplingModel):
    """It answers as a scripted model does, chooses as a pupil does, and takes any question."""

    def _reply(self, request):
        text = text_of(request.prompt)
        if len(getattr(request, "choices", ())) > 2 or " choice: " in text:
            return super()._reply(request)
        known = request if "Question " in text else replace(request, prompt="Question 0?")
        return SamplingModel._reply(self, known)


def asked(start, count=ROWS):
    """A model that always answers "x" is right on half."""
    return [
        {"question": f"Question {i}?", "reference": [f"item {i}", "xy"[i % 2]]}
        for i in range(start, start + count)
    ]


def write_lines(path, rows):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))


def write_benchmarks(folder):
    write_lines(folder / "triviaqa/train.jsonl", asked(1000))
    write_lines(folder / "triviaqa/dev.jsonl", asked(2000, PROFILE_ROWS + 40))
    for part, numbers in (("train", range(12)), ("test", range(100, 100 + ROWS))):
        sums = [{"question": f"Question {i}?", "answer": f"Count.\n#### {i}"} for i in numbers]
        write_lines(folder / f"gsm8k/{part}.jsonl", sums)
        path = folder / "mmlu/{0}/anatomy_{0}.csv".format(part.replace("train", "dev"))
        path.parent.mkdir(parents=True)
        with path.open("w", newline="") as file:
            rows = ([f"Question {i}?", f"item {i}", "something", "p", "q", "A"] for i in numbers)
            csv.writer(file).writerows(rows)


def write_users_files(folder):
    questions = pl.DataFrame(asked(0))
    questions.with_columns(pl.col("reference").list.join(" | ")).write_csv(folder / "questions.csv")
    answers = [f"item {i}" if i % 2 else "something" for i in range(ROWS)]
    log = questions.select("question", answer=pl.Series(answers))
    log.write_csv(folder / "answers.csv")
    log.write_excel(folder / "log.xlsx")
    scored = pl.DataFrame({"id": range(ROWS), "correct": [i % 2 for i in range(ROWS)]})
    for name in ("new", "old", "nightly", "main"):
        sure = noise(name).uniform(0.96, 1, ROWS)
        confidence = abs(1 - scored["correct"] - pl.Series(sure))
        scored.with_columns(confidence=confidence).write_csv(folder / f"{name}.csv")
    (folder / "answer.md").write_text("She wrote Middlemarch. She was born in Peru.\n")
    (folder / "notes").mkdir()
    (folder / "notes/items.md").write_text("\n\n".join(f"Question {i}: item {i}" for i in range(9)))
    (repository := folder / "path/to/repository").mkdir(parents=True)
    (repository / "sums.py").write_text("def double(x):\n    return 2 * x\n")
    (repository / "test_sums.py").write_text(
        "from sums import double\n\ndef test_double():\n    assert double(2) == 4\n"
    )
    _write_evaluation_logs(folder)
    for name, start in (("labelled_log.jsonl", 0), ("marked_log.jsonl", 100)):
        write_lines(folder / name, map(_over_a_passage, range(start, start + 60)))
    logged = [_over_a_passage(n) for n in range(200, 320)]
    asked_over = [{name: row[name] for name in ("question", "context")} for row in logged]
    write_lines(
        folder / "log.jsonl",
        (a | {"answer": b["answer"]} for a, b in zip(asked_over, logged, strict=True)),
    )
    write_lines(
        folder / "questions.jsonl", [row | {"question": "Question 1?"} for row in asked_over[:5]]
    )


def _over_a_passage(n):
    fact, invented = f"Parcel {n} weighs {n + 3} grams.", "A courier from Oslo took it." * (n % 2)
    row = {"question": f"What of parcel {n}?", "context": fact, "answer": f"{fact} {invented}"}
    return row | {"correct": not invented, "spans": [invented] if invented else []}


def _write_evaluation_logs(folder):
    chances = [(i + 1) / 11 for i in range(10)]
    choices = {f"gen_args_{k}": {"arg_0": "Q:", "arg_1": text} for k, text in enumerate("ab")}
    harness = [
        {"doc_id": i, "doc": {}, "target": "0", "arguments": choices, "acc_norm": i % 2}
        | {"resps": [], "filtered_resps": [[math.log(p), False], [math.log(1 - p), False]]}
        for i, p in enumerate(chances)
    ]
    write_lines(folder / "samples_arc_easy.jsonl", harness)
    (folder / "logs").mkdir()
    with zipfile.ZipFile(folder / "logs/capitals.eval", "w") as archive:
        archive.writestr("header.json", json.dumps({"version": 2, "eval": {"task": "capitals"}}))
        for i, p in enumerate(chances):
            sample = {"id": i, "epoch": 1, "scores": {"match": {"value": "CI"[i % 2]}}}
            sample |= {"input": f"Question {i}?", "metadata": {"level": i // 5, "confidence": p}}
            archive.writestr(f"samples/{i}_epoch_1.json", json.dumps(sample))


def save_trainable(folder):
    """A tiny network that answers "x", under the default prompt and in the self-scoring format."""
    import torch
    from self_scoring import SIZES, fit
    from tiny import save_tiny

    model = save_tiny(folder, dtype=torch.float32, chat=False, **SIZES)
    questions = [f"Question {n}?" for n in (3, 14, 70, 1025, 1068, 3001, 3037, 59)]
    system, *examples = (turn.content for turn in SHORT_ANSWERS.preamble)
    prompt = "{}\n\n" + "Question: {}\nAnswer: {}\n\n" * (len(examples) // 2)
    prompted = [prompt.format(system, *examples) + f"Question: {q}\nAnswer: x\n" for q in questions]
    scored = [f"Q: {q}\nA: x\nTrue: 0.{digit}</s>" for digit, q in enumerate(questions)]
    fit(model, prompted[3:5] + scored)
    return model
