"""Programs written against a release keep working, and what it stored keeps opening."""

import json
import shutil
from pathlib import Path

import pytest
import release
from stub_server import StubServer

import ptrue

STORED = Path(__file__).parent / "stored/5dc2d7b"
EXPECTED = json.loads((STORED / "expected.json").read_text())
# The release certified these wrongly: anyone's answers as the model's own, and blank groups.
CORRECTED = {"own": ["foreign_answer"], "groups": ["unknown_group"]}


@pytest.fixture
def stub(script, tmp_path, monkeypatch):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    release.cast(script)
    with StubServer() as server:
        yield server


def assert_holds(new, old):
    """Every old key has its old value. There may be new ones."""
    if isinstance(old, dict):
        for key, value in old.items():
            assert_holds(new[key], value)
    elif isinstance(old, list):
        for pair in zip(new, old, strict=True):
            assert_holds(*pair)
    else:
        assert new == (pytest.approx(old, abs=1e-6) if isinstance(old, float) else old)


def test_every_name_takes_the_arguments_that_it_took():
    now = release.surface()["python"]
    for name, old in EXPECTED["surface"]["python"].items():
        ordered = [one for one in old if one[1] != "KEYWORD_ONLY"]
        assert now[name][: len(ordered)] == ordered, name
        assert all(one in now[name] for one in old), name
        assert all(one[2] is not None for one in now[name] if one not in old), name


def test_every_command_takes_the_flags_that_it_took():
    now, old = release.surface()["flags"], EXPECTED["surface"]["flags"]
    for flag, (is_flag, required, *rest) in old.items():
        assert now[flag] in ([is_flag, required, *rest], [is_flag, False, *rest]), flag
    commands = {flag.rpartition(" ")[0] for flag in old}
    added = [flag for flag in now if flag not in old and flag.rpartition(" ")[0] in commands]
    assert not [flag for flag in added if now[flag][1]], "a released command requires a new flag"


def test_every_route_and_json_key_is_still_there(stub):
    now = release.json_keys(stub)
    assert {name: set(keys) - set(now[name]) for name, keys in EXPECTED["keys"].items()} == {
        name: set() for name in EXPECTED["keys"]
    }


@pytest.mark.parametrize("kind", release.KINDS)
def test_a_profile_gives_the_same_confidences_and_decisions(stub, kind):
    for now, then in zip(release.results(kind, stub), EXPECTED["results"][kind], strict=True):
        corrected = {"unfamiliar", *CORRECTED.get(kind, ())}.intersection(now["caveats"])
        assert_holds(now, then | {"certified": then["certified"] and not corrected})
    assert ptrue.report(f"{kind}.ptrue").to_dict()["population"] == "distinct_questions"


@pytest.mark.parametrize("kind", release.KINDS)
def test_a_profile_gives_the_same_figures(stub, kind):
    figures = {k: v for k, v in EXPECTED["reports"][kind].items() if k != "summary"}
    assert_holds(ptrue.report(f"{kind}.ptrue").to_dict(), figures)


def test_a_run_folder_gives_its_profiles_figures(stub):
    figures, old = ptrue.report("run").to_dict(), EXPECTED["reports"]["plain"]
    assert_holds(figures, {key: old[key] for key in ("n", "auroc", "threshold", "coverage")})


def test_the_store_still_answers_every_request(stub, script, private_store):
    model = script(verdict=2.0)
    shutil.copy("replies.sqlite", private_store)
    assert_holds(release.stored_answers(), EXPECTED["store"])
    assert model.served == []


def test_a_calibration_of_claims_keeps_the_same_claims(stub):
    assert_holds(release.claims(), EXPECTED["claims"])


def test_a_journal_still_holds_its_verdicts(stub):
    counts = release.command("label", "log.jsonl", "-o", "labels.jsonl", "--sample", 10)
    assert_holds(counts, EXPECTED["labels"])
    assert counts["unlabelled"] == 0


@pytest.mark.parametrize("kind", EXPECTED["ledger"])
def test_a_ledger_keeps_its_counts_and_its_alarm(stub, kind):
    assert EXPECTED["ledger"]["served"]["health"] == {"status": "alarm", "alarms": ["risk"]}
    assert_holds(release.watched(kind, stub), EXPECTED["ledger"][kind])


def test_a_heads_folder_is_known_to_be_finished(stub, script):
    model = script(verdict=2.0)
    assert_holds(release.train_head(data="train.jsonl", test="test.jsonl"), EXPECTED["head"])
    assert model.served == []


def test_a_training_folder_is_known_to_be_finished_and_its_model_answers(stub):
    weights = Path("sft/model.safetensors")
    written = weights.stat().st_mtime_ns
    assert release.train("sft")["pearson"] == EXPECTED["sft"]["pearson"]
    assert weights.stat().st_mtime_ns == written
    known, unknown = ptrue.load(model="sft", precision="float32").ask_many(["12a", "12b"])
    assert (known.answer, known.confidence > unknown.confidence) == ("x", True)
