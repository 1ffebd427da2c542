"""Everything that a report says, worked out once for the terminal, the page and JSON."""

from collections.abc import Sequence
from dataclasses import dataclass

from ptrue.data.cells import at
from ptrue.profiles.profile import StoredProfile
from ptrue.reporting.comparison import Comparison
from ptrue.reporting.diagnoses import Case, Diagnosis, diagnose
from ptrue.reporting.evidence import Evidence
from ptrue.reporting.gating import advice, find_gating
from ptrue.reporting.groups import measure_groups
from ptrue.reporting.headline import headline
from ptrue.reporting.limits import Check
from ptrue.reporting.summary import describe, summarise
from ptrue.reporting.verdict import percent, verdict
from ptrue.stats.tally import Tally


@dataclass(frozen=True, eq=False)
class Analysis(Case):
    comparison: Comparison | None
    diagnoses: tuple[Diagnosis, ...]
    headline: str
    sentences: Sequence[str]
    checks: tuple[Check, ...] = ()


def analyse(
    evidence: Evidence,
    comparison: Comparison | None,
    held_to: StoredProfile | None,
    threshold: float | None,
    risk: float | None,
    seed: int,
) -> Analysis:
    results, own = evidence.results, evidence.profile
    with at(evidence.name):
        summary = summarise(results.confidence, results.correct, seed=seed)
    tally = Tally.of(results.confidence, results.correct)
    gating = find_gating(evidence, tally, held_to, threshold, risk)
    sentences = verdict(own, summary) if own else describe(summary)
    if gating and gating.source == "suggested":
        sentences.append(f"You asked for a risk of {percent(risk or 0)}. {gating}")
    elif gating and gating.source != "certified":
        sentences.append(str(gating))
    if risk is not None and gating and gating.source == "decision" and not gating.exceeds(risk):
        sentences.append(advice(tally, risk, evidence.rows))
    asked = risk is not None
    if results.skipped and not own:
        sentences.append(f"Rows left out for a blank confidence or label: {results.skipped:,}.")
    sentences += [*results.notes, *([str(comparison)] if comparison else [])]
    if risk is None and (promising := held_to or own):
        risk = promising.spec.risk or None
    groups = measure_groups(evidence, gating, seed)
    other = comparison.other if comparison else None
    case = Case(evidence, tally, summary, gating, risk, asked, groups, other)
    diagnoses = diagnose(case)
    return Analysis(
        **vars(case),
        comparison=comparison,
        diagnoses=diagnoses,
        headline=headline(case, diagnoses, comparison),
        sentences=sentences,
    )
