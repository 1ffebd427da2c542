"""A long answer with its claims marked, as one HTML file that needs no network and no scripts."""

from functools import partial
from pathlib import Path

from ptrue.files import write_whole
from ptrue.guard.claims import LIKELY_WRONG
from ptrue.guard.result import Claims, pieces
from ptrue.reporting.page import TEMPLATES
from ptrue.reporting.rounding import beside, typable


def findings(scored: Claims) -> list[tuple[str, str]]:
    """What to make of the marks, as headed lines for the page and the terminal."""
    labels = [claim.label for claim in scored.claims if claim.confidence is not None]
    counts = [f"{labels.count(label)} {label}" for label in ("known", "unsure", "likely wrong")]
    if reasons := [claim.reason for claim in scored.claims if claim.confidence is None]:
        counts.append(f"{len(reasons)} not scored ({reasons[0]})")
    confidence = "none"
    if scored.confidence is not None:
        standing = "calibrated" if scored.calibrated else "uncalibrated"
        confidence = f"{scored.confidence:.2f} for the whole answer ({standing})"
    lines = [
        ("Claims", ", ".join(counts) if scored.claims else "none found"),
        ("Confidence", confidence),
        ("Known from", threshold_text(scored)),
    ]
    if scored.cost.price is not None:
        lines.append(("Price", f"{scored.cost.price:.6f}"))
    return lines


def confidence_text(scored: Claims, confidence: float | None) -> str:
    """A claim's number, which never seems to belie its label."""
    return "" if confidence is None else beside(confidence, float(_bar(scored)), LIKELY_WRONG)


def _bar(scored: Claims) -> str:
    confidences = [claim.confidence for claim in scored.claims if claim.confidence is not None]
    text = typable(scored.threshold, confidences)
    return text.ljust(4, "0") if "." in text else text


def threshold_text(scored: Claims) -> str:
    bar = _bar(scored) if scored.threshold <= 1 else "above 1, so nothing is kept"
    if scored.risk is None:
        return f"{bar} (uncertified: {scored.reason})"
    return f"{bar} (certified: at most {100 * scored.risk:g}% of such answers keep a false claim)"


def write_spans(path: Path, scored: Claims) -> None:
    html = TEMPLATES.get_template("spans.html.jinja").render(
        scored=scored,
        pieces=pieces(scored),
        findings=findings(scored),
        shown=partial(confidence_text, scored),
        with_support=any(claim.support is not None for claim in scored.claims),
    )
    write_whole(path, html)
