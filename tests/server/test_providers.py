"""A profile for tool calls gives one result, whether Python or the gateway is asked."""

import json

import pytest
from gateway import in_thread
from stub_server import StubServer, completion

import ptrue

TOOL = {"name": "fetch", "parameters": {"properties": {"what": {"type": "string"}}}}
TOOLS = [{"type": "function", "function": TOOL}]


def call(what):
    function = {"name": "fetch", "arguments": json.dumps({"what": what})}
    return {"id": "1", "type": "function", "function": function}


def example(n):
    answer = f"fetch({json.dumps({'what': f'item {n}' if n % 2 else 'something'})})"
    row = {"question": f"Question {n}?", "context": json.dumps(TOOL), "answer": answer}
    return row | {"correct": bool(n % 2)}


def test_a_calibrated_call_is_judged_alike_in_python_and_in_the_gateway(tmp_path):
    with StubServer() as stub:
        served = {"model": "stub-1", "base_url": stub.base_url}
        rows = list(map(example, range(300)))
        profile = ptrue.calibrate(rows, signals="tool_call", risk=0.3, progress=False, **served)
        guard, plain = ptrue.load(profile), ptrue.load(**served)
        with in_thread(guard, tmp_path / "gateway.sqlite") as gateway:

            def through_gateway(*calls, text=None):
                reply = completion(text, finish="tool_calls", tool_calls=calls)
                stub.override = lambda body: reply if "tools" in body else None
                return gateway.chat("Question 501?", tools=TOOLS).json()["ptrue"]

            right, wrong, unfit = map(call, ("item 501", "something", 7))
            direct = [guard.check_call("Question 501?", c, tools=TOOLS) for c in (right, wrong)]
            assert [(one.decision, one.certified) for one in direct] == [
                ("accept", True),
                ("abstain", True),
            ]
            raw = plain.check_call("Question 501?", right, tools=TOOLS)
            assert direct[0].signals["tool_call"] == raw.confidence != direct[0].confidence
            for one, result in zip((right, wrong), direct, strict=True):
                found = through_gateway(one)
                assert found["confidence"] == pytest.approx(result.confidence)
                assert (found["decision"], found["certified"]) == (result.decision, True)

            both = through_gateway(right, wrong)
            assert both["confidence"] == pytest.approx(direct[1].confidence)
            assert (both["calibrated"], both["caveats"]) == (True, ["several_turns"])
            assert through_gateway(right, text="Done!")["caveats"] == ["unjudged_text"]
            broken = through_gateway(right, unfit)
            assert (broken["confidence"], broken["decision"]) == (None, "abstain")
