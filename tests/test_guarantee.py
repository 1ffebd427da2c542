"""A few seeded runs of `benchmarks.guarantee`, from `calibrate` to a guard's decisions."""

import asyncio

import numpy as np
import pytest

import ptrue
from benchmarks.gated_traffic import audit, gateway
from benchmarks.guarantee import SETTINGS, simulate
from benchmarks.splits import by_question
from benchmarks.traffic import Kind, draw, simulated_observer
from ptrue.calibration.sampling import Sample
from ptrue.data.split import question_ids


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.slow] * (n != "popular-wrong")) for n in SETTINGS]
)
def test_the_promise_holds_and_is_not_kept_by_refusing(name):
    found = simulate(SETTINGS[name], runs=2 if SETTINGS[name].mode else 3)
    assert found["p"] > 0.01
    assert found["certified"] > (0.5 if name == "ample" else 0)


@pytest.mark.parametrize("mode", ["flag", "checked"])
def test_the_seed_alone_fixes_which_answers_are_audited(tmp_path, mode):
    questions = [
        row["question"] for row in draw(SETTINGS[mode].kinds, 40, np.random.default_rng(0))
    ]

    async def audited(db):
        await audit(questions, db, mode, np.random.default_rng(0))
        async with gateway(ptrue.load("grounded", threshold=0.75), db, mode=mode) as (_, ledger):
            return [row["messages"] for row in ledger.labelled_audits()]

    with simulated_observer():
        first, second = (asyncio.run(audited(tmp_path / name)) for name in "ab")
    assert len(first) > 15
    assert first == second


def test_a_split_by_question_fails_on_popular_wrong_questions(monkeypatch):
    monkeypatch.setattr(Sample, "split", lambda own, rng: by_question(question_ids(own.rows), rng))
    assert simulate(SETTINGS["popular-wrong"], runs=5)["p"] < 0.01


@pytest.mark.parametrize(("labelled", "other"), [("checked", "hold"), ("hold", "checked")])
def test_a_profile_is_certified_only_for_text_released_as_it_was_labelled(
    tmp_path, labelled, other
):
    kind = Kind(1, doubt=(0, 0), wrong=(0, 0))
    questions = [kind.question(serial, (True, True)) for serial in range(60)]

    async def verdict(profile, mode, question):
        async with gateway(ptrue.load(profile), tmp_path / mode, mode=mode) as (judged, _):
            return (await judged([question]))[0]["ptrue"]

    with simulated_observer():
        asyncio.run(audit(questions, tmp_path / "audits", labelled, np.random.default_rng(0)))
        profile = ptrue.certify(tmp_path / "audits", "grounded", risk=0.2, progress=False)
        assert asyncio.run(verdict(profile, labelled, questions[0]))["certified"]
        assert asyncio.run(verdict(profile, other, questions[0]))["caveats"] == ["release_changed"]
        if labelled == "checked":  # It cuts at the bar of the labelled text, not at its threshold.
            mixed = Kind(1, doubt=(0, 36), wrong=(0, 0)).question(0, (True, True))
            shown = asyncio.run(verdict(profile, "checked", mixed))["answer"]
            assert shown == "The parcel weighs 1 grams."
