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
from ptrue.reporting.limits import Check
from ptrue.reporting.summary import Summary, describe, summarise
from ptrue.reporting.verdict import verdict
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
    gating = find_gating(evidence, held_to, threshold)
    sentences = verdict(own, summary) if own else describe(summary)
    if gating and gating.source != "certified":
        sentences.append(str(gating))
    elif gating is None and risk is not None:
        sentences.append(advice(tally, risk))
    if results.skipped and not own:
        sentences.append(f"Rows left out for a blank confidence or label: {results.skipped:,}.")
    sentences += [*results.notes, *([str(comparison)] if comparison else [])]
    if risk is None and (promising := held_to or own):
        risk = promising.spec.risk or None
    groups = measure_groups(evidence, gating, seed)
    other = comparison.other if comparison else None
    diagnoses = diagnose(case := Case(evidence, tally, summary, gating, risk, groups, other))
    gates = gating is not None or any(group.accepted for group in groups.values())
    headline = _headline(summary, diagnoses, uncertified=own is not None and not gates)
    return Analysis(
        **vars(case),
        comparison=comparison,
        diagnoses=diagnoses,
        headline=headline,
        sentences=sentences,
    )


def _headline(summary: Summary, diagnoses: Sequence[Diagnosis], uncertified: bool) -> str:
    if diagnoses:
        faults = "; ".join(one.title.lower() for one in diagnoses)
        return f"This run needs attention: {faults}."
    if summary.too_few:
        return "There are too few right or wrong answers to judge this confidence."
    if summary.auroc.low <= 0.5:
        return "It is not yet clear that this confidence tells right answers from wrong ones."
    auroc = summary.auroc.value
    how = "well" if auroc >= 0.8 else "fairly well" if auroc >= 0.7 else "only weakly"
    opening = f"This confidence tells right answers from wrong ones {how}"
    if summary.miscalibrated and summary.ece.value >= 0.05:
        return f"{opening}, but should not be read as a probability."
    if uncertified:
        return f"{opening}, but no threshold could be certified."
    return f"{opening}, and no fault was found."
