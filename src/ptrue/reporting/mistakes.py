"""A report's wrong answers, whole. Their text is read only when a page is written."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from typing import Any

import numpy as np

from ptrue.data import streaming
from ptrue.data.cells import as_label, as_probability, as_references, as_text, flat
from ptrue.data.columns import find_columns, named_column
from ptrue.data.paths import with_paths
from ptrue.data.results import EXTRA_ROLES, ROLES, STREAMED_FROM, Results
from ptrue.data.row_parsing import read_context, read_question
from ptrue.data.tables import as_table, is_table, read_evaluation
from ptrue.errors import InputError
from ptrue.files import expanded
from ptrue.observer.findings import spans_from
from ptrue.reporting.analysis import Analysis
from ptrue.reporting.evidence import TableSource
from ptrue.reporting.quotes import Quote, Quotes, fitting, flagged_in, in_turns
from ptrue.reporting.rounding import beside

_SHOWN = ("id", "question", "messages", "answer", "reference", "spans", "context")
_LABELS = (True, False, "true", "false", "True", "False", "1", "0")
_Cells = Mapping[str, Any]


def mistakes_of(found: Analysis) -> Quotes:
    results, origin, gating = found.evidence.results, found.evidence.origin, found.gating
    if origin is None or not results.mistakes:
        return Quotes()
    wrong = np.flatnonzero(~results.correct)
    worst = wrong[np.argsort(-results.confidence[wrong], kind="stable")]
    chosen = in_turns(worst, results.groups)
    bars = [float(gating.shown)] if gating and gating.shown else []
    advice = "Read these first: a right answer among them means a faulty label."
    if not (records := _records(origin, results, chosen)):
        shown = [
            Quote(x.place, beside(x.confidence, *bars), x.question, x.answer, reference=x.reference)
            for x in results.mistakes
        ]
        advice += f" {found.evidence.name} changed after it was read, so only a few are left."
        return Quotes("The most confident mistakes", advice, shown, len(wrong))

    def quote(row: int) -> Quote:
        place, cells = records[row]
        passed = None if gating is None or gating.passed is None else bool(gating.passed[row])
        groups = results.groups
        return Quote(
            place,
            beside(float(results.confidence[row]), *bars),
            _read(_asked, cells.get("question") or cells.get("messages")),
            answer := _text(cells.get("answer")),
            standing={None: "", True: "accepted", False: "not accepted"}[passed],
            id=_text(cells.get("id")),
            reference=_read(lambda cell: " | ".join(as_references(cell)), cells.get("reference")),
            sources=_sources(cells.get("context")),
            spans=flagged_in(answer, spans_from(cells.get("spans"))),
            groups={} if groups is None else {"": results.group_names[groups[row]]},
        )

    shown = fitting(((row, quote(row)) for row in chosen), worst)
    return Quotes("The most confident mistakes", advice, shown, len(wrong))


def _records(origin: TableSource, results: Results, rows: Sequence[int]) -> dict[int, Any]:
    """Each row's place and cells, or nothing if the source no longer holds these rows."""
    with suppress(InputError):
        for stream in _streams(origin):
            with suppress(streaming.Irregular):
                found = dict(_picked(stream, origin.columns, set(rows)))
                same = len(found) == len(rows) and all(
                    as_probability(cells["confidence"]) == results.confidence[row]
                    and as_label(cells["correct"]) is False
                    for row, (_, cells) in found.items()
                )
                if same:
                    return found
    return {}


def _streams(origin: TableSource) -> Iterator[streaming.Stream]:
    source, table = origin.source, None
    if isinstance(source, str | os.PathLike) and (path := expanded(source)).is_file():
        table = read_evaluation(path, origin.columns)
        if table is None and path.stat().st_size >= STREAMED_FROM and is_table(path):
            yield from streaming.of_file(path)
    table = with_paths(table or as_table(source), list(origin.columns.values()))
    yield streaming.of_records(table.name, table.records, table.places)


def _picked(
    stream: streaming.Stream, chosen: Mapping[str, str], wanted: set[int]
) -> Iterator[tuple[int, tuple[str, _Cells]]]:
    """Rows are counted as `Results` counts them, without those that lack a number or a label."""
    try:
        found = _columns(stream.columns, chosen)
    except InputError:
        raise streaming.Irregular from None
    done, last = 0, max(wanted)
    with closing(stream.batches(list(dict.fromkeys(found.values())))) as batches:
        for numbers, cells in batches:
            numbers_and_labels = zip(*(cells[found[role]] for role in ROLES), strict=True)
            for i, (confidence, label) in enumerate(numbers_and_labels):
                if _blank(confidence, label):
                    continue
                if done in wanted:
                    record = {role: cells[name][i] for role, name in found.items()}
                    yield done, (stream.place(numbers[i]), record)
                if (done := done + 1) > last:
                    return


def _blank(confidence: Any, label: Any) -> bool:
    """The usual cells are told at a glance, as there may be millions."""
    labelled = label in _LABELS or as_label(label) is not None
    plain = isinstance(confidence, str) and confidence.startswith("0.")
    return not (labelled and (plain or as_probability(confidence) is not None))


def _columns(names: Sequence[str], chosen: Mapping[str, str]) -> dict[str, str]:
    """Text only adds detail, so the first of two columns that could have a role takes it."""
    others = dict.fromkeys((*EXTRA_ROLES, *_SHOWN), "")
    found = find_columns(names, (*ROLES, *others), others | dict(chosen))
    if not found.keys() >= {*ROLES}:
        raise streaming.Irregular
    hidden = {*chosen, *(["messages"] if "question" in chosen else [])}
    for role in (role for role in _SHOWN if role not in hidden):
        free = [name for name in names if name not in found.values()]
        fits = (name for name in free if find_columns([name], [role], None))
        if name := named_column(free, role) or next(fits, None):
            found[role] = name
    return {role: name for role, name in found.items() if role in (*ROLES, *_SHOWN)}


def _text(cell: Any) -> str:
    return flat(cell) if isinstance(cell, list | dict | bytes) else as_text(cell)


def _read(parse: Callable[[Any], str], cell: Any) -> str:
    """A cell that cannot be parsed is shown as it stands."""
    with suppress(InputError):
        return parse(cell)
    return _text(cell)


def _asked(cell: Any) -> str:
    turns = read_question(cell) if cell else ()
    if len(turns) == 1:
        return turns[0].content
    return "\n".join(f"{turn.role}: {turn.content}" for turn in turns if turn.content)


def _sources(cell: Any) -> Sequence[str]:
    with suppress(InputError):
        whole, passages = read_context(cell)
        return passages or ([whole] if whole else [])
    return [_text(cell)]
