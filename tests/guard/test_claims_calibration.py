import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from claims_judge import belief, judging, labelled, score
from scripted import noise
from stub_server import StubServer, text_of

import ptrue
from ptrue import calibrate_claims
from ptrue.calibration.claims import Example, fit_scale, marked
from ptrue.data.claim_labels import label_claims
from ptrue.data.writing import write_table
from ptrue.models.protocol import Failed, Generate, Inspect, Missing, ModelOutput
from ptrue.stats.arrays import Draws
from ptrue.stats.conformal import filtered

STORED = Path(__file__).parents[1] / "stored/claims-v1/claims.json"
ANSWER = "It is 99 sure. It is 95 sure. It is 60 sure."


@pytest.fixture
def model(script):
    return judging(script())


@pytest.fixture
def guard(model):
    return ptrue.load(model="scripted")


def fit(guard, rows, **options):
    return calibrate_claims(guard, rows, progress=False, **options)


def test_a_calibration_holds_on_new_answers(guard, model, tmp_path):
    rows, path = labelled(300), tmp_path / "claims.json"
    fitted = fit(guard, rows, risk=0.2)
    fitted.save(path)
    assert "Fact" not in path.read_text()
    model.served.clear()
    assert fit(guard, rows, risk=0.2) == fitted
    assert model.served == []

    fresh = labelled(200, start=1000)
    results = [score(guard, row["answer"], calibration=fitted) for row in fresh]
    assert results[0] == score(guard, fresh[0]["answer"], calibration=path)
    assert all((one.calibrated, one.certified, one.risk) == (True, True, 0.2) for one in results)
    assert np.mean(["wrong" in one.dropped() for one in results]) < 0.27
    claims = [claim for one in results for claim in one.claims]
    kept = np.mean([claim.label == "known" for claim in claims])
    assert kept == pytest.approx(fitted.to_dict()["share_kept"], abs=0.07)
    assert kept > 0.6
    right = ["right" in claim.text for claim in claims]
    assert ptrue.metrics.ece([claim.confidence for claim in claims], right) < 0.06
    sound = np.mean(["wrong" not in one.answer for one in results])
    assert np.mean([one.confidence for one in results]) == pytest.approx(sound, abs=0.1)
    assert all(one.confidence <= min(c.confidence for c in one.claims) for one in results)


@pytest.mark.parametrize("levels", [None, 3], ids=["measured", "tied"])
def test_the_guarantee_survives_fitting_ties_and_unscored_claims(levels):
    rng = np.random.default_rng(0)

    def draw():
        right = rng.random(rng.integers(2, 7)) < rng.beta(5, 2)
        scores = 1 / (1 + np.exp(-rng.normal(2 * right + rng.normal(0, 0.5))))
        scores = np.round(scores * levels) / levels if levels else scores
        return Example([s if rng.random() > 0.05 else Missing("") for s in scores], right.tolist())

    effects = []
    for _ in range(40):
        fitting, certifying, fresh = ([draw() for _ in range(n)] for n in (20, 39, 40))
        scale = fit_scale(fitting, certifying, Draws.of(range(39)), 0.2, rng)
        effects.append(filtered([marked(one, scale.claim) for one in fresh], scale.threshold))
    assert np.mean([effect.valid for effect in effects]) > 0.77  # Two standard errors under 0.8.
    assert levels or np.mean([effect.kept for effect in effects]) > 0.5


def test_a_judge_that_cannot_tell_keeps_nothing_and_the_summary_says_so(guard, model):
    model.override = lambda request: ModelOutput(logprobs=(-0.1, -2.0))
    fitted = fit(guard, labelled(40))
    assert "keeps 0% of the claims, and leaves 100% of the answers with none" in str(fitted)
    assert score(guard, ANSWER, calibration=fitted).dropped() == ""


def test_every_answer_may_hold_a_false_claim(guard):
    rows = [row for row in labelled(80) if not all(row["claim_labels"])][:20]
    whole = score(guard, "It is 99 sure.", calibration=fit(guard, rows)).confidence
    assert whole == pytest.approx(1 / 12)


def test_labels_reach_the_claims_that_their_quotations_touch():
    answer = "It is big and red. It is\nold. It is far. It is far. It is new. It is dry. So it is."
    marks = [
        *(("It is big", True), ("red. It is  old", False), ("It is far.", False)),
        *(("It is far.", True), ("is dry", True), ("dry", None), ("So it is.", True)),
    ]
    assert label_claims(answer, marks) == (False, False, False, True, None, None, True)


@pytest.mark.parametrize("spell", [str, str.upper])
def test_lists_in_a_csv_under_other_names(guard, tmp_path, spell):
    rows = labelled(30)
    names = ["Prompt", "Response", "Quotes", "Claim labels"]
    cells = [
        [r["question"], r["answer"], repr(r["claims"]), spell(json.dumps(r["claim_labels"]))]
        for r in rows
    ]
    write_table(tmp_path / "a.csv", names, [dict(zip(names, c, strict=True)) for c in cells])
    assert fit(guard, tmp_path / "a.csv", columns={"claims": "Quotes"}) == fit(guard, rows)
    with pytest.raises(ptrue.InputError, match="--column claims=NAME"):
        fit(guard, tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"claims": ["Fact 0", "Elsewhere"]}, "row 1: the claim 'Elsewhere' is not in the answer"),
        ({"claim_labels": [True]}, "2 claims and 1 labels"),
        ({"claim_labels": [True, "maybe"]}, "'maybe' is not a label"),
        ({"claims": "Fact 0"}, "not a list"),
        ({"claims": [], "claim_labels": None}, "no labelled claim"),
        ({"context": "A text."}, "row 2: this row has no context"),
        ({"answer": "It is. " * 201}, "row 1: The answer makes more than 200 claims"),
    ],
)
def test_a_bad_row_is_refused_before_any_call(guard, model, change, message):
    first, *rest = labelled(20)
    with pytest.raises(ptrue.InputError, match=message):
        fit(guard, [first | change, *rest])
    assert model.served == []


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (labelled(17) * 2, "17 different questions, and a risk of 0.1 needs at least 18"),
        (labelled(20, accuracy=1), "has a false claim"),
    ],
)
def test_too_little_to_learn_from_is_refused_before_any_call(guard, model, rows, message):
    with pytest.raises(ptrue.InputError, match=message):
        fit(guard, rows)
    assert model.served == []


def test_a_version_1_file_gives_the_same_results(guard):
    """The file came from the scripted judge. Never write it again: add a new folder."""
    scored = score(guard, ANSWER, calibration=STORED)
    assert [c.confidence for c in scored.claims] == pytest.approx(
        [0.920151, 0.648672, 0.099443], abs=1e-6
    )
    assert (scored.confidence, scored.threshold) == pytest.approx((0.099443, 0.745586), abs=1e-6)
    assert [claim.label for claim in scored.claims] == ["known", "unsure", "likely wrong"]
    assert scored.certified


def test_a_calibration_saved_with_a_byte_order_mark_is_the_same(guard, tmp_path):
    (path := tmp_path / "claims.json").write_text(STORED.read_text(), encoding="utf-8-sig")
    assert score(guard, ANSWER, calibration=path) == score(guard, ANSWER, calibration=STORED)


def test_another_judge_is_refused(script, model):
    other = script("other")
    with pytest.raises(ptrue.InputError, match="for the judge scripted, not other"):
        score(ptrue.load(model="scripted", judge="other"), ANSWER, calibration=STORED)
    assert score(ptrue.load(model="other", judge="scripted"), ANSWER, calibration=STORED).certified
    model.identity = replace(model.identity, fingerprint="retrained")
    with pytest.raises(ptrue.InputError, match="a changed copy"):
        score(ptrue.load(model="scripted"), ANSWER, calibration=STORED)
    assert other.served == []


def test_departures_void_the_guarantee_or_the_calibration_too(model):
    def standing(answer=ANSWER, context=None, **options):
        guard = ptrue.load(model="scripted", **options)
        scored = score(guard, answer, context=context, calibration=STORED)
        assert (scored.certified, scored.risk) == (False, None)
        assert scored.calibrated or scored.threshold == 0.7
        return scored.calibrated, scored.reason

    assert standing(threshold=0.2) == (True, "the threshold was set by hand")
    assert standing(precision="bfloat16")[0]
    assert standing(None)[0]
    assert not standing(context="A text.")[0]
    model.operations = frozenset([Generate])
    assert standing() == (False, "the judge was calibrated on its log-probabilities")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 3', "newer ptrue"),
        ('"version": 1', '"version": "x"', "damaged"),
        ("ptrue-claims", "other", "its format is not"),
        ('"threshold": ', '"threshold": -', "scale.threshold"),
        ('"risk": 0.1', '"risk": NaN', "damaged"),
        ("}", "", "damaged"),
    ],
)
def test_a_bad_file_is_refused(guard, tmp_path, old, new, message):
    (path := tmp_path / "claims.json").write_text(STORED.read_text().replace(old, new))
    with pytest.raises(ptrue.InputError, match=message):
        score(guard, ANSWER, calibration=path)
    with pytest.raises(ptrue.InputError, match="There is no calibration at"):
        score(guard, ANSWER, calibration=tmp_path)


def test_an_outage_stops_the_fit_but_a_refused_claim_does_not(guard, model):
    verdict, failure = model.override, Failed("it is down", 503)
    model.override = lambda r: failure if "Claim: Fact 0 of item 19" in r.prompt else verdict(r)
    with pytest.raises(ptrue.PtrueError, match="Run this again to resume"):
        fit(guard, labelled(20))
    failure = Failed("it is too long", 400)
    assert fit(guard, labelled(20)).to_dict()["unscored_claims"] == 1


def test_a_served_judge_is_watched_for_change():
    def stated(body):
        p = belief(text_of(body))
        return None if p is None else f"{p >= 0.5} | {max(p, 1 - p):.2f}"

    with StubServer(logprobs=False) as stub:
        guard = ptrue.load(model="bot", base_url=stub.base_url, api_key="sk-test")
        stub.override = stated
        fitted = fit(guard, labelled(20))
        assert score(guard, ANSWER, calibration=fitted).certified
        stub.served_as = "stub-2"
        scored = score(guard, ANSWER, calibration=fitted)
    assert not scored.calibrated
    assert "stub-2, not stub-1" in scored.reason


def test_a_trained_head_replaces_verdicts_that_rank_worse(guard, model, tmp_path):
    def reply(request):
        text = request.prompt
        if not isinstance(request, Inspect):
            return ModelOutput(logprobs=tuple(np.log(noise(text).dirichlet([3, 3]))))
        right = "right" in text.rpartition("Fact")[2]
        return ModelOutput(prompt_states=noise(text).normal(right, size=(4, 3)).astype(np.float16))

    model.override = reply
    rows = labelled(200)
    fitted = fit(guard, rows + rows[:5] * 4, risk=0.2)
    assert fitted.to_dict()["trained_head"] and fitted.to_dict()["auroc"] > 0.95
    fitted.save(path := tmp_path / "claims.json")
    model.served.clear()
    results = [score(guard, row["answer"], calibration=path) for row in labelled(200, start=1000)]
    assert all(isinstance(request, Inspect) for request in model.served)
    assert all(one.certified for one in results)
    assert np.mean(["wrong" in one.dropped() for one in results]) < 0.27
    assert np.mean([claim.label == "known" for one in results for claim in one.claims]) > 0.65
    assert not score(guard, ANSWER, context="A text.", calibration=path).calibrated


def test_verdicts_that_rank_better_than_a_head_stay(guard):
    assert not fit(guard, labelled(200), risk=0.2).to_dict()["trained_head"]
