"""Which parts of an answer state something that its sources should support."""

import re

from ptrue.data.sentences import Span, claim_spans
from ptrue.observer.terms import terms_in

CITATION = re.compile(
    r"\[\^?(?:(?:passage|source|doc(?:ument)?) ?)?(\d{1,2}(?: ?, ?\d{1,2})*)\](?!\()"
    r"|\b(?:passage|source|document)s? #?(\d{1,2}(?:(?:,? and|,| &) \d{1,2})*)\b(?![.,:]?\d|%)",
    re.IGNORECASE,
)
_SOURCES = r"(?:passages?|context|sources?|documents?|documentation|text|article|information)"
_NUMBERED = r"(?: \d{1,2}(?:(?:,? and|,) \d{1,2})*\b)?"
_NAMED = rf"(?:the |these )?(?:provided |given |structured )?(?:{_SOURCES}|data){_NUMBERED}"
_ATTRIBUTION = re.compile(
    rf"\b(?:based on|according to|as (?:mentioned|stated|described) in) {_NAMED}"
    rf"(?: provided| given)?(?:,|(?=[.)]))"
    rf"|^{_NAMED} (?:also )?(?:states?|says?|mentions?|explains?|notes?) that\b",
    re.IGNORECASE,
)
_MARKUP = re.compile(r"\*\*|__|`|\([\s,;]*\)|(?<=\])\([^()\s]+\)")
_LEAD_IN = re.compile(r"here(?:['\u2019]s| is)[\w ]* summary[\w ]*:|\(?\d+ words\)?", re.IGNORECASE)
_NOT = r"(?: not|n['\u2019]t)"
_REFUSAL = re.compile(
    rf"\bI(?: do{_NOT} (?:know|have|see)|(?: can ?not| can['\u2019]t| could{_NOT}| did{_NOT})"
    rf" (?:find|answer|help|say|tell|provide|determine|confirm|locate|see|assist|access)"
    rf"|(?: am|['\u2019]m| was) (?:unable|not able|not sure))\b"
    rf"|\b(?:unable|not possible|impossible) to (?:answer|determine|provide)\b"
    rf"|\b{_SOURCES}(?: \w+)? (?:do|does|did){_NOT} (?:\w+ly )?"
    rf"(?:say|mention|provide|contain|specify|include|state|cover|give|address|answer|offer)\b"
    rf"|\b(?:no|not enough|insufficient) (?:\w+ )?(?:information|mention)\b"
    rf"|\bnot (?:\w+ly )?(?:mentioned|specified|provided|stated|covered) in (?:the|any)\b",
    re.IGNORECASE,
)
_GOES_ON = re.compile(r"\b(?:but|however|although|though|yet|because|since|so|and)\b|[;:]", re.I)
_PLEASANTRY = re.compile(
    r"(?:(?:hello|hi|hey|dear)(?: \w+)?|good (?:morning|afternoon|evening|luck|question)|goodbye"
    r"|sure|certainly|absolutely|of course|ok(?:ay)?|great|unfortunately|no (?:problem|worries)"
    r"|(?:many )?thanks?(?: you)?(?: so much| very much)?(?: for \w+(?: [a-z]+){0,4})?"
    r"|(?:you(?: are|['\u2019]re) )?(?:very )?welcome|my pleasure|safe travels|take care"
    r"|have an? \w+ (?:day|trip|flight|evening|weekend)|(?:I )?hope (?:this|that) helps"
    r"|(?:I(?: am|['\u2019]m) )?(?:so |very )?(?:sorry|afraid)"
    r"(?: (?:to hear|about|for) \w+(?: \w+)?)?"
    r"|I apologi[sz]e(?: for \w+ \w+)?|I understand(?: your \w+)?"
    r"|(?:I(?: am|['\u2019]m|['\u2019]d be| would be| can| will|['\u2019]ll) )?"
    r"(?:happy to |glad to |here to )?"
    r"(?:help|assist)(?: you)?(?: with (?:that|this))?"
    r"|if you (?:have|need) (?:any|more|further|anything)[a-z ]*"
    r"|(?:please |just )?(?:let me know"
    r"|feel free to (?:ask|reach out|let me know|contact us))[a-z ]*"
    r"|please (?:provide|tell me|confirm|share|specify|clarify|hold on)[a-z ]*)",
    re.IGNORECASE,
)
_CHAT = re.compile(
    r"thx|cheers|bye|perfect|got it|thanks a lot|any ?time|glad (?:I could|to) help"
    r"|(?:how|what) (?:else )?(?:can|may) I (?:help|assist|do for)(?: you)?(?: with)?(?: today)?"
    r"|is there anything else(?: I can (?:help|assist)(?: you)?(?: with)?)?(?: today)?",
    re.IGNORECASE,
)
_LONGEST_SMALL_TALK = 300


def statements_in(answer: str) -> list[Span]:
    """Sentences, headings and tables' rows, less greetings, refusals and questions."""
    spans = claim_spans(answer, headings=True)
    return [span for span in spans if _states(answer[span.start : span.end], len(spans) == 1)]


def is_small_talk(text: str) -> bool:
    """Whether it holds only greetings, thanks and offers of help."""
    clauses = [part.strip() for part in re.split(r"[,.!?\u2014]", text) if re.search(r"\w", part)]
    known = (_PLEASANTRY.fullmatch(one) or _CHAT.fullmatch(one) for one in clauses)
    return 0 < len(text) <= _LONGEST_SMALL_TALK and bool(clauses) and all(known)


def bare(text: str) -> str:
    """With spaces in place of citations, emphasis and "according to the passage"."""
    for pattern in (_ATTRIBUTION, CITATION, _MARKUP):
        text = pattern.sub(lambda match: " " * len(match[0]), text)
    return text


def cited_in(text: str) -> set[int]:
    lists = (match[1] or match[2] for match in CITATION.finditer(text))
    return {int(number) for listed in lists for number in re.findall(r"\d+", listed)}


def _states(text: str, alone: bool) -> bool:
    clauses = [part.strip() for part in re.split(r"[,.!\u2014]", text) if part.strip()]
    if all(_PLEASANTRY.fullmatch(one) or _LEAD_IN.fullmatch(one) for one in clauses):
        return False
    if refusal := _REFUSAL.search(text):
        # "I don't know, but it takes 90 days" refuses nothing.
        before = " ".join(
            c for c in text[: refusal.start()].split(",") if not _PLEASANTRY.fullmatch(c.strip())
        )
        rest = _GOES_ON.split(text[refusal.end() :], maxsplit=1)[1:]
        if len(terms_in(bare(before))) < 2 and len(terms_in(bare("".join(rest)))) < 2:
            return False
    # A bare "Yes" has no term to look for, and is an answer all the same.
    return alone or bool(terms_in(bare(text)) or re.match(r"(?i)\W*(?:yes|no)\b", text))
