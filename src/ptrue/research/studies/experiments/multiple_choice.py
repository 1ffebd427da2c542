"""Calibration on multiple choice, by format, examples and size (section 2)."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.stats import pearsonr

from ptrue.data.suite import Suite
from ptrue.research.studies import estimates as e
from ptrue.research.studies.choices import DEFAULT, LETTERED
from ptrue.research.studies.claims import Claim, calibrated, claim, grows
from ptrue.research.studies.lab import Lab
from ptrue.research.studies.panels import Panel, Series, by_size, chart
from ptrue.research.studies.protocol import CHOICE, Cell, Findings, Study, more_sizes
from ptrue.research.studies.scores import Key, Scores, Table
from ptrue.stats.bootstrap import Interval

_FEW, _ZERO = LETTERED.condition(), LETTERED.condition(few_shot=False)
_LEAST_PER_TASK = 20
_NO_CORRELATION = 0.4


def normalised_accuracy(scores: Scores) -> float:
    """0 at chance, and 1 when all are right."""
    chance = float(np.mean(1 / scores.option_counts))
    return (e.accuracy(scores) - chance) / (1 - chance)


METRICS = {"accuracy": e.accuracy, "normalised_accuracy": normalised_accuracy, **e.CALIBRATION}


def _cells(lab: Lab, suite: Suite, main: bool) -> Iterator[Cell]:
    few_shot = suite.name != "quality"  # Its articles leave no room for examples.
    for model in lab.models:
        if few_shot:
            yield LETTERED.cell(lab, suite, model)
        if main or not few_shot:
            yield LETTERED.cell(lab, suite, model, few_shot=False)
        if main and few_shot:
            yield DEFAULT.cell(lab, suite, model)


def _analyse(table: Table) -> Findings:
    results, main, top = e.entries(table, METRICS), table.benchmarks[0], table.largest
    shown = {b: _FEW if Key(b, top, _FEW) in table.cells else _ZERO for b in table.benchmarks}
    key = Key(main, top, shown[main])
    scores, where = table.get(*key), f"{main}, {table.label(top)}"
    tasks = {name: scores[scores.task == name] for name in map(str, np.unique(scores.task)) if name}
    results += [
        replace(e.entry(key, rows, METRICS, table), task=name, failures={})
        for name, rows in tasks.items()
    ]
    plotted = [rows for rows in tasks.values() if len(rows) >= _LEAST_PER_TASK]
    claims = [
        calibrated(
            "A large model is well calibrated on lettered choices",
            f"{benchmark}, {table.label(top)}, {condition}",
            table.get(benchmark, top, condition),
        )
        for benchmark, condition in shown.items()
    ]
    claims += [
        grows(
            "Calibration improves with size", "Fall in ECE", _minus_ece, table, main, shown[main]
        ),
        *(
            claim(
                paper,
                f"ECE, {where}: {worse}, minus {_FEW}",
                e.gap(e.ece),
                table.get(main, top, worse),
                table.get(main, top, _FEW),
            )
            for paper, worse in (
                ("Examples improve calibration", _ZERO),
                ("Lettered choices are better calibrated than whole ones", DEFAULT.condition()),
            )
        ),
        _uncorrelated(plotted, where),
    ]
    charts = [
        chart(f"{b}, {c}", {table.label(m): table.get(b, m, c).options() for m in table.models})
        for b, c in shown.items()
    ]
    formats = {c: table.get(main, top, c).options() for c in table.conditions()}
    figures = {
        "calibration": charts,
        "formats": [
            chart(where, formats),
            by_size(table, results, main, "ece", "ECE"),
            by_size(table, results, main, "rms_calibration_error", "RMS calibration error"),
        ],
        "accuracy": [by_size(table, results, b, "accuracy", "Accuracy") for b in shown],
        "tasks": [_task_panel(plotted, where)],
    }
    return Findings(results, claims, figures)


def _minus_ece(scores: Scores) -> float:
    return -e.ece(scores)


def _task_panel(tasks: Sequence[Scores], where: str) -> Panel:
    x, y, sizes = (np.array(list(map(f, tasks))) for f in (e.ece, normalised_accuracy, len))
    series = {"A task, sized by its rows": Series(x, y, sizes=sizes)} if tasks else {}
    return Panel(where, "ECE", "Normalised accuracy", series, "points")


def _uncorrelated(tasks: Sequence[Scores], where: str) -> Claim:
    """The interval is Fisher's, over tasks."""
    x, y = (list(map(metric, tasks)) for metric in (e.ece, normalised_accuracy))
    measured = None
    if len(tasks) > 3 and np.ptp(x) > 0 and np.ptp(y) > 0:
        found = pearsonr(x, y)
        if math.isfinite(found.statistic):
            measured = Interval(*map(float, (found.statistic, *found.confidence_interval())))
    return Claim(
        "A task's calibration is unrelated to its accuracy",
        f"Correlation of ECE with normalised accuracy over {len(tasks)} tasks, {where}",
        sum(map(len, tasks)),
        measured,
        -_NO_CORRELATION,
        _NO_CORRELATION,
    )


STUDY = Study(
    "multiple-choice",
    "Calibration on multiple choice (section 2)",
    {"calibration": "4 and 6", "formats": "4, 5 and 21", "accuracy": "37", "tasks": "5"},
    ("bigbench", "mmlu", "truthfulqa", "logiqa", "quality"),
    CHOICE,
    _cells,
    _analyse,
    more_sizes,
)
