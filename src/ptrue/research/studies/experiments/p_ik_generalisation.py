"""P(IK) on other tasks, from a head trained on one task and one trained on many (section 5.2)."""

from collections.abc import Iterator

from ptrue.research.studies import estimates as e
from ptrue.research.studies import knowing
from ptrue.research.studies.claims import WELL_CALIBRATED, Claim, claim, separates
from ptrue.research.studies.lab import Lab
from ptrue.research.studies.panels import by_size, histograms
from ptrue.research.studies.protocol import SAMPLED, Findings, Study
from ptrue.research.studies.scores import Table


def _claims(table: Table, name: str) -> Iterator[Claim]:
    heads = table.conditions(table.largest)
    narrow, broad = (table.get(name, table.largest, head) for head in (heads[0], heads[-1]))
    where = f"{name}, {table.label(table.largest)}, {heads[0]}"
    if name not in knowing.trained_on(heads[0]):
        yield separates("P(IK) carries over to other tasks", where, narrow)
        measure = f"ECE beyond its noise floor, {where}"
        paper = "It is poorly calibrated there"
        yield claim(paper, measure, knowing.excess, narrow, least=WELL_CALIBRATED, graded=False)
        if len(heads) > 1:
            measure = f"Brier score, {where}, minus that of the {heads[-1]}"
            yield claim("Training on more tasks helps", measure, e.gap(e.brier), narrow, broad)


def _analyse(table: Table) -> Findings:
    results, names, top = e.entries(table, knowing.METRICS), table.benchmarks, table.largest
    cells = {n: {head: table.get(n, top, head) for head in table.conditions(top)} for n in names}
    figures = {
        "auroc": [by_size(table, results, name, "auroc", "AUROC") for name in names],
        "calibration": [knowing.soft_chart(f"{n}, {table.label(top)}", cells[n]) for n in names],
        "histograms": [
            histograms(f"{name}, {head}", "P(IK)", scores)
            for name in names
            for head, scores in cells[name].items()
        ],
    }
    return Findings(results, [one for name in names for one in _claims(table, name)], figures)


def _wants(lab: Lab) -> Iterator[str]:
    yield from knowing.headless(lab)
    if all(len(heads) < 2 for heads in lab.heads.values()):
        yield (
            "one task against all needs a second head, "
            "from `ptrue train ik triviaqa arithmetic lambada functions:PATH`"
        )


STUDY = Study(
    "p-ik-generalisation",
    "P(IK) on other tasks (section 5.2)",
    {"auroc": "14", "calibration": "13 and 15", "histograms": "16 and 17"},
    ("triviaqa", "arithmetic", "lambada", "humaneval", "gsm8k"),
    SAMPLED,
    lambda lab, suite, main: knowing.head_cells(lab, suite, knowing.against_samples, None),
    _analyse,
    _wants,
    knowing.no_head,
)
