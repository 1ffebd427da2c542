"""The gateway's export of audits, read back as the traffic that they were drawn from.

With a policy or `--own-answers`, clients' answers are left out. A later step answers afresh. Its
answer keeps the label if it is the audited one again, is graded if the row has a correction or a
right answer, and otherwise counts as wrong. The columns are:

- `id`, `time`, `messages`, `context`, `group`: The request.
- `answer`, `author`, `step`: The answer that was judged, the model that wrote it and the step of
  the policy. The author is `client` for `/v1/score`.
- `correct`, `reference`: The verdict, and any correction. The verdict is blank for an audit that
  was skipped, which then counts against the threshold.
- `chance`: The audit rate at the time. A row weighs the inverse of it.
- `first_answer`, `settings`: What the first step answered, and the model, prompt and request fields
  that it ran under.
- `confidence`, `caveats`, `scorer`: What the gateway made of the answer, and a digest of the
  scorer, which `certify` reads. For an answer from `checked` mode, the digest is followed by a
  slash and the rule by which its sentences were released.

Audits from a ledger of format 1 lack `chance` and the columns after it, so they calibrate as given
answers.
"""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ptrue.data.cells import as_text, at, show
from ptrue.data.columns import named_column
from ptrue.data.records import Row
from ptrue.data.tables import Table
from ptrue.errors import InputError

CLIENT = "client"
"""The author of an answer that was sent to be scored."""
NOT_REACHED = "not reached"
"""In place of a labeller, for a row of a random order that nobody has come to yet."""
ORIGIN = ("author", "step", "group", "chance", "first_answer", "settings")
EXPORTED = ("id", "time", "messages", "context", "answer", "correct", "reference", *ORIGIN)
SCORED = ("confidence", "caveats", "scorer")
"""Further columns of an export: what the gateway made of each answer, and under which scorer."""


@dataclass(frozen=True)
class Audits:
    rows: list[Row]
    """Each with its first step's answer. A later step's label is kept for when it recurs."""
    settings: dict[str, Any] | None = None
    """The model and the task that answered, if they are known."""
    notes: tuple[str, ...] = ()


def read_audits(rows: Sequence[Row], table: Table, live: bool) -> Audits:
    """One calibration covers one kind of request, so the commonest kind is taken.

    `live` rules out clients' answers. Any other table's rows are returned as they are.
    """
    columns = {name: named_column(table.columns, name) or "" for name in ORIGIN}
    if not all(columns.values()):
        return Audits(list(rows))
    origins = [{k: as_text(x[name]).strip() for k, name in columns.items()} for x in table.records]
    kinds = [CLIENT if one["author"].lower() == CLIENT else one["settings"] for one in origins]
    counts = Counter(kind for kind in kinds if not (live and kind == CLIENT))
    if not counts:
        raise InputError(
            f"{table.name} holds only answers that clients sent to be scored. "
            "Leave out --own-answers and the policy."
        )
    ((chosen, count),) = counts.most_common(1)
    triples = zip(rows, origins, kinds, strict=True)
    kept = [_first(row, record) for row, record, kind in triples if kind == chosen]
    note = (
        f"Audits left out, as they have another author or other settings than the {count:,} "
        f"that are used: {len(rows) - count:,}."
    )
    try:
        settings = None if chosen in (CLIENT, "") else dict(json.loads(chosen))
    except (TypeError, ValueError) as error:
        raise InputError(f"{table.name}: {show(chosen)} are no settings. Export again.") from error
    return Audits(kept, settings, (note,) * (count < len(rows)))


def _first(row: Row, record: Mapping[str, str]) -> Row:
    with at(f"{row.where}, column 'chance'"):
        try:
            chance = float(record["chance"].replace(",", ".") or not record["settings"])
        except ValueError:
            chance = 0
        if not 0 < chance <= 1:
            raise InputError(f"{show(record['chance'])} is no chance. Give a number from 0 to 1.")
    row, answer = replace(row, weight=1 / chance), (row.answer or "").strip()
    if not record["settings"]:
        return row
    audited = None if row.correct is None else (answer, row.correct)
    first = record["first_answer"] or None
    first = answer if first and record["step"] == "answer" else first
    references = (*row.references, *[answer] * bool(row.correct))
    correct = row.correct if first == answer else None
    return replace(row, answer=first, correct=correct, references=references, audited=audited)
