"""Grading by the number that a reply ends on."""

import re
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction

from ptrue.data.cells import show
from ptrue.data.normalise import Token, tokens
from ptrue.data.records import Row
from ptrue.errors import InputError
from ptrue.grading.grader import Direct
from ptrue.grading.references import texts
from ptrue.grading.vocabulary import NEGATIONS

_CUE = re.compile(r"####|\\boxed|\banswer(?: is|\**:)", re.IGNORECASE)
_NUMBER = re.compile(r"-?\d{1,200}(?:\.(\d{1,200})|/0{0,9}[1-9]\d{0,200})?")
_DIGITS = r"\d{1,30}(?:\.\d{1,30})?"
_SCIENTIFIC = re.compile(
    rf"(?<![\w.])({_DIGITS})(?:[eE]| ?(?:[x*\u00d7]|\\times) ?10\^)\{{?([-+]?\d{{1,2}})\b\}}?"
)
_REWRITES = (
    (re.compile(r"\\[dt]?frac\{(-?\d+)\}\{(\d+)\}"), r" \1/\2"),
    (re.compile(r"\{,\}|,\\!"), ","),
    (re.compile(r"-\\?[$£€]"), "-"),
    (re.compile(r"- (?=\d+/\d)"), "-"),
)
_LEAST_DIGITS = 3  # Significant ones, for a decimal to count as a rounding of another number.


@dataclass(frozen=True)
class _Number:
    value: Fraction
    decimals: int
    start: int
    end: int


def wanted(row: Row) -> list[_Number]:
    found = []
    for text in texts(row):
        numbers = _numbers(_tokens(_CUE.split(text)[-1]))
        if len(numbers) != 1:
            raise InputError(
                f"The reference {show(text)} holds {len(numbers)} numbers. Give one, or put it "
                "after #### at the end. For formulas, use the grader `math`."
            )
        found += numbers
    return found


def ends_on(row: Row, answer: str) -> bool:
    references, given = wanted(row), _final(answer)
    return given is not None and any(_equal(given, reference) for reference in references)


def _final(answer: str) -> _Number | None:
    """The number announced as the answer, or else the last. None if it is hedged or denied."""
    *before, stated = _CUE.split(answer)
    sentence = _tokens(re.split(r"\.\s|\n", stated.strip(), maxsplit=1)[0])
    if before and (numbers := _numbers(sentence)):
        found = sentence
        results = [n for n in numbers if "=" in found[n.start].gap + found[n.start - 1].gap]
        chosen = results[-1] if results else numbers[0]
    elif numbers := _numbers(found := _tokens(answer)):
        affirmed = [number for number in numbers if not _is_denied(found, number)]
        chosen = (affirmed or numbers)[-1]
    else:
        return None
    at = numbers.index(chosen)
    pairs = zip(numbers[max(0, at - 1) : at + 1], numbers[max(1, at) : at + 2], strict=False)
    hedged = any(_are_rivals(found, first, second) for first, second in pairs)
    return None if hedged or _is_denied(found, chosen) else chosen


def _is_denied(found: tuple[Token, ...], number: _Number) -> bool:
    return number.start > 0 and found[number.start - 1].word in NEGATIONS


def _are_rivals(found: tuple[Token, ...], first: _Number, second: _Number) -> bool:
    """As in "5 or 6", "5-7" and "between 5 and 7"."""
    if first.value == second.value:
        return False
    between = [token.word for token in found[first.end : second.start] if token.word.isalpha()]
    if not between:
        return found[second.start].gap == "-"
    opened = first.start > 0 and found[first.start - 1].word == "between"
    return ("or" in between and len(between) <= 3) or between == ["to"] or opened


def _tokens(text: str) -> tuple[Token, ...]:
    text = _SCIENTIFIC.sub(lambda match: f"{Decimal(f'{match[1]}e{match[2]}'):f}", text)
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return tokens(text)


def _numbers(found: tuple[Token, ...]) -> list[_Number]:
    numbers: list[_Number] = []
    for at, token in enumerate(found):
        if not (match := _NUMBER.fullmatch(token.word)):
            continue
        value, start = Fraction(token.word), at
        mixed = "/" in token.word and 0 < value < 1 and token.gap == " "
        if mixed and numbers and numbers[-1].end == at and numbers[-1].value.denominator == 1:
            whole = numbers.pop()  # 2 1/2
            value, start = whole.value + (-value if whole.value < 0 else value), whole.start
        numbers.append(_Number(value, len(match[1] or ""), start, at + 1))
    return numbers


def _equal(one: _Number, other: _Number) -> bool:
    return one.value == other.value or _rounds(one, other) or _rounds(other, one)


def _rounds(short: _Number, full: _Number) -> bool:
    """Whether `short` is `full` rounded: 3.14 for 3.14159, or 0.333 for 1/3."""
    scale: int = 10**short.decimals
    return (
        short.decimals >= 2
        and abs(short.value) * scale >= 10 ** (_LEAST_DIGITS - 1)
        and abs(short.value - full.value) * scale * 2 <= 1
    )


NUMBER = Direct("number", wanted, ends_on, suits_long_answers=True)
