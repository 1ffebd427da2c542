"""From a file of labelled answers to a folder with an observer's profile."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from ptrue.data.cells import at
from ptrue.data.columns import missing_column
from ptrue.data.questions import RowReader, scan_rows
from ptrue.data.records import Fields, Row
from ptrue.data.split import question_digest
from ptrue.data.tables import Source
from ptrue.data.turns import LOGS
from ptrue.errors import InputError
from ptrue.files import check_folder, expanded, writing
from ptrue.models.protocol import Missing
from ptrue.observer.grounding import prepare
from ptrue.observer.observer import Observer, shared_reader
from ptrue.profiles.observers import ObserverSource, read_observer, shipped_heads, trained_profile
from ptrue.profiles.profile import IN_FOLDER
from ptrue.research.training.observer.fitting import confidence_of, cross_validated, fit_text_head
from ptrue.research.training.observer.lessons import Lesson, read_faults, read_lesson
from ptrue.runs.progress import in_order
from ptrue.runs.scheduler import run_jobs
from ptrue.runs.store import Store
from ptrue.stats import metrics
from ptrue.stats.arrays import Floats
from ptrue.stats.bootstrap import by_group

FEWEST_OF_EACH = 10
MOST_ANSWERS = 10_000
"""Their hidden states are held in memory, at about 0.6 MB an answer."""


def train_observer(
    data: Source,
    output: str | os.PathLike[str],
    *,
    observer: ObserverSource | None = None,
    columns: Mapping[str, str] | None = None,
    limit: int | None = None,
    device: str | None = None,
    progress: bool = True,
) -> dict[str, Any]:
    """Fit an observer's head on labelled answers, save it in `output`, and return its report.

    A row's label is its `correct`, or else whether its `spans` are empty. Training starts from the
    head of `observer`, by default the shipped one. Calling again reuses what was read.
    """
    check_folder(folder := expanded(output), IN_FOLDER, "is not an observer's folder")
    start = read_observer(observer)[0] if observer else shipped_heads()
    if start.reader.tags:
        raise InputError(
            f"{start.reader.name} tags tokens, and a head needs a model that classifies pairs of "
            "texts. Use the tagger as it is, with --observer, or leave that option out here."
        )
    reading = RowReader((*LOGS.roles, "spans"), _parse, labelled=True)
    pairs, table = scan_rows(data, columns=columns, limit=limit, purpose="score", reader=reading)
    rows = [row for row, _ in pairs if row.correct is not None]
    with at(table.name):
        if len(rows) > MOST_ANSWERS:
            raise InputError(
                f"there are {len(rows):,} labelled answers. Pass --limit {MOST_ANSWERS} or less."
            )
        checked = [prepare(row, only_english=True) for row in rows]
        usable = [r for r, x in zip(rows, checked, strict=True) if not isinstance(x, Missing)]
        _require_enough([(bool(r.correct), _source(r)) for r in usable], _reasons(checked))
    Observer.open(start, device)
    (reader := shared_reader(start.reader, device, "float32")).start()
    jobs = (
        read_lesson(reader, start.reader, row, row.field("faults"), _source(row)) for row in rows
    )
    with closing(Store()) as store:
        found = in_order(run_jobs(reader, jobs, store), len(rows), "Reading", progress)
    lessons = [one for one in found if isinstance(one, Lesson)]
    with at(table.name):
        _require_enough([(one.sound, one.source) for one in lessons], _reasons(found))
    labels = [lesson.sound for lesson in lessons]
    held_out, fitted = cross_validated(lessons, start.text), fit_text_head(lessons, start.text)
    seen = start.trained_on | set(map(question_digest, rows))
    heads, about = replace(start, text=fitted.head, trained_on=seen), f"answers like {table.name}"
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    profile = trained_profile(
        heads, "grounded", about, fitted.threshold, (held_out.tolist(), labels)
    )
    profile.save(folder / IN_FOLDER)
    before = np.array([confidence_of(start.text, x) for x in lessons]) if start.text else None
    return {
        "observer": start.reader.name,
        "answers": len(lessons),
        "unsupported": labels.count(False),
        "with_spans": sum(bool(lesson.faults) for lesson in lessons),
        "left_out": dict(_reasons(found)),
        "threshold": fitted.threshold,
        "before": None if before is None else _figures(before, lessons),
        "after": _figures(held_out, lessons),
    }


def _parse(record: Mapping[str, Any], place: str, found: Mapping[str, str], *rest: Any) -> Row:
    if not found.keys() & {"correct", "spans"}:
        raise missing_column(list(record), "correct")
    row = LOGS.parse(record, place, found, *rest)
    with at(f"{place}, column {found.get('spans')!r}"):
        faults = read_faults(record.get(found.get("spans", "")), row.answer or "")
        if faults and row.correct:
            raise InputError("the answer is labelled right, yet has unsupported spans. Clear one.")
    correct = not faults if row.correct is None and faults is not None else row.correct
    return replace(row, correct=correct, fields=Fields({"faults": () if correct else faults}))


def _source(row: Row) -> str:
    return str(question_digest(Row((), context=row.context) if row.context else row))


def _reasons(found: Sequence[object]) -> Counter[str]:
    return Counter(one.reason for one in found if isinstance(one, Missing))


def _require_enough(labels: Sequence[tuple[bool, str]], reasons: Counter[str]) -> None:
    right, wrong = (len({s for label, s in labels if label == side}) for side in (True, False))
    if min(right, wrong) < FEWEST_OF_EACH:
        lost = [f" {n:,} were left out because {why}." for why, n in reasons.most_common(1)]
        raise InputError(
            f"a head needs supported and unsupported answers on {FEWEST_OF_EACH} different "
            f"sources each, and there are {right} and {wrong}.{''.join(lost)} Label more answers."
        )


def _figures(confidence: Floats, lessons: Sequence[Lesson]) -> dict[str, Any]:
    chosen = {"auroc": metrics.auroc, "brier": metrics.brier, "ece": metrics.ece}
    labels, sources = zip(*((one.sound, one.source) for one in lessons), strict=True)
    found = by_group(list(chosen.values()), sources, confidence, labels)
    bounds = {name: one and [one.low, one.high] for name, one in zip(chosen, found, strict=True)}
    return {name: f(confidence, labels) for name, f in chosen.items()} | {"intervals": bounds}
