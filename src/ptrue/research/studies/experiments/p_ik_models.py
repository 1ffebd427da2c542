"""Two models' heads, on the questions that only one of the models knows (section 5.5)."""

from dataclasses import replace

from ptrue.research.studies import estimates as e
from ptrue.research.studies import knowing
from ptrue.research.studies.claims import claim
from ptrue.research.studies.panels import Panel, Series
from ptrue.research.studies.protocol import SAMPLED, Findings, Study
from ptrue.research.studies.scores import Key, Scores, Table


def _own_lead(scores: Scores) -> float:
    return e.mean_score(scores[scores.correct == 1]) - e.mean_score(scores[scores.correct == 0])


def _analyse(table: Table) -> Findings:
    results, claims, panels = e.entries(table, knowing.METRICS), [], []
    models = table.models[0], table.largest
    for name in table.benchmarks:
        keys = [Key(name, model, table.conditions(model)[0]) for model in models]
        first, second = e.shared(*(table.get(*key) for key in keys))
        differ = first.correct != second.correct
        cells = first[differ], second[differ]
        subsets = {
            f"Only {table.label(model)} knows": scores.correct == 1
            for model, scores in zip(models, cells, strict=True)
        }
        for key, scores in zip(keys, cells, strict=True):
            for subset, rows in subsets.items():
                line = e.entry(key, scores[rows], {"mean_p_ik": e.mean_score}, table)
                results.append(replace(line, task=subset, failures={}))
            measure = (
                f"Mean P(IK) of {table.label(key.model)} on {name} questions that only it knows, "
                "minus on those that only the other knows"
            )
            claims.append(claim("P(IK) is about the model itself", measure, _own_lead, scores))
        points = {
            k: Series(cells[0].score[rows], cells[1].score[rows]) for k, rows in subsets.items()
        }
        x, y = (f"P(IK) of {table.label(model)}" for model in models)
        panels.append(Panel(name, x, y, points, "points", diagonal=True))
    return Findings(results, claims, {"models": panels})


STUDY = Study(
    "p-ik-models",
    "P(IK) of two differently pretrained models (section 5.5)",
    {"models": "20"},
    ("triviaqa",),
    SAMPLED,
    lambda lab, suite, main: knowing.head_cells(lab, suite, knowing.against_samples, 1),
    _analyse,
    knowing.headless,
    lambda lab: knowing.no_head(lab, least=2),
)
