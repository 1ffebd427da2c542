"""A text prepared for grading: where a phrase occurs, and where its clauses break."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ptrue.data.normalise import tokens
from ptrue.grading.vocabulary import ABBREVIATIONS

_SENTENCE_BREAK = re.compile(r"[.!?;\n。]")
_CLAUSE_BREAK = re.compile(r"[,:()\[\]—、]|\s-|-\s")


class Span(NamedTuple):
    """The words from `start` up to, but not including, `end`."""

    start: int
    end: int


def key(words: Iterable[str]) -> str:
    """A phrase without its spaces, so that "deer stalker" is "deerstalker"."""
    return "".join(map(_piece, words))


def _piece(word: str) -> str:
    return f"<{word}>" if is_number(word) else word  # 1 2 is not 12


def is_number(word: str) -> bool:
    return word.removeprefix("-")[:1].isdigit()


class Text:
    """Words by position. A position outside the text holds the empty word."""

    def __init__(self, text: str) -> None:
        self.tokens = tokens(text)
        self.words = tuple(token.word for token in self.tokens)
        owners = (token.word[:-1] for token in self.tokens if token.written.endswith("'s"))
        self.vocabulary = frozenset((*self.words, *owners))
        self.cased = not text.islower()
        self.key = key(self.words)
        self._starts: dict[int, int] = {}
        self._ends: dict[int, int] = {}
        self._offsets: list[int] = []
        offset = 0
        for at, token in enumerate(self.tokens):
            self._starts[offset] = at
            self._offsets.append(offset)
            offset += len(_piece(token.word))
            self._ends[offset] = at + 1
            if token.written.lower().endswith("'s"):
                self._ends[offset - 1] = at + 1

    def __len__(self) -> int:
        return len(self.words)

    def find(self, phrase: str) -> Iterator[Span]:
        """Every place where the key `phrase` begins and ends with a word."""
        offset = self.key.find(phrase)
        while offset >= 0:
            if offset in self._starts and offset + len(phrase) in self._ends:
                yield Span(self._starts[offset], self._ends[offset + len(phrase)])
            offset = self.key.find(phrase, offset + 1)

    def end_of(self, phrase: str, start: int) -> int | None:
        """Where the key `phrase` ends, if it begins with the word at `start`."""
        offset = self._offsets[start]
        return self._ends.get(offset + len(phrase)) if self.key.startswith(phrase, offset) else None

    def word(self, at: int) -> str:
        return self.words[at] if 0 <= at < len(self) else ""

    def gap(self, at: int) -> str:
        """What stands between the word at `at` and the one before."""
        return self.tokens[at].gap if 0 <= at < len(self) else ""

    def capitalised(self, at: int) -> bool:
        return 0 <= at < len(self) and self.tokens[at].written[0].isupper()

    def joined(self, at: int) -> bool:
        """Whether only a space or a hyphen parts the word at `at` from the one before."""
        return 0 < at < len(self) and (self.gap(at) in ("", " ", "-") or self._after_initial(at))

    def starts_sentence(self, at: int) -> bool:
        if not 0 < at < len(self):
            return True
        return bool(_SENTENCE_BREAK.search(self.gap(at))) and not self._after_initial(at)

    def starts_clause(self, at: int) -> bool:
        return self.starts_sentence(at) or bool(_CLAUSE_BREAK.search(self.gap(at)))

    def _after_initial(self, at: int) -> bool:
        before = self.tokens[at - 1]
        initial = before.written[-1].isupper() and (len(before.word) == 1 or "." in before.written)
        return self.gap(at) in (".", ". ") and (initial or before.word in ABBREVIATIONS)
