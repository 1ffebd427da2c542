"""Where a served model's verdict stands, and what probability it has."""

import asyncio
import math

import pytest
from stub_server import Fault, StubServer, completion, position

from ptrue.data.records import Message
from ptrue.models.protocol import Choose, Identity, Missing
from ptrue.models.remote.model import RemoteModel
from ptrue.models.server import Server
from ptrue.signals.p_true import follow_up, verdict_prompt

LETTERS = Choose(verdict_prompt("Question 1?", "item 1"), ("A", "B"))
WORDS = follow_up((Message("user", "Question 1?"),), "item 1")
AB, TF = {"A": 0.2, "B": 0.7}, {"True": 0.2, "False": 0.7}


@pytest.fixture
def stub():
    with StubServer(completions=True) as server:
        yield server


def choose(stub, request, route="chat"):
    model = RemoteModel("m", Server(stub.base_url), Identity("m", "", verdicts=route))

    async def ask():
        try:
            return await model.reply(request)
        finally:
            await model.aclose()

    reply = asyncio.run(ask())
    return reply if isinstance(reply, Missing) else [math.exp(p) for p in reply.logprobs]


def writes(stub, *tokens, text=None, **message):
    """Each token is a string, or a top-k list whose likeliest entry is written."""
    tops = [{token: 0.9, "~": 0.01} if isinstance(token, str) else token for token in tokens]
    positions = [position(max(top, key=top.get), top) for top in tops]
    spelled = "".join(entry["token"] for entry in positions)
    reply = completion(spelled if text is None else text, positions, **message)
    stub.override = lambda body: reply
    return positions


def test_spellings_are_summed(stub):
    yes = {"A": 0.3, " A": 0.1, "(A": 0.05, "A)": 0.05, "True": 0.04, "true": 0.03, "TRUE": 0.03}
    writes(stub, yes | {"B": 0.1, "ĠFalse": 0.1, "a": 0.05, "An": 0.05})
    assert choose(stub, LETTERS) == pytest.approx([0.6, 0.2])


def test_options_in_the_question_are_not_spellings(stub):
    prompt = verdict_prompt("Which?\n(A) Paris\n(B) Lyon", "Paris")
    writes(stub, {"A": 0.5, "Paris": 0.2, "B": 0.1})
    assert choose(stub, Choose(prompt, ("A", "B"))) == pytest.approx([0.5, 0.1])


@pytest.mark.parametrize(
    ("verdict", "tokens"),
    [
        (LETTERS, ["(", AB, ")", " False"]),
        (LETTERS, ["**", AB, "**"]),
        (LETTERS, ["\n", AB]),
        (LETTERS, [AB, " is", " correct"]),
        (LETTERS, ["The", " answer", " is", ":", " (", AB, ")"]),
        (LETTERS, ["A", " river", " is", " no", " city", ",", " so", " (", AB, ")"]),
        (LETTERS, ["No", ".", " A", " Tale", " of", " Vitamin", " B", ".", " (", AB, ")"]),
        (LETTERS, ["(", "A", ")", " True", "\n(", "B", ")", " False", "\nAnswer", ": ", AB]),
        (LETTERS, ["A", " or", " B", "? ", AB]),
        (LETTERS, ["It", " is ", TF]),
        (LETTERS, ["<think>", "(", "A", ")", "?", "</think>", "\n\n", AB]),
        (WORDS, ["True", " or", " False", "? ", TF]),
        (WORDS, ["True", "/", "False", ": ", TF]),
        (WORDS, ["That", " is", " not", " true", ". ", TF]),
        (WORDS, ["That", " isn't", " quite", " true", "; ", TF]),
        (WORDS, ["Is", " it", " untrue", "? ", TF, ",", " not", " true"]),
        (WORDS, ["As", " to", " whether", " it", " is", " true", ": **", TF, "**"]),
    ],
)
def test_the_verdict_is_read_where_it_stands(stub, verdict, tokens):
    writes(stub, *tokens)
    assert choose(stub, verdict) == pytest.approx([0.2, 0.7])


def test_thinking_in_its_own_field_is_passed_over(stub):
    tokens = ["False", "?", " True", "?", "\n", TF, "<|im_end|>"]
    writes(stub, *tokens, text="False", reasoning="False? True?")
    assert choose(stub, WORDS) == pytest.approx([0.2, 0.7])


def test_the_first_position_counts_if_the_verdicts_hold_most_of_it(stub):
    writes(stub, {"The": 0.4, "True": 0.35, "False": 0.2}, " answer", " is ", TF)
    assert choose(stub, WORDS) == pytest.approx([0.35, 0.2])


def test_the_first_position_counts_if_no_verdict_is_written(stub):
    writes(stub, {"It": 0.6, "True": 0.1, "False": 0.2}, " is", " not", " true")
    assert choose(stub, WORDS) == pytest.approx([0.1, 0.2])


@pytest.mark.parametrize(
    ("top", "bound"),
    [
        ({"True": 0.8, "The": 0.01}, 0.01),
        ({"True": 0.9, "The": 0.099}, 0.001),
        ({"True": 1.0, "The": 1e-12}, 1e-12),
        ({"True": 0.6, "true": 0.4001}, 1e-7),
    ],
)
def test_an_unlisted_verdict_is_bounded(stub, top, bound):
    writes(stub, top)
    true, false = choose(stub, WORDS)
    assert true <= 1
    assert false == pytest.approx(bound, rel=1e-6, abs=0)


@pytest.mark.parametrize("sentinel", [-9999, -3.4e38, -math.inf, math.nan, None])
def test_a_sentinel_counts_as_unlisted(stub, sentinel):
    (entry,) = writes(stub, {"True": 0.8, "The": 0.05, "False": 0.01})
    entry["top_logprobs"][-1]["logprob"] = sentinel
    assert choose(stub, WORDS) == pytest.approx([0.8, 0.05])


@pytest.mark.parametrize(
    ("verdict", "tokens"),
    [
        (WORDS, ["Perhaps"]),
        (WORDS, []),
        (WORDS, ["<think>", "True"]),
        (WORDS, ["It", " is", {" True": 1.0}]),
        (LETTERS, ["A", " river", " flows"]),
    ],
)
def test_an_unreadable_verdict_is_missing(stub, verdict, tokens):
    writes(stub, *tokens)
    assert isinstance(choose(stub, verdict), Missing)


def test_raw_text_is_continued_by_one_token(stub):
    top = {"A": math.log(0.5), " A": math.log(0.1), "B": math.log(0.3)}
    legacy = {"tokens": ["A"], "token_logprobs": [top["A"]], "top_logprobs": [top]}
    modern = {"content": [position("A", {"A": 0.6, "B": 0.3})]}
    for logprobs in (legacy, modern):
        reply = {"choices": [{"text": "A", "logprobs": logprobs, "finish_reason": "length"}]}
        stub.override = lambda body, reply=reply: reply
        assert choose(stub, LETTERS, "completions") == pytest.approx([0.6, 0.3])
    sent = {"model": "m", "prompt": LETTERS.prompt, "max_tokens": 1, "temperature": 0}
    assert stub.requests == [sent | {"logprobs": 20}] * 2


def test_raw_text_on_the_chat_route_gains_an_instruction(stub):
    choose(stub, LETTERS)
    content = f"{LETTERS.prompt}\n\nReply with only A or B."
    assert stub.requests[0]["messages"] == [{"role": "user", "content": content}]


def test_a_conversation_always_goes_by_chat(stub):
    assert sum(choose(stub, WORDS, "completions")) == pytest.approx(0.9)
    assert stub.paths == ["/v1/chat/completions"]
    assert stub.requests[0]["messages"] == [turn.to_dict() for turn in WORDS.prompt]


def test_fewer_alternatives_are_asked_of_the_completions_route(stub):
    refusal = Fault(400, body={"error": {"message": "logprobs must be at most 5"}})
    stub.override = lambda body: refusal if body["logprobs"] > 5 else None
    assert sum(choose(stub, LETTERS, "completions")) == pytest.approx(0.9)


def test_a_server_without_logprobs_is_not_asked(stub):
    assert isinstance(choose(stub, WORDS, "none"), Missing)
    assert stub.requests == []
