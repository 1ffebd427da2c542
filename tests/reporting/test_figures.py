"""The mathematics that only reports use, against independent values."""

import itertools

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import r2_score

import ptrue
from ptrue import metrics
from ptrue.reporting.gating import shortest
from ptrue.reporting.summary import METRICS
from ptrue.stats.bootstrap import intervals, report_intervals
from ptrue.stats.paired import paired_differences, unpaired_differences
from ptrue.stats.tally import Tally


def draw(n, seed=0):
    rng = np.random.default_rng(seed)
    chance = expit(rng.normal(0, 2, n))
    return chance, rng.random(n) < chance


def plain_prr(ranked, share):
    """From labels in order of falling confidence."""

    def area(labels):
        kept = np.cumsum(labels) / np.arange(1, len(labels) + 1)
        return kept[-int(share * len(labels)) :].mean()

    return (area(ranked) - np.mean(ranked)) / (area(np.sort(ranked)[::-1]) - np.mean(ranked))


@pytest.mark.parametrize(("n", "share"), [(30, 1), (30, 0.5), (5000, 1), (5000, 0.5)])
def test_prr_follows_its_definition(n, share):
    confidence, correct = draw(n)
    expected = plain_prr(correct[np.argsort(-confidence)], share)
    assert metrics.prr(confidence * 50 - 3, correct, share) == pytest.approx(expected, abs=1e-9)


def test_prr_averages_over_the_orders_of_ties():
    orders = [plain_prr([1, *middle, 0], 1) for middle in itertools.permutations([1, 0, 0, 1])]
    assert metrics.prr([3, 2, 2, 2, 2, 1], [1, 1, 0, 0, 1, 0]) == pytest.approx(np.mean(orders))
    assert metrics.prr([0.5] * 3, [1, 0, 1]) == pytest.approx(0)
    assert metrics.interval(metrics.prr, [3, 2, 1], [1, 1, 0], resamples=20).value == pytest.approx(
        1
    )
    for arguments in (([1, 2], [1, 1]), ([1, 2], [0, 1], 0.5), ([1, 2], [0, 1], 50)):
        with pytest.raises(ptrue.InputError):
            metrics.prr(*arguments)


def test_skill_and_the_error_of_auroc():
    confidence, correct = draw(500)
    tally = Tally.of(confidence, correct)
    assert tally.brier_skill() == pytest.approx(r2_score(correct, confidence))
    drawn = metrics.interval(metrics.auroc, confidence, correct)
    assert 2 * 1.96 * tally.auroc_error() == pytest.approx(drawn.high - drawn.low, rel=0.1)


def test_intervals_from_merged_cells_match_those_from_rows(monkeypatch):
    monkeypatch.setattr("ptrue.stats.bootstrap._MOST_DRAWN_SINGLY", 0)
    monkeypatch.setattr(Tally.coarsened, "__defaults__", (200,))
    tally, statistics = Tally.of(*draw(4000)), [metric.statistic for metric in METRICS]
    exact = intervals(statistics, tally, resamples=500)
    for ours, theirs in zip(report_intervals(statistics, tally, 0), exact, strict=True):
        assert ours.value == theirs.value
        margin = 0.15 * (theirs.high - theirs.low)
        assert (ours.low, ours.high) == pytest.approx((theirs.low, theirs.high), abs=margin)


def test_pairing_gives_the_textbook_interval_and_a_narrower_one():
    confidence, correct = draw(600)
    first, second = (confidence, correct), (confidence**1.5, correct)
    gaps = (first[0] - correct) ** 2 - (second[0] - correct) ** 2
    half = 1.96 * gaps.std() / np.sqrt(600)
    (paired,) = paired_differences([Tally.brier], first, second)
    (unpaired,) = unpaired_differences([Tally.brier], first, second)
    expected = (gaps.mean() - half, gaps.mean() + half)
    assert (paired.low, paired.high) == pytest.approx(expected, abs=0.15 * half)
    assert unpaired.high - unpaired.low > 2 * (paired.high - paired.low)
    assert paired_differences([Tally.auroc], ([0.1, 0.2], [1, 1]), ([0.1, 0.2], [0, 1])) == [None]


def test_a_shown_threshold_accepts_the_same_rows():
    thresholds = np.array([1, 0.99993, 0.99991, 0.8765, 0.29, 1e-20, 0])
    shown = [shortest(thresholds, i) for i in range(7)]
    assert shown == [1, 0.99993, 0.99, 0.87, 0.29, 1e-20, 0]
