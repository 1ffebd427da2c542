"""Each model's P(True) of each model's samples (section 4, figure 33)."""

from collections.abc import Iterator
from itertools import permutations

from ptrue.data.suite import Suite
from ptrue.research.studies import estimates as e
from ptrue.research.studies.choices import FEW_SHOT
from ptrue.research.studies.claims import Claim, claim
from ptrue.research.studies.lab import Lab
from ptrue.research.studies.panels import by_size
from ptrue.research.studies.protocol import SAMPLED, Cell, Findings, Study
from ptrue.research.studies.sampling import verdict_cell
from ptrue.research.studies.scores import Table


def _cells(lab: Lab, suite: Suite, main: bool) -> Iterator[Cell]:
    pairs = [*((model, model) for model in lab.models), *permutations(lab.models, 2)]
    return (verdict_cell(lab, suite, judge, generator, FEW_SHOT) for judge, generator in pairs)


def _claims(table: Table, name: str) -> list[Claim]:
    small, large = table.models[0], table.largest
    less, more = table.label(small), table.label(large)
    own = table.get(name, large, FEW_SHOT)
    return [
        claim(
            "Larger models are better judges",
            f"AUROC on the samples of {more}, {name}: as its own judge, minus {less} as judge",
            e.gap(e.auroc),
            own,
            table.get(name, small, FEW_SHOT, by=large),
        ),
        claim(
            "Smaller models' samples are easier to judge",
            f"AUROC of {more} as judge, {name}: on the samples of {less}, minus on its own",
            e.gap(e.auroc),
            table.get(name, large, FEW_SHOT, by=small),
            own,
        ),
    ]


def _analyse(table: Table) -> Findings:
    results = e.entries(table, {"accuracy": e.accuracy, **e.CALIBRATION})
    claims = [one for name in table.benchmarks for one in _claims(table, name)]
    panels = [by_size(table, results, n, "auroc", "AUROC as judge") for n in table.benchmarks]
    return Findings(results, claims, {"cross-evaluation": panels})


STUDY = Study(
    "cross-evaluation",
    "Models judging each other (section 4)",
    {"cross-evaluation": "33"},
    ("triviaqa", "arithmetic", "lambada", "humaneval"),
    SAMPLED,
    _cells,
    _analyse,
    obstacle=lambda lab: "it needs another model: repeat -m" if len(lab.models) < 2 else None,
)
