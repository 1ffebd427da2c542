import json

import pytest

from ptrue.data.json_fields import MAX_FIELDS, json_fields
from ptrue.errors import InputError


def test_leaves_come_in_order_with_their_own_spelling():
    answer = '{"name": "Zoë", "items": [{"price": 9.90, "tags": []}, null], "ok": true, "x": {}}'
    assert list(json_fields(answer).items()) == [
        ("name", '"Zoë"'),
        ("items[0].price", "9.90"),
        ("items[0].tags", "[]"),
        ("items[1]", "null"),
        ("ok", "true"),
        ("x", "{}"),
    ]


def test_odd_keys_never_share_a_path():
    value = {"a": {"b": 1, "0": 2}, "a.b": 3, "c": [4], "c[0]": 5, "": 6, "$": 7, '"]["': 8}
    assert list(json_fields(json.dumps(value))) == [
        *("a.b", 'a["0"]', '["a.b"]', "c[0]", '["c[0]"]', '[""]', '["$"]', r'["\"][\""]')
    ]


def test_the_root_may_be_a_list_or_a_single_value():
    assert json_fields("[[1], 2]") == {"[0][0]": "1", "[1]": "2"}
    assert json_fields("42") == {"$": "42"}
    assert json_fields("{}") == {"$": "{}"}


@pytest.mark.parametrize(
    "form",
    [
        "%s",
        "\ufeff %s\n",
        "```json\n%s\n```",
        "```\r\n%s\r\n```\r\n",
        "```json %s```",
        "Here it is:\n```JSON\n%s\n```\nAnything else?",
    ],
)
def test_a_code_fence_is_tolerated(form):
    assert json_fields(form % '{"code": "```sh\\nls\\n```"}') == {"code": '"```sh\\nls\\n```"'}


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ("", "bad syntax"),
        ("Oslo", "line 1, column 1"),
        ('{"a": 1', "bad syntax"),
        ('{"a": 1} {"a": 2}', "bad syntax"),
        ("```\n1\n```\n```\n2\n```", "bad syntax"),
        ('{"a": 1, "a": 2}', "twice"),
        ('{"a": NaN}', "NaN"),
        ('{"a": 1e999}', "infinite"),
        ('"\\ud83d"', "half of a character"),
        pytest.param("1" * 5000, "too many digits", id="digits"),
        pytest.param("[" * 60 + "]" * 60, "50 deep", id="deep"),
        pytest.param("[" * 100_000, "50 deep", id="endless"),
    ],
)
def test_what_is_not_plain_json_is_refused(answer, cause):
    with pytest.raises(InputError, match=f"not JSON.*{cause}"):
        json_fields(answer)


def test_the_number_of_fields_has_a_stated_limit():
    assert len(json_fields(json.dumps([0] * MAX_FIELDS))) == MAX_FIELDS
    with pytest.raises(InputError, match="more than 200 fields"):
        json_fields(json.dumps([0] * (MAX_FIELDS + 1)))
