"""Files written by earlier releases keep opening, and keep giving the same results.

Those under stored/ came from the scripted model. Never write them again: add a new folder.
"""

import shutil
from pathlib import Path

import pytest

import ptrue

V1 = Path(__file__).parent / "stored/v1"


def test_a_version_1_profile_and_store_give_the_same_answers(script, private_store):
    model = script()
    shutil.copy(V1 / "replies.sqlite", private_store)
    guard = ptrue.load(V1 / "run/profile.ptrue")
    results = guard.ask_many([f"Question {n}?" for n in range(500, 504)], resume=True)
    assert model.served == []
    assert [result.confidence for result in results] == pytest.approx(
        [0.027527, 0.062734, 0.962000, 0.840409], abs=1e-6
    )
    assert [result.decision for result in results] == ["abstain", "abstain", "accept", "accept"]
    assert all(result.certified for result in results)


@pytest.mark.parametrize("source", ["run", "run/profile.ptrue", "run/rows.jsonl"])
def test_a_version_1_run_gives_the_same_report(source):
    figures = ptrue.report(V1 / source).to_dict()
    assert (figures["n"], figures["auroc"]) == (45, pytest.approx(0.944))


def test_a_version_2_profile_keeps_its_judge_ladder_and_groups(script):
    script(), script("large", accuracy=0.8), script("judge", verdict=2.0)
    path = V1.with_name("v2") / "profile.ptrue"
    results = ptrue.load(path).ask_many([f"Question {n}?" for n in range(500, 506)], group="odd")
    assert [result.confidence for result in results] == pytest.approx(
        [0.024922, 0.996521, 0.983891, 0.975510, 0.993794, 0.656477], abs=1e-6
    )
    assert [len(result.trail) for result in results] == [2, 2, 1, 1, 1, 2]
    assert [result.decision for result in results] == ["review", *["accept"] * 5]
    assert {(result.certified, result.unfamiliar) for result in results} == {(True, False)}
    groups = ptrue.report(path).to_dict()["groups"]
    assert groups["even"]["threshold"] == pytest.approx(0.242864)
