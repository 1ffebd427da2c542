import tracemalloc
from collections import deque

import pytest
from scripted import questions

import ptrue
from ptrue.data.tables import read_table
from ptrue.data.writing import write_table
from ptrue.errors import InputError
from ptrue.guard.guard import engine_of
from ptrue.guard.routing import Route
from ptrue.guard.scored_file import ScoreOptions, score_table, scoring
from ptrue.runs import scheduler


def answered(path, count, **last):
    rows = [row | {"answer": "item 7", "note": "long " * 2_000} for row in questions(count)]
    rows[-1] |= last
    write_table(path, list(rows[0]), rows)
    return path


def test_memory_does_not_grow_with_the_rows_though_the_first_is_slow(script, tmp_path, monkeypatch):
    monkeypatch.setattr(scheduler, "WINDOW", 50)
    model = script()
    model.served, step = deque(maxlen=0), model.step

    def first_row_last():
        held = [entry for entry in model._open if "Question 0?" in str(entry[1].prompt)]
        if len(held) == len(model._open):
            return step()
        model._open = [entry for entry in model._open if entry not in held]
        replies = step()
        model._open = held
        return replies

    def peak(count):
        source, output = answered(tmp_path / "q.jsonl", count), tmp_path / "out.jsonl"
        monkeypatch.setenv("PTRUE_CACHE_DIR", str(tmp_path / str(count)))
        tracemalloc.start()
        route, options = Route(engine_of(guard)), ScoreOptions(progress=False)
        deque(score_table(route, source, output, options, scoring(explain=False)), 0)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        asked = [record["question"] for record in read_table(output).records]
        assert asked == [row["question"] for row in questions(count)]
        return most

    model.step, guard = first_row_last, ptrue.load(model="scripted")
    peak(2)  # What is done only once is not counted.
    assert 1.5 * peak(80) > peak(200)


@pytest.mark.parametrize(
    ("question", "message"), [("", "the question is blank"), ("x" * 30_000, "too long")], ids=len
)
def test_a_bad_last_row_is_found_before_any_model_work(script, tmp_path, question, message):
    model, source = script(), answered(tmp_path / "q.csv", 50, question=question)
    with pytest.raises(InputError, match=f"line 51: .*{message}"):
        ptrue.load(model="scripted").score_file(source, tmp_path / "out.csv")
    assert (model.served, list(tmp_path.iterdir())) == ([], [source])
