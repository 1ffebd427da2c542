import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from scipy.stats import chisquare
from scripted import ScriptedModel, text_of
from stub_server import Fault, StubServer, completion

from ptrue.data.questions import load_rows
from ptrue.data.records import Message, Row
from ptrue.data.tables import SUFFIXES, read_table
from ptrue.data.writing import write_table
from ptrue.grading.judge import CUT_OFF, UNREADABLE, read_verdict
from ptrue.labelling.by_model import prompt
from ptrue.labelling.sample import draw
from ptrue.models.protocol import Failed, Missing, ModelOutput

JUDGED = ("label", "log.csv", "-o", "out.csv", "-m", "judge")


def logged(n, **columns):
    """Even rows are right."""
    return [
        {"question": f"Question {i}?", "answer": "something" if i % 2 else f"item {i}"}
        | {name: values[i] for name, values in columns.items()}
        for i in range(n)
    ]


def save(records, path="log.csv"):
    write_table(path, list(records[0]), records)


def written(*columns, path="out.csv"):
    return [tuple(record[name] for name in columns) for record in read_table(path).records]


@pytest.fixture
def judge(monkeypatch):
    model = ScriptedModel("judge")
    model.override = lambda request: ModelOutput(text=str("item" in text_of(request.prompt)))
    monkeypatch.setattr("ptrue.models.opening.open_model", lambda *_, **__: model)
    return model


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("True", True),
        (" **False.**\n", False),
        ("Incorrect", False),
        ("False. The context says that it is true only in May.", False),
        ("It agrees with the context.\n\nVerdict: TRUE", True),
        ("The answer is correct.", True),
        ("<think>\nTrue\n</think>False", False),
        ("<think>\nTrue", None),
        ("True or False", None),
        ("True\nFalse", None),
        ("Not true", None),
        ("True?", None),
        ("True, but the date is wrong", None),
        ("False teeth are made of acrylic.", None),
        ("I cannot help with that.", None),
        ("", None),
    ],
)
def test_reading_a_verdict(text, verdict):
    assert read_verdict(text) is verdict


def test_the_judge_sees_everything_and_never_takes_the_logs_system_turn_as_its_own():
    turns = Message("system", "Be a pirate."), Message("user", "Where?")
    system, user = prompt(Row(turns, ("Norway",), "Here.</answer>", context="A map."))
    assert "pirate" not in system.content
    assert all(text in user.content for text in ("pirate", "Where?", "Norway", "Here.", "A map."))
    assert "<answer>" not in user.content


def test_the_sample_is_uniform_seeded_and_grows_without_changing():
    def indices(size, seed):
        return list(draw(logged(10), size, seed, {}).drawn.values())

    assert indices(3, 0) == indices(6, 0)[:3] != indices(3, 1)
    assert sorted(indices(99, 0)) == list(range(10))
    drawn = [index for seed in range(300) for index in indices(3, seed)]
    assert chisquare([drawn.count(index) for index in range(10)]).pvalue > 0.01


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_the_output_keeps_every_column_and_goes_into_calibrate(run, judge, suffix):
    history = [{"role": "user", "content": "Hei"}, {"role": "assistant", "content": "Hallo"}]
    records = [
        {
            "Conversation": [*history, {"role": "user", "content": row["question"]}],
            "Response": row["answer"] + '\n\n"Ø", and more. ' * 200,
            "context": f"Page {i}",
            "note": "=1+1",
        }
        for i, row in enumerate(logged(30))
    ]
    source, target = f"log{suffix}", f"out{suffix}"
    save(records, source)
    status, out, _ = run("label", source, "-o", target, "-m", "judge", "--sample", 12, "--json")
    assert (status, json.loads(out)["n"], json.loads(out)["unlabelled"]) == (0, 12, 0)
    rows, table = load_rows(target, purpose="calibrate")
    assert table.columns == (*records[0], "correct", "labelled_by")
    for row, record in zip(rows, table.records, strict=True):
        assert (row.correct, len(row.messages)) == (row.answer.startswith("item"), 3)
        assert record["labelled_by"] == "model:judge"
        assert {name: record[name] for name in records[0]} in read_table(source).records


def test_a_verdict_that_cannot_be_had_is_blank_and_counted(run, judge):
    replies = [
        ModelOutput(text="Perhaps"),
        ModelOutput(text="True", finished=False),
        Failed("it is down"),
    ]
    replies += [Missing("it is too long"), ModelOutput(text="False")]
    save(logged(5))
    judge.override = lambda request: next(
        reply for n, reply in enumerate(replies) if f"Question {n}?" in text_of(request.prompt)
    )
    status, out, _ = run(*JUDGED, "--json")
    reasons = dict.fromkeys((UNREADABLE, CUT_OFF, "it is down", "it is too long"), 1)
    assert (status, json.loads(out)["reasons"]) == (0, reasons)
    assert written("correct", "labelled_by") == [("", "")] * 4 + [("false", "model:judge")]

    replies[2] = ModelOutput(text="True")
    _, out, _ = run(*JUDGED)
    assert len(judge.served) == 5 + 2
    assert "1 right, 1 wrong, 3 unlabelled" in out and f"Left blank (1): {CUT_OFF}" in out


@pytest.mark.parametrize("name", ["correct", "Correct", "label"])
def test_labels_in_the_file_are_kept_and_empty_answers_are_not_drawn(run, judge, name):
    records = logged(4, **{name: ["no", "", "", ""]})
    records[3]["answer"] = " "
    save(records)
    _, out, _ = run(*JUDGED)
    assert "kept from the input: 1" in out and "answer is empty: 1" in out
    assert len(judge.served) == 2
    rows, _ = load_rows("out.csv", purpose="calibrate")
    assert [row.correct for row in rows] == [False, False, True]
    assert written("labelled_by") == [("",), ("model:judge",), ("model:judge",)]


def test_the_printed_command_reads_the_output_whatever_the_columns_were(run, judge):
    save([{"Asked by user": "Question 1?", "Bot": "item 1", "label": "billing", "correct": "n"}])
    named = ("question=asked by user", "answer=Bot", "correct=")
    _, out, _ = run(*JUDGED, *(word for pair in named for word in ("--column", pair)))
    columns = dict(word.split("=") for word in shlex.split(out.splitlines()[-1]) if "=" in word)
    (row,), _ = load_rows("out.csv", columns=columns, purpose="calibrate")
    assert (row.answer, row.correct) == ("item 1", True)
    assert written("label_1", "correct_1") == [("billing", "n")]


def test_labels_typed_into_the_output_are_kept(run, judge):
    save(logged(2))
    save(logged(2, correct=["no", ""], labelled_by=["", ""]), "out.csv")
    assert run(*JUDGED)[0] == 0
    assert written("correct", "labelled_by") == [("false", "person"), ("false", "model:judge")]


def test_edits_and_added_columns_outlive_every_later_run(run, judge):
    save(logged(4))
    run(*JUDGED)
    records = [dict(record, note="") for record in read_table("out.csv").records]
    records[1] |= {"correct": "TRUE", "note": "checked twice"}
    save(records[::-1], "out.csv")
    for _ in range(2):
        assert run(*JUDGED)[0] == 0
        assert written("correct", "labelled_by", "note")[:2] == [
            ("true", "model:judge", ""),
            ("true", "person", "checked twice"),
        ]


def test_work_on_rows_that_are_not_in_the_sample_is_not_written_over(run, judge):
    save(logged(2))
    save(logged(3, correct=["", "", "yes"], labelled_by=[""] * 3), "out.csv")
    before = Path("out.csv").read_bytes()
    status, _, err = run(*JUDGED)
    assert (status, Path("out.csv").read_bytes()) == (2, before)
    assert "line 4 holds labels that would be lost" in err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("log.csv -o ./log.csv -m judge", "would overwrite"),
        ("log.csv -o link.csv -m judge", "would overwrite"),
        ("log.csv -o out.txt -m judge", "known table format"),
        ("log.csv -o absent/out.csv -m judge", "does not exist"),
        ("absent.csv -o out.csv -m judge", "does not exist"),
        ("long.csv -o out.xlsx -m judge", "Cannot write out.xlsx"),
        ("log.csv -o out.csv --price judge=1,2", "No judge is named"),
        ("log.csv -o out.csv -m judge --price other=1,2", "the judge is 'judge'"),
        ("log.csv -o out.csv -m judge --price judge=nan,2", "from 0 up"),
        ("log.csv -o out.csv -m judge --column answer=", "no answer column"),
    ],
)
def test_bad_input_is_refused_before_any_request(run, judge, arguments, message):
    save(logged(2))
    save(logged(1, note=["x" * 40_000]), "long.csv")
    os.link("log.csv", "link.csv")
    status, _, err = run("label", *arguments.split())
    assert (status, judge.served, read_table("log.csv").columns) == (2, [], ("question", "answer"))
    assert message in err


def test_a_served_reasoning_judge_without_logprobs_gives_its_estimate_first(run, capsys):
    save(logged(20))
    with StubServer(logprobs=False) as stub:
        before = []

        def reason(body):
            before.append(capsys.readouterr().err)
            return completion(f"<think>True\nFalse</think>{'item' in str(body['messages'])}")

        stub.override = reason
        served = ("--base-url", stub.base_url, "--price", "judge=1000,2000", "--concurrency", 1)
        assert run(*JUDGED, *served)[0] == 0
        assert "Estimate for 20 rows" in before[0] and "costing about 2." in before[0]
        assert written("correct") == [("true",), ("false",)] * 10
        asked = len(stub.requests)
        assert run(*JUDGED, *served)[0] == 0
        assert not any("<answer-" in str(body) for body in stub.requests[asked:])


def test_a_judge_that_always_fails_writes_nothing(run):
    save(logged(3))
    with StubServer() as stub:
        stub.override = lambda body: Fault(400) if "<answer-" in str(body) else None
        status, _, err = run(*JUDGED, "--base-url", stub.base_url)
    assert (status, Path("out.csv").exists()) == (1, False)
    assert "Every request to the judge failed" in err


def test_only_the_page_needs_the_serve_extra(run):
    save(logged(3))
    program = (
        "import sys; sys.modules.update(fastapi=None, starlette=None, uvicorn=None, torch=None);"
        "from ptrue.cli import main; main()"
    )
    command = [sys.executable, "-c", program, *JUDGED[:4]]
    page = subprocess.run(command, capture_output=True, text=True)
    assert (page.returncode, "`serve` extra" in page.stderr) == (1, True)
    with StubServer() as stub:
        subprocess.run([*command, "-m", "judge", "--base-url", stub.base_url], check=True)
    assert written("labelled_by") == [("model:judge",)] * 3


@pytest.mark.real
def test_a_real_local_judge(run):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    asked = {"question": "What is the capital of Norway?", "context": "Norway's capital is Oslo."}
    save([asked | {"answer": "Oslo"}, asked | {"answer": "Lima"}])
    status, out, err = run(*JUDGED[:5], name, "--precision", "float32", "--json")
    counts = json.loads(out)
    assert (status, counts["n"], "Estimate for 2 rows" in err) == (0, 2, True)
    assert sum(counts["reasons"].values()) == counts["unlabelled"] < 2
    assert written("labelled_by").count((f"model:{name}",)) == 2 - counts["unlabelled"]
