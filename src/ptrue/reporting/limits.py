"""Limits on a report's figures, for a user's CI."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from ptrue.data.cells import show
from ptrue.errors import InputError
from ptrue.reporting.comparison import BETTER
from ptrue.reporting.summary import METRICS

Side = Literal["under", "over"]
NO_FAULT = ", and no fault was found"

_OWN = (
    *(metric.key for metric in METRICS),
    "n",
    "skipped",
    "coverage",
    "observed_risk",
    "diagnoses",
)
_DIFFERENCES = tuple(f"difference.{key}" for key in BETTER)


@dataclass(frozen=True)
class Limit:
    metric: str
    fails: Side
    limit: float


@dataclass(frozen=True)
class Check(Limit):
    value: float | None
    passed: bool
    """A figure that is undefined fails."""

    @property
    def finding(self) -> str:
        bound = f"at {'least' if self.fails == 'under' else 'most'} {self.limit:g}"
        value = "undefined here" if self.value is None else f"{self.value:.6g}"
        return f"{self.metric} is {value}, and must be {bound}"

    def __str__(self) -> str:
        return f"Check {'passed' if self.passed else 'failed'}: {self.finding}."


def led_by_failures(headline: str, checks: Sequence[Check]) -> str:
    """A headline that found nothing wrong does not stand beside a check that failed."""
    if not (failed := [check.finding for check in checks if not check.passed]):
        return headline
    lead = "A check failed" if len(failed) == 1 else f"{len(failed)} checks failed"
    return f"{lead}: {'; '.join(failed)}. {headline.replace(NO_FAULT, '')}"


def parse_limits(
    under: Iterable[str],
    over: Iterable[str],
    *,
    comparing: bool,
    known: Sequence[str] = (*_OWN, *_DIFFERENCES),
) -> list[Limit]:
    sides: dict[Side, Iterable[str]] = {"under": under, "over": over}
    return [
        _parse(entry, side, comparing, known)
        for side, options in sides.items()
        for option in options
        for entry in option.split(",")
    ]


def check(limit: Limit, figures: Mapping[str, Any]) -> Check:
    """`figures` are those of `Report.to_dict`."""
    value = figures.get("by_group", {}).get(limit.metric, figures.get(limit.metric))
    if limit.metric == "diagnoses":
        value = len(figures["diagnoses"]) if "diagnoses" in figures else None
    elif limit.metric in _DIFFERENCES:
        compared = figures["comparison"]["metrics"].get(limit.metric.partition(".")[2], {})
        value = compared.get("difference")
    sign = 1 if limit.fails == "under" else -1
    # The margin keeps a figure that equals its limit from failing by a rounding error.
    passed = value is not None and sign * (value - limit.limit) >= -1e-12
    return Check(limit.metric, limit.fails, limit.limit, value, passed)


def _parse(entry: str, side: Side, comparing: bool, known: Sequence[str]) -> Limit:
    name, _, number = (part.strip() for part in entry.lower().partition("="))
    try:
        limit = float(number[:-1]) / 100 if number.endswith("%") else float(number)
    except ValueError:
        limit = math.nan
    if not math.isfinite(limit):
        example = (
            f"{'auroc' if 'auroc' in known else known[0]}=0.8" if side == "under" else "ece=0.05"
        )
        raise InputError(f"--fail-{side} {show(entry)} is unreadable. Write it like {example}.")
    if name not in known:
        raise InputError(
            f"--fail-{side} has no metric {show(name)}. Use one of {', '.join(known)}."
        )
    if name.startswith("difference.") and not comparing:
        raise InputError(f"{name} needs a second run. Name it with --against.")
    return Limit(name, side, limit)
