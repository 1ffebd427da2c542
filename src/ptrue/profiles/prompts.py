"""Recognising the system prompts of a calibration. What varied among them may vary later."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from ptrue.data.json_text import dumps
from ptrue.data.records import Message

Pattern = tuple[tuple[int, str], ...]
"""Each fixed stretch of the prompts, after the most characters that may stand before it."""

# Two or three prompts are a choice among versions. This many are one prompt, filled in.
_LEAST_VARIANTS = 5
_DAY = r"\d{1,2}(?:st|nd|rd|th|\.)?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_MOMENT = (
    rf"(?:\d{{4}}(?:[-/.]\d\d?){{2}}T?|\d\d?[-/.]\d\d?[-/.]\d{{4}}|\d\d?/\d\d?/\d\d"
    rf"|(?:{_DAY} (?:of )?{_MONTH}|{_MONTH} {_DAY}|{_MONTH}),? \d{{4}}"
    r"|(?:mon|tues|wednes|thurs|fri|satur|sun)day"
    r"|\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m|Z|[+-]\d\d:\d\d)?)"
)
_WHEN = re.compile(rf"\b{_MOMENT}(?:(?:,? | at )?{_MOMENT})*", re.IGNORECASE)
_STRETCH, _LONGEST_DATE = 10_000, 100
_START, _END = ["\1"] * 3, ["\2"] * 3


def learn_prompts(prompts: Iterable[Sequence[Message]]) -> tuple[tuple[str, ...], Pattern]:
    """Digests of the system prompts, and their pattern if more than their dates varied."""
    texts = set(map(_system, prompts))
    undated = Counter(map(_undated, texts))
    digests = map(_digest, [*texts, *(text for text, count in undated.items() if count > 1)])
    varied = len(undated) >= _LEAST_VARIANTS
    return tuple(sorted(set(digests))), _pattern(sorted(map(_words, undated))) if varied else ()


def learn_logged(prompts: Sequence[Sequence[Message]]) -> tuple[tuple[str, ...], Pattern]:
    """Nothing, if a log leaves its system prompts out or if they have nothing in common."""
    if not all(map(_system, prompts)):
        return (), ()
    digests, pattern = learn_prompts(prompts)
    varied = len({_undated(_system(one)) for one in prompts}) >= _LEAST_VARIANTS
    return () if varied else digests, pattern


def is_known(prompt: Sequence[Message], digests: Sequence[str], pattern: Pattern) -> bool:
    if _digest(texts := _system(prompt)) in digests or _digest(texts := _undated(texts)) in digests:
        return True
    if not pattern:
        return False
    gaps = _gaps(" ".join(_words(texts)), [fixed for _, fixed in pattern])
    return all(0 <= n <= most for n, (most, _) in zip(gaps, pattern, strict=True))


def _pattern(prompts: Sequence[list[str]]) -> Pattern:
    """A word is fixed if it is in a run of three that every prompt has exactly once."""

    def runs(words: list[str]) -> Iterator[tuple[str, ...]]:
        return zip(words, words[1:], words[2:], strict=False)

    once = ({run for run, count in Counter(runs(one)).items() if count == 1} for one in prompts)
    common, first = set.intersection(*once), prompts[0]
    # Runs that overlap in the first prompt need not do so in the others, unless they share two.
    starts = [start for start, run in enumerate(runs(first)) if run in common]
    stretches, done = [], 0
    for _, chain in groupby(enumerate(starts), lambda pair: pair[1] - pair[0]):
        places = [start for _, start in chain]
        stretches.append(" ".join(first[max(done, places[0]) : (done := places[-1] + 3)]))
    gaps = list(zip(*(_gaps(" ".join(one), stretches) for one in prompts), strict=True))
    if min(map(min, gaps)) < 0 or not any(map(str.isalpha, "".join(stretches))):
        return ()
    return tuple((2 * max(seen), fixed) for seen, fixed in zip(gaps, stretches, strict=True))


def _gaps(text: str, stretches: Sequence[str]) -> Iterator[int]:
    """The characters before each stretch. Negative for one that is absent."""
    done = 0
    for fixed in stretches:
        start = text.find(fixed, done)
        yield start - done
        done = start + len(fixed)


def _system(prompt: Sequence[Message]) -> tuple[str, ...]:
    return tuple(turn.content for turn in prompt if turn.role == "system")


def _undated(texts: tuple[str, ...]) -> tuple[str, ...]:
    return tuple("\0".join(_between_dates(text)) for text in texts)


def _between_dates(text: str) -> Iterator[str]:
    """Other threads wait during a search, so each covers only a stretch of the text."""
    done = at = 0
    while at < len(text):
        found = _WHEN.search(text, at, at + _STRETCH + _LONGEST_DATE)
        if found and found.start() < at + _STRETCH:
            whole = _WHEN.match(text, found.start(), found.start() + _STRETCH) or found
            yield text[done : whole.start()]
            done = at = whole.end()
        else:
            at += _STRETCH
    yield text[done:]


def _words(texts: tuple[str, ...]) -> list[str]:
    words = re.finditer(r"\w+|[^\s\1\2]", " ".join(texts))
    return [*_START, *(word[0] for word in words), *_END]


def _digest(texts: tuple[str, ...]) -> str:
    return hashlib.sha256(dumps(texts).encode()).hexdigest()[:16]
