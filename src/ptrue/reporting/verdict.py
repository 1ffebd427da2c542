"""A calibration's outcome, in plain sentences."""

import math

import numpy as np

from ptrue.profiles.profile import ProfileSpec, StoredProfile
from ptrue.profiles.stats import CalibrationStats
from ptrue.reporting.rounding import shortest, typable
from ptrue.reporting.summary import Summary, describe
from ptrue.stats.certify import accepted_needed
from ptrue.stats.metrics import risk_coverage

UNGATED = "With no threshold, the gateway releases every answer, whatever the policy."


def verdict(profile: StoredProfile, summary: Summary) -> list[str]:
    spec, stats = profile.spec, profile.stats
    if spec.population == "training_data":
        return [
            f"Of {summary.n:,} answers, {summary.accuracy.value:.0%} are right. Each was scored "
            "by a head that had been trained without it.",
            *describe(summary)[1:],
            f"The threshold of {_shown(spec, stats)} carries no guarantee.",
        ]
    subject = f"{spec.model.name} is" if spec.answers == "generated" else "The answers are"
    if spec.ladder:
        subject = "The policy's answers are"
    return [
        f"{subject} right on {summary.accuracy.value:.0%} of {summary.n:,} held-out questions.",
        _signals(stats, summary),
        *describe(summary)[1:],
        *(_groups(spec, stats) or [_threshold(spec, stats)]),
        *_population(spec),
        *_steps(stats),
        *left_out(stats),
        *stats.notes,
        *_whose_answers(spec),
        *_spent(stats),
    ]


def _population(spec: ProfileSpec) -> list[str]:
    if spec.population == "traffic":
        return []
    return [
        "This covers distinct questions, each counted once. If some are asked far more often "
        "than others, calibrate again on a sample of the traffic."
    ]


def _signals(stats: CalibrationStats, summary: Summary) -> str:
    kept = [name for name, signal in stats.signals.items() if signal.kept]
    kept.sort(key=lambda name: -(stats.signals[name].auroc or 0))
    dropped = [name for name in stats.signals if name not in kept]
    cost = stats.extra_cost
    price = f"adding {cost:.0%} to the cost of answering" if cost else "at no extra cost"
    opening = "Signals that help" if summary.auroc.low > 0.5 else "No signal clearly helps. In use"
    rest = f" Not worth adding: {', '.join(dropped)}." if dropped else ""
    return f"{opening}, {price}: {', '.join(kept)}.{rest}"


def _shown(spec: ProfileSpec, stats: CalibrationStats) -> str:
    return typable(spec.threshold or 0, stats.confidence)


def _threshold(spec: ProfileSpec, stats: CalibrationStats) -> str:
    if spec.threshold is None:
        return _no_threshold(spec, stats)
    return (
        f"At a confidence of {_shown(spec, stats)} or more, "
        f"{stats.accepted / stats.certify_rows:.0%} of answers can be accepted. "
        f"With {percent(1 - spec.delta)} probability, at most {percent(spec.risk)} of those "
        f"are wrong on questions like these; here {stats.wrong} of {stats.accepted} were."
    )


def _no_threshold(spec: ProfileSpec, stats: CalibrationStats) -> str:
    curve = risk_coverage(stats.confidence, stats.correct)
    scored = len(stats.correct)
    shares = curve.coverage * scored / stats.certify_rows
    points = np.unique(np.searchsorted(curve.coverage, [0.1, 0.25, 0.5]))
    trade_off = "; ".join(
        f"{shortest(curve.thresholds, i)} accepts {shares[i]:.0%} with {curve.risk[i]:.0%} wrong"
        for i in points.tolist()
    )
    return (
        f"No threshold qualifies for a risk of {percent(spec.risk)}, so every decision is "
        f"'review'. {UNGATED} Without a guarantee, --threshold {trade_off}."
    )


def way_to_certify(spec: ProfileSpec, stats: CalibrationStats) -> str:
    curve, scored = risk_coverage(stats.confidence, stats.correct), len(stats.correct)
    # At the error rates seen here, the threshold that would certify with the fewest questions.
    rows = stats.fit_rows + stats.certify_rows
    sizes = [
        rows * needed * stats.largest / (curve.coverage[i] * scored)
        for i in np.unique(np.searchsorted(curve.coverage, np.arange(1, 21) / 20))
        if (needed := accepted_needed(float(curve.risk[i]), spec.risk, spec.delta))
    ]
    if sizes:
        # A threshold that passes only in hindsight still calls for more rows.
        more = math.ceil(max(min(sizes) - rows, rows / 2) / 100) * 100
        return (
            f"If these error rates hold, about {more:,} more questions should certify a threshold."
        )
    return "More rows are unlikely to help: ask for a higher risk, or use a stronger model."


def _groups(spec: ProfileSpec, stats: CalibrationStats) -> list[str]:
    if not (groups := stats.groups):
        return []
    without = [name or "(blank)" for name, group in groups.items() if group.threshold is None]
    sentence = (
        f"Groups by {spec.by} with a certified threshold of their own: "
        f"{len(groups) - len(without)} of {len(groups)}."
    )
    if without:
        more = f" and {len(without) - 5} more" if len(without) > 5 else ""
        sentence += f" Nothing is accepted in {', '.join(without[:5])}{more}."
    sentences = [sentence]
    if accepted := sum(group.accepted for group in groups.values()):
        sentences.append(
            f"At their groups' thresholds, {accepted / stats.certify_rows:.0%} of answers can be "
            f"accepted. With {percent(1 - spec.delta)} probability, at most {percent(spec.risk)} "
            f"of those are wrong in each group; here {sum(x.wrong for x in groups.values())} of "
            f"{accepted} were."
        )
    rest = f"'review'. {UNGATED}"
    if spec.threshold is not None:
        rest = f"made at a threshold of {_shown(spec, stats)}, and is not certified."
    return [*sentences, f"For a question in none of these groups, the decision is {rest}"]


def _steps(stats: CalibrationStats) -> list[str]:
    return [
        f"Step {number}, {step.action} with {step.model}: "
        f"{step.reached / stats.certify_rows:.0%} of questions reach it, "
        f"and it accepts {step.accepted:,}, {step.wrong:,} of them wrong."
        for number, step in enumerate(stats.steps, 1)
    ]


def _whose_answers(spec: ProfileSpec) -> list[str]:
    if spec.answers != "given" or spec.own_answers or not spec.model.base_url:
        return []
    return [
        "This covers answers like those in the file. If this model wrote them, under this prompt, "
        "calibrate with --own-answers to have its live answers certified too."
    ]


def _spent(stats: CalibrationStats) -> list[str]:
    if not (spent := stats.spent):
        return []
    tokens = (
        f": {spent.input_tokens:,} tokens in and {spent.output_tokens:,} out"
        if spent.input_tokens
        else ""
    )
    price = "" if spent.price is None else f", at a price of {spent.price:,.4f}"
    return [f"Calibrating took {spent.calls:,} calls to servers{tokens}{price}."]


def left_out(stats: CalibrationStats) -> list[str]:
    notes = []
    if stats.unscored:
        notes.append(
            f"Rows that could not be scored, and so are never accepted: {stats.unscored:,}. "
            f"In the first, {(stats.unscored_reason or '').rstrip('.')}."
        )
    if stats.unlabelled:
        notes.append(f"Rows left out for having no label or reference: {stats.unlabelled:,}.")
    for name, signal in stats.signals.items():
        if signal.reason and signal.missing >= signal.rows:
            notes.append(f"{name} could not be measured: {signal.reason.rstrip('.')}.")
    return notes


def percent(share: float) -> str:
    return f"{share * 100:g}%"
