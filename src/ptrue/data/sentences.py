"""Where the claims of an answer lie: its sentences, list items and table rows.

Where a rule is in doubt it makes a claim, since text outside any claim is never checked.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

import sentencex  # type: ignore[import-untyped]
from markdown_it import MarkdownIt

from ptrue.errors import InputError

MOST_CLAIMS = 200
MOST_CHARACTERS = 50_000
_MOST_DEPTH = 40
_LONGEST_QUOTATION = 250
MARKERS = re.compile(r"(?:[\W_]|\d{1,9}[.)\uff0e\uff09\u3001]|[a-z][)\]])*")
"""What a list or a table leaves of a line whose claims are gone."""

_STOPS = ".!?\u3002\uff01\uff1f"
_MARKDOWN = (
    MarkdownIt("commonmark", {"html": False, "maxNesting": _MOST_DEPTH})
    .enable("table")
    .disable("inline")
)
_DIGIT = re.compile(r"\d")
_LINE = re.compile(r"([^\r\n]*)(?:\r\n?|\n|\Z)")
# "1969. It was July." and a lone "42." are answers, which Markdown would read as numbered items.
_NUMBER = re.compile(r"^\d{3,}(?=\.)|^\d+(?=\.[ \t]*\r?$)", re.MULTILINE)
_MARKER = re.compile(
    r"(?:[-+*\u2022\u25e6\u25aa]|\(?[a-z]\)|\(\d{1,2}\)|\d{1,2}[.)]|\[[ x]\])\s+"
    r"|(?:[(\uff08]?\d{1,2}[)\uff09]|\d{1,2}[.\uff0e\u3001])\s*(?=[^\W\d_]{2})"  # with no space
)
_TAG = re.compile(
    r"</?(?:div|span|p|br|hr|[uod]l|li|table|t[rdh]|thead|tbody|h[1-6]|section|details|pre|body|html)"
    r"""(?: (?:class|id|style)=["'][^"'<>]*["'])* ?/?>"""
)
_RUNS_ON = re.compile(r"(?:,|\b(?:an?|the|of|in|on|at|to|by|for|from|with|and|or|is|was))\Z")
_PROSE_END = re.compile(rf"\w[{_STOPS}]\Z")
_BOLD_LINE = re.compile(rf"(\*\*|__)[^*_]*[^*_{_STOPS}]\1")
_VERBATIM = re.compile(
    rf"`[^`]+`|`+|\]\([^()\s]+\)|https?://[^\s{_STOPS[3:]}]*[\w/]"
    r"|(?<=[:.] )\d{1,2}\.(?= \w)"  # a number in a list that runs within a line
    r"|(?<=[\u3002\uff1a\uff1b])\d{1,2}[.\uff0e](?=[^\W\d_])"
    r"|\b(?i:approx|appr|avg|incl|excl|est|ca|max|min|tel|ext)\.(?= [\d$£€a-z])"
    r"|\b\d{1,2}\.(?= (?:Januar|Februar|März|Mai|Juni|Juli|Oktober|Dezember|Jahrhundert)\b)"
)
_STOP_IN_EMPHASIS = re.compile(rf"([{_STOPS}])([*_~]+)")
_UNQUOTED = str.maketrans(dict.fromkeys('"\u201c\u201d\u00ab\u00bb', "~"))
_QUOTATIVE = ("\u300d\u3068", "\u300d\u3063")  # Japanese goes on after a quotation's full stop.
_QUESTION = re.compile(r"(?:[*_].*[?\uff1f\u061f][*_]+|.*[?\uff1f\u061f])", re.DOTALL)
_LEAD_IN = re.compile(r"[*_]*(?:[A-Za-z']+ ){0,2}[A-Za-z']+[*_]*:[*_]*")
_COURTESY = re.compile(
    r"(?:sure|certainly|of course|okay|hello|hi|thanks|thank you|(?:good|great) question"
    r"|(?:i )?hope (?:this|that) helps|let me know if [^.!,;:]*)[.!]*",
    re.IGNORECASE,
)


class Span(NamedTuple):
    """A claim is `answer[start:end]`."""

    start: int
    end: int


def claim_spans(answer: str, headings: bool = False) -> list[Span]:
    """In order and apart. Questions, code, list markers and courtesies lie outside.

    With `headings`, those count too, as do tables' headers and questions that hold a number.
    """
    if len(answer) > MOST_CHARACTERS:
        raise _too_long(f"has {len(answer):,} characters, and the limit is {MOST_CHARACTERS:,}")
    found = (
        span
        for span in _pieces(answer, headings)
        if _asserts(_untagged(answer, span))
        or (headings and _DIGIT.search(_untagged(answer, span)))
    )
    spans = list(islice(found, MOST_CLAIMS + 1))
    if len(spans) > MOST_CLAIMS:
        raise _too_long(f"makes more than {MOST_CLAIMS} claims")
    return spans


def unjudged(answer: str, spans: Sequence[Span]) -> str | None:
    """The first text outside the claims that might assert something, such as a heading."""
    harmless = (s for s in _pieces(answer) if not _DIGIT.search(_untagged(answer, s)))
    edges = [0, *(edge for span in sorted({*spans, *harmless}) for edge in span), len(answer)]
    rest = "\n".join(answer[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
    return next((line.strip() for line in rest.splitlines() if not MARKERS.fullmatch(line)), None)


def sentences_in(line: str) -> list[str]:
    """Of plain text, such as a source."""
    return [piece for start, end in _split(line) if (piece := line[start:end].strip())]


def _too_long(size: str) -> InputError:
    return InputError(f"The answer {size}. Score it in parts.")


def _untagged(answer: str, span: Span) -> str:
    return _TAG.sub("", answer[span.start : span.end])


def _asserts(text: str) -> bool:
    empty = (pattern.fullmatch(text) for pattern in (_QUESTION, _LEAD_IN, _COURTESY))
    return any(map(str.isalnum, text)) and not any(empty)


def _pieces(answer: str, headings: bool = False) -> Iterator[Span]:
    blocks = list(_blocks(answer, headings))
    # One bold line may be the answer itself. Several, each with text after it, are headings.
    bold = {
        lines[0]
        for kind, lines in blocks
        if kind == "paragraph"
        and not headings
        and _BOLD_LINE.fullmatch(answer, *lines[0])
        and lines[0] != blocks[-1][1][-1]
    }
    for kind, lines in blocks:
        if kind == "row":
            yield from lines
            continue
        for run in _runs(answer, lines[1:] if len(bold) > 1 and lines[0] in bold else lines):
            yield from _sentences(answer, run)


def _blocks(answer: str, headings: bool) -> Iterator[tuple[str, list[Span]]]:
    """Each block that is not code: its kind, and its lines without their markers."""
    text = _NUMBER.sub(lambda match: "N" * len(match[0]), answer.replace("\0", "\ufffd"))
    lines = [Span(*match.span(1)) for match in _LINE.finditer(text)]
    tokens = _MARKDOWN.parse(text)
    if any(token.level >= _MOST_DEPTH - 1 for token in tokens):  # The parser skips what is deeper.
        raise InputError("The answer's lists or quotations are nested too deeply. Flatten them.")
    for index, token in enumerate(tokens):
        before, content = tokens[index - 1], token.content.strip()
        own = lines[slice(*token.map)] if token.map else []
        if token.type == "tr_open" and (headings or before.type != "thead_open"):
            kind, found = "row", [_trimmed(text, _trimmed(text, own[0], " \t|>"))]
        elif token.type == "code_block" and (_PROSE_END.search(content) or _MARKER.match(content)):
            kind, found = "indented", [_trimmed(text, line) for line in own]
        elif token.type == "inline" and (
            before.type == "paragraph_open"
            or (before.type == "heading_open" and (headings or _PROSE_END.search(content)))
        ):
            kind = "item" if before.level else "paragraph"
            found = list(_located(text, own, token.content))
        else:
            continue
        if found := [line for line in found if line.start < line.end]:
            yield kind, found


def _located(text: str, lines: list[Span], content: str) -> Iterator[Span]:
    """The parser numbers a block's lines, and gives their text without its position."""
    rest = iter(lines)
    for part in filter(None, map(str.strip, content.split("\n"))):
        start = next(at for line in rest if (at := text.rfind(part, *line)) >= 0)
        yield Span(start, start + len(part))


def _runs(answer: str, lines: list[Span]) -> list[Span]:
    """A line stands alone, unless it plainly continues the one before."""
    runs: list[Span] = []
    for start, end in lines:
        if marker := _MARKER.match(answer, start, end):
            runs.append(Span(marker.end(), end))
        elif runs and (
            answer[start].islower() or _RUNS_ON.search(answer, runs[-1].end - 4, runs[-1].end)
        ):
            runs[-1] = Span(runs[-1].start, end)
        else:
            runs.append(Span(start, end))
    return runs


def _sentences(answer: str, run: Span) -> Iterator[Span]:
    # Every change keeps the length, so that positions in the copy are positions in the answer.
    text = re.sub(r"\s", " ", answer[run.start : run.end])
    text = _VERBATIM.sub(lambda match: "X" * len(match[0]), text)
    for start, end in _split(text):
        piece = text[start:end]
        # The splitter never cuts within quotation marks, so a stray pair could hide a paragraph.
        parts = _split(piece.translate(_UNQUOTED)) if len(piece) > _LONGEST_QUOTATION else None
        for first, last in parts or [(0, len(piece))]:
            yield _trimmed(answer, Span(run.start + start + first, run.start + start + last))


def _split(text: str) -> list[tuple[int, int]]:
    text = _STOP_IN_EMPHASIS.sub(r"\2\1", text)
    found = (one["start_index"] for one in sentencex.get_sentence_boundaries("en", text))
    cuts = {at for at in found if text[at - 1 : at + 1] not in _QUOTATIVE}
    return list(pairwise(sorted({0, *cuts, len(text)})))


def _trimmed(text: str, span: Span, characters: str | None = None) -> Span:
    piece = text[span.start : span.end].lstrip(characters)
    start = span.end - len(piece)
    return Span(start, start + len(piece.rstrip(characters)))
