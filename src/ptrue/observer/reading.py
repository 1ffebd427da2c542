"""An answer's statements, each beside the passages that bear on it."""

from collections import Counter
from dataclasses import dataclass

from ptrue.data.sentences import Span
from ptrue.observer.library import Library
from ptrue.observer.statements import bare, cited_in, statements_in
from ptrue.observer.terms import terms_in
from ptrue.observer.wording import Wording, compare

_FEWEST_TERMS = 4
_QUESTION_CHARACTERS = 300


@dataclass(frozen=True, eq=False)
class Statement:
    span: Span
    wording: Wording
    premise: str
    lead: str
    """The question, before a reply such as "At noon" that means nothing without it."""
    text: str
    """As long as its span, with spaces in place of what states nothing."""


def statements_of(answer: str, question: str, library: Library) -> list[Statement]:
    asked, found = terms_in(question), []
    for span in statements_in(answer):
        text = bare(answer[span.start : span.end])
        replies = not answer[: span.start].strip() and question.endswith("?")
        short = replies and len(terms_in(text)) < _FEWEST_TERMS
        lead = f"{question[-_QUESTION_CHARACTERS:]} " if short else ""
        wording = compare(text, library, asked, short)
        found.append(Statement(span, wording, library.premise(wording.evidence, text), lead, text))
    return found


def miscited(text: str, library: Library) -> str | None:
    """What is wrong with a sentence's citations, if they count the passages of a list."""
    cited = cited_in(text)
    if not (library.numbered and cited) or 0 in cited or any(map(cited_in, library.texts)):
        return None
    if (last := max(cited)) > library.numbered:
        return f"it cites passage {last}, and the last is passage {library.numbered}"
    terms = terms_in(bare(text))
    held = Counter(
        source + 1
        for term in terms
        for source in {library.source_of[index] for index in library.holders.get(term, ())}
    )
    best = max(range(1, library.numbered + 1), key=held.__getitem__)
    if len(terms) >= 3 and 2 * sum(held[n] for n in cited) < held[best] >= 0.75 * len(terms):
        return f"it cites passage {last}, but its words are from passage {best}"
    return None
