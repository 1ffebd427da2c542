"""A user's own signal."""

import math
import threading
import zipfile
from dataclasses import FrozenInstanceError

import numpy as np
import pytest
from gateway import in_thread
from scripted import noise, questions

import ptrue
from ptrue.signals.catalogue import SIGNALS, add_signal, require_added
from ptrue.signals.custom import PREFIX

QUIET = {"model": "scripted", "risk": 0.3, "progress": False}


@pytest.fixture(autouse=True)
def only_built_in_signals_remain():
    yield
    for name in [name for name in SIGNALS if name.startswith(PREFIX)]:
        del SIGNALS[name]


def hunch(case):
    return 3000 * case.answer.startswith("item") + 1000 * noise(case.question).normal()


def test_it_is_tried_unasked_saved_by_name_and_run_in_the_gateway(script, tmp_path):
    script(tokens=0, states=0)
    threads = []
    add_signal("custom_hunch", hunch, about="a hunch")
    profile = ptrue.calibrate(questions(200), budget=0, **QUIET)
    assert profile.signals == ["custom_hunch"]
    assert ptrue.report(profile).to_dict()["auroc"] > 0.9
    profile.save(tmp_path / "p.ptrue")

    del SIGNALS["custom_hunch"]
    with pytest.raises(ptrue.InputError, match="custom_hunch"):
        ptrue.load(tmp_path / "p.ptrue")
    with pytest.raises(ptrue.InputError, match=r"call ptrue.add_signal\('custom_hunch', func"):
        require_added(profile.signals)

    add_signal("custom_hunch", lambda c: threads.append(threading.current_thread()) or hunch(c))
    guard = ptrue.load(tmp_path / "p.ptrue")
    result = guard.ask("Question 900?")
    assert result.certified
    with in_thread(guard, tmp_path / "gateway.sqlite") as gateway:
        assert gateway.chat("Question 900?").json()["ptrue"]["confidence"] == result.confidence
    assert threads[-1].name.startswith("asyncio")  # A worker, and not the loop's own thread.


def measured(script, function, *asked, **options):
    script()
    add_signal("custom_x", function)
    return ptrue.load(model="scripted", signals="p_true,custom_x").ask_many(asked, **options)


def test_the_function_sees_a_frozen_record(script):
    seen = []
    turns = [{"role": "system", "content": "Be terse."}, {"role": "user", "content": "Question 1?"}]
    (result,) = measured(script, lambda case: seen.append(case) or 1, turns, context="Notes")
    assert vars(seen[0]) == {
        "question": "Question 1?",
        "messages": tuple(turns),
        "context": "Notes",
        "answer": result.answer,
    }
    with pytest.raises(FrozenInstanceError):
        seen[0].answer = "another"


def test_a_function_that_raises_on_row_7_of_10_leaves_the_others_with_their_rows(script):
    def number(case):
        if case.question == "Question 7?":
            raise KeyError(case.answer)
        return int(case.question[9:-1])

    results = measured(script, number, *(f"Question {n}?" for n in range(1, 11)))
    assert [r.signals["custom_x"] for r in results] == [1, 2, 3, 4, 5, 6, None, 8, 9, 10]
    assert results[6].missing == {"custom_x": "its function raised KeyError"}


@pytest.mark.parametrize("value", [None, "0.5", [1], 1j, math.nan, -math.inf, 10**400], ids=type)
def test_anything_but_a_finite_number_is_missing(script, value):
    (result,) = measured(script, lambda case: value, "Question 1?")
    assert (result.signals["custom_x"], list(result.missing)) == (None, ["custom_x"])


@pytest.mark.parametrize("value", [True, np.True_, np.float32(0.25), np.int64(-3), 0.1 + 0.2])
def test_numbers_of_any_type_arrive_exactly(script, value):
    (result,) = measured(script, lambda case: value, "Question 1?")
    assert result.signals["custom_x"] == value
    assert type(result.signals["custom_x"]) is float


def test_a_failure_puts_no_text_in_the_profile_and_never_lets_an_answer_pass(script, tmp_path):
    script(tokens=0, states=0)
    add_signal("custom_hunch", lambda c: float("secret") if "77" in c.question else hunch(c))
    add_signal("custom_broken", lambda case: float("secret"))
    profile = ptrue.calibrate(questions(200), budget=0, **QUIET)
    profile.save(tmp_path / "p.ptrue")
    stored = zipfile.ZipFile(tmp_path / "p.ptrue").read("profile.json")
    assert b"raised ValueError" in stored
    assert b"secret" not in stored
    result = ptrue.load(profile).ask("Question 777?")
    assert (result.confidence, result.decision) == (None, "abstain")


@pytest.mark.parametrize("name", ["p_true", "mine", "custom_", "custom_A", "custom_a,b", None])
def test_a_name_cannot_be_one_that_is_or_may_become_built_in(name):
    before = dict(SIGNALS)
    with pytest.raises(ptrue.InputError, match="Start with custom_"):
        add_signal(name, hunch)
    assert before == SIGNALS
    assert not any(known.startswith(PREFIX) for known in SIGNALS)


def test_only_a_plain_function_is_taken():
    async def later(case):
        return 1

    for function in (later, 0.5):
        with pytest.raises(ptrue.InputError, match="Give a plain function"):
            add_signal("custom_x", function)


def test_it_is_no_confidence_until_it_is_calibrated(script):
    script()
    add_signal("custom_x", hunch)
    with pytest.raises(ptrue.InputError, match="not a confidence until it is calibrated"):
        ptrue.load(model="scripted", signals="custom_x")
