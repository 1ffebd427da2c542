"""Finding an answer's sources, wherever the application put them."""

import re

from ptrue.data.records import Message, Row
from ptrue.data.sentences import sentences_in
from ptrue.models.protocol import OutOfScope
from ptrue.observer.library import Library, library_of

MOST_CHARACTERS = 500_000
NO_SOURCES = OutOfScope(
    "there are no sources to check the answer against; give them as context", "no_sources"
)
_ANNOUNCED = re.compile(
    r"(?:<|^[#*\s]*|[.?]\s+)(?:context|passage|document|source|article|excerpt|search result)s?"
    r"(?: \d+)?[*\s]*(?:[:>]|\w+=|$)|\b(?:following|below|this)(?: \w+){1,2}:",
    re.IGNORECASE | re.MULTILINE,
)
_NO_FACT = re.compile(
    r"\W*(?:you(?: are|'re| must| should| will| always| never| answer| help)"
    r"|your (?:job|task|role|goal|answers?)"
    r"|answer|respond|reply|be|do|don't|never|always|please|use|keep|if|only|say|give|write|act|think"
    r"|avoid|cite|make|help|explain|provide|summari[sz]e|tell|today|the (?:current )?(?:date|time)"
    r"|i|i'm|my|hi|hello|thanks?|[a-h](?=[.)]))\b",
    re.IGNORECASE,
)
_FEWEST_WORDS = 5
_WORDS_OF_A_DOCUMENT = 80
_ENOUGH_CHARACTERS = 20_000


def has_sources(row: Row) -> bool:
    return bool(row.context) or any(map(_is_source, row.messages))


def library_for(row: Row) -> Library | OutOfScope:
    """Once there are sources, the user's earlier words count too. The assistant's do not."""
    if not has_sources(row):
        return NO_SOURCES
    results = {turn.content.strip() for turn in row.messages if turn.role == "tool"}
    listed = row.passages if "\n\n".join(row.passages) == row.context else ()
    context = listed or ([row.context] if row.context else [])
    told = [
        turn.content
        for index, turn in enumerate(row.messages)
        if turn.role == "system"
        or _is_source(turn)
        or (turn.role == "user" and results and index < len(row.messages) - 1)
    ]
    texts = (*context, *(text for text in told if text.strip() and text not in context))
    if (size := sum(map(len, texts))) > MOST_CHARACTERS:
        reason = f"the sources have {size:,} characters, and the limit is {MOST_CHARACTERS:,}"
        return OutOfScope(reason, "too_long")
    library = library_of(tuple(text.strip() for text in texts), len(listed))
    return library if library.passages else NO_SOURCES


def question_in(row: Row) -> str:
    """Without any sources that share its turn."""
    text = row.question.strip()
    if not _is_source(row.messages[row.asked_at]):
        return text
    ends = [*text.splitlines()[:1], *text.splitlines()[-3:]]
    asked = [one for line in ends for one in sentences_in(line[-1000:]) if one.endswith("?")]
    return asked[-1] if asked else ""


def _is_source(turn: Message) -> bool:
    """A prompt is one if it states facts. A user's turn must also be more than a question."""
    text = turn.content.strip()[:_ENOUGH_CHARACTERS]
    if turn.role in ("tool", "assistant"):
        return turn.role == "tool" and bool(text)
    sentences = (one for line in text.splitlines() for one in sentences_in(line))
    facts = (one for one in sentences if not (one.endswith(("?", ":")) or _NO_FACT.match(one)))
    words = sum(len(re.findall(r"\w{1,12}", one)) for one in facts)
    set_apart = turn.role == "system" or "\n\n" in text or _ANNOUNCED.search(text)
    return words >= (_FEWEST_WORDS if set_apart else _WORDS_OF_A_DOCUMENT)
