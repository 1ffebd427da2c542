import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import pearsonr
from sklearn import metrics as sklearn_metrics
from sklearn.calibration import calibration_curve

from ptrue import metrics
from ptrue.errors import InputError
from ptrue.stats.metrics import ece_noise_floor, reliability

ON_PROBABILITIES = [
    metrics.brier,
    metrics.log_loss,
    metrics.ece,
    partial(metrics.ece, binning="width"),
    metrics.rms_calibration_error,
    metrics.aurc,
]


def sample(n, decimals=12):
    rng = np.random.default_rng(0)
    confidence = rng.random(n).round(decimals)
    return confidence, rng.random(n) < 0.1 + 0.7 * confidence


@pytest.mark.parametrize("decimals", [1, 12])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (metrics.auroc, sklearn_metrics.roc_auc_score),
        (metrics.brier, sklearn_metrics.brier_score_loss),
        (metrics.log_loss, sklearn_metrics.log_loss),
        (metrics.pearson, lambda y, p: pearsonr(y.astype(float), p).statistic),
    ],
)
def test_agrees_with_reference_libraries(ours, theirs, decimals):
    confidence, correct = sample(500, decimals)
    result = ours(confidence, correct)
    assert type(result) is float
    assert result == pytest.approx(theirs(correct, confidence))


@pytest.mark.parametrize(("binning", "strategy"), [("count", "quantile"), ("width", "uniform")])
def test_bins_agree_with_scikit_learn(binning, strategy):
    confidence, correct = sample(500)
    accuracy, mean = calibration_curve(correct, confidence, n_bins=10, strategy=strategy)
    bins = reliability(confidence, correct, binning=binning)
    assert bins.accuracy == pytest.approx(accuracy)
    assert bins.confidence == pytest.approx(mean)


@pytest.mark.parametrize("n", [7, 23, 101])
def test_equal_count_errors_when_rows_do_not_divide_evenly(n):
    confidence, correct = sample(n)
    parts = [part for part in np.array_split(np.argsort(confidence), 10) if len(part)]
    gaps = np.array([correct[part].mean() - confidence[part].mean() for part in parts])
    shares = np.array([len(part) / n for part in parts])
    assert metrics.ece(confidence, correct) == pytest.approx(shares @ np.abs(gaps))
    assert metrics.rms_calibration_error(confidence, correct) ** 2 == pytest.approx(
        shares @ gaps**2
    )


@pytest.mark.parametrize("binning", ["count", "width"])
@pytest.mark.parametrize(
    ("confidence", "correct", "expected"),
    [
        pytest.param([0, 0, 0.9, 0.9], [1, 0, 1, 1], 0.30, id="zeros count"),
        pytest.param([0.91] * 10, [1] * 9 + [0], 0.01, id="bin mean, not midpoint"),
        pytest.param([0.01] * 3, [1, 1, 1], 0.99, id="never max(p, 1 - p)"),
        pytest.param([1, 1], [1, 0], 0.5, id="ones count"),
    ],
)
def test_known_calibration_errors(confidence, correct, expected, binning):
    assert metrics.ece(confidence, correct, binning=binning) == pytest.approx(expected)


def test_a_confidence_on_an_edge_opens_the_next_bin():
    bins = reliability([0.29, 0.3, 0.39, 0.9, 1.0], [1] * 5, binning="width")
    assert bins.rows.tolist() == [1, 2, 2]


def test_risk_coverage_accepts_tied_rows_together():
    confidence, correct = [0.5, 0.9, 0.5, 0.1], [1, 1, 0, 0]
    curve = metrics.risk_coverage(confidence, correct)
    assert curve.thresholds.tolist() == [0.9, 0.5, 0.1]
    assert curve.coverage.tolist() == [0.25, 0.75, 1]
    assert curve.risk == pytest.approx([0, 1 / 3, 1 / 2])
    assert metrics.aurc(confidence, correct) == pytest.approx((0 + 2 / 3 + 1 / 2) / 4)
    assert metrics.accuracy(correct) == 0.5


def test_auroc_takes_any_scale():
    assert metrics.auroc([-40, 3, 3, 1e9], [0, 0, 1, 1]) == 0.875


@settings(max_examples=40, derandomize=True, database=None, deadline=None)
@given(
    st.lists(
        st.tuples(st.sampled_from([0, 0.2, 0.5, 1]) | st.floats(0, 1), st.booleans()), min_size=1
    ),
    st.randoms(),
)
def test_row_order_never_matters(rows, random):
    shuffled = random.sample(rows, len(rows))
    for metric in ON_PROBABILITIES:
        assert metric(*zip(*rows, strict=True)) == metric(*zip(*shuffled, strict=True))


@pytest.mark.parametrize("metric", [*ON_PROBABILITIES, metrics.pearson, metrics.risk_coverage])
@pytest.mark.parametrize(
    ("confidence", "correct", "message"),
    [
        ([0.4, 1.2], [0, 1], "1.2 in row 2"),
        ([-0.1, 0.2], [0, 1], "-0.1 in row 1"),
        ([0.4, None], [0, 1], "nan in row 2"),
        (["high", "low"], [0, 1], "numbers only"),
        ([[0.4, 0.6]], [1], "flat list"),
        ([], [], "empty"),
        ([0.4, 0.6], [1], "lengths differ"),
        ([0.4, 0.6], [0.5, 1], "correct is 0.5 in row 1"),
    ],
)
def test_bad_input_is_refused(metric, confidence, correct, message):
    with pytest.raises(InputError, match=message):
        metric(confidence, correct)


def test_undefined_metrics_and_unknown_options_are_refused():
    with pytest.raises(InputError, match="Every answer is right"):
        metrics.auroc([0.1, 0.9], [1, 1])
    with pytest.raises(InputError, match=r"Every confidence is 0\.1"):
        metrics.pearson([0.1] * 3, [0, 1, 1])
    with pytest.raises(InputError, match="'count' or 'width'"):
        metrics.ece([0.5], [1], binning="mass")
    with pytest.raises(InputError, match="bins is 0"):
        metrics.ece([0.5], [1], bins=0)


@pytest.mark.parametrize(("n", "floor"), [(100, 0.10), (200, 0.07), (500, 0.045), (1000, 0.03)])
def test_noise_floor_of_uniform_confidences(n, floor):
    measured = ece_noise_floor(np.linspace(0, 1, n), np.random.default_rng(0))
    assert measured == pytest.approx(floor, rel=0.1)


def test_metrics_and_fitted_calibrators_need_only_numpy():
    script = """
import sys
sys.modules.update(dict.fromkeys(["torch", "scipy", "sklearn", "matplotlib"]))
from ptrue import metrics
from ptrue.stats.calibrators import Isotonic, Platt, Temperature
calibrators = Temperature(2.0), Platt(1.0, 0.0), Isotonic((-1.0, 1.0), (0.25, 0.75))
print([metrics.brier(calibrator([0.0]), [1]) for calibrator in calibrators])
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.strip() == "[0.25, 0.25, 0.25]", done.stderr
