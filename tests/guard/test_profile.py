import json
import zipfile

import pytest
from scripted import questions

import ptrue
from ptrue.profiles.profile import read_profile


@pytest.fixture
def path(script, tmp_path):
    script()
    profile = ptrue.calibrate(questions(100), model="scripted", risk=0.3, budget=0, progress=False)
    profile.save(tmp_path / "p.ptrue")
    return tmp_path / "p.ptrue"


def members(path):
    with zipfile.ZipFile(path) as file:
        return {name: file.read(name) for name in file.namelist()}


def test_a_profile_is_json_and_safetensors_with_none_of_the_rows_text(path):
    content = members(path)
    assert list(content) == ["profile.json", "probes.safetensors"]
    assert json.loads(content["profile.json"])["version"] == 6
    assert b"Question " not in content["profile.json"]
    assert b"item " not in content["profile.json"]


def test_reading_and_saving_changes_nothing(path):
    ptrue.Profile(read_profile(path)).save(path.with_name("again.ptrue"))
    assert path.with_name("again.ptrue").read_bytes() == path.read_bytes()


def test_damage_is_either_reported_or_harmless(path):
    whole, expected, reported = path.read_bytes(), members(path), 0
    cut = [whole[:length] for length in (0, 10, len(whole) // 2, len(whole) - 5)]
    spots = [*range(0, len(whole), 41), *range(len(whole) - 150, len(whole))]
    for damaged in cut + [whole[:i] + bytes([whole[i] ^ 85]) + whole[i + 1 :] for i in spots]:
        path.write_bytes(damaged)
        try:
            read_profile(path)
        except ptrue.InputError as error:
            reported += "is damaged, or is not a profile" in str(error)
        else:
            assert members(path) == expected
    assert reported > len(spots) / 2


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda c: c.update(version=7), "from a newer ptrue"),
        (lambda c: c.pop("scorer"), "scorer: Field required"),
        (lambda c: c["terms"].update(threshold=-1), "outside 0 to 1"),
        (lambda c: c["scorer"]["first"].update(bias=float("nan")), "not a finite number"),
        (lambda c: c["scorer"]["first"]["weights"].update({"os.system": 1}), "'os.system'"),
    ],
)
def test_an_edited_profile_is_refused(path, edit, message):
    content = members(path)
    edit(document := json.loads(content["profile.json"]))
    with zipfile.ZipFile(path, "w") as file:
        file.writestr("profile.json", json.dumps(document))
        file.writestr("probes.safetensors", content["probes.safetensors"])
    with pytest.raises(ptrue.InputError, match=message):
        ptrue.load(path)
