"""A report on a profile, a run folder or a table of results."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any
from zipfile import is_zipfile

from ptrue.data.cells import at
from ptrue.data.results import read_results
from ptrue.data.tables import Source, is_table
from ptrue.errors import InputError
from ptrue.files import expanded
from ptrue.guard import run_folder
from ptrue.guard.profile import Profile, read_profile
from ptrue.reporting.page import write_page
from ptrue.reporting.summary import Summary, describe, summarise
from ptrue.reporting.verdict import verdict


@dataclass(frozen=True, eq=False)
class Report:
    """Made by `ptrue.report`. As a string, it is its findings in plain sentences."""

    _title: str
    _sentences: list[str]
    _summary: Summary = field(repr=False)
    _confidence: Sequence[float] = field(repr=False)
    _correct: Sequence[bool] = field(repr=False)
    _skipped: int = field(repr=False)
    _profile: Profile | None = field(repr=False)

    def __str__(self) -> str:
        return "\n".join(self._sentences)

    def to_dict(self) -> dict[str, Any]:
        """The figures, as `--json` prints them."""
        figures = self._summary.to_dict() | {"skipped": self._skipped, "summary": self._sentences}
        if self._profile is None:
            return figures
        terms, findings = self._profile._terms, self._profile._findings
        return figures | {
            "model": terms.model.name,
            "calibrated_on": terms.description,
            "threshold": terms.threshold,
            "coverage": findings.accepted / findings.certify_rows,
            "target_risk": terms.risk,
            "observed_risk": findings.wrong / findings.accepted if findings.accepted else None,
            "delta": terms.delta,
            "extra_cost": findings.extra_cost,
            "signal_metrics": {name: asdict(one) for name, one in findings.signals.items()},
            "cost_curve": list(map(asdict, findings.cost_curve)),
            "steps": list(map(asdict, findings.steps)),
            "spent": findings.spent and asdict(findings.spent),
        }

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page."""
        write_page(
            expanded(path),
            title=self._title,
            sentences=self._sentences,
            summary=self._summary,
            confidence=self._confidence,
            correct=self._correct,
            threshold=self._profile.threshold if self._profile else None,
            signals=self._profile._findings.signals if self._profile else {},
            cost_curve=self._profile._findings.cost_curve if self._profile else (),
        )


def report(
    source: Profile | Source,
    *,
    columns: Mapping[str, str] | None = None,
    limit: int | None = None,
    seed: int = 0,
) -> Report:
    """Metrics with intervals. A table needs `confidence` and `correct` columns, and no model."""
    title = "Results"
    if isinstance(source, str | os.PathLike):
        path = expanded(source)
        title = path.name
        if path.is_dir():
            source = run_folder.read(path)
        elif path.suffix == ".ptrue" or (not is_table(path) and is_zipfile(path)):
            source = read_profile(path)
    if isinstance(source, Profile):
        if columns or limit is not None:
            raise InputError("A profile has no columns or rows to choose. Leave those options out.")
        findings = source._findings
        confidence, correct = findings.confidence, findings.correct
        summary = summarise(confidence, correct, seed=seed)
        title = f"{source.model} on {source._terms.description}"
        skipped = findings.unscored + findings.unlabelled
        return Report(
            title, verdict(source, summary), summary, confidence, correct, skipped, source
        )
    results = read_results(source, columns=columns, limit=limit)
    with at(title):
        summary = summarise(results.confidence, results.correct, seed=seed)
    sentences = describe(summary)
    if results.skipped:
        sentences.append(f"Rows left out for a blank confidence or label: {results.skipped:,}.")
    numbers, labels = results.confidence.tolist(), results.correct.tolist()
    return Report(title, sentences, summary, numbers, labels, results.skipped, None)
