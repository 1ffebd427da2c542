import json
import math
import zipfile

import pytest
import zstandard

import ptrue
from ptrue.data.results import read_results
from ptrue.errors import InputError


def choice(doc_id, chances, gold, context="Q: Which?\nA:", **more):
    """A sample as the harness writes it, with every number in the replies as text."""
    replies = [[str(math.log(p) - 3), "False"] for p in chances]
    options = (" a", " a longer one", " c")
    return {
        "doc_id": doc_id,
        "doc": {"question": f"Which is {doc_id}?", "subject": "law", "answer": gold},
        "target": str(gold),
        "arguments": {
            f"gen_args_{i}": {"arg_0": context, "arg_1": o} for i, o in enumerate(options)
        },
        "resps": [[reply] for reply in replies],
        "filtered_resps": replies,
        "filter": "none",
        "metrics": ["acc", "acc_norm"],
        "acc": float(chances.index(max(chances)) == gold),
        "acc_norm": float(gold == 1),
    } | more


def generated(doc_id, **more):
    request = {"gen_args_0": {"arg_0": "Q: 1+1?", "arg_1": {"until": ["\n"]}}}
    sample = {"doc_id": doc_id, "doc": {}, "target": "2", "arguments": request, "resps": [["3"]]}
    return sample | {"filtered_resps": ["3"], "filter": "strict", "exact_match": 0.0} | more


def lines(folder, samples, name="samples_task.jsonl"):
    (folder / name).write_text("".join(json.dumps(one) + "\n" for one in samples))
    return folder / name


CHOICES = [choice(0, [0.7, 0.2, 0.1], 0), choice(1, [0.1, 0.3, 0.6], 1)]


def test_multiple_choice_samples_under_any_name(tmp_path):
    results = read_results(lines(tmp_path, CHOICES, "renamed.txt"), by="doc.subject")
    assert results.confidence == pytest.approx([0.7, 0.6])
    assert (results.correct.tolist(), results.group_names) == ([True, False], ("law",))
    (wrong,) = results.mistakes
    assert (wrong.question, wrong.answer, wrong.reference) == ("Which is 1?", "c", "a longer one")


def test_a_normalised_label_gets_the_confidence_of_its_own_choice(tmp_path):
    results = read_results(lines(tmp_path, CHOICES), columns={"correct": "acc_norm"})
    weights = [0.7 / math.e**3, (0.2 / math.e**3) ** (1 / 12), 0.1 / math.e**3]
    assert results.confidence[0] == pytest.approx(weights[1] / sum(weights))
    assert results.correct.tolist() == [False, True]


def test_early_versions_array_and_requests_for_mutual_information(tmp_path):
    sample = choice(0, [0.7, 0.2, 0.1], 0)
    requests = [list(one.values()) for one in sample["arguments"].values()]
    sample["arguments"] = requests + [["", text] for _, text in requests]
    sample["filtered_resps"] = [[float(p), False] for p, _ in sample["filtered_resps"]] + [
        [0, 0]
    ] * 3
    (tmp_path / "old.jsonl").write_text(json.dumps([sample], indent=2))
    assert read_results(tmp_path / "old.jsonl").confidence == pytest.approx([0.7])


def test_a_tasks_own_confidence_is_read_for_one_filter(tmp_path):
    samples = [generated(0, confidence=0.4), generated(0, confidence=0.9, filter="loose")]
    results = read_results(lines(tmp_path, samples))
    assert results.confidence.tolist() == [0.4]
    assert "'strict'" in results.notes[-1]


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        ([generated(0)], "no confidence in it.*multiple_choice.*ptrue score"),
        ([generated(0, filtered_resps=[["-0.1", "True"]], acc=1)], "no confidence in it"),
        ([*CHOICES, {"filter": "none"}], "line 3: this lm-evaluation-harness log is damaged"),
        ([choice(0, [0.7, 0.2, 0.1], 0, acc=0.35)], "line 1, column 'correct'.*not a label"),
        ([{"results": {}, "group_subtasks": {}}], "--log_samples"),
    ],
)
def test_samples_that_cannot_be_used(tmp_path, samples, message):
    with pytest.raises(InputError, match=message):
        read_results(lines(tmp_path, samples))


def sample(number, value, tokens=None, epoch=1, score=None, **more):
    logprobs = tokens and {"content": [{"token": t, "logprob": math.log(p)} for t, p in tokens]}
    message = {"role": "assistant", "content": [{"type": "text", "text": "Lima"}]}
    return {
        "id": number,
        "epoch": epoch,
        "input": [
            {"role": "system", "content": "Hi"},
            {"role": "user", "content": "attachment://a"},
        ],
        "target": ["Quito"],
        "output": {"model": "m", "choices": [{"message": message, "logprobs": logprobs}]},
        "scores": {"match": {"value": value} | (score or {})},
        "metadata": {"level": number % 2},
        "attachments": {"a": "Capital of Ecuador?"},
    } | more


SAMPLES = [
    sample(1, "C", [("Li", 0.9), ("ma", 0.4)]),
    sample(2, "I", [("Lima", 0.3)]),
    sample(3, "P", [("Lima", 0.5)]),
    sample(4, 0.5, [("Lima", 0.5)]),
    sample(5, None, scores=None, output={"choices": []}),
]
HEADER = {"version": 2, "status": "success", "eval": {"task": "capitals", "model": "m"}}


def as_json(folder, samples, **header):
    (folder / "log.json").write_text(json.dumps(HEADER | header | {"samples": samples}, indent=2))
    return folder / "log.json"


class TwoFrames:
    """Inspect splits a large member into several Zstandard frames."""

    def compress(self, data):
        return zstandard.compress(data[:20]) + zstandard.compress(data[20:])

    def flush(self):
        return b""


def as_archive(folder, samples, method=zipfile.ZIP_DEFLATED, name="log.eval"):
    with pytest.MonkeyPatch.context() as patch:
        if method == 93:
            patch.setattr(zipfile, "_check_compression", lambda method: None)
            patch.setattr(zipfile, "_get_compressor", lambda *_: TwoFrames())
        with zipfile.ZipFile(folder / name, "w", method) as archive:
            archive.writestr("header.json", json.dumps(HEADER))
            for one in samples:
                archive.writestr(f"samples/{one['id']}_epoch_{one['epoch']}.json", json.dumps(one))
    return folder / name


@pytest.mark.parametrize("write", [as_json, as_archive, lambda *a: as_archive(*a, 93, "log.zip")])
def test_inspect_logs_in_each_container(tmp_path, write):
    results = read_results(path := write(tmp_path, SAMPLES), by="metadata.level")
    assert results.confidence == pytest.approx([0.6, 0.3])
    assert (results.correct.tolist(), results.skipped) == ([True, False], 3)
    (wrong,) = results.mistakes
    assert (wrong.question, wrong.answer, wrong.reference) == (
        "Capital of Ecuador?",
        "Lima",
        "Quito",
    )
    assert "the label is scores.match" in str(ptrue.report(path))


def test_a_stated_confidence_wins_and_is_never_mixed_with_likelihoods(tmp_path):
    stated = sample(9, 1, [("Lima", 0.2)], epoch=2, score={"metadata": {"confidence": "85%"}})
    results = read_results(as_json(tmp_path, [stated, *SAMPLES]))
    assert (results.confidence.tolist(), results.unscored) == ([0.85], 2)
    assert "epoch" in results.notes[-1]
    both = sample(1, {"right": True, "confidence": 1})
    assert read_results(as_json(tmp_path, [both])).confidence.tolist() == [1]


def test_multiple_choice_uses_the_letters_probability(tmp_path):
    tokens = [("ANSWER", 0.5), (":", 0.9), (" B", 0.8)]
    chosen = sample(1, "C", tokens, score={"answer": "B"}, choices=["Quito", "Lima"])
    assert read_results(as_json(tmp_path, [chosen])).confidence == pytest.approx([0.8])


@pytest.mark.parametrize(
    ("samples", "header", "message"),
    [
        ([sample(1, "C")], {}, "no confidence in it.*--logprobs"),
        ([sample(1, "C", scores={})], {}, "inspect score"),
        (None, {}, "no samples"),
        (SAMPLES, {"version": 3}, "Upgrade ptrue"),
        ([{"id": 1}], {}, "damaged"),
    ],
)
def test_inspect_logs_that_cannot_be_used(tmp_path, samples, header, message):
    with pytest.raises(InputError, match=message):
        read_results(as_json(tmp_path, samples, **header))


def test_a_cut_or_oversized_archive_is_refused(tmp_path, monkeypatch):
    path = as_archive(tmp_path, SAMPLES)
    monkeypatch.setattr("ptrue.data.inspect_log._MOST_BYTES", 200)
    with pytest.raises(InputError, match="unpacks to more than"):
        ptrue.report(path)
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(InputError, match="Inspect log is damaged"):
        ptrue.report(path)


def test_a_table_with_like_names_is_still_a_table(tmp_path):
    row = {"doc_id": 1, "eval": {"task": "x"}, "confidence": 0.5, "correct": 1}
    assert read_results(lines(tmp_path, [row, row])).notes == ()
