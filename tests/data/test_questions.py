import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from ptrue.data.columns import SYNONYMS, role_of
from ptrue.data.messages import to_messages
from ptrue.data.questions import load_rows, scan_rows
from ptrue.data.records import Message, Row
from ptrue.errors import InputError

USER = {"role": "user", "content": "Who?"}
REPLY = {"role": "assistant", "content": "Ann"}
WHO = (Message("user", "Who?"),)


def load(source, purpose="calibrate", **options):
    """Every case here is streamed too, and must give the same rows or the same error."""
    try:
        rows, table = load_rows(source, purpose=purpose, **options)
    except InputError as error:
        with pytest.raises(InputError, match=f"^{re.escape(str(error))}$"):
            list(scan_rows(source, purpose=purpose, **options)[0])
        raise
    if not isinstance(source, Iterator):
        streamed = list(scan_rows(source, purpose=purpose, **options)[0])
        assert streamed == list(zip(rows, table.records, strict=True))
    return rows


def from_text(folder, text, name="q.csv", **options):
    (folder / name).write_text(text, encoding="utf-8")
    return load(folder / name, **options)


def test_every_role_by_a_synonym(tmp_path):
    text = "QID,Prompt,Ground Truth,Response,isCorrect,Passage,thread-id\n1,Who?,Ann,Bo,no,Text,c\n"
    assert from_text(tmp_path, text) == [
        Row(WHO, ("Ann",), "Bo", False, "Text", "1", "c", "q.csv, line 2")
    ]


@pytest.mark.parametrize(
    ("cell", "references"),
    [
        *((text, (text,)) for text in ["007", "NA", "None", "null", "nan", "1.50", "[sic]"]),
        *((text, (text,)) for text in ["Paris, Texas", "AC/DC", "a; b", "P(A|B)", "|x|", "a || b"]),
        (" 72", ("72",)),
        (1969.0, ("1969",)),
        (0, ("0",)),
        (0.1 + 0.2, ("0.3",)),
        ("Eliot | Evans|Eliot", ("Eliot", "Evans")),
        (["a | b", 2, None, ""], ("a | b", "2")),
        (np.array(["a", "b"]), ("a", "b")),
        ('["a, b", 3.10]', ("a, b", "3.10")),
        ("""['a', "b's"]""", ("a", "b's")),
        ("['a' 'b'\n 'c']", ("a", "b", "c")),
        ({"value": "Lyon", "aliases": ["Lyo", "Lyon"]}, ("Lyon", "Lyo")),
        ({"text": ["a"], "answer_start": [3]}, ("a",)),
    ],
)
def test_references(cell, references):
    assert load([{"question": "Who?", "reference": cell}])[0].references == references


def test_json_numbers_read_as_they_look(tmp_path):
    text = '{"id": 7.0, "question": "Q", "reference": [1969, 1969.0, 3.10]}'
    (row,) = from_text(tmp_path, text, "q.json")
    assert (row.id, row.references) == ("7", ("1969", "3.10"))


def test_decimal_commas_go_with_semicolons(tmp_path):
    rows = from_text(tmp_path, "question;reference;answer\nPi?;3,14;3,14\nKilo?;1,000;1,000\n")
    assert [(r.references, r.answer) for r in rows] == [
        (("3.14",), "3.14"),
        (("1,000", "1.000"), "1,000"),
    ]
    assert from_text(tmp_path, 'question,reference\nWhich?,"3,14"\n')[0].references == ("3,14",)


def test_labels():
    right, wrong = [True, 1, 1.0, "1,0", " TRUE", "Yes"], [False, 0, "0.0", "no", "Wrong"]
    blank = [None, "", " ", float("nan"), "nan", "NA"]
    rows = load({"question": "Q", "answer": "A", "correct": c} for c in right + wrong + blank)
    assert [row.correct for row in rows] == [True] * 6 + [False] * 5 + [None] * 6


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"Frage": "Q", "reference": "A"}, "no question column among 'Frage'.*question=NAME"),
        ({"question": "Q"}, "no reference column"),
        ({"question": " ", "reference": "A"}, "row 1: the question is blank"),
        ({"question": "Q", "reference": []}, "row 1: the reference is blank"),
        ({"question": "Q", "reference": '["a", "b"'}, "column 'reference': .* starts like a list"),
        ({"question": "Q", "reference": {"a": 1}}, "expected text"),
        ({"question": "Q", "answer": "A", "correct": 0.5}, "column 'correct': 0.5 is not a label"),
        ({"question": "Q", "label": "yes"}, "no answer that it judges.*reference=label"),
        ({"question": "Q", "Answer": "A"}, "--column reference=Answer\n.*'correct' column"),
        ({"question": "Q", "answer": "A", "correct": ""}, "--column reference=answer"),
        ({"query": "Q", "Question text": "R"}, "question=query or --column 'question=Question t"),
        ({"messages": [USER, REPLY]}, "no reference column"),
        ({"messages": [USER, REPLY], "correct": None}, "has a reference or a label"),
        ({"messages": "Who?", "reference": "A"}, "not a conversation in JSON"),
        ({"messages": [USER, REPLY], "answer": "Bo", "correct": 1}, "ends with a turn by the assi"),
        ({"question": "Why?", "messages": [USER], "reference": "A"}, "--column messages=messages"),
    ],
)
def test_unusable_rows(record, message):
    with pytest.raises(InputError, match=message):
        load([record])


@pytest.mark.parametrize("cell", [["a", "b"], '["a", "b"]', {"aliases": ["a", "b"]}])
def test_an_answer_column_of_lists_is_the_truth(cell):
    (row,) = load([{"question": "Q", "answer": cell}])
    assert (row.references, row.answer) == (("a", "b"), None)


def test_chosen_columns():
    data = [{"Frage": "Who?", "Answer": "Ann", "label": "people", "messages": "3"}]
    (row,) = load(data, columns={"question": "frage", "reference": "answer", "correct": ""})
    assert row == Row(WHO, ("Ann",), where="data, row 1")
    with pytest.raises(InputError, match="no role 'truth'"):
        load(data, columns={"truth": "Answer"})
    with pytest.raises(InputError, match="question=Q names no column"):
        load(data, columns={"question": "Q"})


def test_two_id_columns_do_not_block():
    assert load([{"question_id": "x", "ID": "y", "question": "Q", "reference": "A"}])[0].id == "y"


def test_a_blank_answer_is_asked_for_when_calibrating_but_scored_as_it_is():
    data = [{"question": "Q", "reference": "A", "answer": None}]
    assert (load(data)[0].answer, load(data, "score")[0].answer) == (None, "")


@pytest.mark.parametrize("record", [{"question": "Q"}, {"messages": [USER]}])
def test_scoring_needs_answers(record):
    with pytest.raises(InputError, match="no answer"):
        load([record], "score")


@pytest.mark.parametrize("name", ["messages", "prompt"])
@pytest.mark.parametrize(
    "cell",
    [
        [USER, REPLY],
        '[{"role": "user", "content": "Who?"}, {"role": "assistant", "content": "Ann"}]',
        str([USER, REPLY]),
        [{"role": "User", "content": [{"type": "text", "text": "Who?"}]}, REPLY],
    ],
)
def test_a_final_assistant_turn_is_the_answer(name, cell):
    (row,) = load([{name: cell}], "score")
    assert (row.messages, row.answer) == (WHO, "Ann")


@pytest.mark.parametrize("cell", [["one", "two"], '["one", "two"]', "one\n\ntwo"])
def test_passages_are_joined(cell):
    assert load([{"question": "Q", "reference": "A", "context": cell}])[0].context == "one\n\ntwo"


def test_limit_keeps_rows_and_table_aligned():
    data = [{"question": "1", "reference": "A"}, {}, {"question": "2", "reference": "B"}, {"x": 1}]
    rows, table = load_rows(data, purpose="calibrate", limit=2)
    assert [row.question for row in rows] == [r["question"] for r in table.records] == ["1", "2"]
    assert tuple(row.where for row in rows) == table.places == ("data, row 1", "data, row 3")
    with pytest.raises(InputError, match="limit is 0"):
        load(data, limit=0)


def test_frames():
    records = [{"question": "Who?", "reference": "Ann"}]

    class Pandas:
        def to_dict(self, orient):
            return {"records": records}[orient]

    assert load(pl.DataFrame(records)) == load(Pandas()) == load(records)
    with pytest.raises(InputError, match="one mapping for each row"):
        load(records[0])


def test_to_messages_takes_text_mappings_and_messages():
    assert to_messages("Who?") == to_messages([USER]) == to_messages(WHO) == WHO
    assert to_messages([{"role": "developer", "content": "Hi"}, USER])[0].role == "system"


@pytest.mark.parametrize(
    ("question", "message"),
    [
        (" \n", "blank"),
        ([], "blank"),
        (None, "not a conversation"),
        (USER, "not a conversation"),
        ("\ud83d?", "lone surrogate"),
        ([Message("user", "\udc80")], "Message 1: .*lone surrogate"),
        (["Who?"], "needs a role and a content"),
        ([USER, Message("robot", "x")], "Message 2: the role 'robot' is unknown"),
        ([USER, REPLY], "End it with the user's question"),
        ([{"role": "user", "content": [{"type": "image_url"}]}], "only text"),
        ([{**REPLY, "tool_calls": [{"id": "1"}]}, USER], "tool calls"),
    ],
)
def test_to_messages_refuses(question, message):
    with pytest.raises(InputError, match=message):
        to_messages(question)


def test_the_docs_list_every_synonym():
    page = (Path(__file__).parents[2] / "docs" / "data.md").read_text(encoding="utf-8")
    rows = (re.findall(r"`([a-z_.]+)`", line) for line in page.splitlines() if line[:3] == "| `")
    documented = {names[0]: names[1:] for names in rows if names}
    for role, synonyms in SYNONYMS.items():
        assert [name for name in documented[role] if role_of(name) == role] == synonyms
