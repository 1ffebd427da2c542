"""DeepEval's test runs, and its data sets of conversations. Its other files are plain tables."""

from collections.abc import Iterator
from pathlib import Path

from ptrue.data.exports.rows import Record, field, rebuilt
from ptrue.data.layout import Table

PROGRAM = "DeepEval"
_LISTS = ("testCases", "conversationalTestCases")
SIGNS = (*_LISTS, "testRunData", "scenario turns expected_outcome")


def convert(table: Table, _: Path | None) -> Table:
    placed = (
        one for pair in zip(table.places, table.records, strict=True) for one in _cases(*pair)
    )
    return rebuilt(table.name, PROGRAM, placed, _row, "conversations with no turns")


def _cases(place: str, record: Record) -> Iterator[tuple[str, Record]]:
    run = field(record, "testRunData") or record
    lists = [cases for name in _LISTS if isinstance(cases := field(run, name), list)]
    if not lists:
        yield place, record
    for number, case in enumerate((case for cases in lists for case in cases), 1):
        yield f"{place.partition(', ')[0]}, test case {number}", case


def _row(case: Record) -> Record | None:
    metrics = field(case, "metricsData") or field(case, "metricsMetadata") or ()
    row = dict(case) | {
        f"metrics.{m.get('name', m.get('metric'))}": m.get("score") for m in metrics
    }
    if "turns" not in row or "input" in row:
        return row
    turns = field(case, "turns") or []
    while turns and turns[-1]["role"] != "assistant":
        turns = turns[:-1]
    if not turns:
        return None
    *asked, reply = ({"role": turn["role"], "content": turn["content"]} for turn in turns)
    passages = field(turns[-1], "retrievalContext")
    del row["turns"]
    return {"input": asked, "actualOutput": reply["content"], "retrievalContext": passages} | row
