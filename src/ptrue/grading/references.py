"""Checking what a grader is given, and reading references as words."""

import re
from collections.abc import Sequence

from ptrue.data.records import Message, Row
from ptrue.errors import InputError
from ptrue.grading.text import Text

_NOTE = re.compile(r"(?<=\S) \([^()]*\)$")


def as_row(answer: str, references: str | Sequence[str], question: str | None) -> Row:
    if not isinstance(answer, str):
        raise InputError(f"The answer must be text, not {answer!r}. Pass a string.")
    if not isinstance(question, str | None):
        raise InputError(f"The question must be text, not {question!r}. Pass a string or None.")
    listed = [references] if isinstance(references, str) else references
    if not isinstance(listed, Sequence) or not all(isinstance(text, str) for text in listed):
        raise InputError(
            f"References must be text or a list of texts, not {references!r}. "
            "Write numbers as strings, such as '72'."
        )
    return Row((Message("user", question or ""),), tuple(listed), answer)


def texts(row: Row) -> list[str]:
    """The references that are not blank."""
    found = [text for text in row.references if text.strip()]
    if not found:
        raise InputError("There is no reference to grade against. Give one that is not blank.")
    return found


def aliases(row: Row) -> list[Text]:
    """The references that hold words. "Mercury (planet)" also gives "Mercury"."""
    forms = (form for text in row.references for form in (text, _NOTE.sub("", text.strip())))
    found = [alias for alias in map(Text, dict.fromkeys(forms)) if alias.words]
    if not found:
        raise InputError(
            f"There is no reference to grade against in {list(row.references)!r}. "
            "Give at least one accepted answer that is not blank or bare punctuation."
        )
    return found
