"""A spreadsheet of a chat bot's logs, with no references, through label, calibrate and serve."""

import json
import re
from pathlib import Path

import polars as pl
import pytest
from gateway import in_subprocess
from stub_server import StubServer, text_of

# The gateway's process opens the real observer, so the calibration must use it too.
pytestmark = pytest.mark.real

SYSTEM = {"role": "system", "content": "You are a support agent. Answer from the notes."}
FILLER = "Thank you for asking, and do write again if anything remains unclear. " * 4


def conversation(number):
    earlier = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hello!"}]
    return [SYSTEM, *earlier, {"role": "user", "content": f"Question {number}?"}]


def test_logs_are_labelled_calibrated_and_served(run):
    with StubServer() as bot, StubServer(logprobs=False) as marker:

        def long_answer(number):
            return f"It is {bot.answer(number)}. {FILLER}".strip()

        def write_at_length(body):
            asked = re.search(r"Question (\d+)\?$", text_of(body))
            return long_answer(int(asked[1])) if asked else None

        bot.override = write_at_length
        answers = list(map(long_answer, range(240)))
        pl.DataFrame(
            {
                "Conversation": [json.dumps(conversation(n)) for n in range(240)],
                "Retrieved contexts": [f"Notes on topic {n}." for n in range(240)],
                "Response": answers,
            }
        ).write_excel("logs.xlsx")
        marker.override = lambda body: str("It is item" in text_of(body))
        judge = ["-m", "marker", "--base-url", marker.base_url]
        status, _, err = run("label", "logs.xlsx", "-o", "labelled.xlsx", *judge)
        assert status == 0, err

        options = ["-m", "bot", "--base-url", bot.base_url, "--price", "bot=1,4", "--own-answers"]
        status, out, err = run(
            "calibrate", "labelled.xlsx", "-o", "bot.ptrue", "--risk", 0.3, "--json", *options
        )
        assert status == 0, err
        assert err.index("Estimated cost") < err.index("Answering")
        measured = json.loads(out)["signal_metrics"].keys()
        assert {"support", "p_true"} <= measured
        assert not measured & {"likelihood", "entropy", "p_ik", "answer_probe"}
        rows = map(json.loads, Path("bot.run/rows.jsonl").read_text().splitlines())
        assert sorted(row["answer"] for row in rows) == sorted(answers)

        with in_subprocess("-p", "bot.ptrue", cwd=Path.cwd()) as gateway:
            bot.requests.clear()
            replies = {
                number: gateway.client().chat.completions.create(
                    model="bot",
                    messages=conversation(number),
                    extra_body={"ptrue": {"context": f"Notes on topic {number}."}},
                )
                for number in range(1000, 1030)
            }
        assert bot.requests[0]["messages"][:3] == conversation(0)[:3]
        assert all(reply.ptrue["certified"] for reply in replies.values())
        passed = {n: r for n, r in replies.items() if r.ptrue["decision"] == "accept"}
        right = [f"item {n}." in reply.choices[0].message.content for n, reply in passed.items()]
        assert 8 < len(passed) < len(replies)
        assert sum(right) >= 0.7 * len(right)
