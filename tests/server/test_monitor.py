import random
from dataclasses import replace
from uuid import uuid4

import pytest
from postgres import place as place
from server.test_ledger import PROMISE, exchange, opened

from ptrue.data.records import ToolCall
from ptrue.models.protocol import Failed
from ptrue.stats.alarms import RISK_LIMIT, rate_step

ENOUGH = 13
"""Wrong answers in a row that raise the alarm at risk 0.1: 2 + 4 + ... + 2^13 > 10,000."""
NO_PROFILE = replace(PROMISE, risk=None, threshold=None, confidences=(), served_as=None)


def serve(ledger, times, *arguments, **changes):
    ids = [uuid4().hex for _ in range(times)]
    for id in ids:
        ledger.record(id, exchange(*arguments, **changes))
    return ids


def mark_wrong(ledger, ids):
    assert all(ledger.label(id, False) for id in ids)
    return ids


def raised(ledger):
    return [alarm.test for alarm in ledger.alarms()]


def test_the_risk_alarm_is_logged_once_and_outlives_a_restart(place, caplog):
    with opened(place, audit_rate=1) as ledger:
        mark_wrong(ledger, serve(ledger, ENOUGH - 1) * 2)
        assert raised(ledger) == []
    with opened(place, audit_rate=1) as ledger:
        mark_wrong(ledger, serve(ledger, 3))
    with opened(place) as ledger:
        (alarm,) = ledger.alarms()
    assert alarm.kind == "risk"
    assert "promised 10%. So far, 15 of the last 15" in alarm.message
    logged = f"Alarm: {alarm.message.replace('15', '13')}"
    assert [(r.name, r.message) for r in caplog.records] == [("ptrue", logged)]


def test_only_audits_of_certified_accepted_answers_count(place):
    with opened(place, audit_rate=0) as ledger:
        mark_wrong(ledger, serve(ledger, ENOUGH, "review", 0.2))
        for id in serve(ledger, ENOUGH):
            ledger.feedback(id, False)
        assert (ledger.overview()["labelled"], ledger.labelled_audits()) == (0, [])
    with opened(place, audit_rate=1) as ledger:
        mark_wrong(ledger, serve(ledger, ENOUGH, "abstain", 0.4))
        mark_wrong(ledger, serve(ledger, ENOUGH, certified=False))
        assert raised(ledger) == []
        assert ledger.overview()["observed_risk"] is None


def test_after_any_changes_the_alarm_is_that_of_the_labels_that_stand(place):
    draw, standing, outcomes = random.Random(0), {}, []
    with opened(place, audit_rate=1) as ledger:
        ids = serve(ledger, 30)
        for _ in range(300):
            id, correct = draw.choice(ids), draw.choice([False, False, False, True, True, None])
            ledger.label(id, correct)
            standing[id] = correct
            if correct is None:
                del standing[id]
            statistic = peak = 0.0
            for label in standing.values():
                peak = max(peak, statistic := rate_step(statistic, not label, 0.1))
            outcomes.append(peak >= RISK_LIMIT)
            assert ("risk" in raised(ledger)) == outcomes[-1]
    assert 30 < sum(outcomes) < 270


def test_acknowledging_restarts_the_risk_test_on_later_verdicts(place):
    with opened(place, audit_rate=1) as ledger:
        backlog = serve(ledger, ENOUGH, confidence=0.75)
        mark_wrong(ledger, serve(ledger, ENOUGH))
        ledger.acknowledge("risk")
        mark_wrong(ledger, backlog[1:])
        ledger.acknowledge("risk")  # With no alarm, as from a second tab, it does nothing.
        assert "risk" not in raised(ledger)
        mark_wrong(ledger, backlog[:1])
        assert "risk" in raised(ledger)


def test_a_new_promise_starts_afresh(place):
    with opened(place, audit_rate=1) as ledger:
        mark_wrong(ledger, serve(ledger, ENOUGH, served_as="other"))
        backlog = serve(ledger, ENOUGH)
    with opened(place, replace(PROMISE, key="second")) as ledger:
        mark_wrong(ledger, backlog)
        assert raised(ledger) == []
        assert ledger.overview()["labelled"] == ledger.overview()["decisions"]["accept"] == 0
        assert len(ledger.labelled_audits()) == 2 * ENOUGH
    with opened(place, replace(PROMISE, key="third", model="other")) as ledger:
        assert ledger.labelled_audits() == []


def test_a_promised_risk_above_a_half_can_be_broken(place):
    with opened(place, replace(PROMISE, risk=0.6), audit_rate=1) as ledger:
        mark_wrong(ledger, serve(ledger, 30))
        assert "risk" in raised(ledger)


@pytest.mark.parametrize("promise", [PROMISE, NO_PROFILE])
def test_drift_from_the_profile_or_from_the_first_answers(place, promise):
    draw = random.Random(0)

    def stream(ledger, times, top):
        for _ in range(times):
            serve(ledger, 1, confidence=top * draw.random(), calibrated=promise is PROMISE)

    with opened(place, promise) as ledger:
        stream(ledger, 300, 1)
        assert raised(ledger) == []
    with opened(place, promise) as ledger:
        stream(ledger, 150, 0.4)
        (alarm,) = ledger.alarms()
        assert (alarm.kind, "are lower" in alarm.message) == ("drift", True)
        ledger.acknowledge("drift")
        assert raised(ledger) == []
        stream(ledger, 150, 0.4)
        assert raised(ledger) == (["drift"] if promise is PROMISE else [])


def test_drift_ignores_what_is_not_comparable_with_the_baseline(place):
    with opened(place) as ledger:
        serve(ledger, 60, confidence=0.01, calibrated=False)
        serve(ledger, 60, confidence=0.01, tool_calls=[ToolCall("f", "{}")])
        serve(ledger, 60, confidence=None, failure=Failed("the upstream is down"))
        assert raised(ledger) == []


def test_answers_without_a_confidence_raise_drift(place):
    with opened(place) as ledger:
        serve(ledger, 20, "abstain", None)
        (alarm,) = ledger.alarms()
        assert (alarm.kind, "no confidence" in alarm.message) == ("drift", True)
        ledger.acknowledge(alarm.test)
        serve(ledger, 1, "abstain", None)
        assert raised(ledger) == []


@pytest.mark.parametrize("promise", [PROMISE, NO_PROFILE])
def test_another_upstream_model_is_reported_until_it_is_acknowledged(place, promise):
    with opened(place, promise) as ledger:
        for name in ("shop-bot-may", None):
            serve(ledger, 1, served_as=name)
        assert raised(ledger) == []
    with opened(place, promise) as ledger:
        serve(ledger, 1, served_as="shop-bot-june")
        (alarm,) = ledger.alarms()
        assert "'shop-bot-june'" in alarm.message and "'shop-bot-may'" in alarm.message
        ledger.acknowledge("model")
        for name in ("shop-bot-june", "shop-bot-may"):
            serve(ledger, 1, served_as=name)
        assert raised(ledger) == []
        serve(ledger, 1, served_as="shop-bot-july")
        assert raised(ledger) == ["model"]


def test_a_label_feeds_the_promise_that_was_made_whoever_takes_it(place, caplog):
    with opened(place, replace(PROMISE, route="shop"), audit_rate=1) as shop:
        ids = serve(shop, ENOUGH)
        with opened(place, replace(PROMISE, key="second", risk=0.9)) as other:
            other.under(replace(PROMISE, route="shop", risk=None))  # The same, set by hand.
            mark_wrong(other, ids)
            assert (raised(shop), raised(other)) == (["risk"], [])
    assert "Alarm on the route shop: More accepted answers were wrong" in caplog.text
