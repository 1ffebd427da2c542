"""When a shorter or longer name still names the reference."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

from ptrue.grading.text import Span, Text, is_number, key
from ptrue.grading.vocabulary import (
    FUNCTION_WORDS,
    KINDS,
    MONTHS,
    PARTICLES,
    PEOPLE,
    QUALIFIERS,
    TITLES,
)

NUMERAL = re.compile(r"(?=..|[VX])X{0,3}(IX|IV|V?I{0,3})")
_BARE_PHRASE = 3  # words in a reply too short to be a sentence


class Names:
    """What the references and the question tell about the name that is wanted."""

    def __init__(self, references: Sequence[Text], question: Text) -> None:
        self._question = question
        self._known = question.vocabulary.union(*(text.vocabulary for text in references))
        people = [text for text in references if _could_be_person(text)]
        if not _asks_for_person(question):
            people = []
        # Alias lists are noisy, so only the surname that most of them share is taken.
        counts = Counter(person.words[-1] for person in people)
        self.surname = max(counts, key=counts.__getitem__, default="")
        self._forenames = {
            form
            for person in people
            if person.words[-1] == self.surname
            for form in _forename_forms(person.words[:-1])
        }
        bearers = [person for person in people if person.words[-1] == self.surname]
        # With a middle name in any reference, other initials are another person's.
        plain = all(len(person) == 2 for person in bearers)
        self._plain_forenames = {person.words[0] for person in bearers if plain}

    def is_surname(self, reply: Text, span: Span) -> bool:
        """Whether `span` is the surname, alone or after forenames that fit the reference."""
        if reply.words[span.start] != self.surname:
            return False
        start = span.start
        while reply.joined(start) and _is_forename(reply, start - 1):
            start -= 1
            if span.start - start > 4:
                return False
        given = [word for word in reply.words[start : span.start] if word not in PARTICLES]
        if (
            given
            and key(given[:1]) in self._plain_forenames
            and _are_initials(reply, start + 1, span)
        ):
            return True  # James J. Braddock
        return not given or key(given) in self._forenames

    def is_fragment(self, reply: Text, span: Span) -> bool:
        """Whether the words beside `span` make it part of a different name."""
        return self._extended_left(reply, span) or self._extended_right(reply, span)

    def _extended_left(self, reply: Text, span: Span) -> bool:
        before = reply.word(span.start - 1)
        if not reply.joined(span.start):
            return False
        named = reply.capitalised(span.start - 1) or not reply.capitalised(span.start)
        if before in QUALIFIERS:
            return named
        # Imelda Marcos, when the references are Marcos and Ferdinand Marcos.
        return (
            named
            and reply.words[span.start : span.end] == (self.surname,)
            and before not in self._known
            and not self.is_surname(reply, span)
        )

    def _extended_right(self, reply: Text, span: Span) -> bool:
        after = reply.word(span.end)
        if not reply.joined(span.end):
            return False
        if reply.tokens[span.end - 1].written.endswith("'s") and len(reply) > _BARE_PHRASE:
            return False  # Tokyo's Haneda Airport
        if is_number(reply.word(span.end - 1)):
            return is_number(after) and "/" in after  # 2 1/2, whereas a unit changes nothing
        if is_number(after) and reply.word(span.end - 1) in MONTHS:
            return False
        if NUMERAL.fullmatch(reply.tokens[span.end].written):
            return True
        if after in self._known or after in KINDS or after in FUNCTION_WORDS:
            return False
        if reply.capitalised(span.end) and reply.capitalised(span.end - 1):
            return True
        # The last noun says what a compound is: carbon dioxide is not carbon.
        return len(reply) <= _BARE_PHRASE and not after.endswith(("ly", "ed"))


def _are_initials(reply: Text, start: int, surname: Span) -> bool:
    between = reply.tokens[start : surname.start]
    return all(len(token.word) == 1 or "." in token.written for token in between)


def _asks_for_person(question: Text) -> bool:
    for at, word in enumerate(question.words):
        if word in ("who", "whom", "whose"):
            return True
        if word in ("which", "what", "name"):
            wanted = takewhile(lambda word: word not in FUNCTION_WORDS, question.words[at + 1 :])
            return not PEOPLE.isdisjoint(wanted)
    return False


def _could_be_person(name: Text) -> bool:
    if not 2 <= len(name) <= 4 or name.gap(0).strip():
        return False
    last = name.tokens[-1]
    return (
        all(name.joined(at) for at in range(1, len(name)))
        and all(name.capitalised(at) or word in PARTICLES for at, word in enumerate(name.words))
        and name.vocabulary.isdisjoint(QUALIFIERS | KINDS)
        and last.word.isalpha()
        and len(last.word) > 2
        and not NUMERAL.fullmatch(last.written)
    )


def _forename_forms(forenames: Sequence[str]) -> set[str]:
    """John F. may also be written John, J. F. or J."""
    names = [name for name in forenames if name not in PARTICLES and name not in TITLES]
    initials = "".join(name[0] for name in names)
    return {key(names), key(name for name in names if len(name) > 1), initials, initials[:1]}


def _is_forename(reply: Text, at: int) -> bool:
    word = reply.word(at)
    if word in TITLES or (word in FUNCTION_WORDS and not reply.capitalised(at)):
        return False
    if word in FUNCTION_WORDS and reply.starts_sentence(at):
        return word in ("a", "i", "will", "may")
    return reply.capitalised(at) or word in PARTICLES or not reply.capitalised(at + 1)
