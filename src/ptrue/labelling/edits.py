"""What somebody changed in the output of `ptrue label`, so that writing it again keeps that."""

from collections import defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ptrue.data.answer_log import content_digest
from ptrue.data.cells import as_text, is_blank
from ptrue.data.questions import load_rows
from ptrue.data.tables import read_table
from ptrue.errors import InputError
from ptrue.labelling.journal import Journal
from ptrue.labelling.sample import ADDED, MODEL, Sample


@dataclass(frozen=True)
class Edits:
    verdicts: dict[str, bool | None] = field(default_factory=dict)
    cells: dict[str, dict[str, Any]] = field(default_factory=dict)
    """For each row, those of the columns that were added."""


def read_edits(output: Path, sample: Sample, journal: Journal) -> Edits:
    """Refuses an output with a person's work on rows that will not be written again."""
    edits, own = Edits(), False
    with suppress(InputError):
        own = set(ADDED) <= set(read_table(output).columns)
    if not own:
        return edits
    rows, table = load_rows(output, columns=sample.output_roles(), purpose="score")
    added = [name for name in table.columns if name not in sample.output_columns()]
    keys: dict[str, deque[str]] = defaultdict(deque)
    for key in dict.fromkeys([*(journal.written or ()), *sample.in_file_order()]):
        keys[key.partition("-")[0]].append(key)
    given = {key: sample.rows[index].correct for key, index in sample.drawn.items()}
    in_input = {(content_digest(row), row.correct) for row in sample.rows}
    for row, record in zip(rows, table.records, strict=True):
        same = keys[digest := content_digest(row)]
        key = same.popleft() if same else ""
        if key in (journal.written or ()):
            edited = row.correct != (journal.written or {})[key]
        else:  # No record says what was written, so only a label that is new can be told.
            by_model = as_text(record["labelled_by"]).startswith(MODEL)
            known = row.correct in (None, journal.verdict(key)) or (digest, row.correct) in in_input
            edited = not (by_model or known)
        cells = {name: record[name] for name in added}
        if key in given:
            edits.cells[key] = cells
        elif not all(map(is_blank, cells.values())) or (edited and not key):
            raise InputError(
                f"{row.where} holds labels that would be lost, or other edits, as this sample "
                "does not have that row. Name another file with -o. To go on from it, also give "
                f"{output} as the input."
            )
        if edited:
            edits.verdicts[key] = row.correct
    return edits
