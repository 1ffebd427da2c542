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
