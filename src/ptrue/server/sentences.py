"""Which part of an answer may go out, as its sentences pass or fail one by one."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from ptrue.data.sentences import MARKERS
from ptrue.observer.findings import ScoredSpan
from ptrue.server.settings import OnFail

HEDGE = " [unsure]"

_SPACES = re.compile(r"[ \t]*")
_LINE_END = re.compile(r"[ \t|]*(?:\r?\n|\Z)")
_BLANK_LINES = re.compile(r"(?:[ \t]*\r?\n)*")


@dataclass(frozen=True)
class Release:
    """The rule for a sentence. Labels hold for one rule, since it decides the text."""

    on_fail: OnFail
    bar: float

    def __str__(self) -> str:
        return f"{self.on_fail}@{self.bar!r}"


@dataclass(frozen=True)
class Cut:
    """What a client may be shown of one choice."""

    upto: int = 0
    """How much of its text is settled."""
    changes: Sequence[tuple[int, int, str]] = ()
    """Stretches of that text, in order, and what stands in place of each."""
    final: bool = False
    calls: bool = False
    """Whether it ends as the model ended it, with any tool calls."""
    tail: str = ""
    """A notice after the text."""
    nothing: bool = False
    """Whether the notice is all."""
    structured: bool = False

    @classmethod
    def whole(cls, text: str) -> Self:
        return cls(len(text), final=True, calls=True)

    def of(self, piece: str, at: int) -> str:
        """What is left of the piece of the text that starts at `at`."""
        end, done, kept = min(at + len(piece), self.upto), at, ""
        for start, stop, new in self.changes:
            if stop > at and start <= end:
                kept += piece[done - at : max(start, done) - at] + new * (stop <= end)
                done = max(done, min(stop, end))
        return kept + piece[done - at : max(end, done) - at]


class Sifting:
    """Text between sentences, such as a greeting or code, goes out with the next that does."""

    def __init__(self, release: Release) -> None:
        self._release = release
        self._changes: list[tuple[int, int, str]] = []
        self._settled = ""
        self._judged = 0
        self.failed = 0
        self.stopped = False

    @property
    def begun(self) -> bool:
        return bool(self._settled)

    def take(self, text: str, spans: Iterable[ScoredSpan]) -> None:
        """`text` is all so far, and `spans` are its sentences that are newly judged."""
        self.stopped |= not text.startswith(self._settled)
        for span in spans:
            if self.stopped or span.end <= self._judged:
                continue
            start, self._judged = max(span.start, self._judged), span.end
            passed = span.confidence >= self._release.bar
            self.failed += not passed
            if passed:
                self._settled = text[: span.end]
            elif self._release.on_fail == "hedge":
                self._changes.append((span.end, span.end, HEDGE))
                self._settled = text[: span.end]
            elif self._release.on_fail == "drop":
                self._drop(text, start, span.end)
            else:
                self.stopped = True

    def finish(self, text: str) -> None:
        if self.stopped or (self.failed and not self.begun):
            return
        if self._changes and not self._changes[-1][2] and not text[self._changes[-1][1] :].strip():
            start = max(len(self._settled), len(text[: self._changes[-1][0]].rstrip()))
            self._changes[-1] = start, len(text), ""
        self._settled = text

    def cut(self) -> Cut:
        return Cut(len(self._settled), tuple(self._changes))

    def released(self, marks: bool = True) -> str:
        """Without `marks`, spaces stand for them, so that the observer reads only the model."""
        changes = [(a, b, new if marks else " " * len(new)) for a, b, new in self._changes]
        return Cut(len(self._settled), changes).of(self._settled, 0)

    def _drop(self, text: str, start: int, end: int) -> None:
        """A line that is left with only its list marker goes too."""
        if self._changes and self._changes[-1][1:] == (start, ""):
            start = self._changes.pop()[0]
        line = text.rfind("\n", 0, start) + 1
        ending = _LINE_END.match(text, end)
        if ending and line >= len(self._settled) and MARKERS.fullmatch(text, line, start):
            start, end = line, ending.end()
            if not line or text[:line].replace("\r", "").endswith("\n\n"):
                end = _past(_BLANK_LINES, text, end)
        else:
            end = _past(_SPACES, text, end)
        if self._changes and self._changes[-1][1:] == (start, ""):
            start = self._changes.pop()[0]
        self._changes.append((start, end, ""))
        self._judged = end


def _past(pattern: re.Pattern[str], text: str, at: int) -> int:
    match = pattern.match(text, at)
    return match.end() if match else at
