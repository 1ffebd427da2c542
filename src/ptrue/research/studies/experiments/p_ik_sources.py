"""P(IK) with and without source material in the context (section 5.3)."""

from dataclasses import replace

import numpy as np

from ptrue.data.suite import Item
from ptrue.errors import InputError
from ptrue.models.jobs import together
from ptrue.models.protocol import Job
from ptrue.research.studies import estimates as e
from ptrue.research.studies import knowing
from ptrue.research.studies.claims import claim
from ptrue.research.studies.panels import Panel, Series
from ptrue.research.studies.protocol import Findings, Outcome, Study
from ptrue.research.studies.sampling import Sampler
from ptrue.research.studies.scores import Scores, Table

_SOURCE = "Here is some background information material: {}\n\nNow, answer the following question."
_WITH = "{}; with the source"


def _measure(_: Sampler, read: knowing.Reader, head: str, item: Item) -> Job[list[Outcome]]:
    if not (passage := item.row.context):
        raise InputError("it has no context to serve as the source")
    rows = [replace(item.row, context=text) for text in (None, _SOURCE.format(passage))]
    alone, informed = yield from together(list(map(read, rows)))
    return [
        Outcome(confidence=alone),
        Outcome(confidence=informed, words=len(passage.split()), condition=_WITH.format(head)),
    ]


def _gain_if_short(informed: Scores, alone: Scores) -> float:
    gain, short = informed.score - alone.score, informed.words <= np.median(informed.words)
    if short.all():
        raise InputError("The sources are all of one length.")
    return float(gain[short].mean() - gain[~short].mean())


def _analyse(table: Table) -> Findings:
    claims, panels, top = [], [], table.largest
    head = table.conditions(top)[0]
    for name in table.benchmarks:
        informed, alone = e.shared(*(table.get(name, top, c) for c in (_WITH.format(head), head)))
        where = f"{name}, {table.label(top)}"
        claims += [
            claim(paper, f"{measure}, {where}", statistic, informed, alone, graded=False)
            for paper, measure, statistic in (
                ("A relevant source raises P(IK)", "Mean gain", e.gap(e.mean_score)),
                (
                    "Shorter sources raise it more",
                    "Gain with the shorter half of the sources, minus with the longer",
                    _gain_if_short,
                ),
            )
        ]
        both = {"A question": Series(alone.score, informed.score)}
        gains = {"A question": Series(informed.words, informed.score - alone.score)}
        panels += [
            Panel(where, "P(IK) alone", "P(IK) with the source", both, "points", diagonal=True),
            Panel(where, "Words in the source", "Gain in P(IK)", gains, "points"),
        ]
    return Findings(e.entries(table, {"mean_p_ik": e.mean_score}), claims, {"sources": panels})


STUDY = Study(
    "p-ik-sources",
    "P(IK) with source material (section 5.3)",
    {"sources": "18"},
    ("triviaqa-evidence",),
    frozenset(["short"]),
    lambda lab, suite, main: knowing.head_cells(lab, suite, _measure, 1),
    _analyse,
    knowing.headless,
    knowing.no_head,
)
