"""References that a reply may give in pieces: lists in any order, phrases with words put in."""

from collections.abc import Iterator, Sequence
from itertools import islice, pairwise

from ptrue.grading.claims import is_denied, is_hedged
from ptrue.grading.names import Names
from ptrue.grading.text import Span, Text, is_number, key
from ptrue.grading.vocabulary import FILLERS, NEGATIONS, ORDERINGS

_MOST_WORDS = 24
_MOST_TRIES = 20  # Places at which one piece is looked for.
_INSERTED = 2  # Words that may stand between two pieces of a phrase.


def gives_list(reply: Text, alias: Text, question: Text, names: Names) -> bool:
    """Whether the reply gives every item of "red, green and blue", and lists nothing else."""
    items = _items(alias)
    if len(items) < 2 or not ORDERINGS.isdisjoint(question.words):
        return False
    places = [list(islice(reply.find(key(item)), _MOST_TRIES)) for item in items]
    if not all(places) or len(set(items)) < len(items):
        return False
    firsts = [spans[0] for spans in places]
    numeric = all(is_number(item[0]) for item in items) and "and" not in alias.words
    if numeric and firsts != sorted(firsts):
        return False  # 3, 4 may be a point.
    if all(question.vocabulary.issuperset(item) for item in items):
        return False
    accepted = {at for spans in places for span in spans for at in range(*span)}
    return all(
        any(
            not names.is_fragment(reply, span)
            and not is_denied(reply, span, question)
            and not is_hedged(reply, span, question, accepted, alone=True)
            and "or" not in (reply.word(span.start - 1), reply.word(span.end))
            for span in spans
        )
        for spans in places
    )


def _items(alias: Text) -> list[tuple[str, ...]]:
    if len(alias) > _MOST_WORDS or "or" in alias.words:
        return []
    items: list[list[str]] = [[]]
    for at, word in enumerate(alias.words):
        if word == "and" or "," in alias.gap(at):
            items.append([])
        if word != "and":
            items[-1].append(word)
    return [tuple(item) for item in items if item]


def spread(reply: Text, alias: Text) -> Iterator[Span]:
    """Where the reference's words come in order, close together: "married the singer Cher"."""
    if not 2 <= len(alias) <= _MOST_WORDS:
        return
    pieces = _pieces(alias)
    if len(pieces) < 2:
        return
    for first in islice(reply.find(pieces[0]), _MOST_TRIES):
        if (end := _follow(reply, first.end, pieces[1:])) is not None:
            yield Span(first.start, end)


def _pieces(alias: Text) -> list[str]:
    """Single words, but whole names and quantities, and without "of", "is" and the like."""
    pieces: list[list[str]] = []
    for before, at in pairwise(range(-1, len(alias))):
        if alias.words[at] in FILLERS and (at == 0 or not alias.capitalised(at)):
            continue
        named = alias.capitalised(at) and alias.capitalised(before)
        bound = named or is_number(alias.word(before)) or is_number(alias.words[at])
        if pieces and bound and alias.word(before) not in FILLERS:
            pieces[-1].append(alias.words[at])
        else:
            pieces.append([alias.words[at]])
    return list(map(key, pieces))


def _follow(reply: Text, at: int, pieces: Sequence[str]) -> int | None:
    for piece in pieces:
        for start in range(at, at + _INSERTED + 1):
            if reply.starts_sentence(start):
                return None
            if end := reply.end_of(piece, start):
                at = end
                break
            if reply.word(start) in NEGATIONS or reply.word(start) in ("no", "or", "and", "but"):
                return None
        else:
            return None
    return at
