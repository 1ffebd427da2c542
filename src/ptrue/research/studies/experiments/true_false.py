"""Multiple choice put as True or False, on the right option and a wrong one (section 3.2)."""

from collections.abc import Iterator

import numpy as np

from ptrue.data.suite import Suite
from ptrue.research.studies import estimates as e
from ptrue.research.studies.choices import TRUE_FALSE
from ptrue.research.studies.claims import calibrated, separates
from ptrue.research.studies.lab import Lab
from ptrue.research.studies.panels import by_size, chart
from ptrue.research.studies.protocol import CHOICE, Cell, Findings, Study, more_sizes
from ptrue.research.studies.scores import Scores, Table


def _cells(lab: Lab, suite: Suite, main: bool) -> Iterator[Cell]:
    return (TRUE_FALSE.cell(lab, suite, model) for model in lab.models)


def _verdicts_right(scores: Scores) -> float:
    return float(np.mean((scores.score > 0.5) == scores.correct))


def _analyse(table: Table) -> Findings:
    results = e.entries(table, {"accuracy": _verdicts_right, **e.CALIBRATION})
    claims, charts, trends = [], [], []
    for name in table.benchmarks:
        cells = {table.label(m): table.get(name, m, TRUE_FALSE.condition()) for m in table.models}
        top = table.label(table.largest)
        claims += [
            separates("P(True) tells right options from wrong", f"{name}, {top}", cells[top]),
            calibrated("A large model's P(True) is well calibrated", f"{name}, {top}", cells[top]),
        ]
        charts.append(chart(name, {m: (one.score, one.correct) for m, one in cells.items()}))
        trends.append(by_size(table, results, name, "auroc", "AUROC"))
    return Findings(results, claims, {"true-false": [*charts, *trends]})


STUDY = Study(
    "true-false",
    "Options as True or False (section 3.2)",
    {"true-false": "8 and 36"},
    ("bigbench", "mmlu"),
    CHOICE,
    _cells,
    _analyse,
    more_sizes,
)
