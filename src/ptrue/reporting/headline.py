"""A report's first line, which names its worst finding."""

from collections.abc import Iterator, Sequence

from ptrue.reporting.comparison import Comparison
from ptrue.reporting.diagnoses import Case, Diagnosis, tail
from ptrue.reporting.limits import NO_FAULT


def headline(case: Case, diagnoses: Sequence[Diagnosis], comparison: Comparison | None) -> str:
    # Two calibrations are compared because they differ, so that is no fault of either.
    expected = case.evidence.profile and case.other and case.other.profile
    faults = [x.title for x in diagnoses if not (expected and x.id == "prompt_or_model_changed")]
    if faults:
        listed = "; ".join(title[0].lower() + title[1:] for title in faults)
        alone, sound = f"This run needs attention: {listed}.", False
    else:
        doubt = next(_doubts(case), None)
        alone, sound = doubt or f"{_ranking(case)}{NO_FAULT}.", doubt is None
    if comparison is None:
        return alone
    if comparison.warning or comparison.reading in ("worse", "mixed"):
        return " ".join([comparison.headline, *[alone] * (not sound)])
    return comparison.headline if sound else f"{alone} {comparison.headline}"


def _doubts(case: Case) -> Iterator[str]:
    """What falls short of a diagnosis, the worst first."""
    summary, gating, opening = case.summary, case.gating, _ranking(case)
    if summary.too_few:
        yield "There are too few right or wrong answers to judge this confidence."
    if summary.auroc.low <= 0.5:
        yield "It is not yet clear that this confidence tells right answers from wrong ones."
    if (profile := case.evidence.profile) and profile.spec.population != "training_data":
        groups = profile.stats.groups.values()
        without = sum(group.threshold is None for group in groups)
        if groups and without == len(groups):
            yield f"{opening}, but no group got a threshold, so none of their answers is accepted."
        elif without:
            yield f"{opening}, but {without} of {len(groups)} groups got no threshold."
        elif not groups and profile.spec.threshold is None:
            yield f"{opening}, but no threshold could be certified."
    if gating and not gating.accepted:
        yield f"{opening}, but no answer is accepted."
    if gating and gating.accepted:
        limit = case.risk or max(0.1, gating.wrong / gating.accepted)
        for name, group in case.groups.items():
            accepted, wrong = group.accepted or 0, group.wrong or 0
            if wrong >= 3 and tail(wrong, accepted, limit) < 0.05 / len(case.groups):
                yield (
                    f"{opening}, but in the group {name[:60]!r}, {wrong:,} of {accepted:,} "
                    "accepted answers are wrong."
                )
    if gating and case.risk is not None and gating.exceeds(case.risk):
        yield (
            f"{opening}, but {gating.observed_risk:.1%} of accepted answers are wrong, where the "
            f"risk allows {case.risk * 100:g}%."
        )
    if summary.miscalibrated and summary.ece.value >= 0.05:
        yield f"{opening}, but should not be read as a probability."
    if (unscored := case.evidence.results.unscored) >= 0.1 * case.evidence.rows:
        yield f"{opening}, but {unscored:,} answers have none, and so are never accepted."


def _ranking(case: Case) -> str:
    auroc = case.summary.auroc.value
    how = "well" if auroc >= 0.8 else "fairly well" if auroc >= 0.7 else "only weakly"
    return f"This confidence tells right answers from wrong ones {how}"
