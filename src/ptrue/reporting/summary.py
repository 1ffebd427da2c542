"""Every metric of a results table, with its interval."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ptrue.stats.arrays import require_both
from ptrue.stats.bootstrap import Interval, Statistic, report_intervals
from ptrue.stats.metrics import ece_noise_floor
from ptrue.stats.tally import Tally


@dataclass(frozen=True)
class Metric:
    """How one field of a summary is computed and shown."""

    key: str
    label: str
    meaning: str
    statistic: Statistic


METRICS = (
    Metric("accuracy", "Accuracy", "Share of answers that are right", Tally.accuracy),
    Metric("auroc", "AUROC", "Ranks right above wrong; 0.5 is chance", Tally.auroc),
    Metric("brier", "Brier score", "Mean squared error; lower is better", Tally.brier),
    Metric("log_loss", "Log loss", "Punishes sure mistakes; lower is better", Tally.log_loss),
    Metric("ece", "ECE", "Mean gap from confidence to accuracy", Tally.ece),
    Metric(
        "ece_width",
        "ECE, equal width",
        "The same, in bins 0.1 wide",
        partial(Tally.ece, binning="width"),
    ),
    Metric(
        "rms_calibration_error",
        "RMS calibration",
        "Like ECE, but large gaps weigh more",
        Tally.rms_calibration_error,
    ),
    Metric("pearson", "Pearson", "Correlation with being right", Tally.pearson),
    Metric("aurc", "AURC", "Mean risk over all coverages", Tally.aurc),
    Metric("prr", "PRR", "Gain from rejecting; 0 is chance", Tally.prr),
    Metric("brier_skill", "Skill", "Brier gain on the base rate", Tally.brier_skill),
)


@dataclass(frozen=True)
class Summary:
    """Metrics with 95% bootstrap intervals. `pearson` is None if the confidence never varies.

    `ece_noise_floor` is the ECE that these confidences would average if perfectly calibrated.
    """

    n: int
    mean_confidence: float
    ece_noise_floor: float
    accuracy: Interval
    auroc: Interval
    brier: Interval
    log_loss: Interval
    ece: Interval
    ece_width: Interval
    rms_calibration_error: Interval
    aurc: Interval
    prr: Interval
    brier_skill: Interval
    pearson: Interval | None = None

    @property
    def too_few(self) -> bool:
        """With a handful of right or of wrong answers, every resample can agree by luck."""
        return round(self.n * min(self.accuracy.value, 1 - self.accuracy.value)) < 10

    @property
    def miscalibrated(self) -> bool:
        """Over ten bins, perfect calibration seldom reaches twice its own mean ECE."""
        return self.ece.value > 2 * self.ece_noise_floor

    def metrics(self) -> Iterator[tuple[Metric, Interval | None]]:
        """Each metric with its result, in the order of display."""
        return ((metric, getattr(self, metric.key)) for metric in METRICS)

    def to_dict(self) -> dict[str, Any]:
        """Flat values for JSON, and `intervals` with the bounds of those that are defined."""
        results = {metric.key: result for metric, result in self.metrics()}
        return {
            "n": self.n,
            **{key: result.value if result else None for key, result in results.items()},
            "intervals": {key: [r.low, r.high] for key, r in results.items() if r},
        }


def summarise(confidence: ArrayLike, correct: ArrayLike, *, seed: int = 0) -> Summary:
    """Measure confidences against labels. Both right and wrong answers must be present."""
    tally = Tally.of(confidence, correct)
    require_both(tally.right.sum(), tally.n, "a report on confidence")
    defined = [m for m in METRICS if m.key != "pearson" or len(tally.values) > 1]
    results = report_intervals([m.statistic for m in defined], tally, seed)
    return Summary(
        n=tally.n,
        mean_confidence=float(tally.rows @ tally.values / tally.n),
        ece_noise_floor=ece_noise_floor(confidence, np.random.default_rng(seed)),
        **{metric.key: result for metric, result in zip(defined, results, strict=True)},
    )


def describe(summary: Summary) -> list[str]:
    """Three plain sentences: accuracy, ranking and calibration."""
    return [
        f"{summary.accuracy.value:.1%} of the {summary.n:,} answers are right, "
        f"and their mean confidence is {summary.mean_confidence:.1%}.",
        _ranking(summary),
        _calibration(summary),
    ]


def _ranking(summary: Summary) -> str:
    auroc = summary.auroc
    if summary.too_few:
        return (
            "With fewer than 10 right or 10 wrong answers, it is too early to say whether "
            f"confidence tells them apart (AUROC {auroc.value:.2f})."
        )
    if auroc.high < 0.5:
        verdict = "runs backwards: wrong answers tend to score higher than right ones"
    elif auroc.low <= 0.5:
        verdict = "shows no clear sign of telling right answers from wrong ones"
    else:
        how = "well" if auroc.value >= 0.8 else "fairly well" if auroc.value >= 0.7 else "weakly"
        verdict = f"tells right answers from wrong ones {how}"
    return (
        f"Confidence {verdict} "
        f"(AUROC {auroc.value:.2f}, 95% interval {auroc.low:.2f} to {auroc.high:.2f})."
    )


def _calibration(summary: Summary) -> str:
    ece, floor = summary.ece.value, summary.ece_noise_floor
    figures = f"(ECE {ece:.3f}; chance alone would give about {floor:.3f})"
    if not summary.miscalibrated:
        return f"These rows show no clear miscalibration {figures}."
    excess = summary.mean_confidence - summary.accuracy.value
    if abs(excess) < ece / 2:
        fault = "too high in some ranges and too low in others"
    else:
        fault = "too high" if excess > 0 else "too low"
    return f"As a probability, confidence is {'slightly ' if ece < 0.05 else ''}{fault} {figures}."
