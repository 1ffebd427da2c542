"""The thresholds that a page's slider stops at."""

from typing import Any

import numpy as np

from ptrue.reporting.analysis import Analysis
from ptrue.reporting.gating import FEWEST_ACCEPTED, loosest
from ptrue.reporting.rounding import shortest

_EVEN_STOPS = 400
_TARGETS = np.arange(1, 1000) / 1000
"""The page suggests the same threshold as `--risk` for each of these."""


def slider(found: Analysis) -> dict[str, Any]:
    """A stop is a threshold, the answers that it accepts and the wrong ones, the loosest first."""
    tally, gating = found.tally, found.gating
    curve = tally.risk_coverage()
    accepted, wrong = np.cumsum(tally.rows[::-1]), np.cumsum(tally.wrong[::-1])
    start = int(np.searchsorted(accepted, min(gating.accepted, tally.n) if gating else tally.n / 2))
    even = np.searchsorted(curve.coverage, np.linspace(0, 1, _EVEN_STOPS))
    aimed = loosest(tally, [*_TARGETS, found.risk or 0])
    points = sorted({start, *even.tolist(), *aimed.tolist()} - {-1}, reverse=True)
    stops = [[str(shortest(curve.thresholds, i)), int(accepted[i]), int(wrong[i])] for i in points]
    own = stops[points.index(start)]
    if gating:
        other = "the decision column" if gating.source == "decision" else "one for each group"
        own = [gating.shown or other, gating.accepted, gating.wrong]
    return {
        "stops": stops,
        "start": points.index(start),
        "own": own,
        "certified": bool(gating and gating.source == "certified" and gating.accepted),
        "target": found.risk if gating and gating.source in ("certified", "suggested") else None,
        "rows": found.evidence.rows,
        "fewest": min(FEWEST_ACCEPTED, tally.n),
    }
