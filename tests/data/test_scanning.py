import tracemalloc

import pytest

from ptrue.data.formats import parquet
from ptrue.data.questions import scan_rows
from ptrue.data.scanning import scan_table
from ptrue.data.writing import write_table
from ptrue.errors import InputError


def saved(path, count):
    rows = ({"question": f"{i} {'long ' * 400}", "answer": "a"} for i in range(count))
    write_table(path, ["question", "answer"], rows)
    return path


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".jsonl", ".parquet"])
def test_memory_does_not_grow_with_the_file(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(parquet, "_BATCH", 100)

    def peak(count):
        path = saved(tmp_path / f"q{suffix}", count)
        tracemalloc.start()
        try:
            for i, (row, _) in enumerate(scan_rows(path, purpose="score")[0]):
                assert row.question.startswith(f"{i} ")
            assert i == count - 1
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(200) * 1.5 > peak(800)


def test_rows_added_later_are_left_and_lost_ones_are_noticed(tmp_path):
    scan = scan_table(path := saved(tmp_path / "q.jsonl", 3))
    with path.open("a") as file:
        file.write('{"question": "half a li')
    assert len(list(scan.records)) == 3
    for change in (lambda: saved(path, 2), path.unlink):
        change()
        with pytest.raises(InputError, match=r"q\.jsonl was changed or removed"):
            list(scan.records)
