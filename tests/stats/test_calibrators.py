import numpy as np
import pytest
from pydantic import TypeAdapter, ValidationError
from scipy.special import expit
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression

from ptrue.errors import InputError
from ptrue.metrics import auroc
from ptrue.stats.calibrators import (
    Beta,
    Calibrator,
    Isotonic,
    Platt,
    Temperature,
    VennAbers,
    fit_best,
)


def best(scores, correct):
    return fit_best(scores, correct, np.random.default_rng(0))


FITS = [Temperature.fit, Platt.fit, Beta.fit, Isotonic.fit, VennAbers.fit, best]


def sample(truth, n=3000):
    rng = np.random.default_rng(0)
    scores = rng.normal(0, 3, n)
    return scores, rng.random(n) < truth(scores)


def test_temperature_and_platt_agree_with_scikit_learn():
    scores, correct = sample(lambda x: expit(x / 2 - 1))
    free = LogisticRegression(C=1e9).fit(scores[:, None], correct)
    anchored = LogisticRegression(C=1e9, fit_intercept=False).fit(scores[:, None], correct)
    platt, temperature = Platt.fit(scores, correct), Temperature.fit(scores, correct)
    assert platt.slope == pytest.approx(free.coef_.item(), rel=0.01)
    assert platt.intercept == pytest.approx(free.intercept_.item(), rel=0.01)
    assert 1 / temperature.temperature == pytest.approx(anchored.coef_.item(), rel=0.01)


def test_isotonic_agrees_with_scikit_learn_short_of_certainty():
    scores, correct = sample(expit, 500)
    scores, grid = scores.round(1), np.linspace(-15, 15, 999)
    reference = IsotonicRegression(y_min=1 / 502, y_max=501 / 502, out_of_bounds="clip")
    expected = reference.fit(scores, correct).predict(grid)
    assert Isotonic.fit(scores, correct)(grid) == pytest.approx(expected)


def test_beta_agrees_with_scikit_learn_and_never_falls():
    scores, correct = sample(lambda x: expit(np.where(x > 0, x / 3, x)))
    tails = np.column_stack([np.log(expit(scores)), -np.log(expit(-scores))])
    expected = LogisticRegression(C=1e9).fit(tails, correct).predict_proba(tails)[:, 1]
    assert Beta.fit(scores, correct)(scores) == pytest.approx(expected, abs=0.005)
    for truth in (lambda x: expit(-x), lambda x: expit(-np.abs(x))):
        assert (np.diff(Beta.fit(*sample(truth))(np.linspace(-9, 9, 99))) >= 0).all()


def test_venn_abers_is_its_definition_at_the_fitting_scores():
    scores, correct = sample(expit, 50)

    def refitted(score, label):
        return IsotonicRegression().fit([*scores, score], [*correct, label]).predict([score])[0]

    low, high = (np.array([refitted(score, label) for score in scores]) for label in (0, 1))
    assert VennAbers.fit(scores, correct)(scores) == pytest.approx(high / (1 - low + high))


@pytest.mark.parametrize("fit", [Platt.fit, best])
def test_a_huge_scale_keeps_its_ranking(fit):
    correct = np.arange(100) % 2
    scores = correct * 100_000 + np.random.default_rng(0).normal(size=100)
    p = fit(scores, correct)(scores)
    assert auroc(p, correct) == 1
    assert p == pytest.approx(correct, abs=0.05)


def test_isotonic_is_finite_between_subnormal_scores():
    calibrator = Isotonic.fit([0, 1e-320, 1e-314, 1], [0, 0, 1, 1])
    p = calibrator([0, 5e-321, 1e-317, 5e-315, 0.5])
    assert np.isfinite(p).all()
    assert p[0] < p[3] < p[4]


def test_isotonic_keeps_the_weight_of_tied_rows():
    assert Isotonic.fit([0.2, 0.2, 0.2, 0.4], [1, 1, 1, 0])([0.2, 0.4]).tolist() == [0.75, 0.75]


def test_isotonic_steps_change_the_ranking_metrics():
    scores, correct = [0.1, 0.61, 0.69, 0.9], [0, 1, 0, 1]
    p = Isotonic.fit(scores, correct)(scores)
    assert p[1] == p[2]
    assert (auroc(scores, correct), auroc(p, correct)) == (0.75, 0.875)


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize("score", [0.99, np.log(99), 0.0])
def test_a_constant_score_that_is_half_right_becomes_a_half(fit, score):
    assert fit([score] * 200, [0, 1] * 100)(score) == pytest.approx(0.5, abs=1e-3)


@pytest.mark.parametrize("fit", FITS)
def test_a_fit_that_cannot_work_says_so(fit):
    with pytest.raises(InputError, match="Every answer is right"):
        fit([0.1, 0.9], [1, 1])
    with pytest.raises(InputError, match="inf in row 2"):
        fit([0.1, np.inf], [0, 1])


@pytest.mark.parametrize("fit", FITS)
def test_a_missing_score_gets_no_probability(fit):
    with pytest.raises(InputError, match="nan"):
        fit([0.1, 0.9], [0, 1])([np.nan])


@pytest.mark.parametrize(
    ("truth", "expected"),
    [
        (lambda x: expit(x / 2), Temperature | Platt),
        (lambda x: expit(x - 2), Platt),
        (lambda x: np.where(x > 0, 0.9, 0.1), Isotonic | VennAbers),
        (lambda x: expit(np.where(x > 0, x / 10, 1.5 * x)), Beta),
    ],
)
def test_a_freer_curve_is_chosen_only_when_no_sigmoid_fits(truth, expected):
    assert isinstance(best(*sample(truth, 1000)), expected)


@pytest.mark.parametrize("family", [Temperature, Platt, Beta, Isotonic, VennAbers])
def test_json_round_trip(family):
    adapter, calibrator = TypeAdapter(Calibrator), family.fit(*sample(expit, 100))
    assert adapter.validate_json(adapter.dump_json(calibrator)) == calibrator


@pytest.mark.parametrize(
    "fields",
    [
        {"kind": "temperature", "temperature": 0},
        {"kind": "platt", "slope": float("nan"), "intercept": 0},
        {"kind": "isotonic", "scores": [0, 1], "probabilities": [0.5]},
        {"kind": "isotonic", "scores": [0, 1], "probabilities": [0.5, 1.5]},
        {"kind": "isotonic", "scores": [], "probabilities": []},
        {"kind": "beta", "low_slope": -1, "high_slope": 1, "intercept": 0},
    ],
)
def test_damaged_fields_do_not_load(fields):
    with pytest.raises(ValidationError):
        TypeAdapter(Calibrator).validate_python(fields)
