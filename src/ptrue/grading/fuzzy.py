"""Grading by `match`, and then by a reference in other spellings, in pieces or cut short."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from ptrue.data.records import Row
from ptrue.grading.claims import is_denied, is_hedged
from ptrue.grading.grader import Direct
from ptrue.grading.match import matches, without_marks
from ptrue.grading.names import NUMERAL, Names
from ptrue.grading.readings import has_aside, readings
from ptrue.grading.references import aliases
from ptrue.grading.spelling import forms
from ptrue.grading.text import Span, Text, is_number
from ptrue.grading.vocabulary import FUNCTION_WORDS, KINDS, NEGATIONS, ORDERINGS, QUALIFIERS, TITLES

Words = tuple[str, ...]

_MOST_WORDS = 80  # Of a reply. What comes later is explanation.
_LONGEST = 24  # Words of a reference.
_PROSE = 6  # Words of a reply that is a sentence.
_SUPPORT = 0.3  # The share of the references that must hold a part, since long lists have junk.
_LINKS = FUNCTION_WORDS - NEGATIONS - {"no"}
_GENERIC = FUNCTION_WORDS | TITLES | KINDS | QUALIFIERS
_GUESSES = {"either", "maybe", "perhaps", "possibly", "probably", "could", "might"}
_MONEY = re.compile(r"([$£€]\d[\d.]*) ?(m|bn)\b")


def nearly_matches(row: Row, answer: str) -> bool:
    if matches(row, answer):
        return True
    row = replace(row, references=tuple(map(_spelled_out, _with_alternatives(row.references))))
    question = Text(row.question)
    wanted = [one for one in readings(row, answer, aliases(row), question) if len(one) <= _LONGEST]
    look = _Look(Text(_spelled_out(without_marks(answer, row.references))), question, wanted)
    return any(look.gives_pieces(alias) or look.gives_part(alias) for alias in wanted)


class _Look:
    """One reply, beside the question and every reading of the references."""

    def __init__(self, reply: Text, question: Text, wanted: Sequence[Text]) -> None:
        self.reply, self.question, self.names = reply, question, Names(wanted, question)
        self.asked = _all_forms(question)
        self.held = list(map(_all_forms, wanted))
        self.known = self.asked.union(*self.held)
        self.said = [forms(word) for word in reply.words[:_MOST_WORDS]]
        self.accepted = {at for at, said in enumerate(self.said) if said & self.known}
        ends = [at for at in range(1, len(self.said)) if reply.starts_sentence(at)]
        self.sentences = [Span(*pair) for pair in pairwise([0, *ends, len(self.said)])]

    def gives_pieces(self, alias: Text) -> bool:
        """Whether a sentence, or a list, holds every piece that the question does not."""
        pieces = [words for words in _pieces(alias) if self._is_new(words)]
        if not pieces or (len(pieces) > 1 and self._is_ordered(alias)):
            return False
        return any(
            all(self._gives_piece(words, sentence, alias) for words in pieces)
            for sentence in ([Span(0, len(self.said))] if _is_list(alias) else self.sentences)
        )

    def gives_part(self, alias: Text) -> bool:
        """Whether it opens with a part of the reference, and nothing in place of the rest."""
        whole = _is_list(alias) or self._is_ordered(alias) or has_aside(alias)
        if whole or not alias.vocabulary.isdisjoint(NEGATIONS | {"or"}):
            return False
        return any(
            self._stands_alone(span, alias) and self._is_given(span, listed=False)
            for words in self._main_parts(alias)
            for sentence in self.sentences[: 1 if len(words) == 1 else 2]
            for span in self._find(words, sentence)
        )

    def _main_parts(self, alias: Text) -> Iterator[Words]:
        """Its last words, or half of them. They keep any number, and come before any comma."""
        pieces, numbers = _pieces(alias), set(filter(is_number, alias.words))
        new = [word for piece in pieces for word in piece if self._is_new([word])]
        for piece in pieces[:1] if _commas(alias) else pieces:
            for words in filter(numbers.issubset, self._parts(piece)):
                holders = [all(forms(word) & held for word in words) for held in self.held]
                main = words[-1] == alias.words[-1] or 2 * len(words) >= len(new)
                if main and sum(holders) >= _SUPPORT * len(holders):
                    yield words

    def _gives_piece(self, words: Words, sentence: Span, alias: Text) -> bool:
        """Where all of a list is there, a part of each item will do."""
        listed = _is_list(alias)
        parts = self._parts(words) if listed and not any(map(is_number, words)) else ()
        cut = (span for part in parts for span in self._find(part, sentence))
        spans = (*self._find(words, sentence), *(s for s in cut if self._stands_alone(s, alias)))
        return any(self._is_given(span, listed) for span in spans)

    def _parts(self, piece: Words) -> Iterator[Words]:
        """York is no part of New York, nor George of George Eliot."""
        cuts = range(1, len(piece))
        starts = [] if piece[-1] == self.names.surname else [piece[:cut] for cut in cuts]
        ends = [piece[cut:] for cut in cuts if piece[cut - 1] not in QUALIFIERS]
        return (
            part
            for part in (piece, *starts, *ends)
            if self._is_new([word for word in part if not _is_generic(word)])
        )

    def _is_ordered(self, alias: Text) -> bool:
        return all(map(is_number, alias.words)) or not ORDERINGS.isdisjoint(self.question.words)

    def _is_new(self, words: Sequence[str]) -> bool:
        return any(self.asked.isdisjoint(forms(word)) for word in words)

    def _find(self, words: Words, within: Span) -> Iterator[Span]:
        """Where the words stand in order, perhaps closed up or with an initial between them."""
        closed = forms("".join(words)) if all(map(str.isalpha, words)) else frozenset()
        for start in range(*within):
            at = start
            for word in words:
                initial = start < at < within.end and len(self.reply.words[at]) == 1
                at += initial and self.reply.capitalised(at) and min(map(len, words)) > 1
                if at >= within.end or forms(word).isdisjoint(self.said[at]):
                    at = start + bool(closed & self.said[start])
                    break
                at += 1
            if at > start:
                yield Span(start, at)

    def _is_given(self, span: Span, listed: bool) -> bool:
        reply, prose = self.reply, len(self.reply) >= _PROSE
        if is_denied(reply, span, self.question) or self.names.is_fragment(reply, span):
            return False
        if reply.tokens[span.start].written.lower() == "one" and reply.word(span.end) == "of":
            return False
        if listed and (prose or _beside_or(reply, span)):
            return not _beside_or(reply, span)
        opens = reply.starts_sentence(span.end - 1) and not reply.capitalised(span.end + 1)
        common = opens or not reply.capitalised(span.end - 1)
        unsure = not _GUESSES.isdisjoint(reply.words[: span.end])
        guesses = unsure or (len(reply) < 2 * _PROSE and _beside_or(reply, span))
        if prose and common and not guesses and not is_number(reply.words[span.start]):
            return True  # In an explanation, "or" between common nouns mostly gives a synonym.
        return not is_hedged(reply, span, self.question, self.accepted, alone=listed)

    def _stands_alone(self, span: Span, alias: Text) -> bool:
        """Whether no word is joined to it, as Davis is to Cup where Ryder Cup is wanted."""
        reply, own = self.reply, _all_forms(alias)
        named = reply.capitalised(span.end - 1)
        link = reply.word(span.end)
        after = span.end + (link in ("of", "and") and (named or link in alias.words))
        elsewhere = _commas(alias) == 1 and not _is_list(alias) and "," in reply.gap(span.end)
        for edge, at in (span.start, span.start - 1), (span.end, after):
            word = reply.word(at)
            if not (reply.joined(edge) or (elsewhere and at == after)) or word in FUNCTION_WORDS:
                continue
            if forms(word) & own and at != span.end + 1 and not _is_list(alias):
                return False  # It is out of order, or else a longer part is tried too.
            verb = at == span.end and word.endswith("ed")
            plain = verb or word in TITLES | KINDS or forms(word) & self.known
            if not plain and (reply.capitalised(at) or not named or len(reply) < _PROSE):
                return False
        return True


def _beside_or(reply: Text, span: Span) -> bool:
    return "or" in (reply.word(span.start - 1), reply.word(span.end))


def _is_generic(word: str) -> bool:
    return word in _GENERIC or bool(NUMERAL.fullmatch(word.upper()))


def _with_alternatives(references: Sequence[str]) -> Sequence[str]:
    """A lone reference of "Alice or Louise" gives each, but "5 or more" does not."""
    if len(references) > 1 or re.search(r"\d|\bnot\b|\([^)]*\bor\b", references[0]):
        return references
    return list(dict.fromkeys([references[0], *references[0].split(" or ")]))


def _spelled_out(text: str) -> str:
    return _MONEY.sub(lambda sum_: f"{sum_[1]} {sum_[2][0]}illion", text)


def _all_forms(text: Text) -> frozenset[str]:
    return frozenset().union(*map(forms, text.vocabulary))


def _pieces(alias: Text) -> list[Words]:
    """The runs of words between punctuation and such words as "of" and "by"."""
    pieces: list[list[str]] = [[]]
    for at, word in enumerate(alias.words):
        if word in _LINKS or not alias.joined(at):
            pieces.append([])
        if word not in _LINKS:
            pieces[-1].append(word)
    return [tuple(piece) for piece in pieces if piece]


def _is_list(alias: Text) -> bool:
    return "and" in alias.words or _commas(alias) > 1


def _commas(alias: Text) -> int:
    return sum("," in token.gap for token in alias.tokens)


FUZZY = Direct("fuzzy", aliases, nearly_matches)
