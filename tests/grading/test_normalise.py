import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptrue.data.normalise import tokens, words


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("  The Kinks! ", "kinks"),
        ("Diana and Theodore, an anthem", "diana and theodore anthem"),
        ("A", "a"),
        ("The The", "the"),
        ("vitamin A", "vitamin a"),
        ("A minor", "a minor"),
        ("C++, C# and C", "c++ c# and c"),
        ("-5 to 3.14", "-5 to 3.14"),
        ("1914-1918", "1914 1918"),
        ("B-52", "b 52"),
        ("007", "007"),
        ("1,2,3", "1 2 3"),
        ("one two three", "1 2 3"),
        ("five and six", "5 and 6"),
        ("one hundred and counting", "100 and counting"),
        ("minus sign", "minus sign"),
        ("Москва", "москва"),
        ("नई दिल्ली", "नई दिल्ली"),
        ("是北京。", "是 北 京"),
        ("서울", "서울"),
        ("+", "+"),
        (" ...? ", ""),
        ("", ""),
    ],
)
def test_words(text, expected):
    assert words(text) == tuple(expected.split())


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("São Paulo", "SAO PAULO"),
        ("Łódź", "Lodz"),
        ("Straße", "strasse"),
        ("Αθήνα", "ΑΘΗΝΑ"),
        ("U.S.A.", "USA"),
        ("J. K. Rowling", "J.K. Rowling"),
        ("O\u2019Neill", "O'Neill"),
        ("R&B", "R and B"),
        ("H₂O", "h2o"),
        ("1,000", "1000"),
        ("72.0", "72"),
        (".5", "0.5"),
        ("\u22125", "-5"),
        ("minus forty", "-40"),
        ("zero", "0"),
        ("twenty-one", "21"),
        ("two hundred and six", "206"),
        ("a thousand", "1000"),
        ("one million two hundred thousand", "1,200,000"),
        ("1.5 million", "1500000"),
        ("twenty-first", "21st"),
        ("twelfth", "12th"),
        ("1960's", "1960s"),
        ("50%", "fifty percent"),
        ("1½", "1 1/2"),
        ("٤٢", "42"),
    ],
)
def test_spellings_of_one_answer_are_equal(one, other):
    assert words(one) == words(other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("-5", "5"),
        ("3.14", "314"),
        ("1/2", "12"),
        ("10²", "102"),
        ("$5", "£5"),
        ("C++", "C"),
        ("мой", "мои"),
        ("काम", "कम"),
        ("がき", "かき"),
    ],
)
def test_different_answers_stay_different(one, other):
    assert words(one) != words(other)


def test_tokens_keep_spelling_and_punctuation():
    last = tokens("Paris, the Capital")[-1]
    assert (last.word, last.written, last.gap) == ("capital", "Capital", ", the ")


@given(st.text())
def test_any_text_gives_words_without_spaces(text):
    assert all(word.split() == [word] for word in words(text))


@given(st.text("aAtheTHEn1.,- '"))
def test_text_with_a_letter_or_digit_is_never_emptied(text):
    assert bool(words(text)) == any(map(str.isalnum, text))
