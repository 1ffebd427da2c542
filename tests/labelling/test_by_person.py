import json
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx2
import pytest
from browser import chromium, snapshot, tab
from labelling.test_by_model import logged, save, written
from playwright.sync_api import expect

from ptrue.data.questions import load_rows
from ptrue.errors import InputError
from ptrue.labelling.journal import Journal
from ptrue.labelling.sample import Label, draw

pytestmark = pytest.mark.slow

COMMAND = ("label", "log.csv", "-o", "out.csv", "--json")


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@contextmanager
def labelling(*command):
    """The running command, and the link that it printed."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, "-m", "ptrue", *(command or COMMAND)], **pipes
    ) as process:
        try:
            yield process, re.search(r"http://127\.0\.0\.1:\S+", process.stderr.readline())[0]
        finally:
            process.kill()


def client_of(link):
    url, key = link.split("#key=")
    headers = {"Authorization": f"Bearer {key}"}
    return httpx2.Client(base_url=f"{url}/api/", headers=headers, trust_env=False, timeout=60)


def mark(client, times):
    for _ in range(times):
        item = client.get("next").json()["item"]
        verdict = {"id": item["id"], "correct": item["answer"] != "something"}
        client.post("label", json=verdict).raise_for_status()


def test_neither_a_kill_nor_ctrl_c_loses_a_verdict():
    records = logged(6)
    save(records)
    with labelling() as (process, first), client_of(first) as client:
        assert client.get("next", headers={"Authorization": "Bearer other"}).status_code == 401
        assert client.get("next", headers={"Origin": "https://example.com"}).status_code == 403
        mark(client, 2)
    assert not Path("out.csv").exists()

    save(records[::-1])
    with labelling() as (process, link), client_of(link) as client:
        assert link.split("#")[1] != first.split("#")[1]
        assert client.get("status").json()["waiting"] == 4
        mark(client, 1)
        process.send_signal(signal.SIGINT)
        assert json.loads(process.communicate(timeout=60)[0])["unlabelled"] == 3
        assert process.returncode == 0
    assert sorted(written("labelled_by")) == [("not reached",)] * 3 + [("person",)] * 3
    rows, _ = load_rows("out.csv", purpose="calibrate")
    assert all(row.correct in (None, row.answer != "something") for row in rows)


def test_labelling_a_file_to_its_end_in_the_browser(run):
    save(logged(3, context=["Item 0 is the first."] * 3, confidence=[0.87] * 3))
    with chromium() as browser, tab(browser) as page, labelling() as (process, link):
        page.goto(link)
        for done in range(3):
            expect(page.locator("#done")).to_have_text(f"{done} of 3 labelled")
            expect(page.locator("#queue")).to_have_attribute("aria-busy", "false")
            assert "0.87" not in page.content()
            snapshot(page, "label")
            page.keyboard.press("r" if "item" in page.inner_text(".answer") else "w")
        expect(page.locator("#empty-title")).to_have_text("All labelled")
        expect(page.locator("#problem")).to_be_hidden()
        snapshot(page, "labelled")
        assert process.wait(timeout=60) == 0
    expected = [("true", "person"), ("false", "person"), ("true", "person")]
    assert written("correct", "labelled_by") == expected
    assert run(*COMMAND, "-m", "never-opened")[0] == 0
    assert written("correct", "labelled_by") == expected


def test_the_last_verdict_stands_and_a_torn_line_spoils_no_other():
    journal = Journal(Path("out.csv.verdicts"))
    for key, correct in (("a", True), ("b", True), ("a", False), ("b", None)):
        journal.save(key, correct)
    with journal.path.open("a") as file:
        file.write('\n["c", tr')
    Journal(Path("out.csv.verdicts")).save("d", True)
    labels = Journal(Path("out.csv.verdicts")).entries
    assert {key: label.verdict for key, label in labels.items()} == {"a": False, "d": True}


@pytest.mark.parametrize(
    ("text", "message"), [('{"ptrue_verdicts": 3}', "newer ptrue"), ("notes", "not a file of")]
)
def test_a_newer_or_foreign_file_of_verdicts_is_refused(text, message):
    Path("out.csv.verdicts").write_text(text)
    with pytest.raises(InputError, match=message):
        Journal(Path("out.csv.verdicts"))


def test_version_1_verdicts_still_find_their_rows(run):
    save(logged(2))
    Path("out.csv.verdicts").write_text(
        '{"ptrue_verdicts": 1}\n'
        '["fd3bd5d67aa86c3cf65fe17c194c6a9b-1", true]\n'
        '["e41e1bdca0e456fe0dbadbe44373997d-1", false]'
    )
    assert run(*COMMAND, "-m", "never-opened")[0] == 0
    assert written("correct") == [("true",), ("false",)]


def test_rows_past_the_last_verdict_are_told_from_those_that_were_skipped(tmp_path):
    rows = [{"question": f"Question {n}?", "answer": "x"} for n in range(5)]
    (log := tmp_path / "five.jsonl").write_text("\n".join(map(json.dumps, rows)))
    sample, output = draw(str(log), 5, 0, {}), tmp_path / "out.jsonl"
    sample.write(output, {list(sample.drawn)[2]: Label(True, "person")}, by_person=True)
    marks = [json.loads(line)["labelled_by"] for line in output.read_text().splitlines()]
    assert [marks[i] for i in sample.drawn.values()] == [None, None, "person", *["not reached"] * 2]


def test_a_second_process_is_refused_and_an_unwritten_output_is_not_called_done(run):
    save(logged(1))
    with labelling() as (process, link), client_of(link) as client:
        status, _, err = run(*COMMAND)
        assert (status, "Another process" in err) == (1, True)
        Path("out.csv").mkdir()
        mark(client, 1)
        status = client.get("status").json()
        assert "out.csv is a folder" in status["unfinished"] and "finished" not in status
        Path("out.csv").rmdir()
        assert "out.csv" in client.get("status").json()["finished"]
        assert process.wait(timeout=60) == 0
    assert written("correct") == [("true",)]


def test_a_team_needs_a_key(run, monkeypatch):
    save(logged(1))
    monkeypatch.delenv("PTRUE_REVIEW_KEY", raising=False)
    status, _, err = run(*COMMAND, "--host", "0.0.0.0")
    assert (status, "Set PTRUE_REVIEW_KEY" in err) == (2, True)


def test_two_reviewers_certify_a_log_across_a_restart(monkeypatch):
    monkeypatch.setenv("PTRUE_REVIEW_KEY", "shared")
    spans = [{"start": 0, "end": 4, "text": "item", "confidence": 0.3, "unsupported": [[0, 4]]}]
    row = {"context": ["First.", "Second."], "confidence": 0.87, "spans": spans}
    save([row | {"question": f"Q{n}?", "answer": f"item {n}"} for n in range(80)], "log.jsonl")
    command = ("certify", "log.jsonl", "-o", "p.ptrue", "--risk", "0.5", "--labels", "9", "--json")
    judged = []

    def judge(page):
        expect(page.locator("#queue")).to_have_attribute("aria-busy", "false")
        expect(page.locator(".answer mark")).to_have_count(0)
        judged.append(page.inner_text(".answer .text"))
        page.dblclick("#right")
        expect(page.locator("#done")).to_have_text(f"{len(judged)} of 9 labelled")

    with chromium() as browser, tab(browser) as one, tab(browser) as other:
        with labelling(*command) as (process, link):
            for page in (one, other):
                page.goto(f"{link}#key=shared")
                expect(page.locator("ol.text li")).to_have_text(["First.", "Second."])
            snapshot(one, "certify")
            for page in (one, other, one):
                judge(page)
        with labelling(*command, "--port", re.search(r":(\d+)/", link)[1]) as (process, _):
            one.click("summary")
            one.locator("#earlier-list button").last.click()
            expect(one.locator(".answer mark")).to_have_text("item")
            snapshot(one, "earlier")
            while not other.locator("#empty").is_visible():
                judge(other)
                expect(other.locator("#queue")).to_have_attribute("aria-busy", "false")
            process.send_signal(signal.SIGINT)
            found = json.loads(process.communicate(timeout=60)[0])
    assert len(set(judged)) == len(judged) == found["labels"]
    assert found["threshold"] is not None
