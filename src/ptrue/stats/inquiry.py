"""Certifying a frozen scorer's threshold, with labels only on the rows that the test needs.

It is Learn-then-Test. An eighth of the conversations plan: their scores give the thresholds, and a
few of their labels say where to start. For each threshold, the other rows that reach it form a
stream of independent draws, in one random order that all thresholds share, so a label serves many
of them. A threshold passes if its stream ever crosses the line in `boundary`, and testing loosens
until one does not. An unsafe threshold is certified only if the first unsafe one passes.

Nothing here depends on the budget or remembers a run, so it holds whenever labelling stops.

The plan has about 40 thresholds, and takes 7 to 14 labels. The line spends 88% of delta on the
first 100 labels, and the rest on any number after them. A twentieth of delta is kept for a second
sequence from the strictest threshold, in case the first started too low. Each sequence opens by
testing its first threshold at every higher risk, which gives the fallback at no cost.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain, takewhile

import numpy as np
from numpy.typing import NDArray

from ptrue.stats.arrays import Draws, Floats, Ints, sigmoid
from ptrue.stats.boundary import Boundary
from ptrue.stats.certify import rows_needed

_PLANNING_SHARE = 1 / 8
_PILOT = range(7, 14)
"""How many labels choose the start. The fewest do, if much is plainly going to be accepted."""
_STARTS = (0.055, 0.3)
"""The least and the most coverage to start at."""
_RESCUE_SHARE = 0.05
"""Of delta, for a second sequence from the strictest threshold, should the first start too low."""
_HOPELESS = 0.02
_FEWEST_TO_GIVE_UP = 40
_ENOUGH_FOR_A_FALLBACK = 150
_COVERAGES = np.arange(1, 201) / 200


@dataclass(frozen=True)
class Step:
    """A threshold, with its stream as far as that is labelled."""

    threshold: float
    test: Boundary
    wrong: Floats
    unlabelled: Ints
    """The rest of the stream."""


@dataclass(frozen=True)
class Progress:
    wanted: Ints
    """The rows to label next, in order. Empty when more labels would not help."""
    passed: Step | None = None
    starts: Sequence[Step] = ()
    hopeful: Sequence[Step] = ()
    """The next threshold of each sequence, if it may yet pass."""
    sure: int = 1
    """How many of the wanted rows are needed, whatever their labels turn out to be."""

    @property
    def more(self) -> int | None:
        """About how many labels would pass another threshold. None if the log holds too few."""
        return min(filter(None, map(_labels_needed, self.hopeful)), default=None)

    @property
    def fallback(self) -> tuple[float, Step] | None:
        """The least risk that is certified, if the one asked for is not.

        It costs nothing: each sequence opens by testing its first threshold at every higher risk.
        """
        found = [(risk, step) for step in self.starts if (risk := _least_risk(step))]
        return None if self.passed else min(found, key=lambda pair: pair[0], default=None)


class Inquiry:
    """Labels are given as an array over the rows: 1 for wrong, 0 for right, NaN for unknown."""

    def __init__(
        self,
        confidence: Floats,
        draws: Draws,
        risk: float,
        delta: float,
        seed: int,
        covered: NDArray[np.bool_] | None = None,
    ) -> None:
        """`covered` is as in `Outcomes`. A row with no confidence has NaN."""
        self.confidence, self.risk, self.delta = confidence, risk, delta
        self._covered = np.ones(len(confidence), dtype=bool) if covered is None else covered
        order = random_order(len(confidence), seed)
        order = order[~np.isnan(confidence[order])]
        luck = _generator(seed, "conversations").random((draws.clusters.max() + 1, 2))
        planning = (luck[draws.clusters, 0] < _PLANNING_SHARE)[order]
        self._planning = order[planning][np.argsort(-confidence[order[planning]], kind="stable")]
        self.pool = order[~planning & _independent(draws, luck[:, 1])[order]]
        self._thresholds = self._reaching(_grid())
        self._streams: dict[float, Ints] = {}
        self._pilot: tuple[list[int], bytes, float] = [], b"", 0.0

    def progress(self, wrong: Floats, budget: int) -> Progress:
        """`budget` is how many more labels can be had. It changes only which rows are wanted."""
        start = self._start(wrong)
        if not isinstance(start, float):
            return Progress(start)
        share, known = _RESCUE_SHARE * self.delta, int(np.count_nonzero(~np.isnan(wrong)))
        looser = [one for one in self._thresholds if one <= start]
        passed: list[Step] = []
        blocking: list[Step] = []
        starts: list[Step] = []
        for thresholds, delta in ((looser, self.delta - share), (self._thresholds, share)):
            steps = (self._step(one, delta, wrong, known) for one in thresholds)
            starts.append(first := next(steps))
            for step in chain([first], steps):
                if not step.test.passes(step.wrong) or (
                    step is first and _least_risk(step) != self.risk
                ):
                    blocking.append(step)
                    break
                passed.append(step)
        best = min(passed, key=lambda step: step.threshold, default=None)
        if best:
            blocking = [step for step in blocking if step.threshold < best.threshold]
        hopeful = [step for step in blocking if not _is_hopeless(step)]
        found = Progress(self.pool[:0], best, starts, hopeful)
        chosen = [step for step in hopeful if _could_pass(step, budget if best else len(wrong))]
        if not best and len(starts[0].wrong) < _ENOUGH_FOR_A_FALLBACK:
            chosen += [step for step in hopeful if step is starts[0] and len(step.unlabelled)]
        if not chosen:
            return found
        rows, test = chosen[0].unlabelled, chosen[0].test
        soonest = rows[: test.labels_to_pass(chosen[0].wrong, 0) or 1]
        sure = np.clip(len(_unknown(soonest, wrong)), 1, _FEWEST_TO_GIVE_UP // 4)
        return replace(found, wanted=_unknown(rows, wrong), sure=int(sure))

    def _start(self, wrong: Floats) -> float | Ints:
        """The first threshold, or else the planning rows whose labels are needed to choose it."""
        if len(self._thresholds) == 1:
            return self._thresholds[0]
        asked, labels, start = self._pilot
        if asked and wrong[asked].tobytes() == labels:
            return start
        belief, chance, reach = _guesses(self.risk)
        count, asked = len(self._planning), []
        places = (np.arange(count) + 0.5) / count
        while len(asked) < min(_PILOT.stop, count):
            if len(asked) in _PILOT and _quantile(reach, belief, 0.3) > _STARTS[1]:
                break
            # A label tells most a little past where the last threshold is likely to be.
            apart = np.abs(places - min(0.9, 0.05 + 1.5 * _quantile(reach, belief, 0.5)))
            nearest = np.argsort(apart, kind="stable")[: _PILOT.stop]
            if np.isnan(label := wrong[row := int(self._planning[nearest[0]])]):
                return _unknown(self._planning[nearest], wrong)
            likely = chance[:, int(places[nearest[0]] * len(_COVERAGES))]
            belief, places[nearest[0]] = belief * (likely if label else 1 - likely), np.inf
            asked.append(row)
        # The more labels each threshold takes, the fewer thresholds there is time to climb.
        boldness = min(0.9, 0.12 * np.sqrt(rows_needed(self.risk, 0.1)))
        coverage = np.clip(boldness * _quantile(reach, belief, 0.5), *_STARTS)
        (start,) = self._reaching([min(_grid(), key=lambda c: abs(c - coverage))])
        self._pilot = asked, wrong[asked].tobytes(), start
        return start

    def _reaching(self, coverages: Sequence[float]) -> list[float]:
        """The thresholds that accept these shares, but none too strict for a stream of any use."""
        if not (count := len(self._planning)):
            return [0.0]
        least = 1.3 * np.log(self.delta / 4) / np.log1p(-self.risk) / max(1, len(self.pool))
        usable = min((c for c in _grid() if c >= least), default=1.0)
        scores = self.confidence[self._planning]
        found = (scores[int(c * count)] if c < 1 else 0 for c in np.maximum(coverages, usable))
        return list(dict.fromkeys(_rounded(one, scores[scores < one]) for one in found))

    def _step(self, threshold: float, delta: float, wrong: Floats, known: int) -> Step:
        if threshold not in self._streams:
            self._streams[threshold] = self.pool[self.confidence[self.pool] >= threshold]
        stream = self._streams[threshold]
        labels = wrong[stream[:known]]
        done = int(np.append(np.isnan(labels), True).argmax())
        counted = (labels[:done] == 1) | self._covered[stream[:done]]
        return Step(threshold, Boundary(self.risk, delta), labels[:done][counted], stream[done:])


def _rounded(score: float, lower: Floats) -> float:
    """A short threshold that accepts `score`, and none of the `lower` ones."""
    if not len(lower):
        return 0.0
    shorter = (math.floor(score * 10**digits) / 10**digits for digits in range(2, 16))
    return next((one for one in shorter if lower.max() < one <= score), float(score))


def _unknown(rows: Ints, wrong: Floats) -> Ints:
    return rows[np.isnan(wrong[rows])]


def _least_risk(step: Step) -> float | None:
    tests = _ladder(step.test)
    return min((t.risk for t in takewhile(lambda t: t.passes(step.wrong), tests)), default=None)


def _is_hopeless(step: Step) -> bool:
    from scipy.special import betainc

    n, k = len(step.wrong), step.wrong.sum()
    return n >= _FEWEST_TO_GIVE_UP and betainc(k + 1, n - k + 1, step.test.risk) < _HOPELESS


def _could_pass(step: Step, more: int) -> bool:
    soonest = step.test.labels_to_pass(step.wrong, 0)
    return soonest is not None and soonest <= min(more, len(step.unlabelled))


def _labels_needed(step: Step) -> int | None:
    """At a cautious error rate, or else at the one seen, before the log is called too short."""
    n, k = len(step.wrong), step.wrong.sum()
    rates = np.minimum([(k + 0.5) / (n + 1), k / max(n, 1)], 0.75 * step.test.risk)
    needed = (step.test.labels_to_pass(step.wrong, float(rate)) for rate in rates)
    return next((more for more in needed if more and more <= len(step.unlabelled)), None)


def random_order(rows: int, seed: int) -> Ints:
    """Rows that are added to the end of a log leave the order among the others as it was."""
    return np.argsort(_generator(seed, "rows").random(rows))


def _generator(seed: int, purpose: str) -> np.random.Generator:
    """Unrelated to any that made the log from the same seed."""
    return np.random.default_rng([seed, *purpose.encode()])


def _independent(draws: Draws, luck: Floats) -> NDArray[np.bool_]:
    """At most one row of each conversation, so that every answer has its weight's chance."""
    order = np.argsort(draws.clusters, kind="stable")
    ends, own = np.empty(len(order)), draws.clusters[order]
    totals = draws.weights[order].cumsum()
    ends[order] = totals - np.append(0, totals)[np.searchsorted(own, own)]
    point = luck[draws.clusters] * draws.largest
    return (ends - draws.weights <= point) & (point < ends)


@lru_cache
def _grid() -> tuple[float, ...]:
    found = [0.03]
    while found[-1] < 1:
        found.append(min(1.0, found[-1] + min(0.07 * found[-1], 0.04)))
    return tuple(found)


@lru_cache
def _ladder(test: Boundary) -> list[Boundary]:
    higher = {float(f"{r:.2g}") for r in np.geomspace(0.001, 0.9, 90)}
    return [*(replace(test, risk=r) for r in sorted(higher, reverse=True) if r > test.risk), test]


@lru_cache
def _guesses(risk: float) -> tuple[Floats, Floats, Floats]:
    """Guesses at how the error rate falls as the score rises, to choose a start by.

    For each: its prior weight, the chance of a wrong answer at each coverage, and the coverage
    that about 150 labels would certify. A bad guess costs coverage, never validity.
    """
    from scipy.special import ndtri

    levels, slopes = (
        x.ravel() for x in np.meshgrid(np.arange(-6, 4, 0.2), np.arange(0.4, 2.7, 0.4))
    )
    chance = sigmoid(levels[:, None] + slopes[:, None] * ndtri(_COVERAGES - 0.0025))
    rates = chance.cumsum(axis=1) / np.arange(1, len(_COVERAGES) + 1)
    reach = (rates <= max(risk / 2, risk - 1.5 * np.sqrt(risk * (1 - risk) / 140))).mean(axis=1)
    odds = np.log(rates[:, -1] / (1 - rates[:, -1]) * (1 - risk) / risk / 2)
    prior = np.exp(-0.5 * (odds / 1.5) ** 2 - 0.5 * ((slopes - 1.4) / 0.6) ** 2)
    order = np.argsort(reach)
    return prior[order], chance[order], reach[order]


def _quantile(rising: Floats, weights: Floats, share: float) -> float:
    return float(rising[np.searchsorted(weights.cumsum(), share * weights.sum())])
