"""A calibration's outcome, in plain sentences."""

import math

import numpy as np

from ptrue.guard.findings import Findings
from ptrue.guard.profile import Profile, Terms
from ptrue.reporting.summary import Summary, describe
from ptrue.stats.certify import accepted_needed
from ptrue.stats.metrics import risk_coverage


def verdict(profile: Profile, summary: Summary) -> list[str]:
    terms, findings = profile._terms, profile._findings
    subject = f"{terms.model.name} is" if terms.answers == "generated" else "The answers are"
    if terms.ladder:
        subject = "The policy's answers are"
    return [
        f"{subject} right on {summary.accuracy.value:.0%} of {summary.n:,} held-out questions.",
        _signals(findings, summary),
        *describe(summary)[1:],
        _no_threshold(terms, findings) if terms.threshold is None else _threshold(terms, findings),
        *_groups(terms, findings),
        *_steps(findings),
        *_left_out(findings),
        *findings.notes,
        *_whose_answers(terms),
        *_spent(findings),
    ]


def _signals(findings: Findings, summary: Summary) -> str:
    kept = [name for name, signal in findings.signals.items() if signal.kept]
    kept.sort(key=lambda name: -(findings.signals[name].auroc or 0))
    dropped = [name for name in findings.signals if name not in kept]
    cost = findings.extra_cost
    price = f"adding {cost:.0%} to the cost of answering" if cost else "at no extra cost"
    opening = "Signals that help" if summary.auroc.low > 0.5 else "No signal clearly helps. In use"
    rest = f" Not worth adding: {', '.join(dropped)}." if dropped else ""
    return f"{opening}, {price}: {', '.join(kept)}.{rest}"


def _threshold(terms: Terms, findings: Findings) -> str:
    return (
        f"At a confidence of {terms.threshold:.2f} or more, "
        f"{findings.accepted / findings.certify_rows:.0%} of answers can be accepted. "
        f"With {_percent(1 - terms.delta)} probability, at most {_percent(terms.risk)} of those "
        f"are wrong on questions like these; here {findings.wrong} of {findings.accepted} were."
    )


def _no_threshold(terms: Terms, findings: Findings) -> str:
    curve = risk_coverage(findings.confidence, findings.correct)
    scored = len(findings.correct)
    shares = curve.coverage * scored / findings.certify_rows
    points = np.unique(np.searchsorted(curve.coverage, [0.1, 0.25, 0.5]))
    trade_off = "; ".join(
        f"{curve.thresholds[i]:.2f} accepts {shares[i]:.0%} with {curve.risk[i]:.0%} wrong"
        for i in points
    )
    # At the error rates seen here, the threshold that would certify with the fewest questions.
    rows = findings.fit_rows + findings.certify_rows
    sizes = [
        rows * needed / (curve.coverage[i] * scored)
        for i in np.unique(np.searchsorted(curve.coverage, np.arange(1, 21) / 20))
        if (needed := accepted_needed(float(curve.risk[i]), terms.risk, terms.delta))
    ]
    if sizes:
        # A threshold that passes only in hindsight still calls for more rows.
        more = math.ceil(max(min(sizes) - rows, rows / 2) / 100) * 100
        remedy = f"If these error rates hold, about {more:,} more questions should certify one."
    else:
        remedy = "More rows are unlikely to help: ask for a higher risk, or use a stronger model."
    return (
        f"No threshold qualifies for a risk of {_percent(terms.risk)}, so every decision "
        f"{'without a group ' if findings.groups else ''}is 'review'. "
        f"Without a guarantee, --threshold {trade_off}. {remedy}"
    )


def _groups(terms: Terms, findings: Findings) -> list[str]:
    if not (groups := findings.groups):
        return []
    without = [name for name, group in groups.items() if group.threshold is None]
    sentence = (
        f"Groups by {terms.by} with a certified threshold of their own: "
        f"{len(groups) - len(without)} of {len(groups)}."
    )
    if without:
        more = f" and {len(without) - 5} more" if len(without) > 5 else ""
        sentence += f" Nothing is accepted in {', '.join(without[:5])}{more}."
    return [sentence]


def _steps(findings: Findings) -> list[str]:
    return [
        f"Step {number}, {step.action} with {step.model}: "
        f"{step.reached / findings.certify_rows:.0%} of questions reach it, "
        f"and it accepts {step.accepted:,}, {step.wrong:,} of them wrong."
        for number, step in enumerate(findings.steps, 1)
    ]


def _whose_answers(terms: Terms) -> list[str]:
    if terms.answers != "given" or terms.own_answers or not terms.model.base_url:
        return []
    return [
        "This covers answers like those in the file. If this model wrote them, under this prompt, "
        "calibrate with --own-answers to have its live answers certified too."
    ]


def _spent(findings: Findings) -> list[str]:
    if not (spent := findings.spent):
        return []
    tokens = (
        f": {spent.input_tokens:,} tokens in and {spent.output_tokens:,} out"
        if spent.input_tokens
        else ""
    )
    price = "" if spent.price is None else f", at a price of {spent.price:,.4f}"
    return [f"Calibrating took {spent.calls:,} calls to servers{tokens}{price}."]


def _left_out(findings: Findings) -> list[str]:
    notes = []
    if findings.unscored:
        notes.append(
            f"Rows that could not be scored, and so are never accepted: {findings.unscored:,}. "
            f"In the first, {(findings.unscored_reason or '').rstrip('.')}."
        )
    if findings.unlabelled:
        notes.append(f"Rows left out for having no label or reference: {findings.unlabelled:,}.")
    for name, signal in findings.signals.items():
        if signal.reason and signal.missing >= signal.rows:
            notes.append(f"{name} could not be measured: {signal.reason.rstrip('.')}.")
    return notes


def _percent(share: float) -> str:
    return f"{share * 100:g}%"
