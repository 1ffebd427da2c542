"""A gateway client's conversation: what ptrue reads of it, and what the answering model is sent."""

import pytest

from ptrue.data.keys import digest, spelled_digest
from ptrue.data.messages import chat_row, to_row
from ptrue.errors import InputError
from ptrue.signals.task import AS_SENT

ASKED = {"role": "user", "content": "Capital of Peru?"}
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
CACHED = {"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}
CALL = {"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}
CUSTOM = {"id": "1", "type": "custom", "custom": {"name": "sql", "input": "SELECT 1"}}
RESULT = {"role": "tool", "tool_call_id": "1", "content": "1"}


def read(*turns, context=None, relayed=False):
    return chat_row(list(turns), context, group=None, relayed=relayed)


def sent(row):
    return [turn.as_sent() for turn in AS_SENT.prompt(row)]


def said(content=None, **more):
    return {"role": "assistant", "content": content, **more}


@pytest.mark.parametrize(
    "turns",
    [
        [ASKED, {"role": "system", "content": "Be brief."}],
        [ASKED, said(refusal="I cannot."), ASKED],
        [ASKED, said([{"type": "refusal", "refusal": "I cannot."}]), ASKED],
        [ASKED, said(tool_calls=[CUSTOM]), RESULT],
        [ASKED, said(tool_calls=[CALL], reasoning_content=""), RESULT],
        [ASKED, said("Lima", reasoning_details=[{"type": "reasoning.encrypted"}]), ASKED],
        [{"role": "system", "content": [CACHED]}, ASKED | {"cache_control": {"type": "x"}}],
    ],
)
def test_a_valid_conversation_reaches_the_model_as_it_came(turns):
    row = read(*turns)
    assert sent(row) == turns
    assert row.question == ASKED["content"] and not row.unread


@pytest.mark.parametrize(
    "part",
    [IMAGE, {"type": "input_audio", "input_audio": {}}, {"type": "file", "file": {"file_id": "1"}}],
)
@pytest.mark.parametrize("relayed", [False, True])
def test_parts_that_are_not_text_are_noted_and_not_read(part, relayed):
    turn = {"role": "user", "content": [{"type": "text", "text": "What is it?"}, part]}
    row = read(turn, relayed=relayed)
    assert row.unread and row.messages[0].to_dict() == {"role": "user", "content": "What is it?"}
    alone = read({"role": "user", "content": [part]}, relayed=relayed)
    assert alone.unread and alone.question == ""
    assert relayed or sent(row) == [turn]
    with pytest.raises(InputError, match="only text"):
        to_row([turn], None)


def test_a_context_goes_before_the_question_and_its_image():
    row = read({"role": "user", "content": [IMAGE, CACHED], "extra": 1}, context="Facts.")
    parts = [{"type": "text", "text": "Facts.\n\n"}, IMAGE, CACHED]
    assert sent(row) == [{"role": "user", "content": parts, "extra": 1}]
    assert AS_SENT.prompt(row)[0].content == "Facts.\n\nBe brief."


def test_plain_turns_are_sent_as_their_text():
    parts = [{"type": "text", "text": "One"}, {"type": "text", "text": "two "}]
    dumped = said("Hi", refusal=None, annotations=[], tool_calls=None)
    row = read({"role": "developer", "content": "x"}, dumped, {"role": "user", "content": parts})
    assert sent(row) == [
        {"role": "system", "content": "x"},
        said("Hi"),
        {"role": "user", "content": "One\ntwo"},
    ]


def test_extras_reach_no_text_and_no_key():
    rich = read(ASKED, said("Lima", reasoning_content="SECRET"), ASKED)
    bare = read(ASKED, said("Lima"), ASKED)
    assert "SECRET" not in repr([turn.to_dict() for turn in rich.messages]) + repr(rich)
    assert digest(AS_SENT.request(rich)) == digest(AS_SENT.request(bare))
    assert spelled_digest(rich.messages) == spelled_digest(bare.messages)


@pytest.mark.parametrize(
    ("turns", "question"),
    [
        ([ASKED, said("The capital is")], "Capital of Peru?"),
        ([{"role": "user", "content": " "}], ""),
        ([{"role": "system", "content": "Tell a joke."}], ""),
        (
            [ASKED, said(function_call=CALL["function"]), {"role": "function", "content": "1"}],
            "Capital of Peru?",
        ),
    ],
)
def test_a_relayed_conversation_need_not_ask_anything(turns, question):
    assert read(*turns, relayed=True).question == question
    with pytest.raises(InputError):
        read(*turns)
