"""An answer with its confidence and decision, and a long answer with one for each claim."""

import re
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from ptrue.data.sentences import MARKERS
from ptrue.models.jobs import Cost
from ptrue.observer.findings import ScoredSpan

Decision = Literal["accept", "abstain", "review", "unscored"]
"""Only a gateway that flags leaves an answer unscored."""


@dataclass(frozen=True)
class Step:
    """One step of a policy, as it went."""

    action: str
    model: str
    answer: str
    confidence: float | None
    reason: str | None = None
    """Why it has no confidence."""


@dataclass(frozen=True, kw_only=True)
class Result:
    """An answer with its confidence and decision.

    `question` is the last user turn, and `answer` has no `<think>` block. `trail` has each step of
    a policy. `cost` has `calls`, `input_tokens`, `output_tokens`, and `price` if one was given.
    Tokens are None if a server did not count them.

    `calibrated` is false if there is no confidence, or the caveat `uncalibrated` or
    `judge_changed`. It is also false after a change of `tools` or `response_format`, and after a
    change of prompt or model unless the profile is an observer's from `certify`. With
    `foreign_answer` it stays true only under `own_answers`, and with `generated_answer` only on a
    server or for claims. `context_changed` makes it false for claims.
    """

    question: str
    answer: str
    confidence: float | None
    """The probability that the answer is right. None if scoring failed; `reason` says why."""
    decision: Decision
    """`review` when there is no threshold, or a policy ends in it. No confidence, no `accept`."""
    signals: dict[str, float | None]
    """Raw values, with None for one that is missing. `missing` holds the causes."""
    missing: dict[str, str]
    calibrated: bool
    certified: bool
    """Whether the profile's guarantee covers this decision. If not, `reason` says why."""
    reason: str | None
    calibrated_on: str | None
    """The kind of questions that the profile knows. On others, the number may be off."""
    unfamiliar: bool | None = None
    """Whether the question is unlike those. None if the profile cannot tell."""
    trail: list[Step] = field(default_factory=list, compare=False)
    cost: Cost = field(default_factory=Cost, compare=False)
    caveats: list[str] = field(default_factory=list)
    """A stable code for each cause in `reason`. Empty if the result is certified."""
    spans: list[ScoredSpan] = field(default_factory=list, compare=False)
    """The parts of the answer that its signals scored one by one, if any did."""
    thinking: str | None = None
    """What a served reasoning model thought before it answered."""
    turns: list["Result"] = field(default_factory=list, compare=False)
    """For a logged conversation, each turn of the assistant. This result is the weakest's."""

    def to_dict(self) -> dict[str, Any]:
        # Not `asdict`, whose deep copies would be a twentieth of the gateway's time.
        return vars(self) | {
            "signals": dict(self.signals),
            "missing": dict(self.missing),
            "trail": [vars(step).copy() for step in self.trail],
            "caveats": list(self.caveats),
            "spans": [vars(span).copy() for span in self.spans],
            "turns": [turn.to_dict() for turn in self.turns],
            "cost": vars(self.cost).copy(),
        }


def spans_in(given: str, result: Result) -> list[ScoredSpan]:
    """A result's answer has no space before it. These spans count from the start of `given`."""
    by = len(given) - len(given.lstrip()) if given.strip() else 0
    return [
        replace(span, start=span.start + by, end=span.end + by, unsupported=doubtful)
        for span in result.spans
        for doubtful in [tuple((start + by, end + by) for start, end in span.unsupported)]
    ]


Label = Literal["known", "unsure", "likely wrong"]

# No answer holds a lone surrogate, so one can mark where a claim was.
_GAP = "\ud800"
_GAPS = re.compile(rf"{_GAP}(?:[ \t]*{_GAP})*[ \t]*")


@dataclass(frozen=True)
class Claim:
    """One sentence, list item or table row of an answer. Positions count Unicode code points."""

    text: str
    """Exactly `answer[start:end]`."""
    start: int
    end: int
    confidence: float | None
    """None if it could not be scored; `reason` says why, and the label is `unsure`."""
    label: Label
    """Only a `known` claim is kept."""
    support: float | None = None
    """The judge's raw probability that the context backs it, if there is a context."""
    reason: str | None = None
    passage: str | None = None
    """From an observer, the part of the sources that supports it best."""


@dataclass(frozen=True, kw_only=True)
class Claims:
    """A long answer, with a confidence for each of its claims."""

    question: str
    answer: str
    claims: tuple[Claim, ...]
    confidence: float | None
    """That no claim is false. None if there are no claims, or one could not be scored."""
    threshold: float
    """The least confidence of a `known` claim."""
    calibrated: bool
    certified: bool
    """Whether the conformal guarantee covers the known claims. If not, `reason` says why."""
    risk: float | None
    """If certified, the most that the chance of a false claim among the known ones can be."""
    reason: str | None
    caveats: list[str] = field(default_factory=list)
    cost: Cost = field(default_factory=Cost, compare=False)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"claims": [asdict(claim) for claim in self.claims]}

    def hedged(self) -> str:
        """The answer, with `[unsure]` or `[likely wrong]` after each claim that is not known."""
        return "".join(
            f"{text} [{claim.label}]" if claim and claim.label != "known" else text
            for text, claim in pieces(self)
        )

    def dropped(self) -> str:
        """The answer without the claims that are not known, or the list items that they filled."""
        marked = "".join(
            _GAP if claim and claim.label != "known" else text for text, claim in pieces(self)
        )
        lines: list[str] = []
        after_gap = False
        for line in marked.splitlines(keepends=True):
            if _GAP not in line:
                if line.strip() or not after_gap or (lines and lines[-1].strip()):
                    lines.append(line)
                after_gap = after_gap and not line.strip()
            elif not (after_gap := _emptied(line)):
                body = line.rstrip("\r\n")
                lines.append(_GAPS.sub("", body).rstrip() + line[len(body) :])
        return "".join(lines).rstrip() if _GAP in marked else marked


def _emptied(line: str) -> bool:
    before, _, after = line.partition(_GAP)
    return bool(MARKERS.fullmatch(before)) and not any(map(str.isalnum, after))


def pieces(scored: Claims) -> list[tuple[str, Claim | None]]:
    """The whole answer in order: each claim, and the text around them."""
    found: list[tuple[str, Claim | None]] = []
    done = 0
    for claim in scored.claims:
        found += [(scored.answer[done : claim.start], None), (claim.text, claim)]
        done = claim.end
    return [*found, (scored.answer[done:], None)]
