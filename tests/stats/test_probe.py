import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from ptrue.errors import InputError
from ptrue.metrics import auroc, ece
from ptrue.stats.linear import make_folds
from ptrue.stats.probe import fit_probe


def fit(states, correct, rng):
    return fit_probe(states, correct, make_folds(correct, rng, 10))


def hidden_states(rng, n, width):
    """Two layers of correlated features, with offsets, a massive feature and a dead one."""
    causes = rng.normal(size=(n, 20))
    correct = rng.random(n) < expit(2 * causes[:, 0] - 1)
    states = causes @ rng.normal(size=(20, 2 * width)) + 5 * rng.normal(size=(n, 2 * width))
    states = states.reshape(n, 2, width) + rng.normal(0, 20, (2, width))
    states[:, :, 0] *= 300
    states[:, :, 1] = 7
    return states.astype(np.float16), correct


@pytest.mark.parametrize("width", [60, 576], ids=["more rows than features", "fewer"])
def test_out_of_fold_outputs_behave_like_outputs_on_new_rows(width):
    rng = np.random.default_rng(0)
    states, correct = hidden_states(rng, 2400, width)
    probe, held_out = fit(states[:400], correct[:400], rng)
    flat = states.reshape(2400, -1).astype(np.float64)
    fresh = probe(states[400:].reshape(2000, -1))

    assert auroc(held_out, correct[:400]) == pytest.approx(auroc(fresh, correct[400:]), abs=0.05)
    assert held_out.std() == pytest.approx(fresh.std(), rel=0.1)
    assert held_out.mean() == pytest.approx(fresh.mean(), abs=0.2)
    assert ece(expit(fresh), correct[400:]) < 0.06

    scaled = StandardScaler().fit_transform(flat)
    logistic = LogisticRegression(C=0.003).fit(scaled[:400], correct[:400])
    rival = auroc(logistic.decision_function(scaled[400:]), correct[400:])
    assert auroc(fresh, correct[400:]) > rival - 0.01


@pytest.mark.parametrize(("n", "width"), [(40, 1024), (120, 16)])
def test_noise_scores_at_chance(n, width):
    rng = np.random.default_rng(0)
    correct = np.arange(n) < 0.3 * n + 1
    scores = [
        auroc(fit(rng.normal(size=(n, 1, width)), correct, rng)[1], correct) for _ in range(100)
    ]
    assert np.mean(scores) == pytest.approx(0.5, abs=0.035)


def test_constant_states_give_the_base_rate():
    correct = np.arange(43) < 13
    probe, held_out = fit(np.ones((43, 2, 8)), correct, np.random.default_rng(0))
    assert expit(probe(np.ones((1, 16)))) == pytest.approx(13 / 43)
    assert expit(held_out) == pytest.approx(13 / 43)
    assert auroc(held_out, correct) == 0.5


def test_bad_states_are_refused():
    rng, correct = np.random.default_rng(0), [0, 1] * 5
    with pytest.raises(InputError, match="rows by layers by width"):
        fit(np.ones((10, 8)), correct, rng)
    with pytest.raises(InputError, match="inf in row 1"):
        fit(np.full((10, 1, 8), np.inf), correct, rng)
