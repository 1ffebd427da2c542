"""`ptrue audit`: score a log, get any labels, and compare it with an earlier one."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ptrue.certifying.labels import Labels
from ptrue.certifying.scoring import open_log, score_log
from ptrue.data.answer_log import AnswerLog, column_of
from ptrue.data.paths import with_paths
from ptrue.data.records import Row
from ptrue.data.tables import Source
from ptrue.errors import InputError
from ptrue.labelling.by_person import Page
from ptrue.labelling.certify import table_of
from ptrue.labelling.labellers import Errand, LabelFunction, Labeller, labeller
from ptrue.models.protocol import ANY_MODEL, Missing
from ptrue.observer.tool_use import written
from ptrue.profiles.profile import Profile, StoredProfile
from ptrue.reporting.audit import Audit, audit_brief, labels_in
from ptrue.reporting.audit_groups import group_columns
from ptrue.reporting.brief import Brief
from ptrue.reporting.regression import compared, pair_up
from ptrue.server.desk import question_for
from ptrue.stats.arrays import Ints
from ptrue.stats.inquiry import random_order

MOST_JUDGED = 1000


@dataclass(frozen=True)
class AuditOptions:
    profile: Profile | Path | None = None
    observer: str | None = None
    threshold: float | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    limit: int | None = None
    seed: int = 0
    by: str | None = None
    against: Source | None = None
    labels: int | None = None
    verdicts: Path | None = None
    label: LabelFunction | Page = field(default_factory=Page)
    judge: Callable[[Sequence[Row]], Sequence[bool | Missing]] | None = None
    loading: Mapping[str, Any] = field(default_factory=dict)
    progress: bool = True


def audit(data: Source, options: AuditOptions) -> Brief:
    (log, scorer), *earlier = _open(data, options)
    pairs = [pair_up(log, other) for other, _ in earlier]
    group_columns(log, options.by)
    if options.judge and not log.has_text:
        raise InputError(f"{log.table.name} has no answers for the judge to read. Leave it out.")
    asking = options.labels is not None and "correct" not in log.found
    with labeller(log, data, options.verdicts, options.label) if asking else nullcontext() as ask:
        found, *others = (_scored(*one, options) for one in ((log, scorer), *earlier))
        observed = scorer.spec.model == ANY_MODEL and any(found.scores.spans)
        found = _labelled(found, ask, question_for(observed), options)
    brief = audit_brief(found, options.by)
    return compared(brief, found, others[0], pairs[0]) if others else brief


def _open(data: Source, options: AuditOptions) -> list[tuple[AnswerLog, StoredProfile]]:
    """Two logs get one scorer, so a confidence column counts only if both have it."""
    sources = [data] if options.against is None else [data, options.against]
    columns = options.columns
    tables = [with_paths(table_of(one, options.limit, columns), [options.by]) for one in sources]
    stated = all(column_of("confidence", table, columns) for table in tables)
    first = open_log(tables[0], columns, options.profile, options.observer, stated)
    return [first, *(open_log(table, columns, Profile(first[1])) for table in tables[1:])]


def _scored(log: AnswerLog, scorer: StoredProfile, options: AuditOptions) -> Audit:
    threshold = options.threshold
    if threshold is None and not (scorer.spec.column and options.profile is None):
        threshold = scorer.spec.threshold
    return Audit(log, score_log(log, scorer, options.progress, **options.loading), threshold)


def _labelled(found: Audit, ask: Labeller | None, question: str, options: AuditOptions) -> Audit:
    """The sample opens the order that `certify` draws in, so the two share many labels."""
    log, order = found.log, random_order(len(found.log.rows), options.seed)
    if "correct" in log.found:
        labels, notes = labels_in(log, order.tolist(), options.labels)
        found = replace(found, labels=labels, notes=notes)
    elif ask:
        sample = order[: options.labels]

        def plan(known: Labels) -> tuple[Ints, int]:
            return sample[np.isnan(known.wrong[sample])], len(sample)

        known = ask(Errand("audit", plan, len(sample), question, found.scores))
        # Past the first gap, a row has a label only because `certify` chose it by its score.
        reached = sample[: np.append(np.isnan(known.wrong[sample]), True).argmax()]
        labels = Labels.none(len(order))
        labels.wrong[reached], labels.skipped[reached] = (
            known.wrong[reached],
            known.skipped[reached],
        )
        found = replace(found, labels=labels)
    return _judged(found, order, options.judge) if options.judge else found


def _judged(
    found: Audit, order: Ints, judge: Callable[[Sequence[Row]], Sequence[bool | Missing]]
) -> Audit:
    checked = np.flatnonzero(~np.isnan(found.labels.wrong)) if found.labels else order[:0]
    chosen = np.union1d(order[:MOST_JUDGED], checked).tolist()
    rows = (found.log.rows[index] for index in chosen)
    verdicts = judge([replace(row, answer=written(row.answer or "", row.calls)) for row in rows])
    own = Labels.none(len(order))
    for index, verdict in zip(chosen, verdicts, strict=True):
        own.note(index, verdict if isinstance(verdict, bool) else None)
    if len(checked):
        note = f"A judge model marked {len(chosen):,} answers, and the labels correct its mistakes."
        judged = np.where(own.skipped, -1, own.wrong)
        return replace(found, judged=judged, notes=[*found.notes, note])
    note = (
        "The rows are model-labelled, so the interval leaves out the judge's own mistakes. "
        "Add `--labels 50` to correct it by a person's verdicts."
    )
    return replace(found, labels=own, notes=[note])
