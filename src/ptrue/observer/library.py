"""An answer's sources, cut into passages that can be searched."""

import math
import re
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby, pairwise, starmap

from ptrue.data.cells import flat
from ptrue.data.sentences import sentences_in
from ptrue.observer.records import as_record, fields_of, lines_of
from ptrue.observer.terms import days_meant, on_clock_of, roundings, terms_in, words_in

_PASSAGE_CHARACTERS = 320
_EVIDENCE_TOKENS = 110
_TOKEN = re.compile(r"[^\W\d]{1,9}|\S")


@dataclass(frozen=True)
class Passage:
    """A sentence of a source, or a line of a record."""

    text: str
    terms: frozenset[str]
    tokens: int
    """An estimate."""
    in_record: bool
    denies: bool


@dataclass(frozen=True)
class _Source:
    passages: tuple[Passage, ...]
    phrases: frozenset[tuple[str, ...]]
    fields: tuple[tuple[frozenset[str], object], ...]


class Library:
    """The first `numbered` texts are those that a citation such as [2] counts."""

    def __init__(self, texts: tuple[str, ...], numbered: int) -> None:
        sources = list(map(_source, texts))
        self.texts, self.numbered = texts, numbered
        self.passages = [passage for source in sources for passage in source.passages]
        self.source_of = [i for i, source in enumerate(sources) for _ in source.passages]
        self.phrases = frozenset[tuple[str, ...]]().union(*(one.phrases for one in sources))
        """Every run of two or three words."""
        self.fields: dict[frozenset[str], set[object]] = defaultdict(set)
        """By the terms of a field's name: true, false, None or the numbers that it holds."""
        for name, value in (field for source in sources for field in source.fields):
            self.fields[name].add(value)
        shared = Counter(term for name in self.fields if len(name) > 1 for term in name)
        self.prefixes = {term for term, names in shared.items() if names > 2}
        """Terms that so many fields' names share that they tell none apart."""
        self.holders: dict[str, list[int]] = {}
        for index, passage in enumerate(self.passages):
            for term in passage.terms:
                self.holders.setdefault(term, []).append(index)
        self._is_short = sum(passage.tokens for passage in self.passages) <= _EVIDENCE_TOKENS
        self.record_share = sum(p.in_record for p in self.passages) / max(1, len(self.passages))

    def weight(self, term: str) -> float:
        """Rarer terms say more about which passage is meant."""
        return math.log(1 + len(self.passages) / len(self.holders[term]))

    def evidence(self, terms: set[str]) -> list[int]:
        """The few passages that together hold most of these terms, the best first."""
        chosen: list[int] = []
        known = sorted(terms & self.holders.keys())
        uncovered, room = set(known), _EVIDENCE_TOKENS
        while uncovered:
            scores: dict[int, float] = defaultdict(float)
            for term in known:
                weight = self.weight(term) * (1 if term in uncovered else 0.2)
                for index in self.holders[term]:
                    scores[index] += weight
            useful = (
                index
                for index in scores
                if self.passages[index].terms & uncovered
                and (self.passages[index].tokens <= room or not chosen)
            )
            if (best := max(useful, key=lambda i: (scores[i], -i), default=None)) is None:
                break
            chosen.append(best)
            uncovered -= self.passages[best].terms
            room -= self.passages[best].tokens
        return chosen

    def premise(self, evidence: list[int], sentence: str) -> str:
        """The evidence as one text. Where it is short, what leads up to it says who "she" is."""
        best = evidence[0] if evidence else 0
        chosen = set(range(len(self.passages))) if self._is_short else {best, *evidence}
        for near in (best - 1, best + 1):
            if 0 <= near < len(self.passages):
                size = sum(self.passages[index].tokens for index in {*chosen, near})
                chosen |= {near} if size <= _EVIDENCE_TOKENS * 2 // 3 else set()
        found = map(self.passages.__getitem__, sorted(chosen))
        texts = (on_clock_of(sentence, one.text) if one.in_record else one.text for one in found)
        return " ".join(f"{text}." if text[-1].isalnum() else text for text in texts)

    def windows(self, most_tokens: int) -> list[range]:
        """Runs of passages that cover the sources, for a model that reads many at once."""
        starts, used = [0], 0
        for index, passage in enumerate(self.passages):
            if used and used + passage.tokens > most_tokens:
                starts.append(index)
                used = 0
            used += passage.tokens
        return list(starmap(range, pairwise([*starts, len(self.passages)])))

    def quoted(self, window: range) -> list[str]:
        """The text of each source in the window."""
        groups = groupby(window, self.source_of.__getitem__)
        return [" ".join(self.passages[index].text for index in own) for _, own in groups]


library_of = lru_cache(16)(Library)


@lru_cache(256)
def _source(text: str) -> _Source:
    passages: list[Passage] = []
    phrases: set[tuple[str, ...]] = set()
    fields: list[tuple[frozenset[str], object]] = []
    for part, record in _parts(text):
        for name, value in fields_of(record) if record else ():
            if (held := _held(value)) != frozenset() and (terms := terms_in(name)):
                fields.append((frozenset(terms), held))
        for line in [part] if record is None else lines_of(record):
            run: list[str] = []
            for piece in _pieces(" ".join(line.split())):
                words = words_in(piece)
                terms = {word.term for word in words if word.content}
                terms.update(
                    *map(roundings, list(terms)), *(days for *_, days in days_meant(piece))
                )
                size, denies = len(_TOKEN.findall(piece)), any(w.term == "not" for w in words)
                is_record = record is not None
                passages.append(Passage(piece, frozenset(terms), size, is_record, denies))
                run += (word.term for word in words)
            phrases.update(pairwise(run), zip(run, run[1:], run[2:], strict=False))
    return _Source(tuple(passages), frozenset(phrases), tuple(fields))


def _parts(text: str) -> Iterator[tuple[str, object]]:
    """Each line, with the record that it spells. A record may also fill a paragraph, or all."""
    if (record := as_record(text)) is not None:
        yield text, record
    elif len(parts := text.split("\n\n")) > 1:
        yield from (found for part in parts for found in _parts(part))
    else:
        yield from ((line, as_record(line)) for line in text.splitlines() if line.strip())


def _pieces(line: str) -> Iterator[str]:
    for sentence in sentences_in(line):
        parts = math.ceil(len(sentence) / _PASSAGE_CHARACTERS)
        yield from (
            [sentence] if parts == 1 else textwrap.wrap(sentence, len(sentence) // parts + 20)
        )


def _held(value: object) -> object:
    if value is None or isinstance(value, bool):
        return value
    if (text := flat(value).casefold()) in ("yes", "no", "true", "false", "none"):
        return text in ("yes", "true")
    return (
        frozenset(w.term for w in words_in(text) if w.is_number) if len(text) < 40 else frozenset()
    )
