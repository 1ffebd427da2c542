"""Tool calls and logged conversations."""

import json

import pytest

import ptrue

ORDER = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}
REFUND = {"name": "refund_order", "description": "Refund an order.", "parameters": ORDER}
REQUEST, DONE = "Refund order AB1042.", "The refund of 40 euros was sent to your card."


def call(order="AB1042", name="refund_order"):
    function = {"name": name, "arguments": json.dumps({"order": order})}
    return {"id": "1", "type": "function", "function": function}


def calling(*calls, text=None):
    return {"role": "assistant", "content": text, "tool_calls": list(calls)}


def openai_log(order="AB1042", closing=DONE):
    return [
        {"role": "user", "content": REQUEST},
        calling(call(order)),
        {"role": "tool", "tool_call_id": "1", "content": DONE},
        {"role": "assistant", "content": closing},
    ]


def anthropic_log(order="AB1042"):
    used = {"type": "tool_use", "id": "1", "name": "refund_order", "input": {"order": order}}
    return [
        {"role": "user", "content": REQUEST},
        {"role": "assistant", "content": [used]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": DONE}]},
        {"role": "assistant", "content": [{"type": "text", "text": DONE}]},
    ]


@pytest.fixture
def guard():
    return ptrue.load("tools")


def test_an_argument_that_nothing_supports_is_marked(guard):
    right, wrong = (guard.check_call(REQUEST, call(x), tools=[REFUND]) for x in ("AB1042", "ZZ77"))
    assert (right.decision, wrong.decision) == ("accept", "abstain")
    assert [wrong.answer[a:b] for a, b in wrong.spans[0].unsupported] == ['"ZZ77"']


def test_a_turn_is_judged_as_a_whole(guard):
    def confidence(*orders):
        request = "Refund order AB1042. Also refund order CD2077."
        return guard.score(request, calling(*map(call, orders)), tools=[REFUND]).confidence

    both = confidence("AB1042", "CD2077")
    assert confidence("AB1042") < both
    assert confidence("AB1042", "CD2077", "CD2077") < both


def test_the_text_beside_a_call_is_checked(guard):
    def decision(text):
        policy = "Refunds reach your card within five days."
        return guard.score(REQUEST, calling(call(), text=text), tools=[REFUND], context=policy)

    assert decision("Refunds reach your card within five days.").decision == "accept"
    assert decision("You also won a voucher for 500 euros in Glasgow.").decision == "abstain"


def test_a_call_that_breaks_its_schema_is_withheld_without_a_number(guard):
    result = guard.check_call(REQUEST, call(name="delete_all"), tools=[REFUND])
    assert (result.confidence, result.decision) == (None, "abstain")


@pytest.mark.parametrize("schemas", [True, False])
def test_both_shapes_of_a_log_give_the_same_turns(guard, schemas):
    anthropic = {"name": "refund_order", "description": "Refund an order.", "input_schema": ORDER}
    first, second = guard.score_file(
        [
            {"messages": log, "tools": [tool] if schemas else None}
            for log, tool in ((openai_log("ZZ77"), REFUND), (anthropic_log("ZZ77"), anthropic))
        ],
        progress=False,
    )
    assert [turn.confidence for turn in first.turns] == [turn.confidence for turn in second.turns]
    assert [turn.decision for turn in first.turns] == ["abstain", "accept"]
    assert first.confidence == first.turns[0].confidence
    assert "several_turns" in first.caveats


def test_score_gives_one_row_for_each_conversation(run, tmp_path):
    logs = [openai_log(), openai_log(closing="A voucher for 900 dollars is in the post from Oslo.")]
    (tmp_path / "log.jsonl").write_text("".join(json.dumps({"messages": m}) + "\n" for m in logs))
    status, out, err = run("score", "log.jsonl", "-o", "out.jsonl")
    rows = list(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines()))
    assert (status, [row["messages"] for row in rows]) == (0, logs)
    assert [[turn["decision"] for turn in row["turns"]] for row in rows] == [
        ["accept", "accept"],
        ["accept", "abstain"],
    ]
    assert "shipped profile 'tools'" in err
    assert "line 2, turn 2" in out


def test_too_many_calls_get_no_number(guard):
    result = guard.score(REQUEST, calling(*[call()] * 65), tools=[REFUND])
    assert (result.confidence, "too_long" in result.caveats) == (None, True)
