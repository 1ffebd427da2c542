"""Whether a reply gives a phrase as its answer, or only mentions it.

Every rule looks a bounded distance from the phrase, which keeps grading linear in the reply.
"""

from collections.abc import Iterator, Set

from ptrue.grading.text import Span, Text, is_number, key
from ptrue.grading.vocabulary import (
    CONTRASTS,
    COPULAS,
    DOUBTS,
    EXCLUSIONS,
    FUNCTION_WORDS,
    NEGATIONS,
)

_REACH = 24  # words
_ITEM = 3  # words in an item of a list


def is_denied(reply: Text, span: Span, question: Text) -> bool:
    """Negated or doubted: "not Paris", "Paris is not it", "I don't know whether it's Paris"."""
    before, after = reply.word(span.start - 1), reply.words[span.end : span.end + 2]
    if not reply.starts_clause(span.start) and (
        before in NEGATIONS
        or before in EXCLUSIONS
        or (reply.word(span.start - 2), before) == ("instead", "of")
    ):
        return True
    if "?" in reply.gap(span.end):
        return True
    # The answer to "Which is not a planet?" may repeat the "not".
    denials = DOUBTS | NEGATIONS if question.vocabulary.isdisjoint(NEGATIONS) else DOUBTS
    if after and not reply.starts_clause(span.end):
        verdict = after[-1] if after[0] in FUNCTION_WORDS - {"and", "but", "not"} else after[0]
        if verdict in ("wrong", "incorrect") or (verdict in denials and after[0] != "not"):
            return True
    for at in range(span.start - 1, span.start - _REACH, -1):
        if reply.starts_clause(at + 1) or reply.word(at) in CONTRASTS:
            break
        pair = reply.words[at : at + 2]
        if (pair[0] in denials and pair != ("not", "only")) or pair == ("no", "idea"):
            return True
    return False


def is_echo(reply: Text, span: Span, question: Text) -> bool:
    """A phrase that any reply might hold, from the question or a word like "it", in passing."""
    phrase = reply.words[span.start : span.end]
    asked = next(question.find(key(phrase)), None)
    common = len(phrase) == 1 and phrase[0] in FUNCTION_WORDS
    if common and len(phrase[0]) > 1 and reply.tokens[span.start].written.isupper():
        common = False  # US, WHO
    pronoun = reply.tokens[span.start].written.lower() == "one" and (
        reply.word(span.end) in FUNCTION_WORDS or "the" in reply.gap(span.start).lower()
    )
    if asked is None and not common and not pronoun:
        return False
    others = _options(question, asked) - set(phrase) if asked else set()
    if reply.words[0] in others and reply.starts_sentence(1):
        return True  # the reply has already picked another
    before = reply.word(span.start - 1)
    copied = asked is not None and before == question.word(asked.start - 1)
    stated = (before in COPULAS and not copied) or ":" in reply.gap(span.start)
    if (stated or reply.starts_sentence(span.start)) and reply.starts_clause(span.end):
        return False
    return not (others and _is_chosen(reply, span, question, others))


def _options(question: Text, asked: Span) -> set[str]:
    """The words on each side of "or", if the question offers `asked` as a choice."""
    for at in range(asked.start - 1, asked.end + 2 * _ITEM):
        if question.word(at) == "or":
            return {question.word(at - 1), question.word(at + 1)}
    return set()


def _is_chosen(reply: Text, span: Span, question: Text, others: Set[str]) -> bool:
    """Whether the reply picks an option: "born in Poland", "Mars is bigger" but not "smaller"."""
    if reply.starts_clause(span.end):
        return reply.vocabulary.isdisjoint(others)
    if not reply.starts_clause(span.start) and reply.word(span.start - 1) not in FUNCTION_WORDS:
        return False
    if reply.word(span.start - 1) in ("and", "of"):
        return False
    for at in range(span.end, span.end + _REACH):
        word = reply.word(at)
        if reply.starts_clause(at) or word in ("than", "and", "after", "before"):
            break
        if word in question.vocabulary and word not in FUNCTION_WORDS:
            return True
    return False


def is_hedged(
    reply: Text, span: Span, question: Text, accepted: Set[int], *, alone: bool = False
) -> bool:
    """One of several candidates. `accepted` holds the positions of all references in the reply.

    With `alone`, a single other item is too many.
    """
    rivals, placed, listed = 0, _follows_place_word(reply, span.start), False
    for step in (-1, 1):
        offered = False
        for link, item in _neighbours(reply, span, step):
            offered |= link == "or"
            known = FUNCTION_WORDS if step < 0 and not offered else ()
            if all(at in accepted or reply.words[at] in known for at in item):
                continue
            if offered and not _restates(reply, span, item):
                return True
            if offered:
                break
            placed |= _follows_place_word(reply, min(item)) or reply.words[min(item)] == "in"
            if len(item) > _ITEM or not _is_alike(reply, span, item):
                break
            if not question.vocabulary.issuperset(reply.words[at] for at in item):
                rivals += 2 if link == "and" else 1
                listed |= link == "and"
    # One comma is usually an address, "Paris, France", and so are two after "in".
    return rivals >= (1 if alone else 3 if placed and not listed else 2)


def _follows_place_word(reply: Text, at: int) -> bool:
    return reply.word(at - 1) in ("in", "at") and reply.capitalised(at)


def _restates(reply: Text, span: Span, item: range) -> bool:
    """Whether "Ghent (or Gent)" only spells the name again."""
    one, other = (key(reply.words[min(part) : max(part) + 1]) for part in (range(*span), item))
    bracketed = "(" in reply.gap(span.end) + reply.gap(span.start - 1)
    return bracketed and one.isalpha() and _is_one_letter_more(*sorted((one, other), key=len))


def _is_one_letter_more(short: str, long: str) -> bool:
    return any(long[:at] + long[at + 1 :] == short for at in range(len(long) - 1))


def _is_alike(reply: Text, span: Span, item: range) -> bool:
    """Whether `item` could be another answer of the same kind."""
    if is_number(reply.words[span.start]):
        return all(is_number(reply.words[at]) for at in item)
    if reply.capitalised(span.start) and all(map(reply.capitalised, item)):
        return True
    return len(reply) <= 2 * _ITEM and FUNCTION_WORDS.isdisjoint(reply.words[at] for at in item)


def _neighbours(reply: Text, span: Span, step: int) -> Iterator[tuple[str, range]]:
    """The items listed after `span`, or with a step of -1 before it, each with its link."""
    forward = step > 0
    at = first = span.end if forward else span.start - 1
    while 0 <= at < len(reply) and abs(at - first) < _REACH:
        link = _link(reply, at if forward else at + 1)
        if reply.words[at] in ("or", "and") or _is_range(reply, at):
            link = "and" if reply.words[at] == "and" else "or"
            if link == "and" and reply.starts_sentence(at if forward else at + 1):
                return
            at += step
        if not link or not 0 <= at < len(reply):
            return
        start = at
        at += step
        while abs(at - start) <= _ITEM and reply.word(at) not in ("or", "and", ""):
            edge = at if forward else at + 1
            if reply.starts_clause(edge) or _link(reply, edge):
                break
            at += step
        yield link, range(start, at, step)
        if abs(at - start) > _ITEM:
            return


def _link(reply: Text, at: int) -> str:
    """How punctuation lists the word at `at` with the one before: "or", "," or not at all."""
    gap = reply.gap(at).strip(" ")
    if gap == "/" or (gap == "-" and is_number(reply.word(at - 1)) and is_number(reply.word(at))):
        return "or"
    return "," if any(mark in gap for mark in ",;\n、") and "." not in gap else ""


def _is_range(reply: Text, at: int) -> bool:
    return reply.word(at) == "to" and all(is_number(reply.word(at + side)) for side in (-1, 1))
