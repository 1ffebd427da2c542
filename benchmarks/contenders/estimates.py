"""What the peers' estimators share. It imports nothing of ptrue, so it runs in any environment."""

import json
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

VERSION = 2
"""Of the lines in the file of answers."""
NLI_ORDER = ("contradiction", "neutral", "entailment")
"""That of deberta-large-mnli's outputs, which both peers expect."""

Floats = NDArray[np.float64]
Pair = tuple[str, str]
Calibrate = Callable[[Floats, Floats, Floats], Floats]
"""Fits on scores and their labels, and gives the probabilities of further scores."""


@dataclass(frozen=True)
class Pairs:
    """A model's outputs for pairs of texts, made beforehand. It notes which ones are read."""

    known: Mapping[Pair, tuple[Any, int]]
    """Each pair's output, and its length in tokens."""
    read: dict[Pair, int] = field(default_factory=dict)

    def predict(self, pairs: Iterable[Pair], **_: Any) -> Floats:
        wanted = [(str(first), str(second)) for first, second in pairs]
        self.read.update((pair, self.known[pair][1]) for pair in wanted)
        return np.array([self.known[pair][0] for pair in wanted], dtype=float)


@dataclass(frozen=True)
class Estimate:
    name: str
    scores: Floats
    """For every row, higher meaning likelier right. NaN where it was not run, or had no value."""
    sampled: bool
    read: Mapping[Pair, int] = field(default_factory=dict)


class Answers:
    def __init__(self, path: str) -> None:
        with Path(path).open() as lines:
            self.records: list[Any] = [json.loads(line) for line in lines]
        if any(record["version"] != VERSION for record in self.records):
            sys.exit(f"{path} is not in version {VERSION}. Run benchmarks.signals again.")
        states = Path(path).with_suffix(".npy")
        self.states = np.load(states).astype(np.float32) if states.exists() else None
        self.correct = np.array([record["correct"] for record in self.records], dtype=float)
        self.fits = np.array([record["split"] == "fit" for record in self.records])
        self.sampled = [record for record in self.records if record["samples"]]
        self.costly = [record for record in self.sampled if record["costly"]]
        self.nli = {
            tuple(one["pair"]): ([one["logprobs"][label] for label in NLI_ORDER], one["tokens"])
            for record in self.costly
            for one in record.get("nli", ())
        }

    def column(self, records: Sequence[Any], values: Iterable[float]) -> Floats:
        found = dict(zip(map(id, records), values, strict=True))
        column = np.array([found.get(id(record), np.nan) for record in self.records], dtype=float)
        return np.where(np.isfinite(column), column, np.nan)

    def to_fit(self, scores: Floats) -> NDArray[np.bool_] | None:
        """The fitting rows that have a score, unless they lack a right answer or a wrong one."""
        rows = self.fits & ~np.isnan(scores)
        return rows if len(set(self.correct[rows])) == 2 else None

    def result(
        self,
        package: str,
        estimates: Sequence[Estimate],
        calibrators: Sequence[Calibrate],
        notes: Sequence[str],
    ) -> dict[str, Any]:
        """Each estimate gets the calibrator with the best Brier score on the reported rows."""
        lines, left_out, counts = [], [], {}
        for estimate in estimates:
            scores, known = estimate.scores, ~np.isnan(estimate.scores)
            fit, report = self.to_fit(scores), known & ~self.fits
            if fit is None or not report.any():
                left_out.append(f"Left out: {estimate.name}, which has too few rows of a kind.")
                continue
            tried = [one(scores[fit], self.correct[fit], scores[report]) for one in calibrators]
            confidence = np.full(len(scores), np.nan)
            confidence[report] = min(tried, key=lambda p: np.mean((p - self.correct[report]) ** 2))
            kind = "pairs" if estimate.read else "samples" if estimate.sampled else "nothing more"
            counts[kind] = f"{fit.sum()} labels where it needs {kind}"
            line = {
                "name": estimate.name,
                "ranking": scores[~self.fits].tolist(),
                "confidence": confidence[~self.fits].tolist(),
                "sampled": estimate.sampled,
                "pair_tokens": sum(estimate.read.values()) / known.sum(),
            }
            lines.append(line)
        notes = [f"A line is fitted on {', '.join(counts.values())}.", *notes, *left_out]
        return {"version": version(package), "lines": lines, "notes": notes}


def write_result(result: Mapping[str, Any]) -> None:
    Path(sys.argv[2]).write_text(json.dumps(result))
