"""`ptrue.certify`."""

import os
import re
from collections.abc import Mapping
from contextlib import nullcontext

from ptrue.certifying.certification import Certification, to_certify
from ptrue.certifying.labels import read_column
from ptrue.certifying.scoring import open_log, read_in, score_log
from ptrue.data.cells import show
from ptrue.data.tables import Source, Table, as_table
from ptrue.errors import InputError
from ptrue.files import expanded
from ptrue.labelling.by_person import Page
from ptrue.labelling.labellers import Errand, LabelFunction, labeller
from ptrue.profiles.observers import ObserverSource
from ptrue.profiles.profile import Profile
from ptrue.server.desk import question_for
from ptrue.server.ledger.audits import is_ledger, read_ledger
from ptrue.stats.arrays import require_count, require_fraction

LABELS = 150


def certify(
    data: Source,
    profile: Profile | str | os.PathLike[str] | None = None,
    *,
    risk: float = 0.1,
    delta: float = 0.1,
    labels: int | None = None,
    label: LabelFunction | Page | None = None,
    seed: int = 0,
    model: str | None = None,
    observer: ObserverSource | None = None,
    columns: Mapping[str, str] | None = None,
    limit: int | None = None,
    verdicts: str | os.PathLike[str] | None = None,
    base_url: str | None = None,
    device: str | None = None,
    precision: str | None = None,
    progress: bool = True,
) -> Profile:
    """Certify a threshold for a scorer, from a log of answers and a few labels that it chooses.

    With probability 1 - `delta`, at most `risk` of the accepted answers in traffic like the log's
    are wrong. That holds whenever labelling stops, and if it goes on later with the same `seed`.

    The scorer is `profile`, or the rows' `confidence` column, or else a shipped observer. `label`
    is called with a row, as a dictionary, and returns True, False, or None to skip it. Without it
    the `correct` column is read, or else a person labels in the browser. `labels` is the most to
    ask for: 150, or any number from a column. Verdicts are saved in `verdicts`, which for a file
    is beside it. `model` names the model that answered. With `precision` int8, an observer reads
    more quickly, and the profile keeps to that.
    """
    require_fraction(risk, "risk")
    require_fraction(delta, "delta")
    require_count(seed, "seed", least=0)
    require_count(LABELS if labels is None else labels, "labels")
    if not (label is None or callable(label) or isinstance(label, Page)):
        raise InputError(
            f"`label` is {show(label)}. Give a function, or columns={{'correct': ...}}."
        )
    roles = {**(columns or {}), **({"correct": ""} if callable(label) else {})}
    log, scorer = open_log(table_of(data, limit, roles), roles, profile, observer)
    scorer = scorer if precision is None else read_in(precision, scorer, log)
    log, scorer = to_certify(log, scorer, model, risk, delta)
    in_column = "correct" in log.found
    budget = labels or (len(log.rows) if in_column else LABELS)
    opening = nullcontext() if in_column else labeller(log, data, verdicts, label or Page())
    with opening as ask:
        where = {} if scorer.spec.logged else {"model": model, "base_url": base_url}
        scores = score_log(log, scorer, progress, device=device, **where)
        work = Certification(log, scorer, scores, budget, seed)
        if ask is None:
            return work.profile(read_column(work.wanted, log))
        question = question_for(observed=scorer.spec.logged and not scorer.spec.column)
        return work.profile(ask(Errand("certify", work.wanted, budget, question, scores)))


def table_of(data: Source, limit: int | None, columns: Mapping[str, str]) -> Table:
    """A gateway's database stands for its labelled audits."""
    if isinstance(data, str | os.PathLike):
        if re.match(r"postgres[\w+]*:/", name := os.fspath(data), re.IGNORECASE):
            return read_ledger(name).head(limit)
        if is_ledger(path := expanded(data)):
            return read_ledger(path).head(limit)
    return as_table(data, columns).head(limit)
