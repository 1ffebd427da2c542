# ruff: noqa: RUF001
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ptrue.data.sentences import MOST_CHARACTERS, MOST_CLAIMS, claim_spans
from ptrue.errors import InputError


def claims(answer):
    return [answer[start:end] for start, end in claim_spans(answer)]


@pytest.mark.parametrize(
    "sentences",
    [
        ["Dr. J. R. R. Tolkien paid $3.50 in the U.S. on Jan. 5, i.e. late.", "He left."],
        ["The U.S. Supreme Court decided Roe v. Wade in 1973.", "It is No. 5."],
        ["Martin Luther King Jr. never saw St. Louis.", "E. coli is a germ.", "Take vitamin C."],
        ["It rose to 5.", "Then it fell by 0.25%!", "Python 3.11.2 is out."],
        ['He said "It is big. It is old."', "Then he left."],
        ["**Paris is big.**", "*It* is old.", "_So is Rome._", "Oslo is not."],
        ["Call `a. B()` first.", "See https://x.org/a.B?c=1.", "Read [this](d.Md)."],
        ["😀 is a face.", "So is é."],
        ["1969.", "It was July."],
        ["They are: 1. Ana Lind.", "2. Bo Lind."],
        ["यह घर है।", "वह पेड़ है।"],
        ["Yes.", "She made *Who Are You?*"],
        ["42."],
        ["**Paris**"],
    ],
)
def test_sentences(sentences):
    assert claims(" ".join(sentences)) == sentences


def test_cjk_stops_need_no_space():
    sentences = ["東京は首都です。", "人口は1.4億人です！", "「はい。そうです。」と言った。"]
    assert claims("".join(sentences) + "本当？") == sentences


MARKDOWN = """\
Sure!

# A title. Of sorts

Setext title
============

Key facts:
1. One is first. It is odd.
   - Nested item
2) **Two**: even

• A bullet
• [x] Another

```python
x = 1. Y
```

    y = 2

> A quotation runs on to the
> Next line.

| Name | Size |
|------|------|
| Oslo | 0.7. M |

---

It has four main parts:

Is there more? **Really?** I hope this helps!

~~~
never closed. At all.
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_markdown(newline):
    assert claims(MARKDOWN.replace("\n", newline)) == [
        *("One is first.", "It is odd.", "Nested item", "**Two**: even", "A bullet", "[x] Another"),
        f"A quotation runs on to the{newline}> Next line.",
        *("Oslo | 0.7. M", "It has four main parts:"),
    ]


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("**Life**\nBorn in Oslo.\n\n**Work**\n\nWrote plays.", ["Born in Oslo.", "Wrote plays."]),
        ("**Paris**\n\nIt is big.", ["**Paris**", "It is big."]),
        ("# Paris is in Peru.", ["Paris is in Peru."]),
        ("Paris is in Peru.\n---", ["Paris is in Peru."]),
        ("    It is indented. It is prose.", ["It is indented.", "It is prose."]),
        ("<div>It is HTML.</div>", ["<div>It is HTML."]),
        ("Ana Lind\nBo Lind", ["Ana Lind", "Bo Lind"]),
        ("It is wrapped\nby hand.", ["It is wrapped\nby hand."]),
        ("Let me know if so, as it is 5.", ["Let me know if so, as it is 5."]),
        ("- Same\n- Same", ["Same", "Same"]),
        ("", []),
        (" \n...\n", []),
    ],
)
def test_what_might_assert_something_is_a_claim(answer, expected):
    assert claims(answer) == expected


def test_a_pair_of_quotation_marks_does_not_hide_a_paragraph():
    found = claims('"' + " ".join(f"This is sentence {n}." for n in range(20)) + '"')
    assert (len(found), found[-1]) == (20, 'This is sentence 19."')


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ("It is. " * (MOST_CLAIMS + 1), "more than 200 claims"),
        ("a" * (MOST_CHARACTERS + 1), "the limit is 50,000"),
        (">" * 60 + " It is hidden.", "nested too deeply"),
    ],
    ids=["claims", "characters", "depth"],
)
def test_limits(answer, message):
    with pytest.raises(InputError, match=message):
        claim_spans(answer)


PARTS = [
    *(
        "Word",
        "word",
        "1",
        "123",
        "é",
        "😀",
        "東",
        "。",
        ".",
        "?",
        ":",
        '"',
        "」と",
        "(",
        ")",
        "\0",
    ),
    *(" ", "    ", "\t", "\n", "\n\n", "\r", "\r\n", "\x0b", "\x1c", "\x85", "\u2028", "\xa0"),
    *("- ", "1. ", "> ", "# ", "**", "`", "```", "|", "|-|\n", "===", "\\", "[a]: ", "<b>"),
]


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(PARTS), max_size=25).map("".join))
def test_spans_are_ordered_apart_and_trimmed(answer):
    spans = claim_spans(answer)
    assert all(one.end <= other.start for one, other in pairwise(spans))
    assert all(text and text == text.strip() for text in claims(answer))


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("1.关闭电源\n2.拔下插头", ["关闭电源", "拔下插头"]),
        ("1、关闭电源\n\uff082\uff09拔下插头", ["关闭电源", "拔下插头"]),
        ("1.Turn it off\n2.Unplug it", ["Turn it off", "Unplug it"]),
        ('<div class="a">\nIt is big.\n</div>\n</h1>', ["It is big."]),
        ("<Paris>", ["<Paris>"]),
        ("It costs approx. 5 euros. Pay now.", ["It costs approx. 5 euros.", "Pay now."]),
        ("Das war am 3. Oktober 1990.", ["Das war am 3. Oktober 1990."]),
    ],
)
def test_numbers_tags_and_abbreviations_make_no_claims_of_their_own(answer, expected):
    assert claims(answer) == expected
