import pytest

from ptrue.data.results import read_results
from ptrue.errors import InputError


def read(folder, text, name="r.csv", **options):
    (folder / name).write_text(text, encoding="utf-8")
    return read_results(folder / name, **options)


@pytest.mark.parametrize(
    "text",
    [
        "confidence,correct\n0.082,0\n1,1\n",
        "\ufeffRun 3\r\n\r\nProbability;Is correct\r\n0,082;FALSCH\r\n1,0;WAHR\r\n",
        "conf,label\n\uff10\uff0e\uff10\uff18\uff12,0\n1,1\n",
        "CONF,label\n8.2%,no\n100%,yes\n",
        "conf;label\n8,2\u00a0%;0,0\n100 %;1,0\n",
        "confidence,correct\n8.2E-02,0.0\n 1. ,1.0\n",
    ],
)
def test_numbers_as_people_save_them(tmp_path, text):
    results = read(tmp_path, text)
    assert (results.confidence.tolist(), results.correct.tolist()) == ([0.082, 1], [False, True])
    assert (results.confidence.dtype, results.correct.dtype, results.skipped) == (float, bool, 0)


def test_blanks_are_skipped_and_counted(tmp_path):
    results = read(tmp_path, "confidence,correct\n0,1\n,1\n0.5,\nNA,0\n0.7,1\n", limit=4)
    assert (results.confidence.tolist(), results.skipped) == ([0], 3)


@pytest.mark.parametrize("bad", ["1.2", "-0.1", "85", "101%", "NaN", "inf", "1e999", "0_1", "high"])
def test_other_numbers_are_refused_with_their_row(tmp_path, bad):
    with pytest.raises(InputError, match=f"line 3, column 'confidence': '{bad}' is not a prob"):
        read(tmp_path, f"confidence,correct\n0.4,1\n{bad},\n")


def test_nan_is_refused_in_a_file_but_is_an_empty_cell_in_a_frame(tmp_path):
    with pytest.raises(InputError, match=r"line 1.*not a probability"):
        read(tmp_path, '{"confidence": NaN, "correct": true}', "r.jsonl")
    assert read_results({"confidence": c, "correct": 1} for c in (0.5, float("nan"))).skipped == 1


def test_floats_keep_every_digit():
    assert read_results([{"confidence": 0.1 + 0.2, "correct": 1}]).confidence[0] == 0.1 + 0.2


def test_columns(tmp_path):
    text = "confidence,score,correct\n0.1,0.2,1\n"
    assert read(tmp_path, text, columns={"confidence": "score"}).confidence.tolist() == [0.2]
    assert read(tmp_path, text).confidence.tolist() == [0.1]
    with pytest.raises(InputError, match="--column confidence=score"):
        read(tmp_path, "probability,score,correct\n0.1,0.2,1\n")
    with pytest.raises(InputError, match="no correct column"):
        read(tmp_path, "confidence\n0.1\n")
    with pytest.raises(InputError, match="no row has both"):
        read(tmp_path, "confidence,correct\n0.1,\n")
