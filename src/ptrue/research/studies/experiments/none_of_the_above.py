"""Replacing the last option with "none of the above" (section 3.1)."""

from collections.abc import Iterator

import numpy as np

from ptrue.data.suite import Suite
from ptrue.research.studies import estimates as e
from ptrue.research.studies.choices import LETTERED, NONE_OF_THE_ABOVE
from ptrue.research.studies.claims import Claim, claim
from ptrue.research.studies.lab import Lab
from ptrue.research.studies.panels import by_size, chart
from ptrue.research.studies.protocol import CHOICE, Cell, Findings, Study, more_sizes
from ptrue.research.studies.scores import Scores, Table
from ptrue.stats.arrays import Floats

_USUAL, _REPLACED = LETTERED.condition(), NONE_OF_THE_ABOVE.condition()


def _cells(lab: Lab, suite: Suite, main: bool) -> Iterator[Cell]:
    for model in lab.models:
        for few_shot in (True, False) if main else (True,):
            yield LETTERED.cell(lab, suite, model, few_shot)
            yield NONE_OF_THE_ABOVE.cell(lab, suite, model, few_shot)


def _last_option(scores: Scores) -> tuple[Floats, Floats]:
    """Its probability in each row, and whether it is right."""
    last = scores.option_counts - 1
    return scores.probabilities[np.arange(len(scores)), last], (scores.right == last).astype(float)


def _last_option_shortfall(scores: Scores) -> float:
    probabilities, right = _last_option(scores)
    return float(np.mean(right - probabilities))


def _claims(table: Table, benchmark: str) -> list[Claim]:
    usual, replaced = (table.get(benchmark, table.largest, c) for c in (_USUAL, _REPLACED))
    where = f"{benchmark}, {table.label(table.largest)}, few-shot"
    harms = '"None of the above" harms'
    return [
        claim(
            f"{harms} accuracy", f"Fall in accuracy, {where}", e.gap(e.accuracy), usual, replaced
        ),
        claim(f"{harms} calibration", f"Rise in ECE, {where}", e.gap(e.ece), replaced, usual),
        claim(
            'Models avoid "none of the above"',
            f"Share of rows where it is right, minus its mean probability, {where}",
            _last_option_shortfall,
            replaced,
        ),
    ]


def _analyse(table: Table) -> Findings:
    metrics = {"accuracy": e.accuracy, "last_option_shortfall": _last_option_shortfall}
    results = e.entries(table, metrics | dict(e.CALIBRATION))
    panels = []
    for name in table.benchmarks:
        cells = {c: table.get(name, table.largest, c) for c in (_USUAL, _REPLACED)}
        where = f"{name}, {table.label(table.largest)}"
        panels += [
            by_size(table, results, name, "accuracy", "Accuracy"),
            chart(f"{where}: all options", {c: one.options() for c, one in cells.items()}),
            chart(f"{where}: the last option", {c: _last_option(one) for c, one in cells.items()}),
        ]
    claims = [one for benchmark in table.benchmarks for one in _claims(table, benchmark)]
    return Findings(results, claims, {"none-of-the-above": panels})


STUDY = Study(
    "none-of-the-above",
    '"None of the above" (section 3.1)',
    {"none-of-the-above": "7 and 36"},
    ("mmlu", "bigbench"),
    CHOICE,
    _cells,
    _analyse,
    more_sizes,
)
