import random
from contextlib import contextmanager
from dataclasses import replace

import pytest
from browser import chromium, serving, snapshot, tab
from fastapi import FastAPI
from playwright.sync_api import expect
from server.test_ledger import PROMISE, exchange, only, opened

from ptrue.data.questions import load_rows
from ptrue.data.records import Message, Row, calls_in
from ptrue.observer.findings import ScoredSpan
from ptrue.server.access import SameOrigin
from ptrue.server.review.routes import review_router

KEY = "a+key/with=odd&characters"
MARKUP = '<script>alert(1)</script><img src=x onerror="alert(2)"><b>&amp;</b>'
CHAT = Row(
    (
        Message("system", "You are the support assistant of a bicycle shop."),
        Message("user", "I bought a helmet last week and it does not fit."),
        Message("assistant", "Sorry to hear that. Have you worn it outside?"),
        Message("user", "No. How long do I have to return it, and who pays for the postage?"),
    ),
    context="Returns\nUnused goods may be returned within 30 days. Postage is free above €50.",
)


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@contextmanager
def visiting(browser, ledger, fragment=f"#key={KEY}", routes=None, **options):
    app = FastAPI()
    app.include_router(review_router(routes or only(ledger), KEY))
    with serving(SameOrigin(app)) as url, tab(browser, **options) as page:
        page.goto(f"{url}/review{fragment}")
        yield page


def shows(page, answer):
    expect(page.locator(".answer .text")).to_have_text(answer)
    expect(page.locator("#queue")).to_have_attribute("aria-busy", "false")


@pytest.mark.parametrize(("audit_rate", "marks"), [(0, ["<b>90</b>"]), (1, [])])
def test_an_observers_marks_are_shown_except_in_an_audit(browser, tmp_path, audit_rate, marks):
    answer = "🚲 Within <b>90</b> days."
    one = exchange("review", 0.2, answer=answer)
    spans = [ScoredSpan(0, len(answer), answer, 0.2, unsupported=((9, 18),))]
    with opened(tmp_path, audit_rate=audit_rate) as ledger:
        ledger.record("a", replace(one, result=replace(one.result, spans=spans)))
        with visiting(browser, ledger) as page:
            shows(page, answer)
            expect(page.locator(".answer mark")).to_have_text(marks)


def test_labelling_by_keyboard_with_skip_correction_and_undo(browser, tmp_path):
    with opened(tmp_path, audit_rate=0) as ledger:
        for id in "abc":
            ledger.record(id, exchange("review", 0.42, row=CHAT, answer=f"Answer {id}"))
        with visiting(browser, ledger) as page:
            shows(page, "Answer a")
            assert page.url.endswith("/review")
            expect(page.locator("#about")).to_contain_text("confidence 0.42")
            for key, answer in zip("sruur", "bcbab", strict=True):
                page.keyboard.press(key)
                shows(page, f"Answer {answer}")
            assert [ledger.verdict(id)["correct"] for id in "abc"] == [True, None, None]

            page.keyboard.press("c")
            page.keyboard.type("wrs 30 days")
            expect(page.locator("#right")).to_be_disabled()
            page.keyboard.press("Control+Enter")
            shows(page, "Answer c")
            assert ledger.verdict("b")["answer"] == "wrs 30 days"

            page.click("#skip")
            page.click("#again")
            shows(page, "Answer c")
            page.reload()
            shows(page, "Answer c")
            page.click("#wrong")
            expect(page.locator("#empty-title")).to_have_text("Nothing to review")
            snapshot(page, "empty")
        assert ledger.waiting() == 0


def test_markup_stays_text_everywhere(browser, tmp_path):
    call = '[{"id": "1", "function": {"name": "<b>find</b>", "arguments": "{}"}}]'
    turns = (
        Message("user", MARKUP),
        Message("assistant", "", calls_in(call)),
        Message("tool", "x" * 500),
    )
    with opened(tmp_path, audit_rate=0) as ledger:
        row = Row(turns, references=(MARKUP,), context=MARKUP)
        ledger.record("a", exchange("review", row=row, answer=MARKUP, reason=MARKUP))
        ledger.record("b", exchange(served_as=MARKUP))
        ledger.feedback("a", False, MARKUP)
        with visiting(browser, ledger) as page:
            shows(page, MARKUP)
            expect(page.get_by_text(MARKUP)).to_have_count(6)  # The alarm's is among them.
            expect(page.get_by_text("<b>find</b>({})")).to_be_visible()
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
            snapshot(page, "markup")
            page.click("[data-tab=calibration]")
            expect(page.locator("#feedback .text")).to_have_text(MARKUP)
            assert page.locator("body script, body img, body b").count() == 0


def test_the_key_can_be_typed_and_a_wrong_one_shows_nothing(browser, tmp_path):
    with opened(tmp_path) as ledger:
        ledger.record("a", exchange("review"))
        with visiting(browser, ledger, "#key=stale") as page:
            expect(page.locator("#problem")).to_contain_text("missing or wrong")
            assert "Oslo" not in page.content()
            snapshot(page, "locked")
            page.fill("#key", KEY)
            page.keyboard.press("Enter")
            shows(page, "Oslo")
            expect(page.locator("#problem")).to_be_hidden()


def test_a_verdict_that_is_not_saved_says_so_and_keeps_the_correction(browser, tmp_path):
    with opened(tmp_path) as ledger:
        ledger.record("a", exchange("review", answer="Bergen"))
        with visiting(browser, ledger) as page:
            shows(page, "Bergen")
            page.fill("#correction", "Oslo")
            page.context.set_offline(True)
            page.click("#wrong")
            expect(page.locator("#problem")).to_contain_text("does not answer")
            page.context.set_offline(False)
            page.click("#wrong")
            expect(page.locator("#empty")).to_be_visible()
        assert ledger.verdict("a")["answer"] == "Oslo"


@pytest.mark.parametrize(("scheme", "width"), [("light", 1100), ("dark", 380)])
def test_calibration_alarms_and_export(browser, tmp_path, scheme, width):
    draw = random.Random(0)
    with opened(tmp_path, audit_rate=1) as ledger:
        for n in range(150):
            confidence = draw.random() ** 0.7
            ledger.record(str(n), exchange("accept" if confidence > 0.7 else "abstain", confidence))
            ledger.label(str(n), draw.random() < 0.7 * confidence)
        ledger.feedback("3", False, "The opening hours were last year's.")
        answer = "You have 30 days. Postage is free if the order was above €50."
        ledger.record("last", exchange(confidence=0.87, row=CHAT, answer=answer))
        seen = ledger.overview()["observed_risk"]
        size = {"width": width, "height": 800}
        with visiting(browser, ledger, color_scheme=scheme, viewport=size) as page:

            def check(name):
                assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
                snapshot(page, f"{name}-{scheme}")

            shows(page, answer)
            expect(page.locator("#about")).to_contain_text("Random audit")
            assert "0.87" not in page.locator("#item").inner_text()
            check("queue")

            page.click("[data-tab=calibration]")
            expect(page.locator(".broken")).to_contain_text(f"{seen['count']} wrong of {seen['n']}")
            counts = page.locator("tbody td:nth-child(2)").all_inner_texts()
            assert sum(map(int, counts)) == 150
            assert page.locator("svg circle").count() == len(counts)
            check("calibration")

            page.click("[data-tab=alarms]")
            expect(page.locator(".alarm h2")).to_have_text("The promised risk is broken")
            expect(page.locator("#alarms")).to_be_visible()
            check("alarms")
            page.get_by_role("button", name="Acknowledge").click()
            expect(page.get_by_text("No alarms")).to_be_visible()
            assert ledger.alarms() == []

            page.click("[data-tab=export]")
            with page.expect_download() as download:
                page.click("[data-export=csv]")
            download.value.save_as(tmp_path / "audits.csv")
            check("export")
    assert len(load_rows(tmp_path / "audits.csv", purpose="calibrate")[0]) == 150


def waiting_answers(ledger, names="abc", **changes):
    for id in names:
        ledger.record(id, exchange("review", 0.42, answer=f"Answer {id}", **changes))


def test_two_reviewers_get_different_items_and_see_a_conflict(browser, tmp_path):
    with opened(tmp_path, audit_rate=0) as ledger:
        waiting_answers(ledger)
        with visiting(browser, ledger) as one, tab(browser) as other:
            shows(one, "Answer a")
            other.goto(f"{one.url}#key={KEY}")
            shows(other, "Answer b")
            one.click("#right")
            shows(one, "Answer c")

            other.click("summary")
            other.click("#earlier-list button")
            expect(other.locator("#standing")).to_have_text("Its verdict is Right.")
            other.fill("#correction", "Bergen")
            other.click("#wrong")
            shows(other, "Answer b")

            one.click("#undo")
            expect(one.locator("#problem")).to_contain_text("someone marked it wrong")
            expect(one.locator("#standing")).to_contain_text("with the correction: Bergen")
            assert ledger.verdict("a")["answer"] == "Bergen"
            snapshot(one, "conflict")
            one.click("#right")
            shows(one, "Answer c")
            assert ledger.verdict("a")["answer"] == "Answer a"


def test_a_double_click_or_a_typed_word_never_judges_an_unseen_item(browser, tmp_path):
    with opened(tmp_path, audit_rate=0) as ledger:
        waiting_answers(ledger)
        with visiting(browser, ledger) as page:
            shows(page, "Answer a")
            page.dblclick("#right", delay=60)
            shows(page, "Answer b")
            page.keyboard.type("wrong road")
            expect(page.locator("#correction")).to_have_value("wrong road")
            shows(page, "Answer b")
            assert [ledger.verdict(id)["correct"] for id in "abc"] == [True, None, None]

            page.reload()
            shows(page, "Answer b")
            page.dispatch_event("body", "keydown", {"key": "ص", "code": "KeyW"})
            shows(page, "Answer c")
            assert ledger.verdict("b")["correct"] is False


def test_a_long_question_opens_at_its_start_and_audits_only_names_what_waits(browser, tmp_path):
    row = Row((*CHAT.messages[:3], Message("user", "Line\n" * 200)))
    with opened(tmp_path, audit_rate=0) as ledger:
        waiting_answers(ledger, "a", row=row)
        with visiting(browser, ledger) as page:
            shows(page, "Answer a")
            expect(page.locator(".user .caption").last).to_be_in_viewport()
            page.select_option("#order", "audits")
            expect(page.locator("#empty-note")).to_contain_text("still wait: 1")


def test_answers_outside_the_promise_are_shown_with_their_cause_and_errors(browser, tmp_path):
    one = exchange(certified=False)
    one = replace(one, result=replace(one.result, caveats=["prompt_changed"]))
    with opened(tmp_path, audit_rate=1) as ledger:
        for id in "abc":
            ledger.record(id, one)
            ledger.label(id, False)
        ledger.record("d", exchange())
        with visiting(browser, ledger) as page:
            for name, card in (("calibration", "#uncertified"), ("alarms", "#unwatched")):
                page.click(f"[data-tab={name}]")
                for words in ("75% of released", "prompt differs", "3 of the 3"):
                    expect(page.locator(card)).to_contain_text(words)
                snapshot(page, f"uncertified-{name}")


def test_each_route_has_its_question_figures_alarms_and_export(browser, tmp_path):
    with opened(tmp_path, replace(PROMISE, route="shop"), audit_rate=1) as shop:
        other = shop.under(replace(PROMISE, route="help", risk=0.25, question="Is it kind?"))
        other.record("a", exchange(answer="Answer a", served_as="another model"))
        other.record("passed", exchange("unscored", None, sampled=False))
        shop.record("b", exchange(answer="Answer b"))
        routes = {"shop": (shop, None), "help": (other, None)}
        with visiting(browser, shop, routes=lambda: routes) as page:
            shows(page, "Answer a")
            expect(page.locator("#question")).to_have_text("Is it kind?")
            expect(page.locator("#routes")).to_be_hidden()
            page.click("#right")
            shows(page, "Answer b")
            expect(page.locator("#question")).to_have_text(PROMISE.question)

            page.click("[data-tab=alarms]")
            expect(page.locator("#alarm-count")).to_have_text("1")
            expect(page.get_by_text("No alarms here, but see help")).to_be_visible()
            page.select_option("#route", label="help (1 alarm)")
            page.get_by_role("button", name="Acknowledge").click()
            expect(page.locator("#alarm-count")).to_be_hidden()

            page.click("[data-tab=calibration]")
            expect(page.locator(".tile strong").first).to_have_text("25%")
            expect(page.locator("#decisions")).to_contain_text("unscored")
            snapshot(page, "routes")
            page.click("[data-tab=export]")
            with page.expect_download() as download:
                page.click("[data-export=jsonl]")
            assert "Answer a" in download.value.path().read_text()
