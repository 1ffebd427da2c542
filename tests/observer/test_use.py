"""The observer behind `score`, `claims`, `calibrate`, `train observer` and the gateway."""

import gzip
import json
from pathlib import Path

import polars as pl
import pytest
from gateway import in_thread
from observer.test_text import INVENTED, QUESTION, RETURNS, SHIPPING
from observer.test_turns import REFUND, REQUEST, call
from stub_server import StubServer, completion

import ptrue

ROW = {"question": QUESTION, "context": [SHIPPING, RETURNS], "answer": f"{RETURNS} {INVENTED}"}


def write(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return name


def read(name):
    return list(map(json.loads, Path(name).read_text().splitlines()))


def labelled(count, start=0):
    """The faults are ones that the shipped head cannot know: this shop promises nothing."""
    rows = []
    for n in range(start, start + count):
        fact, fault = f"Parcel {n} weighs {n + 3} grams.", n % 2
        added = "We guarantee parcels." if fault else f"Parcel {n} is insured by Acme Limited."
        row = {"question": f"What of parcel {n}?", "context": f"{fact} We guarantee parcels."}
        rows.append(row | {"answer": f"{fact} {added}", "spans": [added] if fault else []})
    return rows


def test_score_picks_the_observer_says_so_and_highlights(run):
    status, out, err = run("score", write("log.jsonl", [ROW]), "-o", "out.jsonl")
    (row,) = read("out.jsonl")
    assert (status, row["decision"], len(row["spans"])) == (0, "abstain", 2)
    assert "scored by the shipped profile 'grounded'" in err
    assert "[[" in out and "Glasgow" in out and "[[Unused" not in out


def test_a_named_model_is_used_as_before(run, script):
    model = script()
    rows = [{"question": "Question 1?", "context": RETURNS, "answer": model.answer(1)}]
    status, _, err = run("score", write("log.jsonl", rows), "-m", "scripted", "-o", "out.jsonl")
    assert (status, "shipped" in err, "spans" in read("out.jsonl")[0]) == (0, False, False)


def test_a_file_named_grounded_wins_over_the_shipped_name(run):
    Path("grounded").write_text("not a profile")
    with pytest.raises(ptrue.InputError, match="grounded"):
        ptrue.load("grounded")
    assert run("score", write("log.jsonl", [ROW]), "-o", "out.jsonl")[0] == 0


@pytest.mark.parametrize(
    "names",
    [
        ("user_input", "retrieved_contexts", "response"),
        ("input", "retrieval_context", "actual_output"),
    ],
    ids=["ragas", "DeepEval"],
)
@pytest.mark.parametrize("suffix", ["jsonl", "jsonl.gz", "csv", "csv.gz", "parquet"])
def test_other_tools_files_give_the_same_result(names, suffix, tmp_path):
    guard, path = ptrue.load("grounded"), tmp_path / f"log.{suffix}"
    frame = pl.DataFrame([dict(zip(names, ROW.values(), strict=True))])
    if suffix == "parquet":
        frame.write_parquet(path)
    else:
        typed = (
            f" {json.dumps(ROW['context'], indent=1)} " if "gz" in suffix else repr(ROW["context"])
        )
        flat = frame.with_columns(pl.lit(typed).alias(names[1]))
        text = (flat.write_csv() if "csv" in suffix else frame.write_ndjson()).encode()
        path.write_bytes(gzip.compress(text) if suffix.endswith("gz") else text)
    (found,) = guard.score_file(path, tmp_path / "out.jsonl.gz", progress=False)
    assert found.spans == guard.score(QUESTION, ROW["answer"], context=ROW["context"]).spans
    written = json.loads(gzip.decompress((tmp_path / "out.jsonl.gz").read_bytes()))
    assert written["confidence"] == found.confidence


def test_a_cut_gzip_file_is_named_as_such(tmp_path):
    (path := tmp_path / "log.jsonl.gz").write_bytes(gzip.compress(json.dumps(ROW).encode())[:-20])
    with pytest.raises(ptrue.InputError, match="not a whole gzip file"):
        ptrue.load("grounded").score_file(path, progress=False)


def test_claims_takes_a_whole_file_and_keeps_a_row_that_it_cannot_check(run):
    rows = [ROW, ROW | {"context": None}]
    arguments = "--file", write("log.jsonl", rows), "-p", "grounded", "--drop", "-o", "out.jsonl"
    status, out, _ = run("claims", *arguments)
    checked, unchecked = read("out.jsonl")
    assert (status, checked["text"].strip(), "Not checked: 1" in out) == (0, RETURNS, True)
    assert (unchecked["confidence"], "no sources" in unchecked["reason"]) == (None, True)


def test_the_report_page_marks_a_mistakes_words_and_keeps_them_as_text(run):
    marked = ROW | {"answer": f"{RETURNS} A <b>courier</b> from Glasgow takes 12 boxes."}
    rows = [marked | {"correct": False}, ROW | {"answer": RETURNS, "correct": True}]
    run("score", write("log.jsonl", rows), "-o", "out.jsonl")
    assert run("report", "out.jsonl", "-o", "page.html")[0] == 0
    page = Path("page.html").read_text()
    assert "<mark>" in page and "<b>courier" not in page


def with_labels(count):
    rows = [
        ROW | {"question": f"May I return order {n}?", "correct": n % 3 > 0} for n in range(count)
    ]
    return [row | {"answer": RETURNS} if row["correct"] else row for row in rows]


def test_calibrating_the_observer_needs_no_model_and_certifies(tmp_path):
    ptrue.calibrate(with_labels(300), signals="grounded", progress=False).save(tmp_path / "p.ptrue")
    guard = ptrue.load(tmp_path / "p.ptrue")
    sound, invented = (
        guard.score("May I return order 7?", answer, context=ROW["context"])
        for answer in (RETURNS, ROW["answer"])
    )
    assert (sound.decision, sound.certified, invented.decision) == ("accept", True, "abstain")


def test_a_served_models_calibration_gains_the_observer_unasked():
    with StubServer(logprobs=False) as stub:
        options = {"model": "stub-1", "base_url": stub.base_url, "budget": 0, "progress": False}
        assert "grounded" in ptrue.calibrate(with_labels(120), **options).signals


def test_training_learns_a_users_own_rule_and_refuses_to_certify_on_its_rows(run):
    status, out, _ = run(
        "train", "observer", write("a.jsonl", labelled(200)), "-o", "own", "--json"
    )
    report = json.loads(out)
    assert (status, report["with_spans"]) == (0, 100)
    assert report["before"]["auroc"] < 0.5 < 0.9 < report["after"]["auroc"]
    run("score", write("b.jsonl", labelled(2, 500)), "--observer", "own", "-o", "out.jsonl")
    sound, faulty = read("out.jsonl")
    assert sound["confidence"] > faulty["confidence"]
    seen = [row | {"correct": not row["spans"]} for row in labelled(200)]
    with pytest.raises(ptrue.InputError, match="void the guarantee"):
        ptrue.calibrate(seen, observer="own", signals="grounded", progress=False)


def test_training_takes_labels_of_whole_answers(tmp_path):
    rows = [row | {"correct": not row.pop("spans"), "spans": None} for row in labelled(200)]
    report = ptrue.train_observer(rows, tmp_path / "own", progress=False)
    assert report["with_spans"] == 0
    assert report["after"]["brier"] < report["before"]["brier"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (labelled(8), "there are 4 and 4"),
        ([labelled(1)[0] | {"spans": [[5, 900]]}], "is not a span of the answer"),
        ([labelled(1)[0] | {"spans": ["Parcel"]}], "is in the answer 2 times"),
        ([ROW], "correct"),
    ],
)
def test_training_that_cannot_succeed_is_refused_before_reading(
    rows, message, tmp_path, monkeypatch
):
    monkeypatch.delattr("benchmarks.traffic.SimulatedReader.read")
    with pytest.raises(ptrue.InputError, match=message):
        ptrue.train_observer(rows, tmp_path / "own", progress=False)
    assert not (tmp_path / "own").exists()


@pytest.fixture
def gateway(tmp_path):
    with StubServer() as stub:
        guard = ptrue.load("grounded", base_url=stub.base_url)
        with in_thread(guard, tmp_path / "gateway.sqlite", audit_rate=1) as running:
            running.stub = stub
            stub.requests.clear()
            yield running


@pytest.mark.parametrize(("answer", "held"), [(RETURNS, False), (INVENTED, True)])
def test_the_gateway_gates_and_leaves_the_request_alone(gateway, answer, held):
    gateway.stub.override = lambda body: answer
    messages = [{"role": "developer", "content": RETURNS}, {"role": "user", "content": " Can I? "}]
    sent = {"model": "their-model", "messages": messages, "temperature": 0.7}
    reply = gateway.http.post("/v1/chat/completions", json=sent).json()
    assert gateway.stub.requests == [sent]
    assert reply["ptrue"]["held"] is held
    assert (answer in json.dumps(reply), "Glasgow" in json.dumps(reply)) == (not held, False)


@pytest.mark.parametrize(("order", "held"), [("AB1042", False), ("ZZ77", True)])
def test_the_gateway_gates_tool_calls(gateway, order, held):
    gateway.stub.override = lambda _: completion(
        None, finish="tool_calls", tool_calls=[call(order)]
    )
    reply = gateway.chat(REQUEST, tools=[{"type": "function", "function": REFUND}]).json()
    assert (reply["ptrue"]["held"], order in json.dumps(reply["choices"])) == (held, not held)
    assert "ZZ77" not in json.dumps(reply)


def test_an_audited_answer_is_scored_from_the_export_as_it_was_live(gateway, tmp_path):
    gateway.stub.override = lambda body: f"{RETURNS[:-1]} [1]."
    live = gateway.chat(QUESTION, ptrue={"context": ROW["context"]}).json()["ptrue"]
    gateway.app.state.gateway.ledger.label(live["id"], False)
    (path := tmp_path / "audits.csv").write_bytes(gateway.review("audits.csv").content)
    (again,) = ptrue.load("grounded").score_file(path, progress=False)
    assert again.confidence == pytest.approx(live["confidence"])
    assert "its words are from passage 2" in again.spans[0].reason
