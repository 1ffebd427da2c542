"""Grading by normalised match against reference answers."""

import re
from collections.abc import Sequence

from ptrue.data.records import Row
from ptrue.grading.claims import is_denied, is_echo, is_hedged
from ptrue.grading.grader import Direct
from ptrue.grading.names import Names
from ptrue.grading.references import aliases, as_row
from ptrue.grading.text import Text

_LIST_NUMBER = re.compile(r"^\d{1,2}[.)] ", re.MULTILINE)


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
    wanted, reply, asked = aliases(row), Text(answer), Text(row.question)
    phrases = {phrase for alias in wanted for phrase in _spellings(alias)}
    if reply.key in phrases:
        return True
    unnumbered, items = _LIST_NUMBER.subn("", answer)
    if items > 1:
        reply = Text(unnumbered)

    names = Names(wanted, asked)
    spans = {span for phrase in phrases for span in reply.find(phrase)}
    if names.surname and names.surname not in asked.vocabulary:
        spans.update(span for span in reply.find(names.surname) if names.is_surname(reply, span))
    accepted = {at for span in spans for at in range(*span)}
    return any(
        not names.is_fragment(reply, span)
        and not is_echo(reply, span, asked)
        and not is_denied(reply, span, asked)
        and not is_hedged(reply, span, asked, accepted)
        for span in spans
    )


def _spellings(alias: Text) -> set[str]:
    """The alias and, for a common noun, its regular plural or singular. Adam is not Adams."""
    last = alias.tokens[-1].written
    if not (last.isalpha() and last.islower() and len(last) > 2 and alias.key[-1].isalpha()):
        return {alias.key}
    if last.endswith("s") and not last.endswith("ss") and len(last) > 3:
        return {alias.key, alias.key[:-1]}
    return {alias.key, alias.key + ("es" if last.endswith(("s", "x", "ch", "sh")) else "s")}


MATCH = Direct("match", aliases, matches)
