import pytest

from ptrue.errors import InputError
from ptrue.policy.spec import Rule, read_policy

LADDER = """
[[step]]
action = "accept"
min_p_ik = 0.2

[[step]]
action = "retrieve"
documents = "docs"

[[step]]
action = "escalate"
model = "org/large"

[[step]]
action = "review"
"""


@pytest.mark.parametrize(
    "text",
    [
        LADDER,
        "\ufeff" + LADDER.replace("\n", "\r\n"),
        LADDER.replace("[[step]]", "[[Steps]]").replace('"review"', '" Review"'),
        LADDER.replace("min_p_ik", "min-p-ik"),
    ],
)
def test_a_file_as_people_type_it_is_the_same_policy_as_a_list(text, tmp_path):
    (tmp_path / "policy.toml").write_bytes(text.encode())
    listed = read_policy(
        [
            {"action": "accept", "min_p_ik": 0.2},
            {"action": "retrieve", "documents": tmp_path / "docs"},
            {"action": "escalate", "model": "org/large"},
            "review",
        ]
    )
    assert read_policy(tmp_path / "policy.toml") == listed
    assert [order.rule.label for order in listed.orders] == ["answer", "retrieve", "escalate"]
    assert listed.ending == "review"


def test_the_first_and_last_steps_are_implied():
    policy = read_policy(["resample"])
    assert [order.rule for order in policy.orders] == [Rule(), Rule("resample")]
    assert policy.ending == "abstain"


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([], "lists no steps"),
        ({"action": "resample"}, "lists no steps"),
        (["resample"] * 11, "at most 10"),
        (["retry"], "Step 1: the action 'retry' is unknown"),
        ([{"samples": 2}], "no action"),
        ([{"action": "resample", "sample": 2}], "no setting 'sample'"),
        ([{"action": "resample", "samples": 0}], "from 1 to 64"),
        ([{"action": "resample", "samples": "many"}], "samples is 'many'"),
        (["review", "resample"], "no step can follow review"),
        (["resample", "accept"], "Step 2: accept can only come first"),
        (["retrieve"], "either a folder"),
        ([{"action": "retrieve", "search": "os.system"}], "either a folder"),
        ([{"action": "retrieve", "documents": 3}], "as text"),
        (["escalate"], "Give a model or a profile"),
        ([{"action": "accept", "min_p_ik": 20}], "probability"),
        ([{"action": "accept", "skip_from_gain": 20}], "from 0 to below 1"),
        ([{"action": "accept", "skip_from_gain": 0.2}], "retrieve or escalate second"),
        ([{"action": "accept", "min_p_ik": 0.2}, "resample"], "ask it anyway"),
    ],
)
def test_a_bad_policy_is_refused_with_its_cause(steps, message):
    with pytest.raises(InputError, match=message):
        read_policy(steps)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", r"\[\[step\]\]"),
        (b"[step]\naction = 'review'", "lists no steps"),
        (b"[[step]]\naction = review", "line 2"),
        (LADDER.encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_file_is_named(content, message, tmp_path):
    (tmp_path / "policy.toml").write_bytes(content)
    with pytest.raises(InputError, match=rf"(?s)policy\.toml.*{message}"):
        read_policy(tmp_path / "policy.toml")
