"""Other ways to write a reference: without its asides, or in another spelling."""

import re
from collections.abc import Iterator, Sequence

from ptrue.data.records import Row
from ptrue.grading.text import Text, is_number, key
from ptrue.grading.vocabulary import FUNCTION_WORDS, PLACES, VARIANTS

_FEW = 4  # More references than this list their own variants, and junk that must not be trimmed.
_LONGEST = 400  # characters
_ASIDE = re.compile(r" ?\([^()]*\)")
_REMARK = re.compile(
    r", (?:who|which|where|when|because|as|of|in|from|also) "
    r"|, (?:the|an?) (?!.* and )"  # but not in "The Good, the Bad and the Ugly"
    r"|[,;]? (?:also )?accept "
    r"|(?<=[a-z]{4})(?:\. | - (?=[a-z]{2}))"
)
_OPENING = re.compile(
    r"^(?:(?:It|He|She|They)(?: is| was| are| were|'s|'re)|In|At|To|On|By|From|His|Her|Their) "
)
_ALTERNATIVE = re.compile(r",? or ")


def readings(row: Row, answer: str, given: Sequence[Text], question: Text) -> list[Text]:
    """The aliases as `given`, and the shorter forms that their writer would also accept."""
    keys = {alias.key for alias in given}
    forms = [form for alias in given for form in _without_kind(alias, question)]
    if len(keys) <= _FEW:
        for reference in (text.strip() for text in row.references if len(text) <= _LONGEST):
            forms += _cores(reference)
            if not PLACES.isdisjoint(question.words):
                forms += _without_region(reference, answer)
    added = (text for text in map(Text, dict.fromkeys(forms)) if text.key not in keys)
    return [*given, *(text for text in added if not FUNCTION_WORDS.issuperset(text.words))]


def _cores(reference: str) -> Iterator[str]:
    """From "In Mississippi, as Thomas (Tom) Williams", Mississippi."""
    plain = _ASIDE.sub("", reference).strip()
    if not re.search(r"[^\W\d]{2}", plain) or re.search(r"\w\(|[=+*^]", reference):
        return  # A formula has no asides.
    head = _REMARK.split(plain, maxsplit=1)[0]
    yield from (plain, head, _OPENING.sub("", head))
    # "Trick or Treat" is one answer, "Prince Philip or Duke of Edinburgh" two.
    sides = _ALTERNATIVE.split(head)
    if ", or " in head or all(" " in side for side in sides):
        yield from sides


def has_aside(alias: Text) -> bool:
    """Whether it holds brackets, or a remark such as ", who was king"."""
    written = "".join(token.gap + token.written for token in alias.tokens)
    return "(" in written or bool(_REMARK.search(written))


def _without_region(reference: str, answer: str) -> Iterator[str]:
    """From "Fenway Park, Boston", Fenway Park, unless the answer puts it somewhere else."""
    place, _, region = reference.partition(", ")
    if " " in place and region[:1].isupper() and not re.search(r",|&| and ", region):
        located = re.search(rf"(?i:{re.escape(place)})(?:,| in) [A-Z]", answer)
        if not located or region.casefold() in answer.casefold():
            yield place


def _without_kind(alias: Text, question: Text) -> Iterator[str]:
    """Asked "Which teeth…", "wisdom" is enough for "wisdom teeth"."""
    kinds = {
        question.word(at + 1) for at, word in enumerate(question.words) if word in ("which", "what")
    }
    if (
        len(alias) > 1
        and alias.words[-1] in kinds - FUNCTION_WORDS
        and alias.gap(len(alias) - 1) == " "
    ):
        yield "".join(token.gap + token.written for token in alias.tokens[:-1])


def spellings(alias: Text) -> set[str]:
    """The alias's key and, for a common noun, its regular plural or singular. Adam is not Adams."""
    found = {alias.key}
    if alias.tokens[-1].written.islower():
        found |= inflections(alias)
    for at, word in enumerate(alias.words):
        for other in VARIANTS.get(word, ()):
            if "m" not in (word, other) or is_number(alias.word(at - 1)):  # 100 m, but not M
                found.add(key((*alias.words[:at], other, *alias.words[at + 1 :])))
    return found


def inflections(alias: Text) -> set[str]:
    last = alias.words[-1]
    if not (last.isalpha() and alias.tokens[-1].written.isalpha() and len(last) > 2):
        return set()
    if last.endswith("s") and not last.endswith("ss") and len(last) > 3:
        return {alias.key[:-1], *([alias.key[:-3] + "y"] if last.endswith("ies") else [])}
    if last.endswith("y") and last[-2] not in "aeiou":
        return {alias.key[:-1] + "ies", alias.key + "s"}
    return {alias.key + ("es" if last.endswith(("s", "x", "ch", "sh")) else "s")}
