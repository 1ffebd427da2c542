"""From a table of questions to checked rows."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, get_args

from ptrue.data.benchmarks import is_benchmark, read_benchmark
from ptrue.data.cells import as_list, at, is_blank, show
from ptrue.data.columns import find_columns, missing_column, named_column, option, role_of
from ptrue.data.layout import Repeatable
from ptrue.data.messages import group_name
from ptrue.data.paths import with_paths
from ptrue.data.records import Row
from ptrue.data.row_parsing import Purpose, is_chat, parse_row
from ptrue.data.scanning import Scan, scan_table
from ptrue.data.suggestions import suggested
from ptrue.data.tables import Source, Table, as_table
from ptrue.errors import InputError

ROLES = (
    *("question", "messages", "reference", "answer"),
    *("correct", "context", "id", "conversation_id"),
)
_NO_PASSAGES: tuple[Any, ...] = (None, "", "[]", [])


class RowReader(NamedTuple):
    roles: Sequence[str]
    parse: Callable[[Mapping[str, Any], str, Mapping[str, str], Purpose, bool], Row]
    labelled: bool = False
    """Whether its rows are for learning, so that more names suggest a label."""
    confidence: str | None = None
    """The column in which each row brings its own, or "" for none. They then need no text."""


QUESTIONS = RowReader(ROLES, parse_row)


def load_rows(
    source: Source,
    *,
    columns: Mapping[str, str] | None = None,
    limit: int | None = None,
    data_dir: Path | None = None,
    purpose: Purpose,
) -> tuple[list[Row], Table]:
    """The rows of a file, a benchmark or Python data, and the table they match one to one.

    To calibrate, a row needs a reference or an answer. One whose answer has neither a label nor a
    reference is returned as it is, for the caller to skip. To score, every row has an answer,
    which may be "".
    """
    _check_purpose(purpose)
    whole = _benchmark(source, data_dir) or as_table(source, columns)
    pairs, _ = _checked(Scan.of(whole), columns, limit, purpose, QUESTIONS)
    return [row for row, _ in pairs], whole.head(limit)


def scan_rows(
    source: Source,
    *,
    columns: Mapping[str, str] | None = None,
    limit: int | None = None,
    data_dir: Path | None = None,
    purpose: Purpose,
    reader: RowReader = QUESTIONS,
    paths: Iterable[str | None] = (),
) -> tuple[Iterable[tuple[Row, dict[str, Any]]], Scan]:
    """The rows of `load_rows`, each with its record, and the table that they are from.

    They can be read any number of times, and a bad one raises when it is reached. CSV, TSV, JSON
    Lines and Parquet files are read in constant memory. `paths` may name further columns.
    """
    _check_purpose(purpose)
    named = _benchmark(source, data_dir)
    whole = Scan.of(named) if named else scan_table(source, columns)
    return _checked(whole.with_paths(paths), columns, limit, purpose, reader)


def _check_purpose(purpose: str) -> None:
    if purpose not in get_args(Purpose):
        raise InputError(f"The purpose is {purpose!r}. Use 'calibrate', 'score' or 'ask'.")


def _benchmark(source: Source, data_dir: Path | None) -> Table | None:
    named = isinstance(source, str | os.PathLike) and is_benchmark(source)
    return read_benchmark(str(source), data_dir) if named else None


def _checked(
    whole: Scan,
    columns: Mapping[str, str] | None,
    limit: int | None,
    purpose: Purpose,
    reader: RowReader,
) -> tuple[Iterable[tuple[Row, dict[str, Any]]], Scan]:
    table, found = whole.head(limit), find_roles(whole, columns or {}, purpose, reader)
    for note in (*(whole.origin.notes if whole.origin else ()), *unused(whole, found, columns)):
        logging.getLogger("ptrue").warning(note)

    def pairs() -> Iterator[tuple[Row, dict[str, Any]]]:
        usable = purpose != "calibrate"
        for place, record in table.placed:
            row = reader.parse(record, place, found, purpose, table.decimal_comma)
            usable = usable or bool(row.references) or row.correct is not None
            yield row, record
        if not usable:
            raise InputError(
                f"{table.name}: none of the {table.size} rows read has a reference or a label. "
                "Fill a 'reference' column with right answers, or a 'correct' column with true or "
                "false."
            )

    return Repeatable(pairs), table


def unused(table: Scan, found: Mapping[str, str], chosen: Mapping[str, str] | None) -> list[str]:
    """A word on each column that looks like the sources or the references, and is not read."""
    settled = {*found, *(role.strip().lower() for role in chosen or ())}
    settled |= {"reference"} if "correct" in settled else set()
    roles = (role for role in ("context", "reference") if role not in settled)
    return [
        f"{table.name}: {name!r} is not read. If it holds the {role}, add: {option(role, name)}"
        for role in roles
        if (name := suggested(role, table.records, found.values()))
    ]


def find_roles(
    table: Scan, chosen: Mapping[str, str], purpose: Purpose, reader: RowReader
) -> dict[str, str]:
    with at(table.name):
        return _find_roles(table, chosen, purpose, reader)


def _find_roles(
    table: Scan, chosen: Mapping[str, str], purpose: Purpose, reader: RowReader
) -> dict[str, str]:
    roles, unlabelled = reader.roles, purpose == "score" and not reader.labelled
    named = {role.strip().lower() for role, name in chosen.items() if name.strip()}
    if len(asking := named & {"question", "messages"}) == 1:  # naming one sets the other aside
        chosen = {**chosen, **dict.fromkeys({"question", "messages"} - asking, "")}
    if reader.confidence is not None and "confidence" not in named:
        if reader.confidence and not named_column(table.columns, reader.confidence):
            raise InputError(
                f"the profile gates rows by their column {reader.confidence!r}, and there is none. "
                "Add it, or name it with --column confidence=NAME."
            )
        chosen = {**chosen, "confidence": reader.confidence}
    if purpose == "ask":
        chosen = {**chosen, "answer": "", "correct": ""}
    found = find_columns(table.columns, roles, chosen)

    def filled(role: str) -> Iterator[Any]:
        values = (record[found[role]] for record in table.records) if role in found else ()
        return (value for value in values if not is_blank(value))

    def is_empty(role: str) -> bool:
        return next(filled(role), None) is None

    def missing(role: str) -> InputError:
        if table.origin and role in table.origin.advice:
            return InputError(table.origin.advice[role])
        return missing_column(table.columns, role, suggested(role, table.records, found.values()))

    # To DeepEval, `context` is what should have been retrieved. The model saw the other.
    retrieved = None if "context" in chosen else named_column(table.columns, "retrieval_context")
    if retrieved and any(record[retrieved] not in _NO_PASSAGES for record in table.records):
        found["context"] = retrieved
    if unlabelled and "correct" not in named and not role_of(found.get("correct", "")):
        found.pop("correct", None)
    if reader.confidence is not None:
        return found
    summaries = "tools" in roles and found.keys() >= {"context", "answer"}
    if not (summaries or found.keys() & {"question", "messages"}):
        raise missing("question")
    has_answers = bool(found.keys() & {"answer", "messages", "tool_calls"})
    if not (table.origin and "answer" in table.origin.advice):
        has_answers = has_answers or any(map(is_chat, filled("question")))
    if purpose == "score":
        if not has_answers:
            raise missing("answer")
    elif purpose == "calibrate" and is_empty("reference") and is_empty("correct"):
        if is_empty("answer"):
            if "reference" not in found and not (has_answers and "correct" in found):
                raise missing("reference")
        elif "answer" not in named and all(as_list(v) is not None for v in filled("answer")):
            found["reference"] = found.pop("answer")
        else:
            labels = (
                f" If it is {name!r}, add: {option(role, name)}"
                for role in ("reference", "correct")
                if (name := suggested(role, table.records, found.values()))
            )
            raise InputError(
                f"the column {found['answer']!r} could hold the right answers or a model's.\n"
                f"If they are the right answers, add: {option('reference', found['answer'])}\n"
                "If a model gave them, add a 'correct' column (true or false) or a 'reference' "
                "column (the right answer), or name one with --column correct=NAME or "
                "--column reference=NAME." + "".join(islice(labels, 1))
            )
    return found


def with_groups(rows: Sequence[Row], table: Table, by: str, most: int | None = None) -> list[Row]:
    """`rows` match the table's records one to one."""
    table = with_paths(table, [by])
    if (column := named_column(table.columns, by)) is None:
        names = ", ".join(map(show, table.columns[:30]))
        raise InputError(f"{table.name} has no column {show(by)} to group by. Use one of {names}.")
    pairs = zip(rows, table.records, strict=True)
    grouped = [with_group(row, record, column) for row, record in pairs]
    count = len({row.group for row in grouped} - {None})
    if most is not None and not 0 < count <= most:
        raise InputError(
            f"The column {column!r} has {count:,} different values. Group by one with 1 to {most}: "
            "each group needs some hundreds of rows."
        )
    return grouped


def with_group(row: Row, record: Mapping[str, Any], column: str) -> Row:
    with at(f"{row.where}, column {column!r}"):
        group = group_name(record[column])
    return replace(row, group=group, turns=tuple(replace(one, group=group) for one in row.turns))
