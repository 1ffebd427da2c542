import numpy as np
import pytest
from scipy.special import expit

from ptrue.stats.metrics import auroc
from ptrue.stats.prospects import chance_of_reaching, evidence_of, information, telling_order


def rows(count, seed=0):
    rng = np.random.default_rng(seed)
    known = rng.normal(1, 2, count)
    return (rng.random(count) < expit(known)).astype(float), known, rng


def test_the_first_rows_are_balanced_and_the_known_score_cannot_tell_them_apart():
    correct, known, _ = rows(20_000)
    order = telling_order(correct, known)
    first = order[:1000]
    assert sorted(order) == list(range(20_000))
    assert correct[first].mean() == 0.5
    assert auroc(known[first], correct[first]) == pytest.approx(0.5, abs=0.04)
    chosen, plain = (information(correct[i], known[i, None]) for i in (first, np.arange(1000)))
    assert chosen > 1.6 * plain


def test_a_signal_that_only_repeats_the_known_score_shows_no_evidence_on_chosen_rows():
    found = []
    for seed in range(100):
        correct, known, rng = rows(500, seed)
        first = telling_order(correct, known)[:40]
        echo = known[first] + rng.normal(size=40)
        found.append(evidence_of(echo, correct[first], known[first, None]))
    assert (np.mean(found), np.std(found)) == pytest.approx((0, 1), abs=0.25)


@pytest.mark.parametrize(("evidence", "seen"), [(0.5, 0.05), (2.0, 0.5), (2.5, 0.9)])
def test_the_chance_is_that_of_simulated_trials(evidence, seen):
    rng = np.random.default_rng(0)
    effect = rng.normal(evidence, 1, 100_000) / np.sqrt(seen)
    final = evidence * np.sqrt(seen) + rng.normal(effect * (1 - seen), np.sqrt(1 - seen))
    assert chance_of_reaching(3, evidence, seen) == pytest.approx(np.mean(final > 3), abs=0.01)
