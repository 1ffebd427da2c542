"""A model with random weights writes JSON only because it is held to it."""

import json

import jsonschema
import pytest
import torch
from tiny import plain_network, plain_pass, save_tiny, serve

from ptrue.data.records import Fields, Message
from ptrue.errors import InputError
from ptrue.models.local.chat import prompt_of
from ptrue.models.local.grammar import Grammar
from ptrue.models.local.model import LocalModel
from ptrue.models.protocol import Generate

SCHEMA = {
    "type": "object",
    "properties": {
        "city": {"type": "string", "maxLength": 4},
        "size": {"$ref": "#/$defs/size"},
        "ranks": {"type": "array", "items": {"enum": [1, "é"]}, "maxItems": 2},
    },
    "required": ["city", "size", "ranks"],
    "additionalProperties": False,
    "$defs": {"size": {"type": "integer", "minimum": 3, "maximum": 40}},
}


@pytest.fixture(scope="module", params=["chat", "base"])
def model(tmp_path_factory, request):
    folder, chat = tmp_path_factory.mktemp("model"), request.param == "chat"
    # As in many real models, the output layer has more rows than the tokenizer has tokens.
    saved = save_tiny(folder, chat=chat, vocab_size=300, max_position_embeddings=1024)
    return LocalModel(saved, precision="float32")


def asked(schema=SCHEMA, limit=120, **fields):
    shape = {"type": "json_schema", "json_schema": {"name": "place", "schema": schema}}
    fields = Fields({"response_format": shape} | fields)
    return Generate((Message("user", "Where?"),), limit, fields=fields)


def test_every_sample_fits_the_schema(model):
    replies = serve(model, [asked(temperature=1, seed=seed) for seed in range(8)])
    for reply in replies:
        assert reply.finished
        jsonschema.validate(json.loads(reply.text), SCHEMA)
    assert len({reply.text for reply in replies}) > 4


def test_the_model_sees_the_schema_and_its_own_probabilities_are_recorded(model):
    (reply,) = serve(model, [asked()])
    prompt = model.encoder.prompt(prompt_of(asked()))
    assert json.dumps(SCHEMA, ensure_ascii=False) in prompt_of(asked())[0].content
    logprobs = plain_pass(plain_network(model.name), [*prompt, *reply.tokens])[0][len(prompt) - 1 :]
    expected = [logprobs[i, token].item() for i, token in enumerate(reply.tokens)]
    assert reply.logprobs[:-1] == pytest.approx(expected, abs=1e-4)
    assert not reply.greedy


def test_json_that_meets_the_limit_is_unfinished(model):
    (reply,) = serve(model, [asked(limit=1, response_format={"type": "json_object"})])
    assert (reply.text, reply.finished) == ("{", False)


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "colour"},
        {"$ref": "#/$defs/absent"},
        {"type": "integer", "minimum": 2, "maximum": 1},
        {"type": "array", "uniqueItems": True, "x-guidance": {"lenient": True}},
    ],
)
def test_a_schema_that_cannot_be_followed_is_refused_before_any_work(model, schema):
    with pytest.raises(InputError, match="cannot follow the schema"):
        model.check(asked(schema))


def test_a_reply_that_outgrows_the_grammars_limits_is_missing(model, monkeypatch):
    monkeypatch.setattr(Grammar, "advance", lambda self, token: self._matcher.consume_token(0))
    assert "could not be held to its schema" in serve(model, [asked()])[0].reason


def test_with_tools_a_reply_is_either_the_json_or_a_call(model):
    def tokens(text):
        return model.encoder.prompt(text)[1:]

    def allowed(written):
        grammar = model.encoder.grammar(json.dumps(SCHEMA), or_call=True)
        for token in tokens(written):
            grammar.advance(token)
        return grammar.narrowed(torch.zeros(258)).isfinite().nonzero().flatten().tolist()

    assert allowed("") == tokens("<{")
    assert (allowed("{"), allowed("<tool")) == (tokens('"'), tokens("_"))
    assert len(allowed("<tool_call>")) == 258
