"""Fitting ptrue's signals, alone and combined, and scoring the reported rows with them."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ptrue import InputError
from ptrue.calibration.collect import Collector
from ptrue.calibration.fit import Fitter
from ptrue.calibration.sampling import Sample
from ptrue.data.records import Row
from ptrue.data.split import group_ids
from ptrue.grading.match import grade
from ptrue.models.protocol import Missing
from ptrue.signals.catalogue import SIGNALS
from ptrue.signals.measuring import measure
from ptrue.signals.scorer import Scorer
from ptrue.signals.signal import Attempt, PaidSignal, ProbeSignal, Signal
from ptrue.stats.arrays import Draws, Floats
from ptrue.stats.features import Features
from ptrue.stats.fitting import Target
from ptrue.stats.linear import Linear, make_folds
from ptrue.stats.probe import fit_probe

SEED = 0


@dataclass(frozen=True)
class Example:
    """A graded attempt. Those of one group never stand on both sides of a fold."""

    attempt: Attempt
    correct: bool
    group: int


@dataclass(frozen=True)
class Line:
    """A method's numbers for each reported row. NaN where it was missing or was not run."""

    name: str
    ranking: Floats
    confidence: Floats
    tokens: float
    missing: int
    signals: Sequence[str] = ()
    fitting_auroc: float | None = None
    """Of a single signal that was measured on all the fitting rows."""


@dataclass(frozen=True)
class Study:
    """One task's graded answers."""

    collector: Collector
    fitting: list[Example]
    reported: list[Example]
    costly_rows: int
    rng: np.random.Generator
    """As `calibrate` has it after the split. It is only ever copied."""
    thorough: bool = False
    """As `calibrate` is with signals that are named."""

    def shuffled(self, count: int | None = None, skip: int = 0) -> list[Example]:
        """Fitting rows, drawn at random."""
        order = copy.deepcopy(self.rng).permutation(len(self.fitting))[skip:][:count]
        return [self.fitting[index] for index in sorted(order.tolist())]

    def draws(self, count: int) -> list[list[Example]]:
        """As many disjoint sets of this many fitting rows as there are."""
        starts = range(0, len(self.fitting) - count + 1, count)
        return [self.shuffled(count, start) for start in starts]

    @property
    def pilot(self) -> list[Example]:
        """The rows on which a costly method is fitted alone."""
        return self.shuffled(max(40, min(200, len(self.fitting) // 5)))

    @property
    def costly(self) -> list[Example]:
        return [*self.pilot, *self.reported[: self.costly_rows]]

    def prepare(self, signals: Sequence[Signal]) -> None:
        """Measure a row's costly signals one after another, while its prefixes are still cached."""
        paid = [signal for signal in signals if isinstance(signal, PaidSignal)]
        jobs = (measure(one.attempt, paid, {}) for one in self.costly)
        self.collector.run(jobs, len(self.costly), "Measuring costly signals")

    def alone(self, signal: Signal) -> Line:
        costly = isinstance(signal, PaidSignal)
        count = self.costly_rows if costly else None
        examples = self.pilot if costly else self.fitting
        attempts, correct = [one.attempt for one in examples], labels(examples)
        rng = np.random.default_rng(SEED)
        sample, probes = sample_of(examples), {}
        folds = make_folds(correct, rng, 10, sample.groups)
        features = Features(correct, sample.groups, folds, sample.draws.weights)
        if isinstance(signal, ProbeSignal):
            states = np.array([signal.states(attempt.reading) for attempt in attempts])
            probes[signal.name], column = fit_probe(states, correct, features.folds)
        else:
            values = self.collector.measure(signal, attempts, f"Fitting {signal.name}")
            column = numbers([v if isinstance(v, Missing) else signal.feature(v) for v in values])
            if len(set(correct[~np.isnan(column)])) < 2:
                reason = next(value.reason for value in values if isinstance(value, Missing))
                raise InputError(f"missing in {np.isnan(column).sum()} fitting rows: {reason}")
        features.columns[signal.name] = column
        scorer = Scorer(features.fit_stage([signal.name], rng)[0])
        line = self._line(signal.name, scorer, probes, count, signal)
        return line if costly else replace(line, fitting_auroc=features.auroc(signal.name))

    def combined(self, name: str, signals: list[Signal], examples: Sequence[Example]) -> Line:
        target = Target(
            risk=0.2,
            delta=0.1,
            budget=None,
            certify_rows=len(self.reported),
            thorough=self.thorough,
        )
        attempts, rng = [one.attempt for one in examples], copy.deepcopy(self.rng)
        fitted = Fitter(self.collector, sample_of(examples), attempts, signals, target, rng).final()
        # The fit measures copies. The peers get whatever samples these attempts have on record.
        for signal in signals:
            if isinstance(signal, PaidSignal) and signal.name in fitted.scorer.signals:
                self.collector.measure(signal, attempts)
        return self._line(name, fitted.scorer, fitted.probes)

    def _line(
        self,
        name: str,
        scorer: Scorer,
        probes: Mapping[str, Linear],
        count: int | None = None,
        ranked_by: Signal | None = None,
    ) -> Line:
        attempts = [one.attempt for one in self.reported[:count]]
        jobs = (scorer.score(attempt, probes) for attempt in attempts)
        scored = self.collector.run(jobs, len(attempts), f"Reporting {name}"[:28])
        ranking = confidence = numbers([number for number, _ in scored])
        if ranked_by:
            ranking = ranked_by.direction * numbers([values[name] for _, values in scored])
        paid = [one for name in scorer.signals if isinstance(one := SIGNALS[name], PaidSignal)]
        rest = np.full(len(self.reported) - len(attempts), np.nan)
        return Line(
            name,
            np.append(ranking, rest),
            np.append(confidence, rest),
            self.collector.extra_tokens(paid, attempts) if paid else 0.0,
            int(np.isnan(confidence).sum()),
            scorer.signals,
        )


def numbers(values: Sequence[float | Missing]) -> Floats:
    return np.array([np.nan if isinstance(value, Missing) else value for value in values])


def sample_of(examples: Sequence[Example]) -> Sample:
    rows, groups = [one.attempt.row for one in examples], [one.group for one in examples]
    return Sample(rows, Draws.of(range(len(rows))), np.array(groups))


def labels(examples: Sequence[Example]) -> Floats:
    return np.array([example.correct for example in examples], dtype=float)


def answered(collector: Collector, rows: Sequence[Row], label: str) -> list[Example]:
    """Rows with no whole answer are left out, for every method alike."""
    pairs = zip(collector.answer(rows, label), group_ids(rows), strict=True)
    return [
        Example(one, grade(one.answer, one.row.references, question=one.row.question), group)
        for one, group in pairs
        if isinstance(one, Attempt)
    ]
