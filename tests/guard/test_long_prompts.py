import pytest

from ptrue.data.records import Message
from ptrue.profiles.prompts import is_known, learn_prompts


@pytest.mark.parametrize("before", [9_980, 9_995, 9_999, 10_000, 10_095, 25_000])
def test_a_date_may_vary_wherever_it_stands_in_a_long_prompt(before):
    def prompt(day, rule="Be brief."):
        return [Message("system", f"{'x' * before} {day} March 2031, 12:30. {rule}")]

    learned = learn_prompts([prompt(1), prompt(2)])
    assert is_known(prompt(13), *learned)
    assert not is_known(prompt(13, "Be long."), *learned)
