"""The commands that compare ptrue with other tools, mostly on a scripted model."""

import json
import os
import re
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scripted import SamplingModel, ScriptedClassifier, scripted_nli

import ptrue
from ptrue.data.records import Message, Row
from ptrue.data.suite import Item
from ptrue.models.protocol import Missing

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
ROWS = [Row((Message("user", f"Question {n}?"),), (f"item {n}",)) for n in range(260)]


def needs(*tools):
    ready = all((ROOT / f".venv-{tool}/.ready").exists() for tool in tools)
    return pytest.mark.skipif(not ready, reason="needs `make peers`")


@pytest.fixture
def benchmark(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    return import_module("benchmarks.signals")


@pytest.fixture
def harness(benchmark):
    return import_module("benchmarks.harness")


@pytest.fixture
def compare(benchmark, monkeypatch, tmp_path, capsys):
    """Runs the command on a toy task, giving its output and the answers that it wrote."""
    model, classifier = SamplingModel(), ScriptedClassifier(lambda first, second: first == second)
    monkeypatch.setitem(benchmark.TASKS, "toy", lambda: benchmark.Rows(ROWS[:200], ROWS[200:]))
    monkeypatch.setattr(benchmark, "open_model", lambda name, **_: model)
    scripted_nli(monkeypatch, lambda: classifier)

    def run(*arguments):
        command = ["--tasks", "toy", "--resamples", "10", "--costly-rows", "40", "--few-rows", "90"]
        benchmark.main([*command, "--output", str(tmp_path), *arguments])
        lines = (tmp_path / "toy-scripted.jsonl").read_text().splitlines()
        return capsys.readouterr().out, list(map(json.loads, lines))

    run.model, run.classifier = model, classifier
    return run


@pytest.fixture
def peer(benchmark, monkeypatch):
    """Stands in for UQLM: one free estimate, which is upside down, and one from NLI."""
    shared = import_module("benchmarks.contenders.estimates")

    def run_contender(tool, module, job):
        answers = shared.Answers(job["answers"])
        surprise = [-sum(one["logprobs"]) for one in answers.records]
        estimates = [shared.Estimate("surprise", answers.column(answers.records, surprise), False)]
        if answers.nli:
            nli = shared.Pairs(answers.nli)
            rows = [[(one["answer"], text) for text in one["samples"]] for one in answers.costly]
            entailed = [np.exp(nli.predict(pairs)[:, 2]).mean() for pairs in rows]
            column = answers.column(answers.costly, entailed)
            estimates.append(shared.Estimate("entailed", column, True, nli.read))
        calibrators = [lambda fit, correct, scores: np.full(len(scores), correct.mean())]
        return answers.result("numpy", estimates, calibrators, ["A caveat."])

    monkeypatch.setattr(benchmark, "python_of", lambda tool: None)
    monkeypatch.setattr("benchmarks.signal_peers.run_contender", run_contender)


def table_of(out):
    """Each name's first line."""
    cells = [line.strip("| ").split(" | ") for line in out.splitlines() if line.startswith("|")]
    return {name: rest for name, *rest in reversed(cells)}


def auroc(rows, score):
    return ptrue.metrics.auroc([score(row) for row in rows], [row["correct"] for row in rows])


def combined(row):
    return row["confidence"]["combination"]


def test_it_reports_writes_its_answers_and_resumes(compare):
    arguments = ["--signals", "cocoa,p_ik,p_true,verbalised", "--peers"]
    out, written = compare(*arguments)
    table = table_of(out)
    assert [table[name][0] for name in ("combination", "p_ik", "p_true")] == ["60", "60", "40"]
    assert [table[name][6] for name in ("p_ik", "cocoa", "p_true")] == ["0", "25", "30"]
    assert table["p_true"][7].startswith("-0.")
    assert "combination, 90 labels" in table
    draws, spread, _ = table["combination, 90 labels, free signals"]
    mean, low, high = map(float, re.findall(r"[\d.]+", spread))
    assert draws == "2"
    assert 0.8 < low < mean < high
    assert "Left out: verbalised, missing in 40 fitting rows" in out

    fitting, reported = written[:100], written[100:]
    assert {row["split"] for row in fitting} == {"fit"}
    assert [row["question"] for row in reported] == [row.question for row in ROWS[200:]]
    assert [len(row["samples"] or ()) for row in reported] == [5] * 40 + [0] * 20
    assert all(row["correct"] == (row["answer"] in row["reference"]) for row in written)
    assert auroc(reported, combined) > 0.9
    assert table["combination"][2].startswith(f"{auroc(reported, combined):.3f}")

    compare.model.served.clear()
    assert compare(*arguments) == (out, written)
    assert compare.model.served == compare.classifier.pairs == []


def test_peers_get_the_same_samples_and_labels_and_a_paired_difference(compare, peer):
    arguments = ["--signals", "agreement,likelihood", "--peers"]
    alone, _ = compare(*arguments)
    compare.model.served.clear()
    out, written = compare(*arguments, "uqlm")
    assert compare.model.served == []
    table, reported = table_of(out), written[100:]
    assert table["combination"] == table_of(alone)["combination"]
    # The combination keeps agreement, so it drew samples for every fitting row.
    assert all(row["samples"] for row in written[:100])
    assert "100 labels where it needs nothing more, 40 labels where it needs pairs" in out
    assert "A caveat." in out

    def entailed(row):
        return row["samples"].count(row["answer"])

    for kind, name, rows, score in (
        ("Free, on all rows", "surprise", reported, lambda row: -sum(row["logprobs"])),
        ("Costly", "entailed", reported[:40], entailed),
    ):
        best, count, theirs, _, lead = table[kind]
        assert (best, count) == (f"UQLM: {name}", str(len(rows)))
        assert float(theirs.split()[0]) == pytest.approx(auroc(rows, score), abs=0.01)
        gap = auroc(rows, combined) - auroc(rows, score)
        assert float(lead.split()[0]) == pytest.approx(gap, abs=0.01)
    assert table["UQLM: surprise"][6] == "0"
    assert 25 + 7 < float(table["UQLM: entailed"][6]) < 25 + 5 * 7

    pairs = list(compare.classifier.pairs)
    assert len(pairs) == len(set(pairs))
    assert compare(*arguments, "uqlm")[0] == out
    assert compare.classifier.pairs == pairs


def test_nli_can_be_left_out_and_its_failure_is_never_a_score(compare, peer):
    compare.classifier.read = lambda pairs: [Missing("it is broken")] * len(pairs)
    arguments = ["--signals", "likelihood", "--peers", "uqlm"]
    with pytest.raises(ptrue.PtrueError, match=r"it is broken\. Pass --without nli"):
        compare(*arguments)
    out, _ = compare(*arguments, "--without", "nli")
    assert "UQLM: surprise" in out
    assert "UQLM: entailed" not in out
    assert "Left out on request" in out


def test_a_peer_with_no_environment_is_refused_before_any_work(compare, monkeypatch, tmp_path):
    monkeypatch.setattr("benchmarks.processes._ROOT", tmp_path)
    with pytest.raises(ptrue.PtrueError, match=r"make \.venv-polygraph/\.ready"):
        compare()
    assert compare.model.served == []


@pytest.mark.real
@needs("polygraph", "uqlm")
def test_the_real_peers_agree_with_ptrue_where_their_definitions_do(compare):
    out, _ = compare("--signals", "total_likelihood,answer_entropy", "--without", "cross-encoder")
    aurocs = {name: cells[2] for name, cells in table_of(out).items() if len(cells) > 6}
    assert aurocs["LM-Polygraph: MaximumSequenceProbability"] == aurocs["total_likelihood"]
    assert aurocs["UQLM: sequence_probability, not normalised"] == aurocs["total_likelihood"]
    assert aurocs["LM-Polygraph: MonteCarloSequenceEntropy"] == aurocs["answer_entropy"]
    # The scripted NLI model finds a text to entail only itself, so a swap of labels would show.
    for name in ("UQLM: entailment", "UQLM: ensemble, with NLI", "LM-Polygraph: SemanticEntropy"):
        assert float(aurocs[name].split()[0]) > 0.85


def test_the_race_with_the_harness_says_when_it_misses_its_targets(harness, capsys):
    ours = {"records": [[-1.0, -2.0]], "seconds": 2.0, "tokens": 9}
    for second, seconds, verdicts in (
        (-2.0002, 5.0, r"2\.0e-04, within .* 2\.5 times .* meets"),
        (-2.002, 3.0, r"2\.0e-03, beyond .* 1\.5 times .* misses"),
        (float("nan"), 5.0, "nan, beyond"),
    ):
        theirs = {"records": [[-1.0, second]], "seconds": seconds, "tokens": 9, "batch_size": 1}
        harness.report([harness.Race("lettered", 1, ours, theirs)])
        assert re.search(verdicts, capsys.readouterr().out)


@pytest.mark.real
@needs("harness")
def test_the_harness_gives_the_same_log_probabilities_to_letters_and_whole_options(harness):
    item = Item(Row((Message("user", "Which is a fruit?"),), ("a pear",)), ("a pear", "12 nails"))

    def requests(item):
        return [harness.lettered_request(item), *harness.default_requests(item)]

    model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    options = SimpleNamespace(model=model, device="cpu", batch_sizes=None)
    race = harness.race(harness.Condition("both", requests, [1, 2]), [item], options)
    assert len(race.gaps) == 4
    assert max(race.gaps) < harness.TOLERANCE


def test_arithmetic_is_right_and_never_repeats(benchmark):
    rows = benchmark.TASKS["arithmetic"]()
    both = [*rows.fit, *rows.report]
    assert len({row.question for row in both}) == 2000
    assert all(row.references == (str(eval(row.question[8:-1])),) for row in both)
    assert benchmark.TASKS["arithmetic"](5, 9).report == rows.report[:9]


@pytest.mark.skipif("PTRUE_DATA_DIR" not in os.environ, reason="needs SQuAD")
def test_squad_shares_no_paragraph_between_fitting_and_reporting(benchmark):
    rows = benchmark.TASKS["squad"]()
    assert len(rows.fit) == len(rows.report) == 300
    assert {row.context for row in rows.fit}.isdisjoint(row.context for row in rows.report)
