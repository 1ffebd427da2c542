"""Grading by normalised match against reference answers."""

import re
from collections.abc import Sequence

from ptrue.errors import InputError
from ptrue.grading.claims import is_denied, is_echo, is_hedged
from ptrue.grading.names import Names
from ptrue.grading.text import Text

_NOTE = re.compile(r"(?<=\S) \([^()]*\)$")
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
    if not isinstance(answer, str):
        raise InputError(f"The answer must be text, not {answer!r}. Pass a string.")
    if not isinstance(question, str | None):
        raise InputError(f"The question must be text, not {question!r}. Pass a string or None.")
    aliases = _read_references(references)
    reply, asked = Text(answer), Text(question or "")
    phrases = {phrase for alias in aliases for phrase in _spellings(alias)}
    if reply.key in phrases:
        return True
    unnumbered, items = _LIST_NUMBER.subn("", answer)
    if items > 1:
        reply = Text(unnumbered)

    names = Names(aliases, asked)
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


def _read_references(references: str | Sequence[str]) -> list[Text]:
    listed = [references] if isinstance(references, str) else references
    if not isinstance(listed, Sequence) or not all(isinstance(text, str) for text in listed):
        raise InputError(
            f"References must be text or a list of texts, not {references!r}. "
            "Write numbers as strings, such as '72'."
        )
    # "Mercury (planet)" also accepts "Mercury".
    forms = dict.fromkeys(form for text in listed for form in (text, _NOTE.sub("", text.strip())))
    aliases = [alias for alias in map(Text, forms) if alias.words]
    if not aliases:
        raise InputError(
            f"There is no reference to grade against in {references!r}. "
            "Give at least one accepted answer that is not blank or bare punctuation."
        )
    return aliases


def _spellings(alias: Text) -> set[str]:
    """The alias and, for a common noun, its regular plural or singular. Adam is not Adams."""
    last = alias.tokens[-1].written
    if not (last.isalpha() and last.islower() and len(last) > 2 and alias.key[-1].isalpha()):
        return {alias.key}
    if last.endswith("s") and not last.endswith("ss") and len(last) > 3:
        return {alias.key, alias.key[:-1]}
    return {alias.key, alias.key + ("es" if last.endswith(("s", "x", "ch", "sh")) else "s")}
