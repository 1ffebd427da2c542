import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ptrue.errors import InputError
from ptrue.stats.linear import fit_combiner, make_folds, out_of_fold

rng = np.random.default_rng(0)
Z = rng.normal(size=(300, 3))
CORRECT = rng.random(300) < expit(Z @ [2, -1, 0] - 1)
X = Z * [1e-4, 1, 1e5] + [0, 50, -1e6]


@pytest.mark.parametrize(
    "features",
    [X, np.c_[X, X[:, 0], -3 * X[:, 1]], np.c_[X, CORRECT]],
    ids=["mixed scales", "collinear", "separable"],
)
def test_combiner_agrees_with_scikit_learn(features):
    reference = make_pipeline(StandardScaler(), LogisticRegression(C=0.25, tol=1e-10))
    expected = reference.fit(features, CORRECT).decision_function(features)
    assert fit_combiner(features, CORRECT, rng)(features) == pytest.approx(expected, abs=1e-4)


def test_constant_columns_leave_the_base_rate():
    combiner = fit_combiner(np.full((300, 2), [0.1, 0.0]), CORRECT)
    assert combiner.weights.tolist() == [0, 0]
    assert expit(combiner.bias) == pytest.approx(CORRECT.mean())


def test_folds_share_out_both_labels():
    folds = make_folds(CORRECT, np.random.default_rng(0))
    for rows in (folds, folds[CORRECT], folds[~CORRECT]):
        assert np.ptp(np.bincount(rows, minlength=5)) <= 1


def test_a_fold_never_sees_its_own_labels():
    folds = make_folds(CORRECT, np.random.default_rng(0))
    before = out_of_fold(fit_combiner, X, CORRECT, folds)
    after = out_of_fold(fit_combiner, X, CORRECT ^ (folds == 0), folds)
    assert np.array_equal(before == after, folds == 0)


def test_bad_input_is_refused():
    with pytest.raises(InputError, match="nan in row 2"):
        fit_combiner([[0, 1], [1, np.nan]], [0, 1])
    with pytest.raises(InputError, match="Every answer is wrong"):
        fit_combiner([[0], [1]], [0, 0])
    with pytest.raises(InputError, match="2 features for a model fitted on 3"):
        fit_combiner(X, CORRECT)(X[:, :2])
    with pytest.raises(InputError, match="1 right and 3 wrong"):
        make_folds([0, 0, 0, 1], rng)
