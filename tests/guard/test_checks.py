import json
import math
from dataclasses import replace

import pytest
import torch
from scripted import ScriptedModel, text_of
from transformers import AutoModelForCausalLM, AutoTokenizer

from ptrue.data.records import Message, Row, ToolCall
from ptrue.data.tools import read_tools
from ptrue.errors import InputError
from ptrue.models.opening import open_model
from ptrue.models.protocol import Choose, Generate, Missing, ModelOutput, OutOfScope, Rejected
from ptrue.runs.scheduler import run_jobs
from ptrue.signals.checks import call_row, check_call, check_fields, check_support
from ptrue.signals.signal import Setup
from ptrue.signals.task import SHORT_ANSWERS

SMALLEST = "HuggingFaceTB/SmolLM2-135M-Instruct"
WEATHER = {
    "name": "get_weather",
    "description": "Get the weather in a city.",
    "parameters": {"type": "object", "properties": {"city": {"type": "string"}}},
}
TOOLS = read_tools([WEATHER])
CALL = ToolCall("get_weather", '{"city":"Oslo"}')


def row(question="What is the weather in Oslo?", **rest):
    return Row((Message("user", question),), **rest)


def judging(chance, logprobs=True):
    """A setup whose judge gives `chance(prompt)`, and whose answerer knows nothing."""

    def reply(request):
        if isinstance(p := chance(text_of(request.prompt)), Missing):
            return p
        if isinstance(request, Choose):
            return ModelOutput(logprobs=(math.log(p), math.log(1 - p)))
        return ModelOutput(f"True | {p}")

    judge = ScriptedModel("judge")
    judge.override = reply
    if not logprobs:
        judge.operations = frozenset([Generate])
    return Setup(SHORT_ANSWERS, ScriptedModel(), judge)


def run(check, setup, *arguments):
    return dict(run_jobs(setup.model, [check(setup, *arguments)]))[0]


@pytest.mark.parametrize("logprobs", [True, False])
def test_each_check_asks_the_judge_once_and_the_answerer_never(logprobs):
    setup = judging(lambda prompt: 0.75, logprobs)
    assert run(check_support, setup, row(answer="Rain", context="Rain.")) == pytest.approx(0.75)
    assert run(check_call, setup, row(), CALL, TOOLS) == pytest.approx(0.75)
    assert run(check_fields, setup, row(answer='{"a": 1}')) == {"a": pytest.approx(0.75)}
    assert [type(r) for r in setup.judge.served] == [Choose if logprobs else Generate] * 3
    assert not setup.model.served


@pytest.mark.parametrize(("answer", "context"), [("Rain", None), (" ", "Rain."), (None, "Rain.")])
def test_support_needs_an_answer_and_a_context(answer, context):
    setup = judging(lambda prompt: 0.9)
    assert isinstance(run(check_support, setup, row(answer=answer, context=context)), Missing)
    assert not setup.judge.served


def test_a_call_that_fails_its_schema_is_rejected_without_the_judge():
    setup = judging(lambda prompt: 0.9)
    found = run(check_call, setup, row(), ToolCall("get_weather", '{"city": 1}'), TOOLS)
    assert isinstance(found, Rejected) and "city" in found.reason
    assert not setup.judge.served


def test_a_call_that_cannot_be_checked_is_missing_and_not_rejected():
    setup = judging(lambda prompt: 0.9)
    call = ToolCall("get_weather", json.dumps({"city": "x" * 500_000}))
    found = run(check_call, setup, row(), call, TOOLS)
    assert (type(found), found.code, setup.judge.served) == (OutOfScope, "too_long", [])


def test_a_judge_that_fails_has_not_rejected_the_call():
    setup = judging(lambda prompt: Missing("timed out"))
    assert run(check_call, setup, row(), CALL, TOOLS) == Missing("timed out")


def test_a_calls_row_is_as_the_manual_describes_it():
    asked = row(id="7", context="The user lives in Oslo.")
    tools = [WEATHER, {"name": "now", "parameters": {}}]
    assert call_row(asked, CALL, read_tools(tools)) == replace(
        asked,
        context="\n".join(map(json.dumps, tools)) + "\n\nThe user lives in Oslo.",
        answer='get_weather({"city": "Oslo"})',
    )


def test_fields_go_in_one_batch_behind_one_prefix():
    answer = '{"city": "Oslo", "days": [{"high": 3}, {"high": 4}]}'
    job = check_fields(judging(lambda prompt: 0.5), row(answer=answer, context="Forecast"))
    prompts = [call.request.prompt for call in next(job)]
    assert len(set(prompts)) == 3
    (prefix,) = {prompt.partition(answer)[0] for prompt in prompts}
    assert "Forecast" in prefix


def test_each_field_keeps_its_own_verdict_or_failure():
    verdicts = {"a = 1": 0.9, "b[0] = 2": Missing("timed out"), "b[1] = 3": 0.2}
    setup = judging(lambda prompt: next(v for key, v in verdicts.items() if key in prompt))
    assert list(run(check_fields, setup, row(answer='{"a": 1, "b": [2, 3]}')).items()) == [
        ("a", pytest.approx(0.9)),
        ("b[0]", Missing("timed out")),
        ("b[1]", pytest.approx(0.2)),
    ]


def test_fields_need_json():
    with pytest.raises(InputError, match="not JSON"):
        run(check_fields, judging(lambda prompt: 0.5), row(answer="Rain"))


@pytest.fixture(scope="module")
def real():
    model = open_model(SMALLEST, precision="float32")
    return Setup(SHORT_ANSWERS, model, model)


def assert_read_as_transformers_would(setup, check, *arguments):
    """This judge ranks at chance, so its number is compared with a plain pass over the prompt."""
    (call,) = next(check(setup, *arguments))
    tokenizer = AutoTokenizer.from_pretrained(SMALLEST)
    network = AutoModelForCausalLM.from_pretrained(SMALLEST, dtype=torch.float32)
    with torch.inference_mode():
        logits = network(**tokenizer(call.request.prompt, return_tensors="pt")).logits[0, -1]
    yes, no = logits.softmax(0)[tokenizer.convert_tokens_to_ids(["A", "B"])].tolist()
    assert yes + no > 0.5
    assert run(check, setup, *arguments) == pytest.approx(yes / (yes + no), abs=1e-3)


@pytest.mark.real
def test_a_real_judge_takes_up_the_format_of_the_support_check(real):
    asked = row("How long do refunds take?", answer="Five days", context="Refunds take five days.")
    assert_read_as_transformers_would(real, check_support, asked)


@pytest.mark.real
def test_a_real_judge_takes_up_the_format_of_the_call_check(real):
    assert_read_as_transformers_would(real, check_call, row(), CALL, TOOLS)


@pytest.mark.real
def test_a_real_judge_scores_fields_for_less_than_separate_prompts_would_cost(real):
    asked = row(
        "Give France's capital and currency.", answer='{"capital": "Paris", "money": "Yen"}'
    )
    found = run(check_fields, real, asked)
    assert all(0 < value < 1 for value in found.values())
    assert found["capital"] != found["money"]
    calls = [(call.request, ModelOutput()) for call in next(check_fields(real, asked))]
    assert real.judge.cost(calls) < 0.8 * sum(real.judge.cost([call]) for call in calls)
