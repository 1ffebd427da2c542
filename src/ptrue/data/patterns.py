"""The regular expressions of JSON Schemas, compiled and matched at a bounded cost."""

import re
from functools import lru_cache

import regex

from ptrue.data.allowance import TooCostly, seconds_left
from ptrue.data.cells import show

LARGEST = 20_000
"""In characters, with each repeat such as {100} written out, which is what compiling does."""

_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]?|\{[0-9]+|.", re.DOTALL)
# With comments, nested sets or flags for them, `_TOKEN` may take a bracket for what it is not.
_IRREGULAR = re.compile(r"\(\?#|\(\?[\w-]*[xV]|\[:[^\[\]]+:\]")
_RECURSIVE = re.compile(r"\(\?(?:R|[+-]?\d|&|P[>&])")
_JAVASCRIPT = re.compile(r"\\u\{([0-9a-fA-F]{1,6})\}|\\k<|\\.|\[\^\](?!\])", re.DOTALL)


class NotPattern(ValueError):
    pass


def matches(pattern: str, text: str) -> bool:
    """Other threads run meanwhile, and the search ends with the allowance of time."""
    return bool(compiled(pattern).search(text, concurrent=True, timeout=min(seconds_left(), 60)))


@lru_cache(maxsize=256)
def compiled(pattern: str) -> regex.Pattern[str]:
    if len(pattern) > LARGEST or _size(spelled := _JAVASCRIPT.sub(_respelled, pattern)) > LARGEST:
        raise TooCostly(
            f"the pattern {show(pattern)} has more than {LARGEST:,} characters once its repeats "
            "are written out. Simplify it, or use minLength."
        )
    try:
        if _RECURSIVE.search(re.sub(r"\\.", "_", spelled)):
            raise ValueError
        return regex.compile(spelled, regex.VERSION0, cache_pattern=False)
    except (regex.error, ValueError, LookupError, OverflowError, RecursionError):
        raise NotPattern(f"{show(pattern)} is not a regular expression") from None


def _respelled(found: re.Match[str]) -> str:
    """Schemas are written in JavaScript's dialect."""
    if found[1]:
        return rf"\U{found[1]:0>8}"
    return {r"\k<": r"\g<", "[^]": r"[\s\S]"}.get(found[0], found[0])


def _size(pattern: str) -> int:
    if _IRREGULAR.search(pattern):
        return _largest_size(pattern)
    groups, last = [0], 0
    for token in _TOKEN.findall(pattern):
        if token == "(":
            groups.append(0)
            continue
        if token == ")" and len(groups) > 1:
            last = added = groups.pop()
        elif token == "+" or (token[0] == "{" and token[1:]):
            added = last * _least(token)
            last += added
        else:
            last = added = len(token)
        groups[-1] += added
        if groups[-1] > LARGEST:
            break
    return sum(groups)


def _largest_size(pattern: str) -> int:
    """As if every repeat stood inside all the others."""
    size = len(pattern)
    for repeat in re.findall(r"\+|\{[^{},]*", pattern):
        size = min(size * (_least(repeat) + 1), LARGEST + 1)
    return size


def _least(repeat: str) -> int:
    return 1 if repeat == "+" else int(re.sub(r"[^0-9]", "", repeat).lstrip("0")[:9] or 0)
