"""A report's tables as text, the same for the terminal and the page."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ptrue.profiles.stats import CalibrationStats
from ptrue.reporting.analysis import Analysis
from ptrue.reporting.comparison import Comparison
from ptrue.reporting.groups import Group
from ptrue.reporting.rounding import typable
from ptrue.reporting.signal_notes import GLOSS, meaning, reason
from ptrue.reporting.summary import Summary
from ptrue.stats.fitting import CostPoint


@dataclass(frozen=True)
class Grid:
    """The first column names the row, and the others are numbers unless they are `prose`."""

    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    prose: Sequence[int] = ()
    faint: Sequence[int] = ()
    """The rows that matter less."""
    bars: Sequence[float] = ()
    """For each row, a length from 0 to 1 that the page draws in the second column."""
    about: Sequence[str] = ()
    """For each row, a line that the page puts under its name."""
    groups: Sequence[tuple[str, str]] = ()
    """For each row, the column and name of the group whose answers it leads to."""


def grids(found: Analysis) -> dict[str, Grid]:
    return dict(_grids(found))


def _grids(found: Analysis) -> Iterator[tuple[str, Grid]]:
    yield "metrics", metrics_grid(found.summary)
    if found.comparison:
        yield "comparison", _comparison(found.comparison)
    if profile := found.evidence.profile:
        stats = profile.stats
        if stats.signals:
            yield "signals", signals_grid(stats, helps=found.summary.auroc.low > 0.5)
        if stats.cost_curve:
            yield "cost", cost_grid(stats.cost_curve)
        if stats.steps:
            yield "steps", _steps(stats)
    if found.groups:
        yield "groups", _groups(found)


def metrics_grid(summary: Summary) -> Grid:
    rows = [
        (metric.label, f"{one.value:.3f}", f"{one.low:.3f} to {one.high:.3f}", metric.meaning)
        if one
        else (metric.label, "n/a", "", "Undefined: the confidence never varies")
        for metric, one in summary.metrics()
    ]
    note = (
        "Intervals come from resampling the rows. Skill is the share by which the Brier score "
        f"beats giving every answer the base rate, {summary.accuracy.value:.1%}."
    )
    return Grid((f"{summary.n:,} answers", "Value", "95% interval", "Meaning"), rows, note, (3,))


def signals_grid(stats: CalibrationStats, helps: bool) -> Grid:
    signals = stats.signals

    def rank(name: str) -> tuple[bool, float, float]:
        signal = signals[name]
        return signal.auroc is None, -round(signal.auroc or 0, 2), signal.tokens

    names = sorted(signals, key=rank)
    ranked = [signals[name] for name in names]
    rows = [
        (
            name,
            _number(one.auroc),
            f"{one.tokens:,.0f}",
            f"{one.rows:,}",
            reason(name, stats, helps),
        )
        for name, one in zip(names, ranked, strict=True)
    ]
    return Grid(
        ("Signal", "AUROC", "Extra tokens", "Rows", "Kept?"),
        rows,
        f"AUROC is that of the signal alone, on the fitting rows, and 0.5 is chance. {GLOSS}",
        prose=(4,),
        about=list(map(meaning, names)),
        faint=[index for index, one in enumerate(ranked) if not one.kept],
        bars=[max(0, 2 * (one.auroc or 0) - 1) for one in ranked],
    )


def cost_grid(curve: Sequence[CostPoint]) -> Grid:
    return Grid(
        ("Paid signals on", "--budget", "AUROC", "Coverage, uncertified"),
        [
            (
                f"{p.share:.0%} of answers",
                f"{p.extra_cost:.2f}",
                f"{p.auroc:.3f}",
                f"{p.coverage:.0%}",
            )
            for p in curve
        ],
        "Cross-validated on the fitting rows. The budget is the extra cost as a multiple of "
        "answering alone: pass one to `calibrate --budget` to certify that cascade.",
    )


def _steps(stats: CalibrationStats) -> Grid:
    shares = [step.reached / stats.certify_rows for step in stats.steps]
    rows = [
        (f"{number}. {s.action}", f"{share:.0%}", f"{s.accepted:,}", f"{s.wrong:,}", s.model)
        for number, (s, share) in enumerate(zip(stats.steps, shares, strict=True), 1)
    ]
    note = "On the certifying rows. The guarantee holds for all steps together, not for each."
    return Grid(("Step", "Reached by", "Accepted", "Wrong", "Model"), rows, note, (4,), bars=shares)


def _groups(found: Analysis) -> Grid:
    groups, gating, evidence = found.groups, found.gating, found.evidence
    own = evidence.own_groups and (gating is None or gating.source == "certified")
    # A group's rows are those with a confidence, so a share of them would overstate.
    counted = bool(evidence.results.unscored) and not own
    cells = [_group_cells(group, counted) for group in groups.values()]
    for row, group in zip(cells, groups.values(), strict=True) if own else ():
        bar = group.threshold
        row["Threshold"] = "none" if bar is None else typable(bar, found.tally.values)
    headings = [name for name in cells[0] if any(row[name] for row in cells)]
    rows = [
        (name or "(blank)", *(row[heading] or "n/a" for heading in headings))
        for name, row in zip(groups, cells, strict=True)
    ]
    notes = ["The worst come first."]
    notes += ["Risk is the share of accepted answers that are wrong."] * ("Risk" in headings)
    notes += ["Rows with no confidence are left out."] * counted
    if "ECE (floor)" in headings:
        notes.append("The floor is the ECE that chance alone would give a group of that size.")
    return Grid(("Group", *headings), rows, " ".join(notes), groups=[("", x) for x in groups])


def _group_cells(group: Group, counted: bool) -> dict[str, str]:
    auroc = "" if group.auroc is None else f"{group.auroc:.2f}"
    if bounds := group.auroc_interval:
        auroc += f" ±{max(abs(bound - (group.auroc or 0)) for bound in bounds):.2f}"
    ece = "" if group.ece is None else f"{group.ece:.3f} ({group.ece_noise_floor:.3f})"
    accepted = group.accepted or 0
    passing = f"{accepted:,}" if counted else f"{accepted / max(group.rows, 1):.0%}"
    return {
        "Rows": f"{group.rows:,}",
        "Right": "" if group.accuracy is None else f"{group.accuracy:.0%}",
        "AUROC": auroc,
        "ECE (floor)": ece,
        "Accepted": "" if group.accepted is None else passing,
        "Risk": f"{(group.wrong or 0) / group.accepted:.1%}" if group.accepted else "",
    }


def _comparison(comparison: Comparison) -> Grid:
    rows = [
        (
            one.metric.label,
            _number(one.this),
            _number(one.other),
            f"{one.interval.value:+.3f}",
            f"{one.interval.low:+.3f} to {one.interval.high:+.3f}",
            one.outcome,
        )
        for one in comparison.differences
    ]
    note = "Each run is resampled on its own, which gives wider intervals than pairing would."
    if comparison.warning:
        note = f"Warning: {comparison.warning}"
    elif comparison.matched_by:
        note = f"Paired: both runs are resampled on the same {comparison.rows[0]:,} rows."
    headings = ("Metric", "This run", "Other", "Difference", "95% interval", "Outcome")
    return Grid(headings, rows, note, (5,))


def _number(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.3f}"
