"""Figures for each group of a report's rows."""

from dataclasses import dataclass, replace

import numpy as np

from ptrue.data.results import Results
from ptrue.reporting.evidence import Evidence
from ptrue.reporting.gating import Gating
from ptrue.stats.bootstrap import wilson
from ptrue.stats.metrics import ece_noise_floor
from ptrue.stats.tally import Tally


@dataclass(frozen=True)
class Group:
    """A figure is None if it is undefined, or needs rows that a profile does not hold."""

    rows: int
    accuracy: float | None = None
    accuracy_interval: tuple[float, float] | None = None
    mean_confidence: float | None = None
    auroc: float | None = None
    auroc_interval: tuple[float, float] | None = None
    ece: float | None = None
    ece_noise_floor: float | None = None
    threshold: float | None = None
    accepted: int | None = None
    wrong: int | None = None


def measure_groups(evidence: Evidence, gating: Gating | None, seed: int) -> dict[str, Group]:
    """The worst first."""
    results, groups = evidence.results, {}
    if results.groups is not None:
        order = np.argsort(results.groups, kind="stable")
        members = np.split(order, np.cumsum(np.bincount(results.groups))[:-1])
        for name, rows in zip(results.group_names, members, strict=True):
            groups[name] = _measure(results, rows, gating, seed)
    by_profile = gating is None or gating.source == "certified"
    if evidence.profile and evidence.own_groups and by_profile:
        for name, own in evidence.profile.stats.groups.items():
            groups[name] = replace(
                groups.get(name, Group(own.rows)),
                rows=own.rows,
                threshold=own.threshold,
                accepted=own.accepted,
                wrong=own.wrong,
            )
    return dict(sorted(groups.items(), key=lambda item: (*_rank(item[1]), item[0])))


def _rank(group: Group) -> tuple[float, float, int]:
    """By the low ends of intervals, so that a tiny group does not lead by luck."""
    passing = (
        wilson(group.wrong / group.accepted, group.accepted)[0]
        if group.wrong and group.accepted
        else 0
    )
    wrong = 1 - group.accuracy_interval[1] if group.accuracy_interval else 0
    return -float(passing), -wrong, -group.rows


def _measure(results: Results, rows: np.ndarray, gating: Gating | None, seed: int) -> Group:
    confidence, correct = results.confidence[rows], results.correct[rows]
    tally = Tally.of(confidence, correct)
    low, high = wilson(tally.accuracy(), tally.n)
    group = Group(
        rows=tally.n,
        accuracy=tally.accuracy(),
        accuracy_interval=(float(low), float(high)),
        mean_confidence=float(confidence.mean()),
        ece=tally.ece(),
        ece_noise_floor=ece_noise_floor(confidence, np.random.default_rng(seed)),
    )
    if fewer := min(correct.sum(), (~correct).sum()):
        auroc, half = tally.auroc(), 1.96 * tally.auroc_error()
        bounds = (max(auroc - half, 0.0), min(auroc + half, 1.0)) if fewer >= 10 else None
        group = replace(group, auroc=auroc, auroc_interval=bounds)
    if gating is None or gating.passed is None:
        return group
    passed = gating.passed[rows]
    wrong = int((passed & ~correct).sum())
    return replace(group, threshold=gating.threshold, accepted=int(passed.sum()), wrong=wrong)
