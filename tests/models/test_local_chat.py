import pytest
from tiny import TEMPLATE, save_tiny
from transformers import AutoTokenizer

from ptrue.data.messages import chat_row, to_messages
from ptrue.data.records import Fields
from ptrue.errors import InputError
from ptrue.models.local.chat import Writing, prompt_of, writing_of
from ptrue.models.local.encoding import Encoder
from ptrue.models.protocol import Generate


def request(messages="Hi", max_tokens=None, **fields):
    return Generate(to_messages(messages), max_tokens, fields=Fields(fields))


def test_a_clients_fields_take_precedence():
    asked = request(max_tokens=32, max_completion_tokens=5, temperature=0.5, seed=3, stop="END")
    assert writing_of(asked, room=100) == Writing(5, 0.5, 3, ("END",))
    assert writing_of(request(user="someone"), room=100) == Writing(100)
    assert Writing(9, stop=("b", "c")).stopped("a c b") == "a "


@pytest.mark.parametrize(
    "fields",
    [{"response_format": {"type": "json_schema"}}, {"tool_choice": "required"}, {"temperature": 5}],
)
def test_a_field_that_cannot_be_followed_is_refused(fields):
    with pytest.raises(InputError, match=repr(next(iter(fields)))):
        writing_of(request(**fields), room=100)


def test_a_template_that_writes_the_date_writes_the_same_one_every_day(tmp_path):
    tokenizer = AutoTokenizer.from_pretrained(save_tiny(tmp_path))
    tokenizer.chat_template = "{{ strftime_now('%d %b %Y') }}" + TEMPLATE
    tokens = Encoder(tokenizer, []).prompt(to_messages("Hi"))
    assert tokenizer.decode(tokens).startswith("26 Jul 2024")


def test_a_conversation_with_an_image_is_refused():
    parts = [{"type": "text", "text": "What is it?"}, {"type": "image_url", "image_url": {}}]
    row = chat_row([{"role": "user", "content": parts}], None, group=None, relayed=False)
    with pytest.raises(InputError, match="a local model reads only text"):
        prompt_of(Generate(row.messages, 8))
