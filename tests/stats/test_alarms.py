import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from ptrue.stats import alarms

simulate = SimpleNamespace(**runpy.run_path(Path(__file__).parents[2] / "benchmarks/monitor.py"))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("risk", [0.001, 0.1, 1 / 3, 0.5, 0.9, 0.999])
def test_the_bet_is_fair_at_the_promised_rate_and_loses_below_it(risk):
    wrong, right = (alarms.rate_step(0.0, happened, risk) for happened in (True, False))
    assert 0 < right < 1 < wrong
    assert risk * wrong + (1 - risk) * right == pytest.approx(1)


def test_the_statistic_is_the_sum_of_likelihood_ratios_over_every_start(rng):
    wrong, statistic = rng.random(50) < 0.2, 0.0
    for happened in wrong:
        statistic = alarms.rate_step(statistic, happened, 0.1)
    ratios = np.where(wrong, 0.2 / 0.1, 0.8 / 0.9)
    assert statistic == pytest.approx(sum(ratios[start:].prod() for start in range(50)))


def test_at_most_one_false_alarm_in_10_000_audits(rng):
    assert 0.4 < simulate.false_risk_alarms(rng, 0.1, runs=400, audits=20_000) <= 1


@pytest.mark.parametrize(("healthy", "rate"), [(0, 0.1), (10_000, 0.1), (10_000, 0.05)])
def test_a_doubled_error_rate_is_caught_within_300_audits(rng, healthy, rate):
    assert np.mean(simulate.risk_delays(rng, 1000, healthy, rate) <= 300) >= 0.95


@pytest.mark.parametrize(("baseline", "digits"), [(300, None), (5, None), (300, 1), (0, 0)])
def test_drift_keeps_its_false_alarm_bound_with_ties_and_a_small_baseline(rng, baseline, digits):
    usual = simulate.confidences(digits=digits)
    first = simulate.drift_run(rng, 400, baseline, usual, [(usual, 300)], limit=1000)
    assert 0.05 < np.isfinite(first).mean() <= 300 / 1000


@pytest.mark.parametrize("change", [{"shift": -1}, {"shift": 1}, {"spread": 2}, {"spread": 0.5}])
def test_drift_is_caught(rng, change):
    phases = [(simulate.confidences(**change), 300)]
    first = simulate.drift_run(rng, 100, 500, simulate.confidences(), phases)
    assert np.isfinite(first).mean() >= 0.95


def test_bins_cover_both_ends_and_tell_high_confidences_apart():
    bins = alarms.bin_of([0, 0.5, 0.99, 0.999, 0.9999, 1])
    assert (bins[0], bins[-1]) == (0, alarms.BINS - 1)
    assert all(np.diff(bins) > 0)
    assert alarms.histogram(()).tolist() == [0] * alarms.BINS
