"""Whether more answers are flagged than in an earlier run of the same questions."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from ptrue.data.answer_log import AnswerLog
from ptrue.data.split import folded
from ptrue.errors import InputError
from ptrue.reporting.audit import Audit
from ptrue.reporting.brief import Brief, Tile
from ptrue.reporting.limits import Limit, check, led_by_failures, parse_limits
from ptrue.stats.prevalence import paired_change

_CHANGE = "difference.passed"
Pairs = list[tuple[list[int], list[int]]]


def pair_up(new: AnswerLog, old: AnswerLog) -> Pairs:
    """Each question's rows in both logs. The prompt and the passages may be what changed."""
    by_text = all(any(row.question for row in log.rows) for log in (new, old))
    ours, theirs = (_by_question(log, by_text) for log in (new, old))
    if not (pairs := [(rows, theirs[key]) for key, rows in ours.items() if key in theirs]):
        raise InputError(
            f"{new.table.name} and {old.table.name} have no {'question' if by_text else 'id'} in "
            "common, so they cannot be compared. Run `ptrue ask --file` on the same questions."
        )
    return pairs


def compared(brief: Brief, new: Audit, old: Audit, pairs: Pairs) -> Brief:
    """An answer with no confidence has not passed."""
    changes = np.array([new.passed[own].mean() - old.passed[other].mean() for own, other in pairs])
    change, name = paired_change(changes), old.log.table.name
    reading = "worse" if change.high < 0 else "better" if change.low > 0 else "within noise"
    points = [f"{100 * x:+.1f}" for x in (change.value, change.low, change.high)]
    sentence = (
        f"On the {len(pairs):,} questions that {name} also has, the share that passes changed by "
        f"{points[0]} points (95% interval {points[1]} to {points[2]}), which is {reading}. "
        f"{(changes < 0).sum():,} got worse, and {(changes > 0).sum():,} better."
    )
    found = {"difference": change.value, "interval": [change.low, change.high], "reading": reading}
    worse = f"Fewer answers pass than in {name}. " * (reading == "worse")
    return replace(
        brief,
        headline=worse + brief.headline,
        steps=[f"Stay with {name} until you know why fewer pass."] * bool(worse) + [*brief.steps],
        sentences=[sentence, *brief.sentences],
        figures={**brief.figures, "comparison": {"n": len(pairs), "metrics": {"passed": found}}},
        tiles=[*brief.tiles, Tile("Change in passes", f"{points[0]} points", reading)],
    )


def audit_limits(entries: Sequence[str], comparing: bool) -> list[Limit]:
    """A bare number is the least share that passes or, up to 0 in a comparison, its change."""

    def named(entry: str) -> str:
        change = comparing and (entry.strip().startswith("-") or not entry.strip("0.% "))
        return entry if "=" in entry else f"{_CHANGE if change else 'passed'}={entry}"

    known = ("passed", "accuracy", "n", _CHANGE)
    limits = parse_limits(map(named, entries), (), comparing=comparing, known=known)
    if comparing and limits and all(limit.metric != _CHANGE for limit in limits):
        limits.append(Limit(_CHANGE, "under", 0))
    return limits


def checked(brief: Brief, limits: Sequence[Limit]) -> Brief:
    """A change fails only if the whole of its interval is under the limit."""
    figures = dict(brief.figures)
    if "comparison" in figures:
        figures[f"{_CHANGE} at best"] = figures["comparison"]["metrics"]["passed"]["interval"][1]
    named = (replace(x, metric=f"{_CHANGE} at best") if x.metric == _CHANGE else x for x in limits)
    checks = tuple(check(limit, figures) for limit in named)
    return replace(brief, checks=checks, headline=led_by_failures(brief.headline, checks))


def _by_question(log: AnswerLog, by_text: bool) -> dict[Hashable, list[int]]:
    found: dict[Hashable, list[int]] = defaultdict(list)
    for index, row in enumerate(log.rows):
        asked = tuple(folded(turn.content) for turn in row.messages if turn.role == "user")
        if key := (asked if by_text else row.id or folded(row.context or "")):
            found[key].append(index)
    return found
