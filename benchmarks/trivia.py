"""TriviaQA in the benchmarks: its first 1,000 rows fit, the next report, and the last certify."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

import ptrue
from ptrue.data.questions import load_rows
from ptrue.data.records import Row

SMALL_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
FIT_ROWS = 1000


def trivia(start: int, count: int) -> list[Row]:
    return load_rows("triviaqa", limit=start + count, purpose="calibrate")[0][start:]


def graded(rows: Sequence[Row], results: Sequence[ptrue.Result]) -> NDArray[np.bool_]:
    pairs = zip(rows, results, strict=True)
    return np.array([ptrue.grade(r.answer, q.references, question=q.question) for q, r in pairs])


def table(header: Sequence[str], lines: Sequence[Sequence[object]]) -> None:
    print()
    for cells in (header, ["---"] * len(header), *lines):
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def records(rows: Sequence[Row]) -> list[dict[str, object]]:
    return [{"question": row.question, "reference": list(row.references)} for row in rows]
