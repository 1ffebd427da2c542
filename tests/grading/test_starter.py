"""The model-written starter questions that the demo calibrates on."""

import csv
import json
from pathlib import Path

import pytest

from ptrue.data.normalise import words
from ptrue.grading.match import grade


@pytest.fixture(scope="module")
def starter():
    path = Path(__file__).parents[2] / "examples" / "starter.csv"
    with path.open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["question", "reference"]
    return [(question, json.loads(cell) if cell[0] == "[" else [cell]) for question, cell in rows]


def test_questions_are_distinct(starter):
    assert len({words(question) for question, _ in starter}) == len(starter) == 360


@pytest.mark.parametrize("reply", ["{}", "The answer is {}."])
def test_the_first_reference_is_right(starter, reply):
    for question, references in starter:
        assert grade(reply.format(references[0]), references, question=question), question


def test_repeating_the_question_is_wrong(starter):
    for question, references in starter:
        assert not grade(question, references, question=question), question
