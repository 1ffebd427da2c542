"""The probability of each verdict, from the top-k lists of a reply.

A verdict's probability is the sum over its spellings: `A`, ` A`, `(A` and `A)`, and `True` in any
case where the prompt offers "(A) True". On `/completions` it is read at the next token, as a local
model's is. In a chat reply it is read, after any thinking:

1. at the first token, if the verdicts hold more than half of the probability there;
2. otherwise where the reply states its verdict, as in "The answer is: (B)";
3. otherwise at the first token.
"""

import math
import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate

from ptrue.models.protocol import Choose, Missing
from ptrue.models.remote.tokens import Position

# What may surround a verdict within its token. The last two stand for a space in raw vocabularies.
_WRAPPING = " \t\r\n()[]*_`\"'.,:;!“”Ġ▁"
# Servers compute in float32, so a smaller remainder is lost in rounding.
_RESOLUTION = 1e-7

_OPTION = re.compile(r"^\s*\((\w)\) (\w+)\s*$", re.MULTILINE)
_MARKS = r"""[ ()\[\]*_`"']*"""
_LISTING = re.compile(rf"{_MARKS}(,? or |/|\n| vs\.? )?{_MARKS}", re.IGNORECASE)
_NOT_ASSERTED = re.compile(
    rf"((\bnot|n['\u2019]t|\bnever|\bneither|\bnor)( \w+)?|\b(whether|if)\b[^.,:\n]*){_MARKS}\Z",
    re.IGNORECASE,
)
_LEADS_TO_LETTER = re.compile(
    r"""(\A|[\n:(\[*"'.,;?!]|\b(is|be|so|answer|option|choice|choose|pick))\s*\Z""", re.IGNORECASE
)
_GOES_ON = re.compile(r"[-'&]\w| +(?!(is|was|because|since|as|or|seems|True|False)\b)[\w\"]")


def spellings(request: Choose) -> dict[str, int]:
    """Each choice's index, by the words that mean it. "(A) True" near the end makes True an A."""
    indices = {_plain(choice): index for index, choice in enumerate(request.choices)}
    ending = request.prompt if isinstance(request.prompt, str) else request.prompt[-1].content
    lines = ending.rstrip().rsplit("\n", len(indices) + 1)[-len(indices) - 1 :]
    options = _OPTION.findall("\n".join(lines))
    return {_plain(word): indices[key] for key, word in options if key in indices} | indices


def find_verdict(positions: Sequence[Position], words: Mapping[str, int]) -> Position | Missing:
    """Where a reply's verdict stands."""
    text = "".join(position.token for position in positions)
    mentions = list(_mentions(text, words))
    written = next((start for start, asserted in mentions if asserted), None)
    first = positions[0]
    # The article in "A river", or the echo "True or False", whose probability is no verdict's.
    false_start = any(start < len(first.token) and not asserted for start, asserted in mentions)
    if not false_start and sum(_masses(first, words)) > 0.5:
        return first
    if written is not None:
        ends = list(accumulate(len(position.token) for position in positions))
        return positions[bisect_right(ends, written)]
    return Missing("the model's reply gives no verdict") if false_start else first


def verdict_logprobs(position: Position, words: Mapping[str, int]) -> tuple[float, ...] | Missing:
    """An unlisted verdict gets the most that it could have."""
    if position.bare_zero:
        return Missing("the server gave a placeholder for the verdict's probability")
    masses = _masses(position, words)
    if not any(masses):
        return Missing("no verdict is among the tokens that the server listed")
    listed = [math.exp(logprob) for _, logprob in position.known]
    bound = min(min(filter(None, listed)), max(1 - sum(listed), _RESOLUTION))
    return tuple(math.log(min(mass, 1.0) or bound) for mass in masses)


def _masses(position: Position, words: Mapping[str, int]) -> list[float]:
    masses = [0.0] * (max(words.values()) + 1)
    for token, logprob in position.known:
        if (index := words.get(_plain(token))) is not None:
            masses[index] += math.exp(logprob)
    return masses


def _plain(token: str) -> str:
    """Case counts only for a single letter, since "a" is a word."""
    word = token.strip(_WRAPPING)
    return word.lower() if len(word) > 1 else word


def _mentions(text: str, words: Mapping[str, int]) -> Iterator[tuple[int, bool]]:
    """Where each verdict's word starts, and whether it is given there as the verdict."""
    runs: list[list[re.Match[str]]] = []
    for match in re.finditer(r"[^\W_]+", text):
        if _plain(match[0]) not in words:
            continue
        if runs and _LISTING.fullmatch(text, runs[-1][-1].end(), match.start()):
            runs[-1].append(match)
        else:
            runs.append([match])
    for run in runs:
        lists_options = len({words[_plain(match[0])] for match in run}) > 1
        denied = _NOT_ASSERTED.search(text, max(run[0].start() - 80, 0), run[0].start())
        for match in run:
            in_prose = len(match[0]) == 1 and (
                not _LEADS_TO_LETTER.search(text, max(match.start() - 80, 0), match.start())
                or _GOES_ON.match(text, match.end())
            )
            yield match.start(), not (lists_options or denied or in_prose)
