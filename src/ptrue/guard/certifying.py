"""The one test on the certifying rows, and what it found."""

from collections.abc import Sequence
from dataclasses import dataclass

from ptrue.data.records import Row
from ptrue.errors import PtrueError
from ptrue.guard.bench import Bench, answer_only
from ptrue.guard.findings import Findings, StepCounts
from ptrue.guard.fitting import Fit
from ptrue.guard.ladder import Rung, Try, climb, settled
from ptrue.guard.ladder_fitting import as_climbs
from ptrue.guard.sufficiency import label
from ptrue.models.jobs import cost_of
from ptrue.models.protocol import Missing
from ptrue.signals.signal import Attempt
from ptrue.stats.certify import Certificate, Plan


@dataclass(frozen=True)
class Trial:
    certificate: Certificate
    climbs: list[list[Try]]
    """Each row's tries, as a guard with the certified threshold would make them."""

    @property
    def finals(self) -> list[Try]:
        return [settled(tries, self.certificate.threshold) for tries in self.climbs]

    def findings(
        self, bench: Bench, rungs: Sequence[Rung], first: Fit, failures: Sequence[Missing]
    ) -> Findings:
        """`failures` are those of the other rows."""
        finals = self.finals
        scored = [one for one in finals if isinstance(one.attempt, Attempt) and one.rank[0] >= 0]
        unscored = [*failures, *(f.confidence for f in finals if isinstance(f.confidence, Missing))]
        if not scored:
            cause = unscored[-1].reason if unscored else "the model called tools"
            raise PtrueError(f"No certifying row could be scored: {cause}. Run it again to resume.")
        judged = [one for tries in self.climbs if isinstance(one := tries[0].attempt, Attempt)]
        alone = bench.tokens([answer_only(attempt) for attempt in judged]) if judged else 0
        return Findings(
            fit_rows=len(first.confidence),
            certify_rows=len(finals),
            unlabelled=0,
            unscored=len(unscored),
            unscored_reason=unscored[0].reason if unscored else None,
            accepted=self.certificate.accepted,
            wrong=self.certificate.wrong,
            answer_tokens=alone,
            extra_cost=max(0, bench.tokens(judged) - alone) / max(1, alone) if judged else 0,
            signals=first.metrics,
            cost_curve=first.cost_curve,
            confidence=tuple(one.rank[0] for one in scored),
            correct=tuple(label(one.row, one.answer) for one in scored),
            steps=self._steps(rungs) if len(rungs) > 1 else (),
            spent=cost_of(bench.bought) if bench.bought else None,
        )

    def _steps(self, rungs: Sequence[Rung]) -> tuple[StepCounts, ...]:
        counts = []
        for height, rung in enumerate(rungs):
            reached = [tries[height] for tries in self.climbs if len(tries) > height]
            accepted = [one for one in reached if one.passes(self.certificate.threshold)]
            wrong = sum(not label(one.row, one.answer) for one in accepted)
            name = rung.setup.model.name
            counts.append(StepCounts(rung.rule.label, name, len(reached), len(accepted), wrong))
        return tuple(counts)


def run_trial(bench: Bench, rungs: Sequence[Rung], rows: Sequence[Row], plan: Plan) -> Trial:
    strictest = max(plan.thresholds)
    jobs = (climb(rungs, row, lambda one: one.passes(strictest)) for row in rows)
    climbs = bench.run(jobs, len(rows), "Certifying")
    certificate = as_climbs(climbs).certify(plan)
    return Trial(certificate, [_cut(tries, certificate.threshold) for tries in climbs])


def _cut(tries: list[Try], threshold: float | None) -> list[Try]:
    ends = (height for height, one in enumerate(tries, 1) if one.ends_climb(threshold))
    return tries[: next(ends, None)]
