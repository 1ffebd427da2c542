import json
from pathlib import Path

import numpy as np
import pytest
from browser import chromium, snapshot, tab
from gateway import REVIEW_KEY, in_thread
from observer.test_text import INVENTED, RETURNS
from observer.test_turns import REFUND, REQUEST, call
from observer.test_use import read, write
from stub_server import StubServer

import ptrue
from ptrue.labelling.audit import AuditOptions, audit


def scored(count=2000, seed=0, wrong=0.5):
    rng = np.random.default_rng(seed)
    values = rng.random(count)
    truth = rng.random(count) > wrong * (1 - values) ** 2
    pairs = enumerate(zip(values.tolist(), truth.tolist(), strict=True))
    return [{"id": n, "confidence": value, "truth": right} for n, (value, right) in pairs]


def rag(count=120, model="shop-1"):
    """A quarter of the answers are invented."""
    return [
        {"question": f"May I return order {n}?", "context": [RETURNS], "model": model}
        | {"answer": RETURNS if n % 4 else INVENTED, "supported": bool(n % 4)}
        | {"topic": "returns" if n % 8 else "gifts"}
        for n in range(count)
    ]


class Reviewer:
    def __init__(self, stops_at=None):
        self.asked, self.stops_at = [], stops_at

    def __call__(self, row):
        if len(self.asked) == self.stops_at:
            raise KeyboardInterrupt
        self.asked.append(row["id"])
        return row["truth"]


def test_a_column_of_scores_is_certified_and_gates_only_rows_that_bring_it(tmp_path):
    profile = ptrue.certify(scored(), label=(reviewer := Reviewer()))
    assert len(set(reviewer.asked)) == len(reviewer.asked) <= 150
    profile.save(tmp_path / "p.ptrue")
    guard, bar = ptrue.load(tmp_path / "p.ptrue"), profile.threshold
    rows = [{"id": 1, "confidence": x} for x in (bar, np.nextafter(bar, 0), "NaN")]
    assert [(x.decision, x.certified, x.calibrated) for x in guard.score_file(rows)] == [
        ("accept", True, False),
        ("abstain", True, False),
        ("abstain", False, False),
    ]
    assert guard.score("Why?", "Because.", confidence=1).decision == "accept"
    assert guard.score("Why?", "Because.").confidence is None
    with pytest.raises(ptrue.InputError, match="column 'confidence', and there is none"):
        guard.score_file([{"question": "Why?", "answer": "Because.", "score": 0.99}])
    with pytest.raises(ptrue.InputError, match="scores nothing itself"):
        in_thread(guard, tmp_path / "db")
    with pytest.raises(ptrue.InputError, match="scores nothing itself"):
        guard.claims("Why?", "It rains.", context="It rains.")


def test_it_says_how_many_right_answers_are_withheld():
    rows = scored(4000)
    profile = ptrue.certify(rows, risk=0.08, labels=300, label=Reviewer())
    withheld = np.mean([row["confidence"] < profile.threshold for row in rows if row["truth"]])
    assert ptrue.report(profile).to_dict()["withheld_right"] == pytest.approx(withheld, abs=0.06)


def test_a_column_of_labels_is_read_only_where_asked():
    rows, reviewer = scored(), Reviewer()
    wanted = ptrue.certify(rows, label=reviewer).threshold
    marked = [x | {"correct": x["truth"] if x["id"] in reviewer.asked else "junk"} for x in rows]
    assert ptrue.certify(marked, labels=150).threshold == wanted is not None


def test_labels_that_users_chose_to_give_never_certify():
    thumbs = [row | {"correct": row["id"] % 6 == 0 or None} for row in scored()]
    with pytest.raises(ptrue.InputError, match="thumbs or complaints, cannot certify"):
        ptrue.certify(thumbs)


def test_skipping_the_wrong_answers_buys_nothing():
    honest = ptrue.certify(scored(wrong=1), label=Reviewer())
    skipping = ptrue.certify(scored(wrong=1), label=lambda row: row["truth"] or None)
    assert skipping.threshold == honest.threshold
    assert "Skipped answers count as wrong" in str(ptrue.report(skipping))


def test_an_interruption_loses_no_label_and_none_is_asked_for_twice(tmp_path):
    log, reviewer = write(tmp_path / "log.jsonl", scored()), Reviewer(stops_at=20)
    assert ptrue.certify(log, label=reviewer).threshold is None
    reviewer.stops_at = None
    resumed = ptrue.certify(log, label=reviewer)
    assert resumed.threshold == ptrue.certify(scored(), label=Reviewer()).threshold
    before = len(reviewer.asked)
    assert audit(log, AuditOptions(labels=100, label=reviewer)).figures["labels"] == 100
    assert len(reviewer.asked) < before + 70
    assert ptrue.certify(log, labels=400, label=reviewer).threshold <= resumed.threshold
    assert len(set(reviewer.asked)) == len(reviewer.asked)


def test_a_risk_out_of_reach_gives_the_least_that_holds_in_another_file(run):
    write("log.jsonl", [row | {"correct": row["truth"]} for row in scored(9000)])
    status, out, err = run("certify", "log.jsonl", "-o", "p.ptrue", "--risk", 0.01, "--labels", 100)
    assert (status, "more labels would certify" in out) == (0, True)
    assert "Wrote p.fallback.ptrue" in err
    asked, best = (ptrue.report(name).to_dict() for name in ("p.ptrue", "p.fallback.ptrue"))
    assert (asked["threshold"], best["threshold"]) == (None, asked["fallback"]["threshold"])
    assert 0.01 < best["target_risk"] < 0.15


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (scored(50), {"label": lambda row: "yes"}, "returned 'yes'"),
        (scored(50), {}, "no column of labels"),
        (scored(50), {"risk": 10}, "risk is 10"),
        ([{"confidence": 7, "correct": 1}], {}, "not a probability"),
        ([{"question": "Why?", "answer": "No.", "correct": 1}], {}, "no sources or tool calls"),
        (rag(4) + rag(4, "shop-2"), {"model": "shop-3"}, "No row of data is by shop-3"),
    ],
)
def test_bad_input_names_its_cause(rows, options, message):
    with pytest.raises(ptrue.InputError, match=message):
        ptrue.certify(rows, **options)


def test_another_model_or_kind_of_turn_is_scored_but_not_certified():
    guard = ptrue.load(ptrue.certify(rag(), risk=0.2, progress=False))
    own, other = guard.score_file([rag()[1], rag(model="shop-2")[1]], progress=False)
    assert (own.certified, other.caveats) == (True, ["model_changed"])
    assert other.confidence == own.confidence
    calling = {"role": "assistant", "tool_calls": [call("AB1042")]}
    assert guard.score(REQUEST, calling, tools=[REFUND]).caveats == ["other_turn"]


def test_a_whole_conversation_gives_each_reply_and_a_requests_history_none():
    turns = [("system", RETURNS), ("user", "Can I?"), ("assistant", INVENTED), ("user", "Sure?")]
    history = [{"role": role, "content": text} for role, text in turns]
    whole = {"messages": [*history, {"role": "assistant", "content": RETURNS}]}
    logs = [whole], [{"messages": history, "answer": RETURNS}]
    found = (audit(rows, AuditOptions(progress=False)).figures for rows in logs)
    assert [(one["n"], one["flagged"]) for one in found] == [(2, 0.5), (1, 0)]


def converse(gateway, stub, number, model="shop-1"):
    stub.override = lambda body: RETURNS if number % 4 else INVENTED
    asked = [
        {"role": "system", "content": RETURNS},
        {"role": "user", "content": f"Order {number}?"},
    ]
    return gateway.chat("", messages=asked, model=model).json()["ptrue"]


def test_a_log_goes_through_audit_certify_and_serve_and_is_certified_again(run):
    write("log.jsonl", rag())
    status, out, _ = run("audit", "log.jsonl", "-o", "audit.html", "--labels", 60, "--json")
    assert (status, json.loads(out)["flagged"]) == (0, 0.25)
    assert run("certify", "log.jsonl", "-p", "grounded", "--risk", 0.15, "-o", "p.ptrue")[0] == 0
    with StubServer() as stub:
        guard = ptrue.load("p.ptrue", base_url=stub.base_url)
        with in_thread(guard, Path("db.sqlite"), audit_rate=1) as gateway:
            assert "Label some" in gateway.review("recertify?risk=0.1", {}).text
            assert converse(gateway, stub, 1, "shop-2")["caveats"] == ["model_changed"]
            for number in range(100):
                found = converse(gateway, stub, number)
                assert (found["certified"], found["held"]) == (True, not number % 4)
                gateway.review("label", {"id": found["id"], "correct": bool(number % 4)})
            on_page = gateway.review("recertify?risk=0.1", {}).json()
            Path("audits.csv").write_bytes(gateway.review("audits.csv").content)
        for source in ("db.sqlite", "audits.csv"):
            status, out, _ = run("certify", source, "-p", "p.ptrue", "-o", "new.ptrue", "--json")
            assert (status, json.loads(out)["summary"]) == (0, on_page["summary"])
        with in_thread(ptrue.load("new.ptrue", base_url=stub.base_url), Path("db.sqlite")) as again:
            assert converse(again, stub, 1)["certified"]
            assert again.review("overview").json()["risk"] == 0.1


@pytest.mark.slow
def test_the_review_page_certifies_again_in_one_step(tmp_path):
    with StubServer() as stub, chromium() as browser, tab(browser) as page:
        guard = ptrue.load("grounded", base_url=stub.base_url)
        with in_thread(guard, tmp_path / "db", audit_rate=1) as gateway:
            for number in range(90):
                id = converse(gateway, stub, number)["id"]
                gateway.review("label", {"id": id, "correct": bool(number % 4)})
            page.goto(f"{gateway.url}/review#key={REVIEW_KEY}")
            page.click("[data-tab=export]")
            with page.expect_download() as download:
                page.click("#recertify button")
            download.value.save_as(tmp_path / "new.ptrue")
            snapshot(page, "recertify")
    assert ptrue.load(tmp_path / "new.ptrue").score_file(rag(2))[1].decision == "accept"


def test_asking_a_file_keeps_its_columns_and_exits_1_on_a_regression(run):
    write("q.jsonl", [{k: row[k] for k in ("question", "context", "answer")} for row in rag(40)])
    with StubServer(logprobs=False) as stub:
        for name, reply in (("old", RETURNS), ("new", INVENTED)):
            stub.override = lambda body, reply=reply: reply
            options = "-m", "bot", "--base-url", stub.base_url, "--system", f"Be {name}."
            assert run("ask", "--file", "q.jsonl", "-o", f"{name}.jsonl", *options)[0] == 0
        assert sum(RETURNS in str(one) for one in stub.requests) == 80
    first = read("old.jsonl")[0]
    assert (first["answer"], first["answer_1"], first["model"]) == (RETURNS, INVENTED, "bot")
    write("noise.jsonl", read("new.jsonl")[:1] + read("old.jsonl")[1:])
    for name, status in (("new", 1), ("noise", 0), ("old", 0)):
        assert (
            run("audit", f"{name}.jsonl", "--against", "old.jsonl", "--fail-under", 0)[0] == status
        )
    assert run("audit", "noise.jsonl", "--fail-under", "99%")[0] == 1
