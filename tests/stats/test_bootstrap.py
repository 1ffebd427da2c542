import numpy as np
import pytest
from scipy.stats import binom

from ptrue import metrics
from ptrue.errors import InputError
from ptrue.stats.bootstrap import Interval, risk_band

rng = np.random.default_rng(0)
CONFIDENCE = rng.random(400).round(2)
CORRECT = rng.random(400) < CONFIDENCE


def test_accuracy_interval_is_binomial():
    result = metrics.interval(metrics.accuracy, CONFIDENCE, CORRECT, level=0.9)
    expected = np.array(binom.interval(0.9, 400, CORRECT.mean())) / 400
    assert result.value == CORRECT.mean()
    assert [result.low, result.high] == pytest.approx(expected, abs=0.006)


@pytest.mark.parametrize("name", ["auroc", "brier", "log_loss", "ece", "pearson", "aurc"])
def test_any_function_gets_the_interval_of_the_built_in_metric(name):
    metric = getattr(metrics, name)
    built_in = metrics.interval(metric, CONFIDENCE, CORRECT, resamples=50)
    wrapped = metrics.interval(lambda p, y: metric(p, y), CONFIDENCE, CORRECT, resamples=50)
    assert built_in == wrapped
    assert built_in.low <= built_in.value == metric(CONFIDENCE, CORRECT) <= built_in.high


def test_the_seed_decides_the_interval_and_row_order_does_not():
    first = metrics.interval(metrics.auroc, CONFIDENCE, CORRECT, resamples=50)
    assert first == metrics.interval(metrics.auroc, CONFIDENCE[::-1], CORRECT[::-1], resamples=50)
    assert first != metrics.interval(metrics.auroc, CONFIDENCE, CORRECT, resamples=50, seed=1)


def test_resamples_with_one_class_are_left_out():
    assert metrics.interval(metrics.auroc, [-5, 1, 20], [0, 0, 1]) == Interval(1, 1, 1)


@pytest.mark.parametrize(
    ("metric", "correct", "options", "message"),
    [
        (metrics.brier, [0, 1], {}, "1.2 in row 1"),
        (metrics.auroc, [0, 0], {}, "Every answer is wrong"),
        (metrics.auroc, [0, 1], {"level": 95}, "level is 95"),
        (metrics.auroc, [0, 1], {"resamples": 0}, "resamples is 0"),
    ],
)
def test_bad_input_is_refused(metric, correct, options, message):
    with pytest.raises(InputError, match=message):
        metrics.interval(metric, [1.2, 0.4], correct, **options)


def test_risk_band_surrounds_the_curve_and_is_binomial_at_full_coverage():
    band, curve = risk_band(CONFIDENCE, CORRECT), metrics.risk_coverage(CONFIDENCE, CORRECT)
    risk = np.interp(band.coverage, curve.coverage, curve.risk)
    assert np.all((band.low <= risk) & (risk <= band.high))
    expected = np.array(binom.interval(0.95, 400, 1 - CORRECT.mean())) / 400
    assert [band.low[-1], band.high[-1]] == pytest.approx(expected, abs=0.008)
