"""Where the labels of `audit` and `certify` come from: a function, or a person on the page."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from ptrue.certifying.labels import Labels, Plan, follow
from ptrue.certifying.scoring import Scores
from ptrue.data.answer_log import AnswerLog
from ptrue.data.cells import show
from ptrue.data.tables import Source
from ptrue.errors import InputError
from ptrue.files import claimed, expanded
from ptrue.labelling.by_person import Page
from ptrue.labelling.file_desk import FileDesk
from ptrue.labelling.journal import Journal, beside
from ptrue.observer.findings import doubtful_in
from ptrue.server.ledger.database import is_url

LabelFunction = Callable[[dict[str, Any]], bool | None]


@dataclass(frozen=True, eq=False)
class Errand:
    purpose: str
    plan: Plan
    total: int
    question: str
    scores: Scores


Labeller = Callable[[Errand], Labels]


def journal_for(source: Source, verdicts: str | os.PathLike[str] | None) -> Journal | None:
    if verdicts is not None:
        return Journal(expanded(verdicts))
    if isinstance(source, str | os.PathLike) and not is_url(source):
        return Journal(beside(expanded(source)))
    return None


@contextmanager
def labeller(
    log: AnswerLog,
    source: Source,
    verdicts: str | os.PathLike[str] | None,
    by: LabelFunction | Page,
) -> Iterator[Labeller]:
    """Opened before the log is scored, so that what cannot work is refused at once."""
    with ExitStack() as stack:
        if journal := journal_for(source, verdicts):
            stack.enter_context(claimed(journal.path))
            journal = Journal(journal.path)  # Another process may have added to it until now.
        if not isinstance(by, Page):
            yield lambda errand: _call(by, log, journal, errand)
            return
        if journal is None or not log.has_text:
            lack = "these rows have no answers to show" if journal else "it has no file to save to"
            raise InputError(
                f"There is no column of labels, and the page cannot ask for them, as {lack}. "
                "Add a 'correct' column or, in Python, pass a function as `label`."
            )
        serve = stack.enter_context(by.opened())
        yield lambda errand: _ask(serve, log, journal, errand)


def _call(label: LabelFunction, log: AnswerLog, journal: Journal | None, errand: Errand) -> Labels:
    labels = Labels.none(len(log.rows))
    if journal:
        labels = _saved(journal, {key: [i] for i, key in enumerate(log.keys)}, errand.purpose)

    def ask(index: int) -> bool | None:
        given: object = label(dict(log.records[index]))
        if not (given is None or (np.ndim(given) == 0 and given in (0, 1))):  # type: ignore[arg-type]
            raise InputError(
                f"`label` returned {show(given)} for {log.rows[index].where}. "
                "Return True for a right answer, False for a wrong one, or None to skip it."
            )
        correct = None if given is None else bool(given)
        if journal:
            journal.save(log.keys[index], "skip" if correct is None else correct, errand.purpose)
        return correct

    with suppress(KeyboardInterrupt):  # Stopping early is allowed.
        follow(errand.plan, labels, ask)
    return labels


def _ask(
    serve: Callable[[FileDesk], None], log: AnswerLog, journal: Journal, errand: Errand
) -> Labels:
    """A person sees an answer once, however often the log repeats it."""
    by_content = defaultdict(list)
    for index, key in enumerate(log.keys):
        by_content[key.partition("-")[0]].append(index)
    copies = {log.keys[index]: own for own in by_content.values() for index in own}
    first = [log.keys[copies[key][0]] for key in log.keys]

    def wanted() -> tuple[list[str], int]:
        labels = _saved(journal, copies, errand.purpose)
        rows, _ = errand.plan(labels)
        done = errand.total - len(rows) if errand.purpose == "audit" else labels.spent
        return list(dict.fromkeys(first[row] for row in rows.tolist())), done

    desk = FileDesk(
        journal,
        dict(zip(log.keys, log.rows, strict=True)),
        wanted,
        marks=lambda key: doubtful_in(errand.scores.spans[copies[key][0]]),
        purpose=errand.purpose,
        about={"title": log.table.name, "question": errand.question, "total": errand.total},
        finish=lambda: "The verdicts are saved, and the terminal has the result.",
    )
    serve(desk)
    return _saved(journal, copies, errand.purpose)


def _saved(journal: Journal, rows_of: dict[str, list[int]], purpose: str) -> Labels:
    labels = Labels.none(len(rows_of))
    for key, (verdict, asked_by) in journal.entries.items():
        if key in rows_of:
            labels.note(rows_of[key], verdict if isinstance(verdict, bool) else None)
            labels.spent += asked_by == purpose
    return labels
