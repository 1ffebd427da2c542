"""Unsupported text, marked in the terminal."""

from dataclasses import dataclass, field

from rich.text import Text

from ptrue.cli.output import highlighted, printable
from ptrue.guard.result import Result
from ptrue.runs.progress import plain_console

_ANSWERS, _SPANS, _CHARACTERS = 5, 3, 400


@dataclass
class Doubts:
    """The least confident answers of a file that have something to mark."""

    _worst: list[tuple[str, Result]] = field(default_factory=list)
    _count: int = 0

    def add(self, place: str, result: Result) -> None:
        if not any(span.unsupported or span.reason for span in result.spans):
            return
        if len(result.turns) > 1:
            answers = [(turn.answer, turn.confidence) for turn in result.turns]
            place += f", turn {answers.index((result.answer, result.confidence)) + 1}"
        self._count += 1
        found = [*self._worst, (place, result)]
        self._worst = sorted(found, key=lambda pair: pair[1].confidence or 0)[:_ANSWERS]

    def print(self) -> None:
        console = plain_console()
        for place, result in self._worst:
            number = "none" if result.confidence is None else f"{result.confidence:.2f}"
            lines = [Text(printable(f"{place}: confidence {number}"), "bold")]
            flagged = (span for span in result.spans if span.unsupported or span.reason)
            for span in sorted(flagged, key=lambda span: span.confidence)[:_SPANS]:
                within = [(start - span.start, end - span.start) for start, end in span.unsupported]
                lines += [Text("  ") + highlighted(span.text, within)] * bool(span.text)
                note = span.reason or f"closest source: {span.passage or 'none'}"
                lines.append(Text(printable(f"    {note:.{_CHARACTERS}}"), "dim"))
            console.print(Text("\n").join(lines), end="\n\n", soft_wrap=True)
        if (more := self._count - len(self._worst)) > 0:
            console.print(f"Text is marked in {more:,} more rows.")
