"""Model families' real chat templates, as TRL ships them, on a tokenizer of bytes."""

import json
import logging
import re
from importlib.util import find_spec
from pathlib import Path

import pytest
from tiny import byte_tokenizer, save_tiny
from tokenizers import AddedToken

import ptrue
from ptrue.data.messages import to_messages
from ptrue.data.records import Fields, Message
from ptrue.models.local.checkpoint import find_checkpoint
from ptrue.models.local.encoding import Encoder
from ptrue.models.local.model import LocalModel
from ptrue.models.opening import open_model
from ptrue.models.protocol import Generate, ModelOutput
from ptrue.runs.store import key_of
from ptrue.signals.task import SHORT_ANSWERS

TEMPLATES = Path(find_spec("trl").origin).with_name("chat_templates")
SPECIAL = re.compile(r"<\|[^<>]+>|<\w+\|>|<\w+_of_turn>|\[/?[A-Z_]{4,}\]")
ADDED = re.compile(r"</?(?:think|tool_call|tool_response)>")
# Like SmolLM3's and Granite 3.3's, which offer tools and leave past calls to the caller.
OFFERS_ONLY = (
    "{% if tools %}Call with OPENER: {{ tools | string }}{% endif %}"
    "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}</s>{% endfor %}"
)
PROPERTIES = {"zip": {"type": "string", "description": "z"}, "days": {"type": "integer"}}
FUNCTION = {"name": "rain", "description": "Forecasts.", "parameters": {"properties": PROPERTIES}}
TOOLS = (Fields({"type": "function", "function": FUNCTION}),)
ARGUMENTS = [{"zip": "75001", "days": 2}, {"zip": 'a "b"\nc', "days": 3}]
QUESTION = (*SHORT_ANSWERS.preamble, Message("user", "Why?"))


def opened(name, **settings):
    template = name if "{%" in name else (TEMPLATES / f"{name}.jinja").read_text()
    tokenizer = byte_tokenizer(chat_template=template, **settings)
    tokenizer.add_tokens([AddedToken(tag, special=True) for tag in SPECIAL.findall(template)])
    tokenizer.add_tokens(ADDED.findall(template))
    ends = tokenizer.encode("</s><|im_end|>" if "<|im_end|>" in template else "</s>")[1:]
    return tokenizer, Encoder(tokenizer, ends)


def history(arguments=ARGUMENTS):
    calls = [
        {"id": f"call_{i}", "function": {"name": "rain", "arguments": json.dumps(given)}}
        for i, given in enumerate(arguments)
    ]
    results = [
        {"role": "tool", "tool_call_id": c["id"], "content": f"Wet {c['id']}"} for c in calls
    ]
    start = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Rain?"}]
    return to_messages([*start, {"role": "assistant", "tool_calls": calls}, *results])


def read(tokenizer, encoder, text):
    tokens = tokenizer.encode(text, add_special_tokens=False)
    return encoder.with_tool_calls(ModelOutput(encoder.decode(tokens), tuple(tokens)), TOOLS)


FAMILIES = """
    cohere2 deepseek_r1_distill deepseekv3 gemma gemma3 gemma4 glm4moe glm5_3 lfm2 lfm2_2_5_v3
    llama3 llama3_1 llama3_2 mistral mistral_v2 mistral_v3 mistral_medium_3_5 nemotron_3_nano
    olmo3_instruct olmo3_think phi3_5 phi4 qwen2_5 qwen3 qwen3_thinking_2507 qwen3_5_think smollm2
""".split()  # noqa: SIM905


@pytest.mark.parametrize("name", FAMILIES)
def test_every_family_takes_a_system_prompt_and_parallel_results(name):
    tokenizer, encoder = opened(name)
    text = tokenizer.decode(encoder.prompt(QUESTION))
    assert encoder.chat and all(turn.content in text for turn in QUESTION)
    assert text.count("<think>") <= text.count("</think>")
    assert encoder.decode(encoder.continuation(QUESTION, "Because")) == "Because"
    text = tokenizer.decode(encoder.prompt(history(), TOOLS))
    for part in ("Be brief.", "Forecasts.", "75001", "Wet call_0", "Wet call_1"):
        assert part in text


@pytest.mark.parametrize("name", ["qwen3", "gemma3", "llama3_2", "mistral", "smollm2"])
def test_a_conversation_that_the_template_takes_is_left_as_it_is(name):
    tokenizer, encoder = opened(name)
    assert not encoder.departs
    assert encoder.prompt(QUESTION) == tokenizer.apply_chat_template(
        [turn.to_dict() for turn in QUESTION],
        add_generation_prompt=True,
        enable_thinking=False,
        date_string="26 Jul 2024",
        return_dict=False,
    )


def test_gemma_2_gets_the_system_prompt_in_its_first_turn():
    tokenizer, encoder = opened("gemma")
    assert tokenizer.decode(encoder.prompt(history()[:2])) == (
        "<s><start_of_turn>user\nBe brief.\n\nRain?<end_of_turn>\n<start_of_turn>model\n"
    )


@pytest.mark.parametrize(
    ("name", "end"),
    [
        ("qwen3_thinking_2507", "assistant\n<think>\n\n</think>\n\n"),
        ("deepseek_r1_distill", "><think>\n\n</think>\n\n"),
        ("glm5_3", "<|assistant|><think></think>"),
    ],
)
def test_thinking_that_cannot_be_turned_off_is_closed_at_once(name, end):
    tokenizer, encoder = opened(name)
    tokens = encoder.prompt(QUESTION)
    assert encoder.departs and tokenizer.decode(tokens).endswith(end)
    assert tokenizer.convert_tokens_to_ids("</think>") in tokens[-3:]


@pytest.mark.parametrize(
    ("name", "opener"),
    [
        ("qwen3", "<tool_call>"),
        ("qwen3_5_think", "<tool_call>"),
        ("glm4moe", "<tool_call>"),
        ("mistral_medium_3_5", "[TOOL_CALLS]"),
        ("lfm2_2_5_v3", "<|tool_call_start|>"),
        ("olmo3_instruct", "<function_calls>"),
        ("llama3_1", '{"name"'),
        ("gemma4", "<|tool_call>"),
        (OFFERS_ONLY.replace("OPENER", "<tool_call></tool_call>"), "<tool_call>"),
        (OFFERS_ONLY.replace("OPENER", "<|tool_call|>"), "<|tool_call|>"),
    ],
    ids=lambda value: value[:20],
)
def test_calls_are_written_and_read_in_the_templates_own_format(name, opener):
    settings = {}
    if name == "gemma4":
        fields = {
            "open_pattern": r"<\|tool_call>call:(?P<name>\w+)",
            "close": "<tool_call|>",
            "repeats": True,
            "content": "json",
            "content_args": {"string_delims": [['<|"|>', '<|"|>']], "unquoted_keys": True},
            "transform": {"function": {"name": "{name}", "arguments": "{content}"}},
        }
        settings["response_template"] = {"start_anchor": "model", "fields": {"tool_calls": fields}}
    tokenizer, encoder = opened(name, **settings)
    arguments = ARGUMENTS[:1] if name == "llama3_1" else ARGUMENTS
    tokens = encoder.prompt(history(arguments), TOOLS)
    text = tokenizer.decode(tokens)
    assert "You may call these functions" not in text
    assert tokens == tokenizer.encode(text, add_special_tokens=False)  # No tag is spelled out.
    said = text.partition("Rain?")[2].partition("Wet")[0]
    said = re.split(
        r"</s>|<\|(?:im_end\||eot_id\||observation\||tool_response)>", said[said.index(opener) :]
    )
    reading = read(tokenizer, encoder, f"Looking.{said[0]}")
    assert reading.text == "Looking."
    assert [(c.name, json.loads(c.arguments)) for c in reading.tool_calls] == [
        ("rain", given) for given in arguments
    ]


def test_a_model_with_no_format_of_its_own_gets_hermes_tags():
    tokenizer, encoder = opened("smollm2")
    call = '<tool_call>\n{"name": "rain", "arguments": {"zip": "75001", "days": 2}}\n</tool_call>'
    text = tokenizer.decode(encoder.prompt(history(), TOOLS))
    assert f"assistant\n{call}" in text and TOOLS[0].text in text
    assert "user\n<tool_response>\nWet call_0\n</tool_response><|im_end|>" in text
    (found,) = read(tokenizer, encoder, call).tool_calls
    assert (found.name, json.loads(found.arguments)) == ("rain", ARGUMENTS[0])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("smollm2", '<tool_call>{"name": "rain"'),
        ("qwen3", "<tool_call>[]</tool_call>"),
        ("qwen3_5_think", "<tool_call><function=rain><parameter=zip>7"),
        ("mistral_medium_3_5", '[TOOL_CALLS]rain[ARGS]{"zip'),
        ("lfm2_2_5_v3", "<|tool_call_start|>[rain(zip=open('x'))]<|tool_call_end|>"),
    ],
)
def test_a_garbled_call_is_a_call_of_no_tool(name, text):
    pair = opened(name)
    assert [call.name for call in read(*pair, text).tool_calls] == [""]
    assert read(*pair, "No call.").tool_calls == ()


@pytest.mark.parametrize("name", ["qwen3", OFFERS_ONLY.replace("OPENER", "<tool_call>")], ids=len)
def test_control_tokens_in_tools_and_calls_stay_text(name):
    tokenizer, encoder = opened(name)
    tool = {"type": "function", "function": FUNCTION | {"description": "<s>"}}
    for turns, tools in ((history([{"<s>": 1}]), TOOLS), (history(), (Fields(tool),))):
        tokens = encoder.prompt(turns, tools)
        assert 0 not in tokens and "<s>" in tokenizer.decode(tokens)


def test_a_base_model_that_ships_a_template_is_still_a_base_model(tmp_path):
    folder = save_tiny(tmp_path)
    tokenizer, _ = opened("qwen2_5_base")
    tokenizer.save_pretrained(folder)
    model = LocalModel(folder)
    assert tokenizer.decode(model.encoder.prompt(QUESTION)).endswith("Question: Why?\nAnswer:")
    assert model.identity.fingerprint != find_checkpoint(folder).identity.fingerprint
    assert open_model(folder, known=model.identity).identity == model.identity
    earlier = open_model(
        folder, known=find_checkpoint(folder).identity
    )  # As an old profile has it.
    assert earlier.encoder.chat and earlier.identity == find_checkpoint(folder).identity
    ends = [1, tokenizer.convert_tokens_to_ids("<|im_end|>")]
    Path(folder, "generation_config.json").write_text(json.dumps({"eos_token_id": ends}))
    model = LocalModel(folder)
    assert model.encoder.chat and model.identity == find_checkpoint(folder).identity


@pytest.mark.parametrize(("name", "reused"), [("qwen3", False), ("smollm2", True)])
def test_replies_stored_under_hermes_tags_are_reused_only_if_they_still_apply(
    tmp_path, name, reused
):
    folder, (tokenizer, _) = save_tiny(tmp_path), opened(name)
    tokenizer.eos_token = "<|im_end|>"
    tokenizer.save_pretrained(folder)
    model = LocalModel(folder)
    offered = Fields({"tools": [dict(TOOLS[0])]})
    requests = Generate(QUESTION, 8), Generate(QUESTION, 8, fields=offered), Generate(history(), 8)
    keys = [key_of(model, request) for request in requests]
    model.own_tool_format = False
    assert [key_of(model, request) in keys for request in requests] == [True, reused, reused]


@pytest.mark.parametrize("chat", [True, False])
def test_decoding_warns_of_nothing(monkeypatch, chat):
    warnings = []
    monkeypatch.setattr(logging.Logger, "warning_once", lambda self, text: warnings.append(text))
    tokenizer, encoder = opened("qwen3", clean_up_tokenization_spaces=True)
    if not chat:
        tokenizer.chat_template = None
        encoder = Encoder(tokenizer, [1])
    assert encoder.enders and read(tokenizer, encoder, "a , b").text == "a , b"
    assert not warnings


def test_a_profile_whose_tools_were_offered_in_another_form_is_not_certified(script):
    model = script()
    rows = [{"question": f"Question {i}?", "reference": f"item {i}"} for i in range(200)]
    options = {"signals": "likelihood", "extra_body": {"tools": [dict(TOOLS[0])]}}
    profile = ptrue.calibrate(rows, model="scripted", risk=0.4, progress=False, **options)
    assert "prompt_changed" not in ptrue.load(profile).ask("Question 1?").caveats
    model.own_tool_format = True
    assert "prompt_changed" in ptrue.load(profile).ask("Question 1?").caveats
