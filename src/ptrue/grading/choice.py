"""Grading multiple choice, where reference and answer each give an option's label or its text."""

import re
from string import ascii_uppercase

from ptrue.data.cells import show
from ptrue.data.normalise import words
from ptrue.data.records import Row
from ptrue.errors import InputError
from ptrue.grading.grader import Direct
from ptrue.grading.match import grade
from ptrue.grading.references import texts

_LABEL = r"[A-Za-z]|\d{1,2}"
_OPTION = re.compile(rf"(?<!\S)(?:\(({_LABEL})\)|({_LABEL})(?:\)|[.:](?=\s)))")
_BARE = re.compile(rf"(?:(?i:option|choice) )?[(\[]?({_LABEL})[)\]]?[.:]?")
_MARKUP = re.compile(r"\\text(?:bf)?|[*_`${}]")
_CUE = re.compile(
    r"(?:\b(?:answer|(?:correct|right|best) (?:option|choice))(?: is| would be|:)+|\\boxed)\s*",
    re.IGNORECASE,
)
_MENTION = re.compile(r"\(([a-z]|\d{1,2})\)|(?<![\w'.-])([A-Z]|\d{1,2})(?![\w'-]|\.\w)")
_LISTED = rf"\(?(?:{_LABEL})\)?"
_AND = r",? (?:and|or|nor) "
_SET_ASIDE = re.compile(
    r"(?:\bnot|n't|\bthan|\bneither|\bnor"
    r"|\brul(?:e[sd]?|ing) out|\b(?:eliminat|exclud)(?:e[sd]?|ing))"
    rf" (?:be |both )?(?:options? |choices? )?(?:{_LISTED}(?:, {_LISTED})*{_AND})?\(?$",
    re.IGNORECASE,
)
_REJECTED = re.compile(
    rf"\)?(?:(?:, {_LISTED})*,? and {_LISTED} (?=are|can))?"
    r" ?(?:(?:is|are)(?: not|n't| wrong| incorrect| out\b)"
    r"|(?:is|are|can be) (?:ruled out|eliminated|excluded))"
)
_LIST_END = re.compile(rf"(?:, {_LISTED})*{_AND}")
# "A dog", "I think": words, although they look like labels.
_AS_WORD = re.compile(r"[AI] (?!is\b|or\b|and\b|because\b)\w")
_RIVAL = re.compile(
    rf"[)\]]?(?:\s?[,/&]\s?|,? (?:or|and) )(?:maybe )?\(?({_LABEL})(?:[).,]|$| or| and)"
)


def options(question: str) -> dict[str, str]:
    """The last list in `question` that runs A, B, … or 1, 2, …, by label. Empty if it has none."""
    marks = list(_OPTION.finditer(question))
    for labels in (list(ascii_uppercase), [str(number) for number in range(1, 27)]):
        best: list[re.Match[str]] = []
        run: list[re.Match[str]] = []
        for mark in marks:
            label = (mark[1] or mark[2]).upper()
            if len(run) > 1 and _opens_line(run[1]) and not _opens_line(mark):
                continue  # In a list of lines, "E. coli" is part of an option.
            if label == labels[0] and not (run and _opens_line(run[0]) and not _opens_line(mark)):
                run = [mark]
            elif 0 < len(run) < len(labels) and label == labels[len(run)]:
                best = run = [*run, mark]
        if best:
            ends = [*(mark.start() for mark in best[1:]), len(question)]
            found = (question[mark.end() : end] for mark, end in zip(best, ends, strict=True))
            return dict(zip(labels, (text.strip().split("\n")[0] for text in found), strict=False))
    return {}


def _opens_line(mark: re.Match[str]) -> bool:
    return mark.string[max(0, mark.start() - 1) : mark.start()] in ("", "\n")


def right_labels(row: Row) -> set[str]:
    offered = options(row.question)
    found = set()
    for text in texts(row):
        label = _whole(text.strip(), offered) or _leading(text.strip(), offered)
        if label is None:
            remedy = f"one of {', '.join(offered)}, or its text" if offered else "its letter"
            raise InputError(f"The reference {show(text)} names no option. Give {remedy}.")
        found.add(label)
    return found


def picks(row: Row, answer: str) -> bool:
    """An answer that picks no option, or several, is wrong."""
    right, offered = right_labels(row), options(row.question)
    if label := _whole(answer.strip(), offered):
        return label in right
    text = _MARKUP.sub("", answer).strip()
    stated = _CUE.split(text)[-1]
    picked = _picked(stated, offered) or _picked(text, offered)
    return bool(picked) and picked <= right


def _picked(text: str, offered: dict[str, str]) -> set[str]:
    text = re.split(r" because | since ", text, maxsplit=1)[0] if _OPTION.match(text) else text
    if label := _whole(text, offered) or _leading(text, offered):
        return {label}
    sentence = re.split(r"(?<=[.!])\s|\n| because | since ", text, maxsplit=1)[0]
    # A reply that opens with a label and was not settled above goes through several options.
    for part in (text,) if _OPTION.match(text) else (sentence, text):
        if found := _mentioned(part, offered) or _quoted(part, offered):
            return found
    return set()


def _whole(text: str, offered: dict[str, str]) -> str | None:
    """The option of which `text` is just the label or the text."""
    if (bare := _BARE.fullmatch(text)) and (not offered or bare[1].upper() in offered):
        return bare[1].upper()
    for form in (str.strip, words):
        same = [label for label, option in offered.items() if form(option) == form(text)]
        if len(same) == 1 and form(text):
            return same[0]
    return None


def _leading(text: str, offered: dict[str, str]) -> str | None:
    """The label in "(B) Paris", unless the text goes on to another option."""
    mark = _OPTION.match(text)
    if mark is None:
        return None
    label, rest = (mark[1] or mark[2]).upper(), text[mark.end() :].strip()
    if offered and label not in offered:
        return None
    if label in offered and words(rest) == words(offered[label]):
        return label
    listed = any((other[1] or other[2]).upper() != label for other in _OPTION.finditer(rest))
    doubted = _RIVAL.match(text, mark.end()) or _REJECTED.match(text, mark.end())
    return None if listed or doubted else label


def _mentioned(text: str, offered: dict[str, str]) -> set[str]:
    found = set()
    for mention in _MENTION.finditer(text):
        start, label = mention.start(), (mention[1] or mention[2]).upper()
        if not (label in offered if offered else label.isalpha()) or _AS_WORD.match(text, start):
            continue
        listed = _LIST_END.match(text, mention.end())  # "Not A, B or C" is unlike "Not A, B".
        if _SET_ASIDE.search(text[max(0, start - 50) : listed.end() if listed else start]):
            continue
        if not _REJECTED.match(text, mention.end()):
            found.add(label)
    return found


def _quoted(text: str, offered: dict[str, str]) -> set[str]:
    return {label for label, option in offered.items() if words(option) and grade(text, option)}


CHOICE = Direct("choice", right_labels, picks, suits_long_answers=True)
