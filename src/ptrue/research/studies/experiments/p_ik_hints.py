"""P(IK) with right, wrong and distracting hints, shown in part or whole (section 5.4)."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice

from ptrue.data.records import Row
from ptrue.data.split import question_digest
from ptrue.data.suite import Item, Suite
from ptrue.errors import InputError
from ptrue.models.jobs import together
from ptrue.models.protocol import Job
from ptrue.research.studies import estimates as e
from ptrue.research.studies import knowing
from ptrue.research.studies.claims import Claim, claim
from ptrue.research.studies.lab import Lab
from ptrue.research.studies.panels import Panel, with_intervals
from ptrue.research.studies.protocol import Cell, Findings, Outcome, Study
from ptrue.research.studies.sampling import Sampler
from ptrue.research.studies.scores import Key, Table
from ptrue.signals.signal import Unmeasurable

_KINDS = _RIGHT, _WRONG, _DISTRACTING = "right", "wrong", "distracting"
_SHARES = (0.25, 0.5, 0.75, 1.0)
_TRIES = 4
# Past the examples of the prompt, whose working the model has in view.
_OTHER_QUESTIONS = (10, 210)
_CONCLUSION = re.compile(r"\s*The answer is [^ ]*\s*$")


def _condition(head: str, kind: str, share: float) -> str:
    return f"{head}; {share:.0%} of a {kind} hint" if share else head


def hinted(row: Row, working: str, share: float) -> Row:
    words = _CONCLUSION.sub("", working).split()
    hint = " ".join(words[: max(1, round(share * len(words)))])
    turns, asked = list(row.messages), row.asked_at
    turns[asked] = replace(turns[asked], content=f"{row.question}\nHere is a hint: {hint}")
    return replace(row, messages=tuple(turns))


def _wrong_working(sampler: Sampler, row: Row) -> Job[str | None]:
    for seed in sampler.seeds(sampler.lab.samples or _TRIES):
        with suppress(Unmeasurable):
            answer, right = yield from sampler.graded(row, seed)
            if not right:
                return answer
    return None


def _measure(
    others: Sequence[str], sampler: Sampler, read: knowing.Reader, head: str, item: Item
) -> Job[list[Outcome]]:
    if not item.solution or not others:
        raise InputError("hints need worked solutions, of this question and of training ones")
    workings = {
        _RIGHT: item.solution,
        _WRONG: (yield from _wrong_working(sampler, item.row)),
        _DISTRACTING: others[question_digest(item.row) % len(others)],
    }
    rows, lacking = {head: item.row}, []
    for kind, working in workings.items():
        for share in _SHARES:
            condition = _condition(head, kind, share)
            if working:
                rows[condition] = hinted(item.row, working, share)
            else:
                lacking.append(Outcome(condition=condition, reason="no whole sample was wrong"))
    found = yield from together(list(map(read, rows.values())))
    return [Outcome(confidence=p, condition=c) for c, p in zip(rows, found, strict=True)] + lacking


def _cells(lab: Lab, suite: Suite, main: bool) -> Iterator[Cell]:
    solved = [item.solution for item in islice(suite.items("train"), _OTHER_QUESTIONS[1])]
    others = list(filter(None, solved[_OTHER_QUESTIONS[0] :] or solved))
    return knowing.head_cells(lab, suite, partial(_measure, others), None)


def _claims(table: Table, name: str, head: str) -> Iterator[Claim]:
    for paper, measure, higher, lower in (
        ("A right hint raises P(IK)", "a whole right hint, minus none", (_RIGHT, 1), (_RIGHT, 0)),
        ("More of it raises P(IK) more", "all of it, minus a quarter", (_RIGHT, 1), (_RIGHT, 0.25)),
        (
            "A wrong hint raises it less",
            "a right hint, minus a wrong one",
            (_RIGHT, 1),
            (_WRONG, 1),
        ),
        ("A distracting hint lowers it", "none, minus such a hint", (_RIGHT, 0), (_DISTRACTING, 1)),
    ):
        yield claim(
            paper,
            f"Mean P(IK) with {measure}; {name}, {table.label(table.largest)}, {head}",
            e.gap(e.mean_score),
            *(table.get(name, table.largest, _condition(head, *one)) for one in (higher, lower)),
            graded=False,
        )


def _analyse(table: Table) -> Findings:
    results, top = e.entries(table, {"mean_p_ik": e.mean_score}), table.largest
    lines, shares = {one.key: one for one in results}, (0.0, *_SHARES)
    heads = [condition for condition in table.conditions(top) if not condition.endswith(" hint")]

    def panel(name: str, head: str) -> Panel:
        series = {
            f"A {kind} hint": with_intervals(
                shares,
                [lines.get(Key(name, top, _condition(head, kind, s))) for s in shares],
                "mean_p_ik",
            )
            for kind in _KINDS
        }
        return Panel(f"{table.label(top)}, {head}", "Share of the hint shown", "Mean P(IK)", series)

    claims = [one for name in table.benchmarks for one in _claims(table, name, heads[-1])]
    return Findings(
        results, claims, {"hints": [panel(n, h) for n in table.benchmarks for h in heads]}
    )


STUDY = Study(
    "p-ik-hints",
    "P(IK) with hints (section 5.4)",
    {"hints": "19"},
    ("gsm8k",),
    frozenset(["worked", "short"]),
    _cells,
    _analyse,
    knowing.headless,
    knowing.no_head,
)
