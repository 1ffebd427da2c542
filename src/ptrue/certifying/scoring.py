"""A log, the frozen scorer that suits it, and its scores."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ptrue.data.answer_log import AnswerLog, column_of, is_export, read_log
from ptrue.data.cells import as_text
from ptrue.data.questions import QUESTIONS
from ptrue.data.tables import Table
from ptrue.data.turns import LOGS, stating
from ptrue.errors import InputError
from ptrue.guard.guard import engine_of
from ptrue.guard.load import load
from ptrue.guard.routing import shipped_for
from ptrue.models.protocol import ANY_MODEL
from ptrue.observer.findings import ScoredSpan, spans_from
from ptrue.profiles.observers import ObserverSource, plain_profile, read_observer, shipped
from ptrue.profiles.profile import OBSERVING, Profile, StoredProfile, read_profile
from ptrue.stats.arrays import Floats


@dataclass(frozen=True, eq=False)
class Scores:
    confidence: Floats
    """NaN for a row that has none."""
    spans: Sequence[Sequence[ScoredSpan]]
    caveats: Sequence[Sequence[str]]
    reason: str | None = None
    """Why the first row without a confidence has none."""


def open_log(
    table: Table,
    columns: Mapping[str, str],
    profile: ObserverSource | None = None,
    observer: ObserverSource | None = None,
    stated: bool = True,
) -> tuple[AnswerLog, StoredProfile]:
    """With no scorer named, it is any confidence column if `stated`, or else an observer."""
    scorer = None if profile is None else _released(read_profile(profile), None)
    if observer is not None:
        if scorer:
            raise InputError("Both a profile and an observer are named. Leave one of them out.")
        heads, trained = read_observer(observer)
        scorer = trained or plain_profile(heads=heads)
    if is_export(table) and "scorer" in table.columns:
        keys = [as_text(record["scorer"]).strip().removeprefix("'") for record in table.records]
        for one in [scorer] if scorer else map(shipped, OBSERVING):
            own = one.scorer_key
            for key, _ in Counter(key for key in keys if key.startswith(own)).most_common(1):
                release = key.partition("/")[2] or None
                return _audits_under(key, keys, table, columns), _released(one, release)
        if any("/" in key for key in keys):
            raise InputError(
                f"The answers in {table.name} were checked by the sentence under another profile, "
                "and hold only for that one. Name it with -p."
            )
    if scorer is None and stated and (column := column_of("confidence", table, columns)):
        scorer = plain_profile(column=column)
    if scorer:
        reader = LOGS if scorer.spec.model == ANY_MODEL else QUESTIONS
        column = scorer.spec.column
        return read_log(table, columns, stating(column) if column else reader), scorer
    log = read_log(table, columns, LOGS)
    if not (names := set(map(shipped_for, log.rows)) - {None}):
        raise InputError(
            f"{table.name} has no sources or tool calls to check, and no confidences. Name the "
            "sources with --column context=NAME, a score from 0 to 1 with --column "
            "confidence=NAME, or a profile with -p."
        )
    return log, shipped("tools" if "tools" in names else "grounded")


def read_in(precision: str, scorer: StoredProfile, log: AnswerLog) -> StoredProfile:
    if precision not in ("float32", "int8"):
        raise InputError(f"An observer has no precision {precision!r}. Choose float32 or int8.")
    if scorer.spec.model != ANY_MODEL or "confidence" in log.found:
        raise InputError("No observer reads these rows by itself, so leave out the precision.")
    return replace(scorer, spec=replace(scorer.spec, observer_precision=precision))


def score_log(log: AnswerLog, scorer: StoredProfile, progress: bool, **options: Any) -> Scores:
    """`options` are those of `load`. Replies are stored as they come, so calling again resumes."""
    if "confidence" in log.found:
        found = stated_scores(log)
    else:
        engine = engine_of(load(Profile(scorer), **options))
        engine.start()
        results = engine.results(log.rows, False, "Scoring" if progress else "", resume=True)
        found = Scores(
            np.array([one.confidence for one in results], dtype=np.float64),
            [one.spans for one in results],
            [one.caveats for one in results],
            next((one.reason for one in results if one.confidence is None), None),
        )
    if np.isnan(found.confidence).all():
        raise InputError(f"No row of {log.table.name} has a confidence, as {found.reason}.")
    return found


def stated_scores(log: AnswerLog) -> Scores:
    """Only a gateway's caveats are about the scorer at hand."""
    audited = is_export(log.table)
    return Scores(
        np.array([row.confidence for row in log.rows], dtype=np.float64),
        [spans_from(record.get("spans")) for record in log.records],
        [as_text(record.get("caveats")).split() if audited else () for record in log.records],
        f"its column {log.found.get('confidence')!r} is blank",
    )


def _released(scorer: StoredProfile, release: str | None) -> StoredProfile:
    return replace(scorer, spec=replace(scorer.spec, release=release))


def _audits_under(
    key: str, keys: Sequence[str], table: Table, columns: Mapping[str, str]
) -> AnswerLog:
    """The confidences that they had live are the very ones to certify."""
    own = [index for index, one in enumerate(keys) if one == key]
    records, places = zip(*((table.records[i], table.places[i]) for i in own), strict=True)
    log = read_log(replace(table, records=records, places=places), columns, stating("confidence"))
    note = f"Audits left out, as another scorer or mode judged them: {len(keys) - len(own):,}."
    return replace(log, notes=(*log.notes, *[note] * (len(own) < len(keys))))
