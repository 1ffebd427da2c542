"""A report on a profile, a run folder, a table of results or an evaluation's log."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from ptrue.certifying.scoring import stated_scores
from ptrue.data.answer_log import column_of, read_log
from ptrue.data.results import Unpaired
from ptrue.data.tables import Source, Table, as_table
from ptrue.data.turns import stating
from ptrue.errors import InputError
from ptrue.files import expanded
from ptrue.profiles.profile import Profile, StoredProfile, read_profile
from ptrue.reporting import page
from ptrue.reporting.analysis import Analysis, analyse
from ptrue.reporting.audit import Audit, audit_brief, labels_in
from ptrue.reporting.brief import Brief
from ptrue.reporting.certificate import certificate
from ptrue.reporting.comparison import compare
from ptrue.reporting.evidence import gather, is_plain_table
from ptrue.reporting.gating import check_options
from ptrue.reporting.limits import Limit, check, led_by_failures
from ptrue.reporting.next_steps import next_steps

_NO_ROWS = (
    "A profile from `certify` holds no random sample of labels to measure or compare. "
    "Report on it alone, or on a labelled table."
)


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """Made by `ptrue.report`. As a string, it is its findings in plain sentences.

    A notebook shows it as its page.
    """

    _analysis: Analysis | Brief

    def __repr__(self) -> str:
        found = self._analysis
        title = found.title if isinstance(found, Brief) else found.evidence.title
        return f"Report({title!r}, {found.headline!r})"

    def __str__(self) -> str:
        found = self._analysis
        diagnoses = () if isinstance(found, Brief) else found.diagnoses
        steps = (f"{number}. {step}" for number, step in enumerate(next_steps(found), 1))
        findings = [found.headline, *map(str, diagnoses), *found.sentences]
        return "\n".join([*findings, "What to do next:", *steps])

    def to_dict(self) -> dict[str, Any]:
        """The figures, as `--json` prints them.

        Keys are present where they apply. Those of a profile describe its certifying rows.

        - `n`, `skipped`, `mean_confidence`, `ece_noise_floor`, `intervals`: These stand beside the
          metrics.
        - `verdict`, `summary`, `diagnoses`, `checks`: The first line, the sentences, and each
          diagnosis and check.
        - `threshold`, `coverage`, `observed_risk`: The threshold or null, the share of all rows
          that it accepts, and the share of those that are wrong.
        - `by_group`: For a profile with groups, `coverage` and `observed_risk` at the groups' own
          thresholds. Checks use these. The keys above are for the threshold that applies outside
          the groups.
        - `target_risk`, `delta`, `population`: The guarantee, and what it covers. `delta` is null
          if the threshold is uncertified.
        - `model`, `calibrated_on`, `spent`: What a profile is for, and what servers' replies cost
          to make it.
        - `signal_metrics`, `extra_cost`, `cost_curve`, `steps`: Each signal, what the kept ones
          cost, and each step of a policy.
        - `groups`: Each group's `rows`, metrics, `threshold`, `accepted` and `wrong`.
        - `comparison`: `matched_by`, `reading`, any `warning`, and each metric's `difference`,
          `interval` and `outcome`.
        """
        found = self._analysis
        said: dict[str, Any] = {"verdict": found.headline, "summary": list(found.sentences)}
        if found.checks:
            said["checks"] = list(map(asdict, found.checks))
        if isinstance(found, Brief):
            return {**found.figures, **said}
        figures = found.summary.to_dict() | {
            "skipped": found.evidence.results.skipped,
            "mean_confidence": found.summary.mean_confidence,
            "ece_noise_floor": found.summary.ece_noise_floor,
            **said,
            "diagnoses": list(map(asdict, found.diagnoses)),
        }
        if found.evidence.profile:
            figures |= _profile_figures(found.evidence.profile)
        if found.gating and found.gating.source != "certified":
            figures |= {
                "threshold": found.gating.threshold,
                "coverage": found.gating.coverage,
                "observed_risk": found.gating.observed_risk,
                "target_risk": found.risk,
                "delta": None,
            }
        elif found.gating and found.gating.threshold is None:
            gate = found.gating
            figures["by_group"] = {"coverage": gate.coverage, "observed_risk": gate.observed_risk}
        if found.groups:
            figures["groups"] = {name: asdict(group) for name, group in found.groups.items()}
        if found.comparison:
            figures["comparison"] = found.comparison.to_dict()
        return figures

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page."""
        page.write_page(expanded(path), self._analysis)

    def save_plots(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Write each plot as SVG and as PNG into a folder, made if need be. Returns the files."""
        if isinstance(self._analysis, Brief):
            raise InputError("Plots need a confidence and a label on every row. Leave them out.")
        return page.write_plots(expanded(folder), self._analysis)

    def _repr_html_(self) -> str:
        return page.framed(self._analysis)


def analysis_of(report: Report) -> Analysis | Brief:
    return report._analysis


def with_checks(report: Report, limits: Iterable[Limit]) -> Report:
    figures = report.to_dict()
    checks = tuple(check(limit, figures) for limit in limits)
    found = analysis_of(report)
    return Report(replace(found, checks=checks, headline=led_by_failures(found.headline, checks)))


def report(
    source: Profile | Source,
    *,
    columns: Mapping[str, str] | None = None,
    limit: int | None = None,
    seed: int = 0,
    by: str | None = None,
    against: Profile | Source | None = None,
    profile: Profile | str | os.PathLike[str] | None = None,
    threshold: float | None = None,
    risk: float | None = None,
) -> Report:
    """Metrics with intervals, and a diagnosis. A table has `confidence` and `correct` columns.

    With only one of the two, it gives the share that is flagged, or the error rate.
    `by` names a column of groups, and `against` is another run to compare with. `threshold` and
    `risk` say which answers pass and how many of those may be wrong; `profile` lends its own.

    Which answers pass is set by `--threshold`, or else by `-p`, the `decision` column that `ptrue
    score` writes, `--risk`, or a profile's own threshold, in that order. If the profile in `-p` has
    groups, a `decision` column comes before it. A threshold that a report shows accepts the same
    rows when you type it back.

    Intervals use 1,000 resamples up to 20,000 rows, falling to 200 at 100,000. Above that,
    neighbouring confidences are merged into about 4,000 cells for 1,000 resamples, and the values
    themselves stay exact. A group's AUROC has DeLong's interval.
    """
    check_options(threshold, risk)
    if not isinstance(source, Profile | str | os.PathLike) and isinstance(source, Iterator):
        source = list(source)  # It may be read twice.
    held_to = None if profile is None else read_profile(profile)
    other_is_table = against is not None and is_plain_table(against)
    # Columns and the limit are for whichever of the two runs are tables.
    ours = (None, None) if other_is_table and not is_plain_table(source) else (columns, limit)
    try:
        evidence, comparison = gather(source, *ours, by), None
    except Unpaired:
        if against is not None or isinstance(source, Profile):
            raise
        bar = held_to.spec.threshold if held_to and threshold is None else threshold
        return Report(_unpaired(as_table(source).head(limit), columns or {}, by, bar))
    if (own := evidence.profile) and own.stats.inquiry:
        if not all(option is None for option in (against, threshold, risk, profile)):
            raise InputError(_NO_ROWS)
        return Report(certificate(own, own.stats.inquiry, evidence.path))
    if against is not None:
        other = gather(against, columns, limit) if other_is_table else gather(against)
        if other.profile and other.profile.stats.inquiry:
            raise InputError(_NO_ROWS)
        if other.name == evidence.name:
            other = replace(other, name="the other run")
        comparison = compare(evidence, other, seed)
    return Report(analyse(evidence, comparison, held_to, threshold, risk, seed))


def _unpaired(
    table: Table, columns: Mapping[str, str], by: str | None, threshold: float | None
) -> Brief:
    """Scores without labels, or labels without scores."""
    column = column_of("confidence", table, columns)
    asking = {role: name for role, name in columns.items() if role.strip().lower() != "confidence"}
    log = read_log(table, asking, stating(column or ""))
    if not (column or "correct" in log.found):
        raise InputError(f"{table.name}: no row has a confidence or a label. Fill one in.")
    labelled = labels_in(log, range(len(log.rows)), None) if "correct" in log.found else (None, [])
    found = Audit(log, stated_scores(log), threshold, labelled[0], notes=labelled[1])
    return audit_brief(found, by)


def _profile_figures(profile: StoredProfile) -> dict[str, Any]:
    spec, stats = profile.spec, profile.stats
    return {
        "model": spec.model.name,
        "calibrated_on": spec.description,
        "population": spec.population,
        "threshold": spec.threshold,
        "coverage": stats.accepted / stats.certify_rows,
        "target_risk": spec.risk,
        "observed_risk": stats.wrong / stats.accepted if stats.accepted else None,
        "delta": spec.delta,
        "extra_cost": stats.extra_cost,
        "signal_metrics": {name: asdict(one) for name, one in stats.signals.items()},
        "cost_curve": list(map(asdict, stats.cost_curve)),
        "steps": list(map(asdict, stats.steps)),
        "spent": stats.spent and asdict(stats.spent),
    }
