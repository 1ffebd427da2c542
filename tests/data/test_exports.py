"""Each file has its producer's layout, and content of our own."""

import csv
import gzip
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from google.protobuf.json_format import MessageToDict
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider

import ptrue
from ptrue.data.answer_log import read_log
from ptrue.data.own_file import open_suite
from ptrue.data.questions import load_rows, scan_rows
from ptrue.data.results import read_results
from ptrue.data.tables import as_table
from ptrue.data.turns import LOGS
from ptrue.errors import InputError

ASKED, SAID = ["Question 1?", "Question 2?"], ["item 1", 'Not "that", é']
PAIRS = list(enumerate(zip(ASKED, SAID, strict=True)))
PASSAGES = ["Item one is the first of all items.", "Item two is next."]
SYSTEM = {"role": "system", "content": "Be brief."}
TOOL = {"type": "function", "function": {"name": "find", "parameters": {"type": "object"}}}
CALL = {"id": "c", "type": "function", "function": {"name": "find", "arguments": '{"n": 1}'}}


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(name, content):
    if ".csv" in name:
        with Path(name).open("w", newline="", encoding="utf-8") as file:
            table = csv.DictWriter(file, list(content[0]))
            table.writeheader()
            table.writerows(content)
        return name
    text = "".join(json.dumps(one) + "\n" for one in (content if ".jsonl" in name else [content]))
    Path(name).write_bytes(gzip.compress(text.encode()) if ".gz" in name else text.encode())
    return name


def user(text):
    return {"role": "user", "content": text}


def assistant(text, **more):
    return {"role": "assistant", "content": text, **more}


def ragas():
    names = ("user_input", "retrieved_contexts", "response", "reference", "context_precision")
    return [dict(zip(names, (q, PASSAGES, a, "item 1", 0.5), strict=True)) for _, (q, a) in PAIRS]


def early_ragas():
    names = ("question", "contexts", "answer", "ground_truths")
    return [dict(zip(names, (q, PASSAGES, a, ["item 1"]), strict=True)) for _, (q, a) in PAIRS]


def deepeval():
    metrics = [{"name": "Faithfulness", "score": 0.5, "success": True}]
    cases = [
        {"name": f"test_{i}", "input": q, "actualOutput": a, "expectedOutput": "item 1"}
        | {"context": ["Ideal."], "retrievalContext": PASSAGES, "success": not i}
        | {"metricsData": metrics}
        for i, (q, a) in PAIRS
    ]
    scores = [{"metric": "Faithfulness", "scores": [0.5, 0.5]}]
    return {"testCases": cases, "conversationalTestCases": [], "metricsScores": scores}


def promptfoo():
    results = [
        {"vars": {"query": q, "context": PASSAGES}, "prompt": {"raw": f"{PASSAGES} {q}"}}
        | {"response": {"output": a}, "provider": {"id": "openai:m"}, "promptIdx": 0}
        | {"testCase": {"assert": [{"type": "equals", "value": "item 1"}]}}
        | {"score": 1 - i, "success": not i, "failureReason": i}
        for i, (q, a) in PAIRS
    ]
    failed = {"vars": {"query": "Why?"}, "promptIdx": 0, "error": "429", "failureReason": 2}
    return {"evalId": "e", "results": {"version": 3, "results": [*results, failed]}, "config": {}}


def promptfoo_csv():
    rest = {"Status": "PASS", "Score": "1.00", "Named Scores": "", "Grader Reason": "Fine"}
    return [rest | {"question": q, "[openai:m] {{question}}": a} for _, (q, a) in PAIRS]


def requests(body=lambda q: {"messages": [SYSTEM, user(q)]}):
    line = {"method": "POST", "url": "/v1/chat/completions"}
    return [line | {"custom_id": f"r{i}", "body": body(q)} for i, (q, _) in PAIRS][::-1]


def replies(body=lambda a: {"model": "m", "choices": [{"message": assistant(a)}]}):
    return [
        {"id": f"b{i}", "custom_id": f"r{i}", "error": None}
        | {"response": {"status_code": 200, "body": body(a)}}
        for i, (_, a) in PAIRS
    ]


def responses_batch():
    def output(text):
        said = assistant([{"type": "output_text", "text": text}], type="message")
        return {"output": [{"type": "reasoning", "summary": []}, said]}

    return requests(lambda q: {"instructions": "Be brief.", "input": q}) + replies(output)


def langfuse_traces(encode=lambda value: value):
    about = {"timestamp": "2026-01-01", "userId": None, "sessionId": "s", "release": None}
    return [
        about
        | {"id": f"t{i}", "input": encode({"args": [q], "kwargs": {}})}
        | {"output": encode({"answer": a, "contexts": PASSAGES}), "is_correct": encode([1 - i])}
        for i, (q, a) in PAIRS
    ]


def langfuse_observations():
    about = {"traceId": "t", "startTime": "2026-01-01", "type": "GENERATION", "model": "m"}
    step = about | {"type": "SPAN", "input": "look up", "output": "found"}
    calls = [
        about | {"input": json.dumps([SYSTEM, user(q)]), "output": json.dumps(assistant(a))}
        for _, (q, a) in PAIRS
    ]
    return {"data": [step, *calls], "meta": {"page": 1}}


def gen_ai(question, answer):
    def turn(role, text):
        return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])

    return {
        "gen_ai.system_instructions": json.dumps([{"type": "text", "content": "Be brief."}]),
        "gen_ai.input.messages": turn("user", question),
        "gen_ai.output.messages": turn("assistant", answer),
        "gen_ai.usage.input_tokens": 7,
    }


def numbered(question, answer, asked="gen_ai.prompt.0", said="gen_ai.completion.0"):
    turns = {asked: user(question), said: assistant(answer)}
    return {f"{at}.{key}": value for at, turn in turns.items() for key, value in turn.items()}


def openinference(*pair):
    return numbered(*pair, "llm.input_messages.0.message", "llm.output_messages.0.message")


def spans(*attributes):
    """As the SDK itself makes them."""
    tracer = TracerProvider().get_tracer("app")
    made = [tracer.start_span("chat", attributes=one) for one in (*attributes, {"db": "x"})]
    for span in made:
        span.end()
    return made


def otlp(convention):
    return [MessageToDict(encode_spans(spans(convention(*pair)))) for _, pair in PAIRS]


def inspect():
    samples = [
        {"id": i, "input": "unrendered", "target": "item 1", "output": {"completion": a}}
        | {"messages": [SYSTEM, user(q), assistant(a)], "scores": {"match": {"value": "CI"[i]}}}
        for i, (q, a) in PAIRS
    ]
    return {"version": 2, "eval": {"task": "items"}, "samples": samples}


def lm_eval():
    return [
        {"doc_id": i, "doc": {"question": q}, "target": "item 1", "filtered_resps": [a]}
        | {"arguments": {"gen_args_0": {"arg_0": f"Q: {q}", "arg_1": {}}}, "exact_match": 1.0 - i}
        for i, (q, a) in PAIRS
    ]


FILES = {
    "ragas.csv": (ragas, "context reference"),
    "early ragas.jsonl.gz": (early_ragas, "context reference"),
    "deepeval.json": (deepeval, "context reference"),
    "deepeval_20260101": (lambda: {"testRunData": deepeval()}, "context reference"),
    "promptfoo.json": (promptfoo, "context reference"),
    "promptfoo.jsonl": (lambda: promptfoo()["results"]["results"], "context reference"),
    "promptfoo.csv": (promptfoo_csv, ""),
    "batch.jsonl": (lambda: replies() + requests(), "system"),
    "responses.jsonl.gz": (responses_batch, "system"),
    "traces.jsonl": (langfuse_traces, "context correct"),
    "traces.csv": (lambda: langfuse_traces(json.dumps), "context correct"),
    "observations.json": (langfuse_observations, "system"),
    "gen_ai.jsonl": (lambda: otlp(gen_ai), "system"),
    "numbered.jsonl": (lambda: otlp(numbered), ""),
    "openinference.jsonl": (lambda: otlp(openinference), ""),
    "console.jsonl": (
        lambda: [json.loads(s.to_json()) for s in spans(*(gen_ai(*p) for _, p in PAIRS))],
        "system",
    ),
    "inspect.json.gz": (inspect, "system reference correct"),
    "lm_eval.jsonl.gz": (lm_eval, "reference correct"),
}


@pytest.mark.parametrize("name", FILES)
def test_every_reader_of_rows_takes_every_tools_file(name, script, run):
    make, has = FILES[name]
    save(name, make())
    script()
    assert run("score", name, "-m", "scripted", "--signals", "p_true", "-o", "out.csv")[0] == 0
    for source in (name, "out.csv"):
        for rows in (
            load_rows(source, purpose="score")[0],
            [row for row, _ in scan_rows(source, purpose="score", reader=LOGS)[0]],
        ):
            assert [(row.question, row.answer) for row in rows] == [pair for _, pair in PAIRS]
            assert rows[0].passages == tuple(PASSAGES) * ("context" in has)
            assert rows[0].references == ("item 1",) * ("reference" in has)
            assert (rows[0].messages[0].content == "Be brief.") == ("system" in has)
    assert [row.answer for row in read_log(as_table(name), {}, LOGS).rows] == SAID
    if "reference" in has:
        assert len(load_rows(name, purpose="calibrate")[0]) == 2
        assert open_suite(name).kind == "short"
    if "reference" in has or "correct" in has:
        assert read_results("out.csv").correct.tolist() == [True, False]


def test_a_tools_own_verdicts_and_scores_count_only_when_they_are_named(caplog):
    rows, _ = load_rows(save("run.json", promptfoo()), purpose="score")
    assert rows[0].correct is None and "Left out as failed calls: 1 of 3" in caplog.text
    with pytest.raises(InputError, match="no confidence column"):
        read_results("run.json", columns={"correct": "success"})
    with pytest.raises(InputError, match="add: --column correct=success"):
        read_results(save("run.json", deepeval()), columns={"confidence": "metrics.Faithfulness"})
    named = {"confidence": "metrics.Faithfulness", "correct": "success"}
    assert read_results("run.json", columns=named).confidence.tolist() == [0.5, 0.5]


def test_promptfoos_question_is_the_prompt_that_the_model_saw():
    bare = {"vars": {"question": "Capital of Peru?"}, "response": {"output": "Lima"}}
    whole = bare | {"prompt": {"raw": json.dumps([SYSTEM, user("In French: Capital of Peru?")])}}
    rows, _ = load_rows(save("r.json", {"results": {"results": [bare, whole]}}), purpose="score")
    assert [row.question for row in rows] == ["Capital of Peru?", "In French: Capital of Peru?"]


def test_conversations_and_tool_calls_keep_their_turns():
    turns = [
        {"content": "Find 1.", "type": "human"},
        {"content": "", "type": "ai", "tool_calls": [{"name": "find", "args": {"n": 1}}]},
        {"content": "item 1", "type": "tool"},
        {"content": "It is item 1.", "type": "ai", "tool_calls": None},
    ]
    (row,), _ = load_rows(save("ragas.csv", [{"user_input": turns, "x": 1}]), purpose="score")
    assert (row.answer, row.messages[1].tool_calls[0].arguments) == ("It is item 1.", '{"n": 1}')

    chat = [user("Hi"), assistant("Hello"), user("Which?"), assistant("1", retrievalContext=["A"])]
    run = {"testCases": [], "conversationalTestCases": [{"name": "c", "turns": chat}]}
    (row,), _ = load_rows(save("run.json", run), purpose="score")
    assert (len(row.messages), row.answer, row.context) == (3, "1", "A")

    called = [{"role": "assistant", "parts": [{"type": "tool_call", **CALL["function"]}]}]
    span = gen_ai("Find 1.", "") | {"gen_ai.output.messages": json.dumps(called)}
    traced = [
        MessageToDict(encode_spans(spans(span | {"gen_ai.tool.definitions": json.dumps([TOOL])})))
    ]
    asking = requests(lambda q: {"messages": [user(q)], "tools": [TOOL]})
    calling = replies(lambda _: {"choices": [{"message": assistant(None, tool_calls=[CALL])}]})
    for lines in (traced, asking + calling):
        row = read_log(as_table(save("calls.jsonl", lines)), {}, LOGS).rows[0]
        assert (row.calls[0].arguments, row.field("tools")) == ('{"n": 1}', [TOOL])


def shown(error, start):
    return re.search(rf"{start}.*", str(error.value))[0]


def test_a_batchs_output_finds_its_requests_or_shows_how_to_join_them(caplog):
    failed = {"custom_id": "r2", "response": None, "error": {"message": "Expired."}}
    save("out put.jsonl", [*replies(), failed])
    with pytest.raises(InputError, match="holds no questions, and no file beside it"):
        load_rows("out put.jsonl", purpose="score")
    save("a.jsonl", [*requests(), requests()[0] | {"custom_id": "r2"}])
    assert [row.question for row in load_rows("out put.jsonl", purpose="score")[0]] == ASKED
    assert "come from a.jsonl" in caplog.text and "failed requests: 1 of 3" in caplog.text
    with pytest.raises(InputError, match="hold no answers"):
        load_rows("a.jsonl", purpose="score")
    Path("b.jsonl").write_bytes(Path("a.jsonl").read_bytes())
    with pytest.raises(InputError, match=r"a\.jsonl and b\.jsonl could each") as error:
        load_rows("out put.jsonl", purpose="score")
    subprocess.run(shown(error, "cat "), shell=True, check=True)
    assert [row.question for row in load_rows("joined.jsonl", purpose="score")[0]] == ASKED


NESTED = [
    {"request": {"user.text": q, "docs": [{"text": text} for text in PASSAGES]}}
    | {"output": {"choices": [{"text": a, "p": 0.75}]}, "review": {"ok": not i, "by": "ab"[i]}}
    for i, (q, a) in PAIRS
]
PATHS = {
    "question": "request.user.text",
    "context": "request.docs.*.text",
    "answer": "output.choices[0].text",
    "correct": "review.ok",
}


@pytest.mark.parametrize("name", ["log.jsonl", "log.json", "log.csv"])
def test_dotted_paths_reach_nested_values(name, script, run, monkeypatch):
    monkeypatch.setattr("ptrue.data.results.STREAMED_FROM", 0)
    save(name, NESTED)
    script()
    for rows in (
        load_rows(name, columns=PATHS, purpose="calibrate")[0],
        [row for row, _ in scan_rows(name, columns=PATHS, purpose="score")[0]],
        read_log(as_table(name), PATHS, LOGS).rows,
    ):
        assert [(r.question, r.answer, r.passages) for r in rows] == [
            (*pair, tuple(PASSAGES)) for _, pair in PAIRS
        ]
    scores = {"confidence": "output.choices.-1.p", "correct": "review.ok"}
    results = read_results(name, columns=scores, by="review.by")
    assert (results.correct.tolist(), results.group_names) == ([True, False], ("a", "b"))
    with pytest.raises(InputError, match="as a path it leads to no value"):
        load_rows(name, columns=PATHS | {"answer": "output.choices.1.text"}, purpose="score")


@pytest.mark.parametrize(
    "record",
    [
        {"data": {"question": "Why?"}, "answer": "So."},
        {"user_question": "Why?", "answer": "So."},
        {"question": "Why?", "response": {"id": "a long identifier", "body": {"text": "So."}}},
    ],
)
def test_a_refusal_shows_an_option_that_works(record):
    with pytest.raises(InputError) as error:
        load_rows([record], purpose="score")
    option = shlex.split(str(error.value).rpartition("--column ")[2].removesuffix("."))[0]
    (row,), _ = load_rows([record], columns=dict([option.split("=")]), purpose="score")
    assert (row.question, row.answer) == ("Why?", "So.")


def test_several_lists_of_rows_are_refused_with_a_command_that_works():
    save("splits.json", {"train": ragas(), "test": ragas()[:1]})
    with pytest.raises(InputError, match="several lists of rows: train, test") as error:
        load_rows("splits.json", purpose="score")
    command = shown(error, "python -c").replace("python", shlex.quote(sys.executable), 1)
    subprocess.run(command, shell=True, check=True)
    assert len(load_rows("rows.json", purpose="score")[0]) == 2


def test_an_unread_column_that_looks_like_the_sources_is_mentioned(caplog):
    row = {"question": "Why?", "answer": "So.", "source": "web", "context_recall": 0.5}
    load_rows([row | {"reference_contexts": PASSAGES}], purpose="score")
    load_rows([row | {"top_chunks": PASSAGES}], columns={"context": ""}, purpose="score")
    assert not caplog.text
    load_rows([row | {"meta": {"top_chunks": PASSAGES}}], purpose="score")
    assert "add: --column context=meta.top_chunks" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: MessageToDict(encode_spans(spans())), "only spans with no .*CAPTURE_MESSAGE"),
        (lambda: {"resourceSpans": [{"scopeSpans": [3]}]}, "OpenTelemetry log is damaged"),
        (lambda: {"testCases": []}, "DeepEval, with no rows"),
        (lambda: {"evalId": "e", "results": {"version": 9}}, "promptfoo log is damaged"),
        (lambda: requests() * 2, "custom_id 'r1' is used twice"),
    ],
)
def test_a_file_that_cannot_be_used_says_why(content, message):
    with pytest.raises(InputError, match=message):
        load_rows(save("file.json", content()), purpose="score")


def test_another_tools_file_is_never_written_over(script):
    script()
    with pytest.raises(InputError, match="another tool's file"):
        ptrue.load(model="scripted").score_file(save("run.json", deepeval()), "run.json")
