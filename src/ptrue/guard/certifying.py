"""The one test on the certifying rows, and what it found."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ptrue.data.records import Row
from ptrue.errors import PtrueError
from ptrue.guard.bench import Bench, answer_only
from ptrue.guard.findings import Findings, GroupCounts, StepCounts
from ptrue.guard.fitting import Fit
from ptrue.guard.ladder import Rung, Try, climb, settled
from ptrue.guard.ladder_fitting import as_climbs
from ptrue.models.jobs import cost_of
from ptrue.models.protocol import Missing
from ptrue.signals.signal import Attempt
from ptrue.stats.certify import Certificate, Plan

MOST_GROUPS = 50


@dataclass(frozen=True)
class Trial:
    certificates: dict[str | None, Certificate]
    """For each group, and under None for all rows together."""
    climbs: list[list[Try]]
    """Each row's tries, as a guard with the threshold for all rows would make them."""

    @property
    def finals(self) -> list[Try]:
        return [settled(tries, self.certificates[None].threshold) for tries in self.climbs]

    def findings(
        self, bench: Bench, rungs: Sequence[Rung], first: Fit, failures: Sequence[Missing]
    ) -> Findings:
        """`failures` are those of the other rows."""
        finals, whole = self.finals, self.certificates[None]
        scored = [one for one in finals if isinstance(one.attempt, Attempt) and one.rank[0] >= 0]
        labels = bench.labels([one.attempt for one in scored])
        pairs = [
            (one.rank[0], x) for one, x in zip(scored, labels, strict=True) if isinstance(x, bool)
        ]
        ungraded = [label for label in labels if isinstance(label, Missing)]
        unscored = [*failures, *(f.confidence for f in finals if isinstance(f.confidence, Missing))]
        if not pairs:
            cause = [Missing("the model called tools"), *unscored, *ungraded][-1].reason
            raise PtrueError(f"No certifying row could be scored: {cause}. Run it again to resume.")
        judged = [one for tries in self.climbs if isinstance(one := tries[0].attempt, Attempt)]
        alone = bench.tokens([answer_only(attempt) for attempt in judged]) if judged else 0
        sizes = Counter(one.row.group for one in finals)
        return Findings(
            fit_rows=len(first.confidence),
            certify_rows=len(finals),
            unlabelled=0,
            unscored=len(unscored),
            unscored_reason=unscored[0].reason if unscored else None,
            accepted=whole.accepted,
            wrong=whole.wrong,
            answer_tokens=alone,
            extra_cost=max(0, bench.tokens(judged) - alone) / max(1, alone) if judged else 0,
            signals=first.metrics,
            cost_curve=first.cost_curve,
            confidence=tuple(confidence for confidence, _ in pairs),
            correct=tuple(label for _, label in pairs),
            steps=self._steps(bench, rungs) if len(rungs) > 1 else (),
            spent=cost_of(bench.bought) if bench.bought else None,
            notes=tuple(
                f"Certifying answers that could not be graded: {len(ungraded):,}. They are "
                "left out of the metrics, and count against the threshold. "
                f"In the first, {failure.reason}."
                for failure in ungraded[:1]
            ),
            groups={
                name: GroupCounts(sizes[name], own.threshold, own.accepted, own.wrong)
                for name, own in self.certificates.items()
                if name is not None
            },
        )

    def _steps(self, bench: Bench, rungs: Sequence[Rung]) -> tuple[StepCounts, ...]:
        counts, threshold = [], self.certificates[None].threshold
        for height, rung in enumerate(rungs):
            reached = [tries[height] for tries in self.climbs if len(tries) > height]
            accepted = [one.attempt for one in reached if one.passes(threshold)]
            wrong = sum(label is not True for label in bench.labels(accepted))
            name = rung.setup.model.name
            counts.append(StepCounts(rung.rule.label, name, len(reached), len(accepted), wrong))
        return tuple(counts)


def make_plans(
    bench: Bench, first: Fit, climbs: Sequence[Sequence[Try]], certifying: Sequence[Row]
) -> dict[str | None, Plan]:
    """From the fitting rows' climbs. Of the certifying rows, only their numbers are used."""
    fitting, rung = as_climbs(bench, climbs), climbs[0][0].rung
    rows = [tries[0].row for tries in climbs]
    target = {"risk": first.plan.risk, "delta": first.plan.delta}
    plain = fitting.confidence.shape[1] == 1 and not rung.rule.min_p_ik
    plans: dict[str | None, Plan] = {
        None: first.plan if plain else fitting.plan(n_certify=len(certifying), **target)
    }
    for name in sorted({row.group for row in (*rows, *certifying) if row.group}):
        size = max(1, int(_members(certifying, name).sum()))
        plans[name] = fitting.among(_members(rows, name)).plan(n_certify=size, **target)
    return plans


def run_trial(
    bench: Bench, rungs: Sequence[Rung], rows: Sequence[Row], plans: Mapping[str | None, Plan]
) -> Trial:
    def enough(one: Try) -> bool:
        tested = (*plans[None].thresholds, *plans[one.row.group].thresholds)
        return one.passes(max(tested, default=0.0))

    climbs = bench.run((climb(rungs, row, enough) for row in rows), len(rows), "Certifying")
    outcomes = as_climbs(bench, climbs)
    certificates = {
        name: outcomes.among(_members(rows, name)).certify(plan) for name, plan in plans.items()
    }
    return Trial(certificates, [_cut(tries, certificates[None].threshold) for tries in climbs])


def _members(rows: Sequence[Row], group: str | None) -> NDArray[np.bool_]:
    return np.array([group is None or row.group == group for row in rows])


def _cut(tries: list[Try], threshold: float | None) -> list[Try]:
    ends = (height for height, one in enumerate(tries, 1) if one.ends_climb(threshold))
    return tries[: next(ends, None)]
