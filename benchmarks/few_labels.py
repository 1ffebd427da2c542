"""What `certify` and `audit` get from a few labels.

A run draws a log from a population whose labels are all known, so a threshold's risk and coverage
on fresh traffic are exact. `--parts curves` needs MAPIE: pip install mapie==1.6.0
"""

import argparse
import os
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.special import ndtri
from scipy.stats import binomtest

from benchmarks.options import positive
from benchmarks.trivia import table
from ptrue.data.results import read_results
from ptrue.stats.arrays import Draws, Floats, sigmoid
from ptrue.stats.bootstrap import wilson
from ptrue.stats.inquiry import Inquiry, Progress, random_order
from ptrue.stats.prevalence import Prevalence

DELTA = 0.1
BUDGETS = (75, 150, 300, 600, 1000)
_FIRST_SEED = 10_000  # The method's constants were chosen on lower seeds.
_POPULATION = 200_000


@dataclass(frozen=True, eq=False)
class Traffic:
    confidence: Floats
    wrong: Floats
    risk: float
    labels: int = 150
    skips: bool = False
    """Whether the reviewer skips half of the wrong answers, and 1% of the others."""
    turns: int = 1
    """How many copies of itself each wrong answer of the first tenth has in its conversation."""

    @property
    def sizes(self) -> Floats:
        repeated = self.wrong * (np.arange(len(self.wrong)) < len(self.wrong) / 10)
        return np.asarray(1 + (self.turns - 1) * repeated)

    def truth(self, threshold: float) -> tuple[float, float]:
        """The coverage and the risk."""
        accepted = (sizes := self.sizes) * (self.confidence >= threshold)
        return accepted.sum() / sizes.sum(), accepted @ self.wrong / accepted.sum()


def normal(auroc: float, share_wrong: float, risk: float) -> Traffic:
    rng = np.random.default_rng(0)
    wrong = rng.permutation(np.arange(_POPULATION) < share_wrong * _POPULATION)
    scores = rng.normal(size=_POPULATION) + 2**0.5 * ndtri(auroc) * ~wrong
    return Traffic(sigmoid(scores), wrong.astype(float), risk)


def main_settings() -> dict[str, Traffic]:
    real = read_results(Path(os.environ["PTRUE_DATA_DIR"], "scores/gpt4_choices.csv"))
    gpt4 = Traffic(real.confidence, 1.0 - real.correct, 0.1)
    return {
        "63% wrong, risk 0.2": normal(0.86, 0.63, 0.2),
        "18% wrong, risk 0.1": normal(0.86, 0.18, 0.1),
        "GPT-4, risk 0.1": gpt4,
        "GPT-4, risk 0.05": replace(gpt4, risk=0.05),
    }


def hard_settings() -> dict[str, Traffic]:
    usual, barely = normal(0.86, 0.18, 0.1), normal(0.5, 0.105, 0.1)
    popular = np.arange(_POPULATION) % 25 == 0
    confidence = np.where(popular, np.resize([0.9, 0.85, 0.8], _POPULATION), usual.confidence)
    return {
        "Tied scores": replace(usual, confidence=(usual.confidence * 4).round() / 4),
        "One score": replace(barely, confidence=np.full(_POPULATION, 0.5)),
        "Useless scores": barely,
        "Reversed scores": normal(0.4, 0.07, 0.1),
        "Popular wrong answers": Traffic(confidence, np.maximum(usual.wrong, popular), 0.1),
        "Repeats in conversations": replace(usual, turns=4),
        "Skips": replace(usual, skips=True),
        "Luckiest of 600 labels": replace(barely, labels=600),
    }


def moments(traffic: Traffic, rows: int, seed: int) -> Iterator[tuple[Progress, int]]:
    """What a user would be given on stopping at each moment, with the labels spent by then."""
    rng = np.random.default_rng(seed)
    drawn = rng.integers(len(traffic.wrong), size=rows)
    clusters = np.arange(rows).repeat(traffic.sizes[drawn].astype(int))
    confidence, given = traffic.confidence[drawn][clusters], traffic.wrong[drawn][clusters]
    if traffic.skips:  # A skipped answer counts as wrong.
        given = np.where(rng.random(len(given)) < 0.01 + 0.49 * given, 1.0, given)
    inquiry = Inquiry(confidence, Draws.of(clusters), traffic.risk, DELTA, seed)
    wrong, spent = np.full(len(given), np.nan), 0
    while True:
        yield (progress := inquiry.progress(wrong, traffic.labels - spent)), spent
        if not len(asked := progress.wanted[: min(progress.sure, traffic.labels - spent)]):
            return
        wrong[asked], spent = given[asked], spent + len(asked)


def run(traffic: Traffic, rows: int, seed: int) -> tuple[float, int, bool]:
    """The final coverage, the labels spent, and whether any moment broke a promise."""
    promises: dict[float, float] = {}
    for progress, spent in moments(traffic, rows, seed):  # noqa: B007
        if made := (traffic.risk, progress.passed) if progress.passed else progress.fallback:
            promises[made[1].threshold] = min(made[0], promises.get(made[1].threshold, 1))
    loosest = sorted(promises.items())
    broken = any(traffic.truth(threshold)[1] > risk for threshold, risk in loosest)
    return traffic.truth(progress.passed.threshold)[0] if progress.passed else 0, spent, broken


def simulate(traffic: Traffic, rows: int, runs: int) -> dict[str, float]:
    seeds = range(_FIRST_SEED, _FIRST_SEED + runs)
    coverage, spent, broken = np.array([run(traffic, rows, seed) for seed in seeds]).T
    return {
        "coverage": coverage.mean(),
        "error": 1.96 * coverage.std() / runs**0.5,
        "labels": spent.mean(),
        "failed": broken.mean(),
        "p": binomtest(int(broken.sum()), runs, DELTA, alternative="greater").pvalue,
    }


def promise(runs: int) -> None:
    table(["Setting", "Rows", "Mean coverage", "Labels used", "Runs that fail", "p"], [])
    line = "| {} | {:,} | {coverage:.3f} ± {error:.3f} | {labels:.0f} | {failed:.1%} | {p:.2g} |"
    for name, traffic in (main_settings() | hard_settings()).items():
        for rows in (900, 20_000):
            print(line.format(name, rows, **simulate(traffic, rows, runs)), flush=True)


def with_mapie(traffic: Traffic, method: str, seed: int) -> float:
    """Random labels. Its thresholds accept 20%, 25% and so on of the traffic."""
    from mapie.risk_control import BinaryClassificationController

    drawn = np.random.default_rng(seed).integers(len(traffic.wrong), size=traffic.labels)
    controller = BinaryClassificationController(
        lambda X: np.column_stack([1 - X, X]),
        "precision",
        1 - traffic.risk,
        1 - DELTA,
        list_predict_params=np.quantile(traffic.confidence[::10], np.arange(17) / 20),
        fwer_method=method,
    )
    with warnings.catch_warnings(action="ignore"):
        controller.calibrate(traffic.confidence[drawn], 1 - traffic.wrong[drawn].astype(int))
    valid = controller.valid_predict_params
    return traffic.truth(min(valid))[0] if len(valid) else 0


def curves(runs: int) -> None:
    lines, runs = [], max(1, runs // 10)
    for name, traffic in main_settings().items():
        each = [replace(traffic, labels=labels) for labels in BUDGETS]
        found = {"ptrue": [simulate(one, 20_000, runs)["coverage"] for one in each]}
        for method in ("bonferroni_holm", "fixed_sequence"):
            own = [[with_mapie(one, method, seed) for seed in range(runs)] for one in each]
            found[f"MAPIE, {method}"] = np.mean(own, axis=1).tolist()
        lines += [[name, by, *(f"{x:.2f}" for x in values)] for by, values in found.items()]
    table(["Setting", "Method", *(f"{labels:,} labels" for labels in BUDGETS)], lines)


def intervals(confidence: Floats, wrong: Floats, runs: int, rows: int = 5000) -> Floats:
    """For `audit` and for Wilson on the same 150 labels: how often it covers, and its width."""
    found = []
    for seed in range(runs):
        drawn = np.random.default_rng(seed).integers(len(wrong), size=rows)
        labels, sample = np.full(rows, np.nan), random_order(rows, seed)[:150]
        labels[sample] = wrong[drawn[sample]]
        estimator = Prevalence.of(confidence[drawn], labels, Draws.of(range(rows)), None)
        own = estimator.among(np.ones(rows, dtype=bool))
        assert own
        bounds = (own.low, own.high), wilson(labels[sample].mean(), 150)
        found.append([(low <= wrong.mean() <= high, high - low) for low, high in bounds])
    return np.array(found, dtype=float).mean(axis=0)


def audit(runs: int) -> None:
    from benchmarks.grounding import scored
    from benchmarks.grounding_sets import reporting
    from ptrue.profiles.observers import shipped_heads

    records = reporting("ragtruth")
    values = {record["id"]: one.value for record, one in scored(shipped_heads().text, records)}
    confidence = np.array([values.get(record["id"], np.nan) for record in records])
    found = intervals(confidence, np.array([1.0 - r["supported"] for r in records]), 4 * runs)
    lines = zip(("audit", "Wilson"), found, strict=True)
    table(["Interval", "Covers", "Width"], [[x, f"{c:.1%}", f"{w:.4f}"] for x, (c, w) in lines])
    print(f"\nIt is {1 - found[0, 1] / found[1, 1]:.1%} narrower, over {4 * runs:,} logs.")


def main() -> None:
    parts = {part.__name__: part for part in (promise, curves, audit)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--runs", type=positive, default=1000, help="a tenth, for the curves")
    options = parser.parse_args()
    for name in options.parts:
        parts[name](options.runs)


if __name__ == "__main__":
    main()
