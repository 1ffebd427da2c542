"""The confidence that a judge states in words, for servers that give no log-probabilities.

The judge writes `<verdict> | <probability>`, and the probability is its confidence in its own
verdict, so `False | 0.8` gives 0.2. `False | 0.1` is missing, since judges write it both for a sure
False and for an unsure one.
"""

import re
import unicodedata

from ptrue.data.records import Message
from ptrue.models.protocol import Generate, Job
from ptrue.signals.p_true import question_text
from ptrue.signals.signal import Attempt, Unmeasurable, verdict_signal, without_thinking

_FORMAT = (
    "Reply 'True' or 'False', then your confidence in that verdict as a probability "
    "from 0.5 (a guess) to 1 (certain). Write nothing else.\nFormat: <verdict> | <probability>"
)
_MOST_TOKENS = 64

_AGREES = ("true", "correct", "yes")
_VERDICT = r"\b(?P<verdict>true|false|correct|incorrect|(?:yes|no)(?=[ ]?\|))\b"
_FILLER = r"with|and|at|a|my|i|am|i'm|is|of|about|level|score|confidence|probability"
_STATED = re.compile(
    rf"""{_VERDICT}
    (?P<gap>(?:[\s|,;:=(~\u2014]|[.\u2013-](?!\.?\d)|\b(?:{_FILLER})\b){{1,30}}?)
    (?P<number>-?(?:\d+(?:[.,]\d+)?|\.\d+))
    (?P<percent>\ ?(?:%|per\ ?cent))?""",
    re.VERBOSE,
)
_MARKUP = re.compile(r"""[*_`"\[\]\r]|(?<!\w)'|'(?!\w)""")
_MORE_NUMBER = re.compile(r"\w|[.,]\d| ?(?:[-\u2013/|]|to|or|out of|in) ?\.?\d")
_NOTHING_MORE = re.compile(r"(?: confiden\w+| probability| sure| certain)?[ .)]*(?:\n|$)")
_NEGATION = re.compile(r"\b(?:not|never|neither|cannot)\b|n't\b")
_HEDGE = re.compile(r"(?:\b(?:or|partly|partially|half|almost) |/ ?)$|\b(?:if|whether)\b")


def stated_confidence(attempt: Attempt, case: str, query: str) -> Job[float]:
    """The judge's stated probability that `query`, a yes-or-no question on `case`, gets a yes."""
    turn = Message("user", f"{case}\n\n{query} {_FORMAT}")
    (reading,) = yield from attempt.ask_judge([Generate((turn,), _MOST_TOKENS)])
    if reading.cause or not reading.finished:
        raise Unmeasurable(reading.cause or "the judge's verdict was cut off")
    return parse_stated(reading.text)


def parse_stated(reply: str) -> float:
    """The probability of True in a reply such as "False | 0.8", which gives 0.2.

    No error quotes the reply, since a judge may repeat an answer that is being withheld.
    """
    text = unicodedata.normalize("NFKC", without_thinking(reply)).lower().replace("\u2019", "'")
    text = re.sub(r"[ \t]+", " ", _MARKUP.sub("", re.sub(r"<([^<>]*)>", r"\1", text)))
    stated = {_statement(match) for match in _STATED.finditer(text) if _is_confidence(match)}
    if not stated:
        raise Unmeasurable("the judge did not reply with a verdict and a probability")
    agrees, probability = stated.pop()
    if stated or _verdicts(text) - {agrees}:
        raise Unmeasurable("the judge gave more than one verdict or probability")
    if not 0 <= probability <= 1:
        raise Unmeasurable("the judge's probability is not between 0 and 1")
    # Judges write "False | 0.1" for a sure False too. Read as asked, it would be accepted at 0.9.
    if not agrees and probability < 0.5:
        raise Unmeasurable("the judge said False with a probability below a half: it is ambiguous")
    return probability if agrees else round(1 - probability, 12)


def _is_confidence(match: re.Match[str]) -> bool:
    """Whether the number belongs to the verdict, unlike that in "True. 1 is odd"."""
    if re.search(r"\||confidence|probability", match["gap"]):
        return True
    fraction = match["percent"] or not match["number"].isdigit()
    return bool(fraction and _NOTHING_MORE.match(match.string, match.end()))


def _statement(match: re.Match[str]) -> tuple[bool, float]:
    before = _clause_before(match)
    if _NEGATION.search(before) or _HEDGE.search(before):
        raise Unmeasurable("the judge's verdict is neither plainly True nor plainly False")
    if _MORE_NUMBER.match(match.string, match.end()):
        raise Unmeasurable("the judge's probability is not one plain number")
    number = float(match["number"].replace(",", "."))
    return match["verdict"] in _AGREES, number / 100 if match["percent"] else number


def _verdicts(text: str) -> set[bool]:
    """Every verdict in the text. "The correct answer is Oslo" holds none."""
    return {
        (match["verdict"] in _AGREES) != bool(_NEGATION.search(before))
        for match in re.finditer(_VERDICT, text)
        if not re.search(r"\b(?:the|an?) $", before := _clause_before(match))
    }


def _clause_before(match: re.Match[str]) -> str:
    return re.split(r"[.,:;!?\n]", match.string[max(match.start() - 80, 0) : match.start()])[-1]


def verbalised(attempt: Attempt) -> Job[float]:
    case = f"Question: {question_text(attempt.row)}\nProposed Answer: {attempt.answer}"
    return stated_confidence(attempt, case, "Is the proposed answer correct?")


VERBALISED = verdict_signal("verbalised", "confidence that the judge states", verbalised)
SIGNALS = (VERBALISED,)
