"""The one test on the certifying rows, and what it found."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

import numpy as np

from ptrue.calibration.collect import Collector
from ptrue.calibration.fit import Fit
from ptrue.calibration.sampling import Sample
from ptrue.data.split import Split
from ptrue.errors import PtrueError
from ptrue.models.jobs import cost_of
from ptrue.models.protocol import Missing
from ptrue.policy.run import PolicyStep, StepResult, run_policy, settled
from ptrue.profiles.profile import BLANK
from ptrue.profiles.stats import CalibrationStats, GroupCounts, StepCounts
from ptrue.signals.signal import Attempt
from ptrue.stats.arrays import Draws
from ptrue.stats.certify import Certificate, Flags, Outcomes, Plan, rows_needed
from ptrue.stats.fitting import Target


@dataclass(frozen=True)
class Trial:
    certificates: dict[str | None, Certificate]
    """For each group, and under None for all rows together."""
    runs: list[list[StepResult]]
    """Each row's results, as a guard with the threshold for all rows would make them."""

    @property
    def finals(self) -> list[StepResult]:
        return [settled(tries, self.certificates[None].threshold) for tries in self.runs]

    def stats(
        self,
        collector: Collector,
        steps: Sequence[PolicyStep],
        first: Fit,
        fit_rows: int,
        failures: Sequence[Missing],
    ) -> CalibrationStats:
        """`failures` are those of the other rows."""
        finals, whole = self.finals, self.certificates[None]
        scored = [one for one in finals if isinstance(one.attempt, Attempt) and one.rank[0] >= 0]
        labels = collector.labels([one.attempt for one in scored])
        pairs = [
            (one.rank[0], x) for one, x in zip(scored, labels, strict=True) if isinstance(x, bool)
        ]
        ungraded = [label for label in labels if isinstance(label, Missing)]
        unscored = [*failures, *(f.confidence for f in finals if isinstance(f.confidence, Missing))]
        if not pairs:
            cause = [Missing("the model called tools"), *unscored, *ungraded][-1].reason
            raise PtrueError(f"No certifying row could be scored: {cause}. Run it again to resume.")
        judged = [one for tries in self.runs if isinstance(one := tries[0].attempt, Attempt)]
        alone = collector.answer_tokens(judged) if judged else 0
        sizes = Counter(one.row.group or BLANK for one in finals)
        return CalibrationStats(
            fit_rows=fit_rows,
            certify_rows=len(finals),
            unlabelled=0,
            unscored=len(unscored),
            unscored_reason=unscored[0].reason if unscored else None,
            accepted=whole.accepted,
            wrong=whole.wrong,
            answer_tokens=alone,
            extra_cost=max(0, collector.tokens(judged) - alone) / max(1, alone) if judged else 0,
            signals=first.metrics,
            cost_curve=first.cost_curve,
            confidence=tuple(confidence for confidence, _ in pairs),
            correct=tuple(label for _, label in pairs),
            steps=self._steps(collector, steps) if len(steps) > 1 else (),
            spent=cost_of(collector.bought) if collector.bought else None,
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

    def _steps(self, collector: Collector, steps: Sequence[PolicyStep]) -> tuple[StepCounts, ...]:
        counts, threshold = [], self.certificates[None].threshold
        for index, step in enumerate(steps):
            reached = [tries[index] for tries in self.runs if len(tries) > index]
            accepted = [one.attempt for one in reached if one.passes(threshold)]
            wrong = sum(label is not True for label in collector.labels(accepted))
            name = step.setup.model.name
            counts.append(StepCounts(step.rule.label, name, len(reached), len(accepted), wrong))
        return tuple(counts)


def outcomes_of(
    collector: Collector, runs: Sequence[Sequence[StepResult]], draws: Draws
) -> Outcomes:
    shape = len(runs), max(map(len, runs))
    confidence, correct = np.full(shape, np.nan), np.zeros(shape, dtype=bool)
    scored = {
        (row, index): one
        for row, run in enumerate(runs)
        for index, one in enumerate(run)
        if isinstance(one.attempt, Attempt) and not isinstance(one.confidence, Missing)
    }
    labels = collector.labels([one.attempt for one in scored.values()])
    for (place, one), label in zip(scored.items(), labels, strict=True):
        confidence[place], correct[place] = one.confidence, label is True
    return Outcomes(confidence, correct, draws)


def run_trial(
    collector: Collector,
    steps: Sequence[PolicyStep],
    sample: Sample,
    split: Split,
    fitting: Outcomes,
    target: Target,
    familiar: Sequence[bool],
) -> Trial:
    """`familiar` is for each certifying row, whose labels are read only once the plans are made."""
    grouped = any(row.group for row in sample.rows)
    names = np.array([row.group or BLANK for row in sample.rows], dtype=object)
    members: dict[str | None, Flags] = {None: np.full(len(names), True)}
    members |= {name: names == name for name in sorted(set(names)) if grouped}
    sizes = {name: int(own[split.certify].sum()) for name, own in members.items()}
    # The groups share delta, so that all their thresholds hold at once. One that is too small to
    # pass takes no share.
    needed = rows_needed(target.risk, target.delta)
    tested = [name for name, size in sizes.items() if name is not None and size >= needed]

    def draws(name: str | None, part: list[int]) -> Draws:
        rows = members[name]
        own = Draws.of(sample.draws.clusters[rows], sample.draws.weights[rows])
        return own.among(np.isin(np.flatnonzero(rows), part))

    plans = dict.fromkeys(members, Plan((), target.risk, target.delta))
    for name in (None, *tested) if target.certifiable else ():
        delta = target.delta / (1 if name is None else len(tested))
        own = fitting.among(members[name][split.fit], draws(name, split.fit))
        plans[name] = own.plan(target.risk, delta, sizes[name])

    def enough(one: StepResult) -> bool:
        own = plans[one.row.group or BLANK if grouped else None]
        return one.passes(max((*plans[None].thresholds, *own.thresholds), default=0.0))

    jobs = (run_policy(steps, sample.rows[index], enough) for index in split.certify)
    runs = collector.run(jobs, len(split.certify), "Certifying")
    found = outcomes_of(collector, runs, draws(None, split.certify))
    covered = np.zeros_like(found.correct)
    for row, run in enumerate(runs):
        sound = sum(1 for _ in takewhile(lambda one: not one.failed, run))
        covered[row, :sound] = familiar[row]
    found = replace(found, covered=covered)
    certificates = {
        name: found.among(members[name][split.certify], draws(name, split.certify)).certify(plan)
        for name, plan in plans.items()
    }
    return Trial(certificates, [_cut(run, certificates[None].threshold) for run in runs])


def _cut(run: list[StepResult], threshold: float | None) -> list[StepResult]:
    ends = (index for index, one in enumerate(run, 1) if one.is_last(threshold))
    return run[: next(ends, None)]
