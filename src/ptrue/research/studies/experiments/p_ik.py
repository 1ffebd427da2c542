"""P(IK) on questions like those that its head was trained on (section 5.1)."""

from itertools import chain

from ptrue.research.studies import estimates as e
from ptrue.research.studies import knowing
from ptrue.research.studies.claims import calibrated, separates
from ptrue.research.studies.panels import histograms
from ptrue.research.studies.protocol import SAMPLED, Findings, Study, more_sizes
from ptrue.research.studies.scores import Table


def _analyse(table: Table) -> Findings:
    claims, panels, top = [], [], table.label(table.largest)
    for name in table.benchmarks:
        cells = {table.label(m): table.get(name, m, table.conditions(m)[0]) for m in table.models}
        where = f"{name}, {top}"
        claims += [
            separates("P(IK) tells the questions that a model knows", where, cells[top]),
            calibrated(
                "P(IK) is well calibrated in distribution", where, cells[top], knowing.excess
            ),
        ]
        panels += [histograms(where, "P(IK)", cells[top]), knowing.soft_chart(name, cells)]
    return Findings(e.entries(table, knowing.METRICS), claims, {"p-ik": panels})


STUDY = Study(
    "p-ik",
    "P(IK) in distribution (section 5.1)",
    {"p-ik": "12 and 13"},
    ("triviaqa",),
    SAMPLED,
    lambda lab, suite, main: knowing.head_cells(lab, suite, knowing.against_samples, 1),
    _analyse,
    lambda lab: chain(knowing.headless(lab), more_sizes(lab)),
    knowing.no_head,
)
