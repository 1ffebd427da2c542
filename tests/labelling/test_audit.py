import json
from pathlib import Path

import pytest
from browser import chromium, snapshot, tab
from labelling.test_certify import Reviewer, rag, scored
from observer.test_text import INVENTED
from observer.test_use import write
from stub_server import StubServer, text_of

import ptrue
from ptrue.labelling.audit import AuditOptions, audit


def unlabelled(rows):
    return [{name: cell for name, cell in row.items() if name != "supported"} for row in rows]


def figures(run, *arguments):
    status, out, err = run(*arguments, "--json")
    assert status == 0, err
    return json.loads(out)


def test_with_no_labels_it_gives_the_flags_the_worst_groups_and_sentences(run):
    found = figures(run, "audit", write("log.jsonl", unlabelled(rag())))
    assert (found["flagged"], found["error_rate"]) == (0.25, None)
    assert next(iter(found["groups"]["topic"].items()))[0] == "gifts"
    assert [(one["text"], one["times"]) for one in found["worst_sentences"]] == [(INVENTED, 30)]
    run("score", "log.jsonl", "-o", "scored.csv")
    again = figures(run, "report", "scored.csv")
    assert (again["flagged"], again["groups"]) == (0.25, found["groups"])
    assert again["worst_sentences"][0]["text"] == INVENTED


def test_a_report_on_labels_alone_gives_wilsons_interval():
    rows = [{"correct": n % 5 > 0, "team": "ab"[n % 10 == 0]} for n in range(100)]
    found = ptrue.report(rows, by="team").to_dict()
    assert found["intervals"]["error_rate"] == pytest.approx([0.1334, 0.2888], abs=0.005)
    assert (found["flagged"], list(found["groups"]["team"])) == (None, ["b", "a"])


def test_the_interval_allows_for_skipped_answers():
    rows, label = scored(), lambda row: row["truth"] or (None if row["id"] % 4 else False)
    found = audit(rows, AuditOptions(labels=300, label=label)).figures
    low, high = found["intervals"]["error_rate"]
    assert found["error_rate"] < 0.1 < 1 - sum(row["truth"] for row in rows) / 2000 < high
    assert low < found["error_rate"]


def test_labels_that_certify_chose_do_not_enter_the_error_rate(tmp_path):
    log = write(tmp_path / "log.jsonl", scored())
    ptrue.certify(log, label=Reviewer())
    shared, alone = (audit(x, AuditOptions(labels=99, label=Reviewer())) for x in (log, scored()))
    assert shared.figures == alone.figures


def test_a_judge_stands_in_and_labels_correct_it(run):
    write("log.jsonl", rag(200))
    with StubServer(logprobs=False) as stub:
        stub.override = lambda body: str(INVENTED not in text_of(body) or "0?" not in text_of(body))
        judged = "audit", "log.jsonl", "--judge", "lenient", "--base-url", stub.base_url
        alone = figures(run, *judged, "--column", "correct=")
        corrected = figures(run, *judged, "--labels", 60)
    assert alone["error_rate"] == pytest.approx(0.05)
    assert "model-labelled" in " ".join(alone["summary"])
    assert corrected["error_rate"] == pytest.approx(0.25, abs=0.04)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--by nothing", "names no column"),
        ("--against other.jsonl", "no question in common"),
        ("--fail-under auroc=0.8", "has no metric"),
        ("-o log.jsonl", "would overwrite"),
        ("--base-url http://127.0.0.1:9", "No judge is named"),
    ],
)
def test_bad_usage_is_refused_before_any_scoring(run, private_store, arguments, message):
    write("log.jsonl", rag(2))
    write("other.jsonl", rag(4)[2:])
    status, _, err = run("audit", "log.jsonl", *arguments.split())
    assert (status, message in err, list(private_store.iterdir())) == (2, True, [])


@pytest.mark.slow
@pytest.mark.parametrize("width", [380, 1100])
def test_the_page_fits_and_keeps_markup_as_text(run, width):
    rows = rag()
    rows[0] |= {"answer": "It ships from <b>Glasgow</b> in 9 days.", "topic": "<i>gifts</i>"}
    assert run("audit", write("log.jsonl", rows), "-o", "audit.html", "--labels", 80)[0] == 0
    with chromium() as browser, tab(browser, viewport={"width": width, "height": 800}) as page:
        page.goto(Path("audit.html").absolute().as_uri())
        assert "<b>Glasgow</b>" in page.inner_text("#sentences")
        assert "<i>gifts</i>" in page.inner_text("#groups")
        page.click("#groups a:has-text('<i>gifts')")
        first = page.locator(".quotes > li:visible").first
        assert "<i>gifts</i>" in first.inner_text() and first.locator("mark").count()
        assert first.locator("details .text").count() and "ptrue certify" in page.inner_text(
            "#next"
        )
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        snapshot(page, f"audit-{width}")
