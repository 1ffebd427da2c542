from decimal import Decimal

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import ptrue

quick = settings(derandomize=True, max_examples=15, deadline=None, phases=[Phase.generate])
digits = st.integers(1, 9999)
powers = st.integers(-40, 40)
signs = st.sampled_from(["", "-"])
spellings = st.sampled_from(
    [
        lambda n, power: f"{Decimal(n).scaleb(power):f}",
        lambda n, power: f"{n / 10:.1f}e{power + 1}",
        lambda n, power: rf"{n / 100:.2f}\times10^{{{power + 2}}}",
        lambda n, power: f"{n} x 10^{power}",
        lambda n, power: rf"\frac{{{n}}}{{10^{{{-power}}}}}",
    ]
)
constants = st.sampled_from([r"\pi", r"\sqrt{2}", "e", r"\ln(3)", "i", "x"])


def equal(answer, reference):
    return ptrue.grade(answer, [reference], grader="math")


@quick
@given(signs, digits, powers, spellings, spellings)
def test_a_number_equals_only_itself_at_any_magnitude(sign, n, power, one, other):
    reference = sign + other(n, power)
    assert equal(sign + one(n, power), reference)
    assert not equal(sign + one(n + 1, power), reference)
    assert not equal(sign + one(n, power - 1), reference)
    assert not equal(("" if sign else "-") + one(n, power), reference)
    assert not equal("0", reference)


@quick
@given(signs, digits, powers, spellings, constants, constants)
def test_a_constant_is_never_dropped_or_swapped(sign, n, power, spell, constant, other):
    reference = rf"{sign}{constant} \cdot {spell(n, power)}"
    assert equal(rf"{sign}{spell(n, power)} \cdot {constant}", reference)
    assert not equal(sign + spell(n, power), reference)
    assert not equal(rf"{sign}{constant} \cdot {spell(2 * n, power)}", reference)
    assert equal(rf"{sign}{other} \cdot {spell(n, power)}", reference) == (other == constant)


@pytest.mark.parametrize(
    ("reference", "right", "wrong"),
    [
        (r"1.6\times10^{-19}", "It is 1.6e-19 C.", r"3.2\times10^{-19}"),
        ("0.0000001", "1e-7", "0.0000002"),
        (r"\frac{13}{4}", "3 1/4", "3/4"),
        ("-3.5", "\u22123½", "3½"),
        ("1/3", "0.333333", "0.333"),
        ("1/3", r"0.\overline{3}", r"0.3\overline{4}"),
        ("1.0000001", "1.00000010", "1.0000002"),
        ("(0.0000001, 1)", "(10^-7, 1)", "(0.0000002, 1)"),
        ("e^{-50}", r"\frac{1}{e^{50}}", "e^{-51}"),
        ("25", "5²", "25²"),
        ("5000000", "5 million", "5"),
        ("5 km", "5", "5 m"),
        ("1000", "1 000", "999 1"),
        ("0.1", "10%", "11%"),
        ("2e - 3", "2e-3", "2e-4"),
    ],
)
def test_what_the_parser_rounds_or_drops(reference, right, wrong):
    assert equal(right, reference) and not equal(wrong, reference)
