"""Metrics for confidences from any source. They need no model, and only NumPy.

`confidence` is the probability that each answer is right, and `correct` is 1 or 0. No result
depends on the order of rows. `InputError` is raised for unusable input, and where a metric is
undefined, as AUROC is on rows that are all right.

Examples:
    >>> round(ece([0.91] * 10, [1] * 9 + [0], binning="width"), 2)
    0.01
"""

from ptrue.stats.bootstrap import interval
from ptrue.stats.metrics import (
    accuracy,
    aurc,
    auroc,
    brier,
    ece,
    log_loss,
    pearson,
    prr,
    risk_coverage,
    rms_calibration_error,
)

__all__ = [
    "accuracy",
    "aurc",
    "auroc",
    "brier",
    "ece",
    "interval",
    "log_loss",
    "pearson",
    "prr",
    "risk_coverage",
    "rms_calibration_error",
]
