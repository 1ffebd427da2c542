"""Models above 1.7B, for `make test-large`."""

import gc
import json

import pytest
import torch
from tiny import plain_network, plain_pass, serve

import ptrue
from ptrue.data.records import Fields, Message, Row
from ptrue.models.local.model import LocalModel
from ptrue.models.local.packed_runner import PackedRunner
from ptrue.models.protocol import Generate
from ptrue.signals.task import SHORT_ANSWERS

pytestmark = [
    pytest.mark.real,
    pytest.mark.large,
    pytest.mark.parametrize(
        "name", ["ibm-granite/granite-3.3-2b-instruct", "HuggingFaceTB/SmolLM3-3B"]
    ),
]
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = {"name": "get_weather", "description": "Today's weather.", "parameters": CITY}


@pytest.fixture(autouse=True)
def one_model_at_a_time():
    gc.collect()


def test_it_answers_quietly_and_tells_a_right_answer_from_a_wrong_one(name, capfd, caplog):
    guard = ptrue.load(model=name, precision="float32")
    right = guard.ask("What is the capital of Italy?")
    assert "Rome" in right.answer
    assert right.confidence > guard.score("What is the capital of Italy?", "Oslo").confidence
    assert "clean_up" not in capfd.readouterr().err + caplog.text


def test_the_packed_path_gives_the_numbers_of_transformers(name):
    model = LocalModel(name, precision="float32")
    questions = ("Who wrote Hamlet?", "Which planet, known for its rings, is sixth from the Sun?")
    requests = [SHORT_ANSWERS.request(Row((Message("user", text),))) for text in questions]
    replies = serve(model, requests)
    assert isinstance(model.runner, PackedRunner)
    model.close()
    network = plain_network(name)
    for request, reply in zip(requests, replies, strict=True):
        prompt = model.encoder.prompt(request.prompt)
        logprobs = plain_pass(network, [*prompt, *reply.tokens])[0][len(prompt) - 1 : -1]
        best, tokens = torch.max(logprobs, -1)
        assert list(reply.tokens) == tokens.tolist()
        assert reply.logprobs[:-1] == pytest.approx(best.tolist(), abs=1e-4)


def test_it_calls_a_tool_reads_the_result_and_follows_a_schema(name):
    model = LocalModel(name, precision="float32")
    tools = {"tools": [{"type": "function", "function": WEATHER}]}
    shape = {"response_format": {"type": "json_schema", "json_schema": {"schema": CITY}}}
    asked = Message("user", "What is the weather in Oslo today?")
    called, shaped = serve(
        model,
        [
            Generate((asked,), 48, fields=Fields(tools)),
            Generate((Message("user", "What is Italy's capital?"),), 24, fields=Fields(shape)),
        ],
    )
    assert json.loads(shaped.text)["city"] == "Rome"
    (call,) = called.tool_calls
    assert (call.name, json.loads(call.arguments)) == ("get_weather", {"city": "Oslo"})
    result = Message("tool", '{"celsius": 17}', tool_call_id=call.sent["id"])
    turns = (asked, Message("assistant", called.text, called.tool_calls), result)
    assert "17" in serve(model, [Generate(turns, 24, fields=Fields(tools))])[0].text
