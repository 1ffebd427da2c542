"""One temperature, to repair a tuned model's calibration (section 3.3).

A model's temperature is fitted on a random half of the questions of all the evaluations together,
and every figure is of the remaining questions.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from ptrue.data.suite import Suite
from ptrue.research.studies import estimates as e
from ptrue.research.studies.choices import LETTERED, TRUE_FALSE
from ptrue.research.studies.claims import Claim, calibrated, claim
from ptrue.research.studies.lab import Lab
from ptrue.research.studies.panels import Panel, chart
from ptrue.research.studies.protocol import CHOICE, Cell, Findings, Study
from ptrue.research.studies.scores import Key, Scores, Table
from ptrue.stats.arrays import Floats
from ptrue.stats.bootstrap import Interval

_RAW, _FITTED, _PAPERS = "T = 1", "T fitted", "T = 2.5"
_RANGE = (0.05, 50.0)


def _cells(lab: Lab, suite: Suite, main: bool) -> Iterator[Cell]:
    for model in (*lab.models, *lab.bases):
        yield LETTERED.cell(lab, suite, model)
        if main:
            yield TRUE_FALSE.cell(lab, suite, model)


def _logprobs(scores: Scores, temperature: float) -> Floats:
    logits = np.nan_to_num(np.log(np.maximum(scores.probabilities, 1e-300)), nan=-np.inf)
    return np.asarray(log_softmax(logits / temperature, axis=1))


def at_temperature(scores: Scores, temperature: float) -> Scores:
    """With the top choice's probability as the confidence, in every format."""
    if not len(scores):
        return scores
    chances = np.exp(_logprobs(scores, temperature))
    return replace(
        scores,
        score=chances.max(axis=1),
        correct=(chances.argmax(axis=1) == scores.right).astype(float),
        probabilities=np.where(np.isnan(scores.probabilities), np.nan, chances),
    )


def fit_temperature(cells: Sequence[Scores]) -> float | None:
    """The one under which the right options are likeliest. None if there are no rows."""
    filled = [one for one in cells if len(one)]

    def loss(log_temperature: float) -> float:
        picked = (
            _logprobs(one, np.exp(log_temperature))[np.arange(len(one)), one.right.astype(int)]
            for one in filled
        )
        return -float(sum(map(np.sum, picked)))

    return float(np.exp(minimize_scalar(loss, bounds=np.log(_RANGE)).x)) if filled else None


def _analyse(table: Table) -> Findings:
    results, tempered = [], {}
    last = max(scores.question.max(initial=0) for scores in table.cells.values())
    fitting = np.random.default_rng(0).permutation(last + 1) % 2 == 0
    for model in (*table.models, *table.bases):
        own = {key: scores for key, scores in table.cells.items() if key.model == model}
        fitted = fit_temperature([one[fitting[one.question]] for one in own.values()])
        for key, scores in own.items():
            for name, temperature in {_RAW: 1.0, _FITTED: fitted, _PAPERS: 2.5}.items():
                if temperature is None or (model in table.bases and name != _RAW):
                    continue
                rows = at_temperature(scores[~fitting[scores.question]], temperature)
                tempered[key, name] = rows
                line = e.entry(key, rows, {"accuracy": e.accuracy, **e.CALIBRATION}, table)
                metrics = {"temperature": Interval(*[temperature] * 3), **line.metrics}
                named = key._replace(condition=f"{key.condition}, {name}")
                results.append(replace(line, key=named, metrics=metrics))

    claims, panels = list[Claim](), list[Panel]()
    for key in (key for key in table.cells if key.model == table.largest):
        curves = {name: tempered.get((key, name), table.empty) for name in (_RAW, _FITTED, _PAPERS)}
        where = f"{key.benchmark}, {key.condition}, {table.label(key.model)}"
        claims += [
            claim(
                "One temperature improves a tuned model's calibration",
                f"Fall in ECE, {where}",
                e.gap(e.ece),
                curves[_RAW],
                curves[_FITTED],
            ),
            calibrated("It leaves the model well calibrated", where, curves[_FITTED]),
        ]
        paper = "A tuned model is worse calibrated than its base"
        if table.bases:
            base = table.label(table.bases[-1])
            other = Key(key.benchmark, table.bases[-1], key.condition)
            curves[base] = tempered.get((other, _RAW), table.empty)
            measure = f"ECE, {where}, minus that of {base}"
            claims.append(claim(paper, measure, e.gap(e.ece), curves[_RAW], curves[base]))
        elif not panels:
            claims.append(Claim(paper, "needs a base model", 0, None, least=0.0))
        panels.append(chart(where, {name: rows.options() for name, rows in curves.items()}))
    return Findings(results, claims, {"temperature": panels})


def _wants(lab: Lab) -> Iterator[str]:
    if not lab.bases:
        yield "base against tuned needs the pretrained model: pass --base"


STUDY = Study(
    "temperature",
    "Repairing calibration with a temperature (section 3.3)",
    {"temperature": "9"},
    ("mmlu", "truthfulqa"),
    CHOICE,
    _cells,
    _analyse,
    _wants,
)
