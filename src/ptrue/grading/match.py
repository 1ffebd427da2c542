"""Grading by normalised match against reference answers."""

import re
from collections.abc import Iterator, Sequence

from ptrue.data.records import Row
from ptrue.grading.claims import is_denied, is_echo, is_hedged
from ptrue.grading.grader import Direct
from ptrue.grading.names import Names
from ptrue.grading.parts import gives_list, spread
from ptrue.grading.readings import inflections, readings, spellings
from ptrue.grading.references import aliases, as_row
from ptrue.grading.text import Span, Text
from ptrue.grading.vocabulary import VERDICTS

_LIST_NUMBER = re.compile(r"^\d{1,2}[.)] ", re.MULTILINE)
_FOOTNOTE = re.compile(r"(?<=[a-z]{3})\d{1,3}(?=[.,]?(?:\s|$))")
_SENTENCE = 8  # words


def grade(answer: str, references: str | Sequence[str], *, question: str | None = None) -> bool:
    """Whether `answer` gives one of `references`, bare or inside a sentence.

    A reply that denies the reference, lists it among alternatives, uses it as part of another
    name or only repeats it from `question` is wrong, and so is an empty one. When `question`
    asks for a person, the surname is enough. Raises InputError if no reference is usable.

    >>> grade("Eliot", ["George Eliot"], question="Who wrote Middlemarch?")
    True
    >>> grade("Paris or Lyon", "Paris")
    False
    """
    return matches(as_row(answer, references, question), answer)


def matches(row: Row, answer: str) -> bool:
    given, reply, asked = aliases(row), Text(answer), Text(row.question)
    if any(reply.key == alias.key for alias in given):
        return True
    wanted = readings(row, answer, given, asked)
    phrases = {phrase for alias in wanted for phrase in spellings(alias)}
    if reply.key in phrases or _opens_with_verdict(reply, given):
        return True
    if (tidied := without_marks(answer, row.references)) != answer:
        reply = Text(tidied)

    names = Names(wanted, asked)
    spans = {span for phrase in phrases for span in reply.find(phrase)}
    for alias in wanted:
        spans.update(spread(reply, alias))
        spans.update(_as_common_noun(reply, alias))
    if names.surname and names.surname not in asked.vocabulary:
        spans.update(span for span in reply.find(names.surname) if names.is_surname(reply, span))
    accepted = {at for span in spans for at in range(*span)}
    return any(
        not names.is_fragment(reply, span)
        and not is_echo(reply, span, asked)
        and not is_denied(reply, span, asked)
        and not is_hedged(reply, span, asked, accepted)
        for span in spans
    ) or any(gives_list(reply, alias, asked, names) for alias in wanted)


def without_marks(answer: str, references: Sequence[str]) -> str:
    """The reply without the numbers of a list, or of footnotes: "sung in Holiday Inn1."."""
    unnumbered, items = _LIST_NUMBER.subn("", answer)
    answer = unnumbered if items > 1 else answer
    if answer.count(" ") < _SENTENCE or any(map(_FOOTNOTE.search, references)):
        return answer
    return _FOOTNOTE.sub("", answer)


def _opens_with_verdict(reply: Text, wanted: Sequence[Text]) -> bool:
    """As "Yes, he was" gives True."""
    same = VERDICTS.get(reply.word(0))
    alone = reply.starts_clause(1) and reply.word(1) != "or" and "?" not in reply.gap(1)
    return alone and any(alias.words == (same,) for alias in wanted)


def _as_common_noun(reply: Text, alias: Text) -> Iterator[Span]:
    """A capitalised reference's plural or singular, where the reply shows that it is no name."""
    if reply.cased:
        found = (span for phrase in inflections(alias) for span in reply.find(phrase))
        yield from (span for span in found if not reply.capitalised(span.end - 1))


MATCH = Direct("match", aliases, matches)
