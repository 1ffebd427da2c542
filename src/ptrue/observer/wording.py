"""How a sentence's words, names and numbers compare with those of its sources."""

import math
import re
from dataclasses import dataclass

import numpy as np

from ptrue.observer.library import Library
from ptrue.observer.terms import Word, days_meant, roundings, words_in
from ptrue.stats.arrays import Floats

WORD_FEATURES = (
    *("content", "new", "asked", "new_number", "new_name", "far", "far_number", "new_pair"),
    *("new_triple", "denied_field", "null_field", "other_value", "new_day"),
)
_PERSONAL = frozenset(("i", "me", "my", "we", "our"))
_ADDRESSED = frozenset(("you", "your"))
_TURN = re.compile(
    r"\b(?:but|however|while|although|though|whereas|yet|and (?:is|has|it|offers))\b|;"
)


@dataclass(frozen=True, eq=False)
class Wording:
    words: list[Word]
    marks: Floats
    """[words, WORD_FEATURES]"""
    features: Floats
    """Of the sentence as a whole."""
    evidence: list[int]


def compare(sentence: str, library: Library, asked: set[str], short: bool) -> Wording:
    """`asked` holds the terms of the question, which a `short` reply leans on."""
    words = words_in(sentence)
    terms = {word.term for word in words if word.content}
    evidence = library.evidence(terms | asked if short else terms)
    passages = [library.passages[index] for index in evidence]
    near = set[str]().union(*(passage.terms for passage in passages))
    run = [word.term for word in words]
    columns = {name: np.zeros(len(words)) for name in WORD_FEATURES}
    for i, word in enumerate(words):
        absent = word.content and word.term not in library.holders
        new = absent and word.term not in asked
        far = word.content and not absent and word.term not in near
        named = i > 0 and sentence[word.start].isupper()
        pair, triple = (tuple(run[i - n : i + 1]) if i >= n else None for n in (1, 2))
        found = (word.content, new, absent and not new, new and word.is_number, new and named, far)
        more = (far and word.is_number, *(x and x not in library.phrases for x in (pair, triple)))
        for name, value in zip(WORD_FEATURES, (*found, *more), strict=False):
            columns[name][i] = bool(value)
    _mark_fields(sentence, words, library, columns)
    marks = np.column_stack(list(columns.values()))

    def share(held: set[str] | frozenset[str]) -> float:
        return len(terms & held) / len(terms) if terms else 1.0

    counts, content = marks.sum(axis=0), max(1.0, columns["content"].sum())
    denies, source_denies = "not" in run, bool(passages and passages[0].denies)
    features = [
        *np.log1p(counts),
        *(columns[name].sum() / content for name in ("new", "far")),
        *(
            columns[name].sum() / max(1, len(run) - n)
            for n, name in ((1, "new_pair"), (2, "new_triple"))
        ),
        math.log1p(_longest_run(columns["new"][columns["content"] > 0])),
        share(passages[0].terms if passages else set()),
        share(near),
        math.log1p(len(evidence)),
        denies and not source_denies,
        source_denies and not denies and not passages[0].in_record,
        not _PERSONAL.isdisjoint(run),
        not _ADDRESSED.isdisjoint(run),
        sentence.rstrip("*_ ").endswith(":"),
        math.log1p(sum(word.is_number for word in words)),
        np.mean([passage.in_record for passage in passages]) if passages else library.record_share,
        library.record_share,
        short,
    ]
    return Wording(words, marks, np.array(features, dtype=np.float64), evidence)


def _mark_fields(
    sentence: str, words: list[Word], library: Library, columns: dict[str, Floats]
) -> None:
    """Mark words that name a record's field and go against its value."""
    places: dict[str, list[int]] = {}
    for i, word in enumerate(words):
        places.setdefault(word.term, []).append(i)
    numbers = {word.term for word in words if word.is_number}
    days = {day for name in library.fields for day in name if day.endswith(("da", "day"))}
    for start, end, meant in days_meant(sentence):
        inside = [i for i, word in enumerate(words) if start <= word.start < end]
        if meant & days and not meant <= library.holders.keys():
            columns["new_day"][inside] = 1
        for day in meant:
            places.setdefault(day, inside)
    for name, values in library.fields.items():
        # "Has reservations" names the field RestaurantsReservations.
        own = {term for term in name if len(name) == 1 or term not in library.prefixes}
        if not own or not own <= places.keys():
            continue
        named = [i for term in own for i in places[term]]
        if values == {None}:
            columns["null_field"][named] = 1
        elif values in ({True}, {False}):
            columns["denied_field"][named] = _is_denied(sentence, words, min(named)) in values
        elif numbers and all(isinstance(value, frozenset) for value in values):
            columns["other_value"][named] = not any(_among(v, numbers) for v in values)


def _among(value: object, numbers: set[str]) -> bool:
    assert isinstance(value, frozenset)
    return all(term in numbers or roundings(term) & numbers for term in value)


def _is_denied(sentence: str, words: list[Word], index: int) -> bool:
    turns = [turn.start() for turn in _TURN.finditer(sentence.lower())]
    start = max((at for at in turns if at < words[index].start), default=0)
    end = min((at for at in turns if at > words[index].start), default=len(sentence))
    before = any(word.term == "not" and word.start >= start for word in words[:index])
    after = re.search(r"\b(?:is|are)(?: not|n't| unavailable)", sentence[words[index].end : end])
    return before or bool(after)


def _longest_run(flags: Floats) -> int:
    longest = run = 0
    for flag in flags:
        run = run + 1 if flag else 0
        longest = max(longest, run)
    return longest
