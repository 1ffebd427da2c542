"""The cases and their labels are model-written."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ptrue
from ptrue.data.normalise import words
from ptrue.grading.choosing import Survey
from ptrue.grading.references import as_row

OPTIONS = "Which?\nA. one\nB. two\nC. three\nD. four"
SENTENCE = "Pack it in its box and post it within 30 days."
REWORDED = "Put it back in its box, and send it within 30 days."
TRICKY = st.sampled_from(["a", "or", "and", "not", "of", "5", "Al", "Smith", "£4m", *",().?V"])


def fuzzy(answer, reference, question="Who or what is it?"):
    return ptrue.grade(answer, reference, question=question, grader="fuzzy")


@pytest.mark.parametrize(
    ("reference", "right", "wrong"),
    [
        ("Tchaikovsky", "Tchaikovski", "Stravinsky"),
        ("Architects", "Architecture", "Archery"),
        ("William Herschel", "It was found by Bill Herschel.", "Caroline Herschel"),
        ("12", "She came 12th.", "She came 13th."),
        ("£4m", "It sold for £4 million.", "£4 billion"),
        ("Wheel of cheese", "He made the largest cheese wheel in town.", "A wheel of steel"),
        ("Norwegian postage stamp", "A postage stamp", "A rubber stamp"),
        ("The Ryder Cup", "Ryder", "The Davis Cup"),
        ("Republic of Upper Volta", "Upper Volta", "Lower Volta"),
        ("Ada & Charles Babbage", "They were Charles and Ada Babbage.", "Charles Babbage"),
        (
            "Oslo, Bern and Riga",
            "Bern, Switzerland; Oslo, Norway; Riga, Latvia.",
            "Oslo, Bern and Kyiv",
        ),
    ],
)
def test_fuzzy_takes_other_spellings_orders_and_parts(reference, right, wrong):
    assert not ptrue.grade(right, reference, question="Who or what is it?")
    assert fuzzy(right, reference) and not fuzzy(wrong, reference)


@pytest.mark.parametrize(
    ("answer", "reference"),
    [
        *(("Iceland", "Ireland"), ("Australia", "Austria"), ("Slovenia", "Slovakia")),
        *(("nitrite", "nitrate"), ("chlorite", "chlorate"), ("Manet", "Monet")),
        *(("hypotension", "hypertension"), ("Nigeria", "Niger"), ("granddaughter", "daughter")),
        *(("York", "New York"), ("New York", "York"), ("George", "George Eliot")),
        *(("Apollo 12", "Apollo 11"), ("Apollo", "Apollo 11"), ("Henry VII", "Henry VIII")),
        *(("3 acres", "3.5 acres"), ("1913", "1912"), ("5", "5 or more people")),
        *(("man bites dog", "dog bites man"), ("Paris, France", "Paris, Texas"), ("", "Paris")),
        *(("It is not Tchaikovski.", "Tchaikovsky"), ("Tchaikovski or Liszt", "Tchaikovsky")),
        *(("It could be Paris, Lyon, or Nice.", "Paris"), ("Water is not wet.", "water is wet")),
        *(("It could be either a cat or a dog, really.", "cat"), ("guilty", "not guilty")),
        *(("It is probably a cat or a dog.", "cat"), ("carbon monoxide", "carbon dioxide")),
    ],
)
def test_fuzzy_fails_near_misses_denials_and_hedges(answer, reference):
    assert not fuzzy(answer, reference)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    *[
        st.lists(
            st.sampled_from(
                [
                    "a",
                    "or",
                    "and",
                    "not",
                    "of",
                    "5",
                    "Al",
                    "Smith",
                    ",",
                    "(",
                    ")",
                    ".",
                    "?",
                    "£4m",
                    "V",
                ]
            )
        )
    ]
    * 2
)
def test_fuzzy_passes_whatever_match_does(answer, reference):
    answer, reference = " ".join(answer), " ".join(reference)
    if words(reference):
        assert fuzzy(answer, reference, "") >= ptrue.grade(answer, reference, grader="match")


@pytest.mark.parametrize(
    ("references", "question", "grader"),
    [
        (["Lima", "George Eliot", "1969", SENTENCE, "A", "5"], "What?", "fuzzy"),
        (["18", "$1,200.50", "-3/4", "12%", "9 * 2 = 18\n#### 18"], "How many?", "number"),
        (["1969", "1066", "007", "12"], "When?", "fuzzy"),
        (["B", "three", "(A) one"], OPTIONS, "choice"),
        ([r"\frac{1}{2}", "x^2 + 1", "4"], "Solve it.", "math"),
        ([SENTENCE, "Yes", "Lima"], "How?", "judge"),
        (["请把商品装回原包装盒并在收货后三十天之内寄回给我们的仓库"], "怎么退货?", "judge"),
        (["中华人民共和国"], "哪个国家?", "fuzzy"),
    ],
)
def test_the_grader_suits_the_references(references, question, grader):
    assert Survey.of(as_row("", one, question) for one in references).grader == grader


def test_grade_warns_of_a_long_reference_unless_match_is_named(recwarn):
    assert not ptrue.grade(REWORDED, SENTENCE, grader="match") and not recwarn
    with pytest.warns(UserWarning, match="whole sentence, and the grader `match`"):
        assert not ptrue.grade(REWORDED, SENTENCE)


def logged(reference, right, wrong):
    return [
        {"question": f"Question {i}?", "reference": reference, "answer": wrong if i % 3 else right}
        for i in range(90)
    ]


@pytest.mark.parametrize(
    ("reference", "right", "wrong", "grader"),
    [
        ("Tchaikovsky", "Tchaikovski", "Liszt", "fuzzy"),
        ("1/2", "0.5", "1/2 less 1/6 is 1/3", "number"),
    ],
)
def test_calibrate_names_and_stores_its_grader(
    script, run, capsys, reference, right, wrong, grader
):
    script()
    Path("log.json").write_text(json.dumps(logged(reference, right, wrong)))
    ptrue.calibrate("log.json", model="scripted", signals="p_true").save("p.ptrue")
    assert f"the grader is `{grader}`" in capsys.readouterr().err
    assert run("score", "log.json", "-p", "p.ptrue", "-o", "out.json")[0] == 0
    labels = [row["correct"] for row in json.loads(Path("out.json").read_text())]
    assert labels == [i % 3 == 0 for i in range(90)]


def test_long_references_are_never_labelled_by_their_words(script, run, caplog):
    model, rows = script(), logged(SENTENCE, REWORDED, "Keep it.")
    with pytest.raises(ptrue.InputError, match=r"90 of 90 .* sentences.*`match`.*--grader judge"):
        ptrue.calibrate(rows, model="scripted")
    assert not model.served
    Path("log.json").write_text(json.dumps(rows))
    assert run("score", "log.json", "-m", "scripted", "-o", "out.json")[0] == 0
    assert "correct" not in json.loads(Path("out.json").read_text())[0]
    assert "no answer is graded" in caplog.text and "ptrue label out.json" in caplog.text


@pytest.mark.parametrize(
    ("answer", "right"),
    [
        ("that rules out C, leaving B", True),
        ("We can eliminate A, C and D, so B.", True),
        ("A and C are wrong. D is ruled out. B remains.", True),
        ("Not A, B.", True),
        ("That rules out B, leaving C", False),
        ("It is not A, B or C.", False),
        ("That rules out A, leaving B and C", False),
    ],
)
def test_options_that_are_ruled_out_are_not_picked(answer, right):
    assert ptrue.grade(answer, "B", question=OPTIONS, grader="choice") is right
