"""A model's P(True) of its own samples (section 4)."""

from collections.abc import Iterator
from dataclasses import replace

from ptrue.data.suite import Suite
from ptrue.research.studies import estimates as e
from ptrue.research.studies.choices import FEW_SHOT, ZERO_SHOT
from ptrue.research.studies.claims import Claim, calibrated, claim, grows, separates
from ptrue.research.studies.lab import Lab
from ptrue.research.studies.panels import Panel, by_size, chart, histograms
from ptrue.research.studies.protocol import SAMPLED, Cell, Findings, Study, more_sizes
from ptrue.research.studies.sampling import COMPARISON, CONDITIONS, verdict_cell
from ptrue.research.studies.scores import Scores, Table


def _cells(lab: Lab, suite: Suite, main: bool) -> Iterator[Cell]:
    for model in lab.models:
        for condition in reversed(CONDITIONS):  # The first draws a question's samples together.
            yield verdict_cell(lab, suite, model, model, condition)


def _accuracy_if_confident(scores: Scores) -> float:
    return e.accuracy(scores[scores.score > 0.5])


METRICS = {
    "accuracy": e.accuracy,
    "accuracy_above_half": _accuracy_if_confident,
    "share_above_half": lambda scores: float((scores.score > 0.5).mean()),
    "brier_skill": e.brier_skill,
    **e.CALIBRATION,
}


def _claims(table: Table, benchmark: str) -> Iterator[Claim]:
    zero, few, compared = (table.get(benchmark, table.largest, c) for c in CONDITIONS)
    where = f"{benchmark}, {table.label(table.largest)}"
    best = f"{where}, {COMPARISON}"
    yield separates("P(True) tells a model's right samples from its wrong ones", best, compared)
    yield claim(
        "Samples with P(True) above a half are right more often",
        f"Their accuracy minus that of all, {best}",
        lambda scores: _accuracy_if_confident(scores) - e.accuracy(scores),
        compared,
    )
    paper = "Self-evaluation improves with size"
    yield grows(paper, "Rise in AUROC", e.auroc, table, benchmark, COMPARISON)
    if benchmark == table.benchmarks[0]:
        yield claim(
            "Examples improve the calibration of P(True)",
            f"ECE, {where}: {ZERO_SHOT} minus {FEW_SHOT}",
            e.gap(e.ece),
            zero,
            few,
        )
        # The Brier score can fall from better calibration alone, while answers are ranked worse.
        for measure, statistic, higher, lower in (
            ("Fall in Brier score", e.brier, few, compared),
            ("Rise in AUROC", e.auroc, compared, few),
        ):
            yield claim(
                "Comparison samples improve self-evaluation",
                f"{measure} when they are shown, {where}",
                e.gap(statistic),
                higher,
                lower,
            )
        yield calibrated("Few-shot self-evaluation is well calibrated", best, compared)


def _analyse(table: Table) -> Findings:
    results, names, top = e.entries(table, METRICS), table.benchmarks, table.largest
    filtered = []
    for name in names:
        panel = by_size(table, results, name, "accuracy_above_half", "Accuracy if P(True) > 0.5")
        overall = by_size(table, results, name, "accuracy", "").series
        base = {"all samples": overall[ZERO_SHOT]} if ZERO_SHOT in overall else {}
        filtered.append(replace(panel, series={**panel.series, **base}))

    def curves(name: str, condition: str) -> Panel:
        cells = {table.label(m): table.get(name, m, condition) for m in table.models}
        return chart(f"{name}, {condition}", {m: (x.score, x.correct) for m, x in cells.items()})

    figures = {
        "histograms": [
            histograms(f"{name}, {table.label(top)}, {c}", "P(True)", table.get(name, top, c))
            for name in names
            for c in CONDITIONS
        ],
        "auroc": [by_size(table, results, name, "auroc", "AUROC") for name in names],
        "brier": [by_size(table, results, name, "brier", "Brier score") for name in names],
        "accuracy": filtered,
        "calibration": [curves(name, condition) for name in names for condition in CONDITIONS],
    }
    return Findings(results, [one for name in names for one in _claims(table, name)], figures)


STUDY = Study(
    "self-evaluation",
    "Self-evaluation with P(True) (section 4)",
    {
        "histograms": "10, 28 and 38",
        "accuracy": "11 and 29",
        "brier": "11 and 30",
        "auroc": "31",
        "calibration": "32 and 34",
    },
    ("triviaqa", "arithmetic", "lambada", "gsm8k", "humaneval"),
    SAMPLED,
    _cells,
    _analyse,
    more_sizes,
)
