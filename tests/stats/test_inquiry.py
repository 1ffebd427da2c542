from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from benchmarks.few_labels import hard_settings, intervals, moments, normal, simulate
from ptrue.stats.arrays import Draws
from ptrue.stats.bootstrap import wilson
from ptrue.stats.boundary import Boundary
from ptrue.stats.inquiry import Inquiry
from ptrue.stats.prevalence import Prevalence, paired_change

HARD, USUAL = hard_settings(), normal(0.86, 0.18, 0.1)


def test_every_path_of_labels_together_passes_falsely_at_most_delta():
    paths = np.array(list(product((0.0, 1.0), repeat=14)))
    passing = (paths.cumsum(axis=1) <= Boundary(0.5, 0.3).allowance(14)).any(axis=1)
    assert 0.02 < passing.mean() <= 0.3 * 0.14


@pytest.mark.parametrize("risk", [0.05, 0.2])
def test_a_user_who_looks_after_every_label_is_misled_at_most_delta(risk):
    wrong = np.random.default_rng(0).random((10_000, 1000)) < risk
    passing = (wrong.cumsum(axis=1) <= Boundary(risk, 0.1).allowance(1000)).any(axis=1)
    assert 0.085 < passing.mean() < 0.105


def test_the_line_does_not_depend_on_how_far_it_is_drawn():
    assert (Boundary(0.1, 0.1).allowance(3000)[:200] == Boundary(0.1, 0.1).allowance(200)).all()


@pytest.mark.parametrize("name", HARD)
def test_the_promise_holds_whenever_labelling_stops(name):
    assert simulate(HARD[name], 900, runs=25)["p"] > 0.01


def test_150_labels_certify_most_of_what_could_be():
    assert simulate(USUAL, 5000, runs=40)["coverage"] > 0.5


def test_labelling_stops_when_more_would_not_help_and_offers_the_risk_that_holds():
    *_, (progress, spent) = moments(replace(normal(0.5, 0.4, 0.1), labels=1000), 5000, 0)
    assert (progress.passed, progress.more, spent < 150) == (None, None, True)
    assert 0.4 < progress.fallback[0] < 0.7


def test_the_pool_holds_each_answer_by_its_weight_and_no_conversation_twice():
    clusters = np.arange(6000).repeat(np.resize([1, 4], 6000))
    long = np.bincount(clusters)[clusters] == 4
    pool = Inquiry(np.full(len(long), 0.5), Draws.of(clusters), 0.1, 0.1, 0).pool
    assert len(set(clusters[pool])) == len(pool)
    assert long[pool].mean() == pytest.approx(0.8, abs=0.02)


@pytest.mark.parametrize(("auroc", "widest"), [(0.87, 0.88), (0.5, 1.05), (0.13, 0.88)])
def test_the_error_rate_is_covered_and_sharpened_by_scores_that_tell(auroc, widest):
    traffic = normal(auroc, 0.35, 0.1)
    (covers, width), (_, plain) = intervals(traffic.confidence, traffic.wrong, 300, rows=2000)
    assert covers > 0.92
    assert width < widest * plain


def test_labels_correct_a_lenient_judge():
    rng, rows = np.random.default_rng(0), np.arange(3000)
    truth = (rng.random(3000) < 0.3).astype(float)
    judged = np.where(rows < 1000, truth * (rng.random(3000) < 0.8), np.nan)
    given = np.full(3000, 0.5), np.where(rows < 150, truth, np.nan), Draws.of(rows)
    helped, alone = (Prevalence.of(*given, x).among(rows >= 0) for x in (judged, None))
    assert helped.low < 0.3 < helped.high
    assert helped.high - helped.low < 0.75 * (alone.high - alone.low)


@pytest.mark.parametrize("verdict", [0.0, 1.0])
def test_labels_that_all_agree_get_wilsons_interval(verdict):
    rows = np.arange(100)
    for count in range(1, 60):
        given = rows / 100, np.where(rows < count, verdict, np.nan), Draws.of(rows)
        found = Prevalence.of(*given, None).among(rows >= 0)
        assert (found.low, found.high) == pytest.approx(wilson(verdict, count))


@pytest.mark.parametrize(
    ("worse", "better", "beyond"), [(0, 0, False), (6, 3, False), (9, 0, True)]
)
def test_a_paired_change_is_told_from_noise(worse, better, beyond):
    changes = np.repeat([-1.0, 1.0, 0.0], [worse, better, 100])
    assert (paired_change(changes).high < 0) == beyond
