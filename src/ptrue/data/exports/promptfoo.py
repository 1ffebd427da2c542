"""The results that promptfoo writes as JSON or JSON Lines."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ptrue.data.cells import flat
from ptrue.data.columns import named_column, role_of
from ptrue.data.exports.chats import reply_in, request_in
from ptrue.data.exports.rows import Record, field, flattened, rebuilt
from ptrue.data.layout import Table
from ptrue.errors import InputError

PROGRAM = "promptfoo"
_CSV = "Status Score NamedScores GraderReason"
SIGNS = ("vars response", "vars promptIdx", "evalId results", _CSV)
_EXPECTING = ("equals", "contains", "icontains", "similar", "factuality")
_CALL_FAILED = 2


def convert(table: Table, _: Path | None) -> Table:
    if named_column(table.columns, "GraderReason"):
        return _from_csv(table)
    if isinstance(reply := field(table.records[0], "response"), str) and reply:
        return table  # Its own columns only have such names.
    pairs = zip(table.places, table.records, strict=True)
    placed = (one for pair in pairs for one in _results(*pair))
    return rebuilt(table.name, PROGRAM, placed, _row, "failed calls")


def _results(place: str, record: Record) -> Iterator[tuple[str, Record]]:
    if (summary := field(record, "results")) is None:
        yield place, record
        return
    for number, result in enumerate(summary["results"], 1):
        yield f"{place.partition(', ')[0]}, result {number}", result


def _row(result: Record) -> Record | None:
    output = (field(result, "response") or {}).get("output")
    if output is None or result.get("failureReason") == _CALL_FAILED:
        return None
    given = {role_of(name): value for name, value in (field(result, "vars") or {}).items()}
    # The prompt is what the model saw. It is set aside only where its parts are known.
    prompt = request_in(field(field(result, "prompt"), "raw")).get("question")
    parted = "context" in given or not prompt
    provider = field(result, "provider")
    row = {
        "question": (parted and given.get("question")) or prompt,
        "context": given.get("context"),
        **_reply(output),
        "reference": given.get("reference") or _expected(field(result, "testCase")),
        "model": provider.get("id") if isinstance(provider, Mapping) else provider,
    }
    return row | flattened(result, PROGRAM)


def _reply(output: Any) -> Record:
    if isinstance(output, list) and output and all(field(one, "function") for one in output):
        return {"answer": "", "tool_calls": output}
    return reply_in(output) or {"answer": flat(output)}


def _expected(test: Any) -> list[str] | None:
    """The value of a test's one assertion about the answer's content, unless it is computed."""
    values = [one.get("value") for one in field(test, "assert") or () if one["type"] in _EXPECTING]
    if len(values) != 1 or not isinstance(value := values[0], str | int | float):
        return None
    return None if "{{" in str(value) or "file://" in str(value) else [flat(value)]


def _from_csv(table: Table) -> Table:
    """The answers stand under the name of their provider and prompt: "[provider] prompt"."""
    answers = [name for name in table.columns if name.startswith("[")]
    if len(answers) != 1:
        raise InputError(
            f"{table.name} is a file of promptfoo with {len(answers)} columns of answers. "
            "Write its results as JSON, with: promptfoo eval -o results.json"
        )

    def row(record: Record) -> Record | None:
        if (status := str(field(record, "Status")).strip().upper()) == "ERROR":
            return None
        rest = {n: v for n, v in record.items() if n not in answers and role_of(n) != "confidence"}
        own = {"answer": record[answers[0]], "promptfoo.score": field(record, "Score")}
        return rest | own | {"success": {"PASS": True, "FAIL": False}.get(status)}

    placed = zip(table.places, table.records, strict=True)
    return rebuilt(table.name, PROGRAM, placed, row, "failed calls")
