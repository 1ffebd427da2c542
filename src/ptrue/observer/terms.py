"""Words, numbers and times, in a form in which two spellings of one thing are equal."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple
from unicodedata import normalize

FUNCTION_WORDS = frozenset(
    """a an the and or but if then than so as of in on at to by for from with about into onto over
    under between through during before after while when where which who whom whose what why how
    that this these those there here it its they them their he him his she her we us our you your i
    me my is are was were be been being am do does did done has have had having will would can could
    may might must shall should also too very just such both each either any some other another
    more most own same up out off down again further once s t d ll m re ve yes per via
    """.split()  # noqa: SIM905
)
NEGATIONS = frozenset(
    "no not never none neither nor without cannot lack lacks lacking unavailable".split()  # noqa: SIM905
)
# With these an answer talks of itself or of its sources, which need not contain them.
_FRAMING = frozenset(
    """according based given provided passage passages context source sources document documents
    article text data information mentioned mentions mention states stated says answer question
    summary summarize summarise overview conclusion introduction following follows steps step
    include includes including included additionally however overall therefore thus finally
    furthermore moreover well words details note""".split()  # noqa: SIM905
)
_NUMBERS = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
    fifteen sixteen seventeen eighteen nineteen twenty""".split()  # noqa: SIM905
_MONTHS = """january february march april may june july august september october november
    december""".split()  # noqa: SIM905
_DAYS = "monday tuesday wednesday thursday friday saturday sunday".split()  # noqa: SIM905
_SAME = (
    {word: str(number) for number, word in enumerate(_NUMBERS)}
    | {month[:3]: month for month in _MONTHS}
    | {"sept": "september", "percent": "%"}
)
_WORD = re.compile(
    r"(?P<date>\d{4}-(?:0[1-9]|1[0-2])-\d\d)"
    r"|(?P<time>\d{1,2}:\d{1,2}(?::\d\d)?(?: ?[ap]\.?m\b)?|\d{1,2} ?[ap]\.?m\b)"
    r"|(?P<number>\d{1,3}(?:,\d{3})+(?:\.\d+)?|\d+(?:\.\d+)?)(?:st|nd|rd|th)?"
    r"|(?P<denial>[a-z]{1,7}n ?['\u2019] ?t\b)"
    r"|(?:[^\W\d_][\u0300-\u036f]*)+(?:(?<=wi)-fi|(?<=take)-out)?|%",
    re.IGNORECASE,
)
_CLOCK = re.compile(r"(?<![\d:])([01]?\d|2[0-4]):([0-5]\d|0)(?::00)?(?![\d:]| ?[ap]\.?m\b)", re.I)
_DAY = "|".join(_DAYS)
_DAY_RANGE = re.compile(
    rf"\b({_DAY})s?\s*(?:to|through|until|-|\u2013)\s*({_DAY})"
    r"|\bdaily|every ?day|(?:seven|7) days a",
    re.IGNORECASE,
)
_ENDING = re.compile(r"(?<=...)(?:ies|ied|ing|ed|es|ly|(?<!s)s|e|y)$")


class Word(NamedTuple):
    start: int
    end: int
    term: str
    content: bool
    """Whether it carries meaning of its own, unlike "the" or "however"."""

    @property
    def is_number(self) -> bool:
        return self.term[0].isdigit()


def words_in(text: str) -> list[Word]:
    return [Word(*match.span(), *term) for match in _WORD.finditer(text) for term in _terms(match)]


def terms_in(text: str) -> set[str]:
    return {word.term for word in words_in(text) if word.content}


def roundings(term: str) -> set[str]:
    """What an answer might fairly make of a number in a source."""
    if not re.fullmatch(r"\d{1,15}\.\d+", term):
        return set()
    return {term.partition(".")[0], *(_number(f"{float(term):.{n}f}") for n in (0, 1, 2))}


def on_clock_of(sentence: str, record: str) -> str:
    """The record with its times written as the sentence writes them: 17:0 as 5:00 PM."""
    twelve = re.search(r"\d ?[ap]\.?m\b", sentence, re.IGNORECASE)

    def written(time: re.Match[str]) -> str:
        hour, minute = int(time[1]), int(time[2])
        if not twelve:
            return f"{time[1]}:{minute:02}"
        return f"{hour % 12 or 12}:{minute:02} {'PM' if 12 <= hour < 24 else 'AM'}"

    return _CLOCK.sub(written, record)


def days_meant(text: str) -> Iterator[tuple[int, int, set[str]]]:
    """Each range such as "Monday to Friday": where it stands, and the terms of its days."""
    for match in _DAY_RANGE.finditer(text):
        named = [_DAYS.index(day.casefold()) for day in match.groups() if day]
        first, last = named or (0, 6)
        days = (_DAYS[(first + step) % 7] for step in range((last - first) % 7 + 1))
        yield *match.span(), {_term(day)[0] for day in days}


def _terms(match: re.Match[str]) -> list[tuple[str, bool]]:
    if match["date"]:
        year, month, day = match["date"].split("-")
        return [(year, True), (_term(_MONTHS[int(month) - 1])[0], True), (_number(day), True)]
    if match["time"]:  # On the 12-hour clock, so that 17:00 is 5 pm.
        hour, minute, *_ = *map(int, re.findall(r"\d+", match["time"])), 0
        return [(f"{hour % 12}:{minute:02}", True)]
    if match["number"]:
        return [(_number(match["number"]), True)]
    return [("not", False) if match["denial"] else _term(match[0].lower())]


def _number(text: str) -> str:
    whole, _, fraction = text.replace(",", "").partition(".")
    return f"{whole.lstrip('0') or 0}.{fraction}".rstrip("0").rstrip(".")


@lru_cache(2**16)
def _term(word: str) -> tuple[str, bool]:
    if (word := normalize("NFC", word)) in NEGATIONS:
        return "not", False
    if word in FUNCTION_WORDS or word in _FRAMING:
        return word, False
    word = _SAME.get(word, word).replace("-", "")
    return _ENDING.sub("", _ENDING.sub("", word))[:7], True
