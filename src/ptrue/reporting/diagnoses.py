"""The usual faults of a confidence, each with its remedy.

A fault must be both large enough to matter and too large for chance, so a small healthy run and a
huge nearly perfect one are both left in peace. docs/reports.md lists them.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtrc

from ptrue.data.results import Results
from ptrue.profiles.profile import ProfileSpec, StoredProfile
from ptrue.reporting.evidence import Evidence
from ptrue.reporting.gating import FEWEST_ACCEPTED, Gating, advice, suggested
from ptrue.reporting.groups import Group
from ptrue.reporting.rounding import shortest
from ptrue.reporting.summary import Summary
from ptrue.stats.bootstrap import wilson
from ptrue.stats.tally import Tally

_DEFAULT_RISK = 0.1
_BY_CHANCE = 0.005
_STRONGER = "Allow a higher risk, or use a stronger model or judge, or give the model sources."
_CHANGES = {
    "prompt_changed": "the prompt differs from the profile's",
    "settings_changed": "the request's settings differ from the profile's",
    "model_changed": "the server now reports another model",
    "precision_changed": "the profile was calibrated in another precision",
    "policy_changed": "the policy differs from the profile's",
    "foreign_answer": "the profile's model and prompt would not have given the answer",
}


@dataclass(frozen=True)
class Diagnosis:
    id: str
    title: str
    finding: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.title}. {self.finding}"


@dataclass(frozen=True, eq=False)
class Case:
    """All that the diagnoses look at."""

    evidence: Evidence
    tally: Tally
    summary: Summary
    gating: Gating | None
    risk: float | None
    risk_asked: bool
    """Whether it is the user's, and not a profile's."""
    groups: Mapping[str, Group]
    other: Evidence | None


def diagnose(case: Case) -> tuple[Diagnosis, ...]:
    """The worst first."""
    tests = (
        *(_too_many_wrong, _out_of_reach, _changed, _chance),
        *(_always_confident, _overconfident_group, _base_rate, _erratic),
    )
    found = {one.id: one for test in tests if (one := test(case))}
    if "too_many_wrong_pass" in found:  # It has named the group already, or something worse.
        found.pop("overconfident_group", None)
    return tuple(found.values())


def _always_confident(case: Case) -> Diagnosis | None:
    results = case.evidence.results
    sure = results.confidence >= 0.9
    if sure.mean() < 0.8:
        return None
    stated, accuracy = results.confidence[sure].mean(), results.correct[sure].mean()
    rows, wrong = int(sure.sum()), int((~results.correct[sure]).sum())
    if stated - accuracy < 0.05 or tail(wrong, rows, 1 - stated) > _BY_CHANCE or wrong < 3:
        return None
    if case.summary.auroc.low > 0.6:
        remedy = "It still ranks answers, so `ptrue calibrate` can turn it into a probability."
    else:
        remedy = "Run `ptrue calibrate`, which looks for signals that vary and rescales them."
    return Diagnosis(
        "always_confident",
        "Always confident",
        f"{sure.mean():.0%} of answers have a confidence of 0.9 or more. "
        f"They average {stated:.1%}, but {accuracy:.1%} of them are right.",
        f"{remedy} Until then, do not read it as the chance of being right.",
    )


def _at_chance(summary: Summary) -> bool:
    auroc = summary.auroc
    return not summary.too_few and auroc.high < 0.7 and (auroc.low <= 0.5 or auroc.value < 0.55)


def _chance(case: Case) -> Diagnosis | None:
    if not _at_chance(case.summary):
        return None
    auroc = case.summary.auroc
    if auroc.high < 0.45:
        remedy = (
            "It runs backwards. Check that the number is a confidence and not an uncertainty, "
            "and that the label marks right answers and not errors."
        )
    elif case.evidence.profile:
        remedy = (
            "Check some labels in the run folder's rows.jsonl. If they are sound, calibrate with "
            "a larger model, or with a larger one as --judge."
        )
    else:
        remedy = (
            "Check that labels and confidences are on the same rows. Then try `ptrue calibrate`, "
            "which shows the judge the answer and tries other signals, or a larger model."
        )
    return Diagnosis(
        "no_better_than_chance",
        "No better than chance",
        f"AUROC is {auroc.value:.2f} (95% interval {auroc.low:.2f} to {auroc.high:.2f}), where "
        "guessing gives 0.5, so no threshold will do much to keep wrong answers out.",
        remedy,
    )


def _base_rate(case: Case) -> Diagnosis | None:
    summary, skill = case.summary, case.summary.brier_skill
    looks_calibrated = summary.ece.value <= 0.05 or not summary.miscalibrated
    rare = summary.accuracy.value <= 0.15 and wilson(summary.accuracy.value, summary.n)[1] < 0.25
    if not (rare and looks_calibrated and skill.value < 0.05 and skill.high < 0.15):
        return None
    return Diagnosis(
        "calibrated_without_skill",
        "Calibrated only by being nearly always wrong",
        f"ECE is just {summary.ece.value:.3f}, but {summary.accuracy.value:.1%} of answers are "
        "right, and giving every answer that one number would do about as well: skill against "
        f"the base rate is {skill.value:.2f} (95% interval {skill.low:.2f} to {skill.high:.2f}).",
        "Judge this run by skill and AUROC, not by ECE. Check that the grader accepts right "
        "answers, then use a stronger model or give it context.",
    )


def _too_many_wrong(case: Case) -> Diagnosis | None:
    gating = case.gating
    if gating is None or not gating.accepted:
        return None
    if case.risk is not None:
        risk = limit = case.risk
        allowed = f"the risk allows {risk * 100:g}%"
    elif gating.passed is None:
        return None
    else:
        promised = 1 - float(case.evidence.results.confidence[gating.passed].mean())
        risk, limit = max(_DEFAULT_RISK, round(promised, 2)), max(_DEFAULT_RISK, promised + 0.05)
        allowed = f"confidence overall promises {promised:.1%} (set your own limit with --risk)"

    def finding(accepted: int, wrong: int, tests: int) -> str | None:
        if wrong <= 1.05 * limit * accepted or tail(wrong, accepted, limit) > _BY_CHANCE / tests:
            return None
        share = f"{wrong / accepted:.1%}"
        return f"{wrong:,} of {accepted:,} accepted answers are wrong ({share}), where {allowed}."

    title = "Too many wrong answers pass"
    if text := finding(gating.accepted, gating.wrong, 1):
        remedy = "Raise the threshold, or certify one with `ptrue calibrate` on recent questions."
        remedy = _STRONGER if suggested(case.tally, risk) is None else remedy
        hint = advice(case.tally, risk, case.evidence.rows)
        return Diagnosis("too_many_wrong_pass", title, text, f"{remedy} {hint}")
    failing = [
        f"In the group {name[:60]!r}, {text}"
        for name, group in case.groups.items()
        if (text := finding(group.accepted or 0, group.wrong or 0, len(case.groups)))
    ]
    if not failing:
        return None
    return Diagnosis(
        "too_many_wrong_pass",
        f"{title} in {'one group' if len(failing) == 1 else f'{len(failing)} groups'}",
        " ".join(failing[:3]),
        "Give each group a threshold of its own, with `ptrue calibrate --by`.",
    )


def _out_of_reach(case: Case) -> Diagnosis | None:
    """A gate that the user named is judged by what it lets pass."""
    tally, gating, risk = case.tally, case.gating, case.risk
    named = gating and (case.evidence.profile is None or gating.source == "hand")
    if risk is None or named or not case.risk_asked or suggested(tally, risk) is not None:
        return None
    if gating and gating.accepted and not gating.exceeds(risk):
        return None
    curve, accepted = tally.risk_coverage(), np.cumsum(tally.rows[::-1])
    fewest = min(FEWEST_ACCEPTED, tally.n)
    best = int(np.argmin(np.where(accepted >= fewest, curve.risk, np.inf)))
    return Diagnosis(
        "risk_out_of_reach",
        f"No threshold reaches a risk of {risk * 100:g}%",
        f"The best that accepts {fewest} answers or more is {shortest(curve.thresholds, best)}, "
        f"and {curve.risk[best]:.1%} of the {accepted[best]:,} that it accepts are wrong.",
        _STRONGER,
    )


def _overconfident_group(case: Case) -> Diagnosis | None:
    """It must stand out from the run, whose own miscalibration is another finding."""
    usual = max(0, case.summary.mean_confidence - case.summary.accuracy.value)
    for name, group in case.groups.items():
        if group.accuracy is None or group.mean_confidence is None:
            continue
        expected, wrong = group.mean_confidence - usual, round(group.rows * (1 - group.accuracy))
        clear = tail(wrong, group.rows, 1 - expected) <= _BY_CHANCE / len(case.groups)
        if clear and wrong >= 3 and expected - group.accuracy >= 0.15:
            return Diagnosis(
                "overconfident_group",
                "Overconfident in a group",
                f"In the group {name[:60]!r}, confidence averages {group.mean_confidence:.0%}, "
                f"but {group.accuracy:.0%} of the {group.rows:,} answers are right.",
                "Read that group's mistakes, and look for a cause that they share.",
            )
    return None


def _erratic(case: Case) -> Diagnosis | None:
    profile = case.evidence.profile
    signs = list(_erratic_signal(profile) if profile else _erratic_column(case))
    if not signs:
        return None
    return Diagnosis(
        "erratic_verbalised",
        "Erratic verbalised numbers",
        " ".join(signs),
        "Ask for the number in one fixed format, at temperature 0. Better, use a model or --judge "
        "that gives log-probabilities, and calibrate with p_true.",
    )


def _erratic_signal(profile: StoredProfile) -> Iterator[str]:
    signals = profile.stats.signals
    stated = signals.get("verbalised")
    # Once it is dropped for something that reads probabilities, the remedy has been applied.
    has_logprobs = any(name.startswith(("p_true", "likelihood")) for name in signals)
    if stated is None or (has_logprobs and not stated.kept):
        return
    if stated.missing >= max(5, 0.1 * stated.rows):
        cause = f" In the first, {stated.reason.rstrip('.')}." if stated.reason else ""
        yield f"The judge's stated confidence is missing in {stated.missing:,} rows.{cause}"
    if stated.auroc is not None and stated.rows >= 100 and stated.auroc < 0.56:
        yield f"The judge's stated confidence has an AUROC of only {stated.auroc:.2f}."


def _erratic_column(case: Case) -> Iterator[str]:
    tally, results = case.tally, case.evidence.results
    percent = tally.values * 100
    whole = np.abs(percent - percent.round()) < 1e-4
    favourite = whole & ((percent.round() % 5 == 0) | (percent > 95))
    if tally.rows[favourite].sum() < 0.8 * tally.n or tally.rows[whole].sum() < 0.95 * tally.n:
        return
    signs = list(_inversion(tally, favourite)) + list(_repeats(results))
    if _at_chance(case.summary) and results.confidence.std() > 0.12:
        signs.append("They vary widely, with no relation to being right.")
    if results.unscored >= max(5, 0.15 * (tally.n + results.unscored)):
        signs.append(f"In {results.unscored:,} labelled rows there is no number at all.")
    if signs and case.summary.auroc.high >= 0.45:
        yield "The confidences are round numbers, as a model states them."
        yield from signs


def _inversion(tally: Tally, among: np.ndarray) -> Iterator[str]:
    used = among & (tally.rows >= 10)
    values, rows, accuracy = tally.values[used], tally.rows[used], (tally.right / tally.rows)[used]
    low, high = wilson(accuracy, rows, z=2.5)
    # gaps[i, j]: how surely the lower number i is right more often than the higher number j.
    gaps = np.triu(low[:, None] - high[None, :], 1) * (accuracy[:, None] - accuracy >= 0.1)
    if gaps.size and gaps.max() > 0:
        i, j = np.unravel_index(gaps.argmax(), gaps.shape)
        yield (
            f"Answers at {values[i]:g} are right {accuracy[i]:.0%} of the time, "
            f"but those at {values[j]:g} only {accuracy[j]:.0%}."
        )


def _repeats(results: Results) -> Iterator[str]:
    if results.questions is None or results.answers is None:
        return
    order = np.lexsort((results.answers, results.questions))
    questions, answers = results.questions[order], results.answers[order]
    again = (np.diff(questions) == 0) & (np.diff(answers) == 0) & (questions[1:] != 0)
    again &= np.diff(results.correct[order].astype(int)) == 0
    jumps = np.abs(np.diff(results.confidence[order]))[again] >= 0.25 - 1e-9
    if len(jumps) >= 10 and jumps.mean() >= 0.3:
        yield (
            f"When the same answer to the same question recurs, its number moves by 0.25 or more "
            f"in {jumps.sum():,} of {len(jumps):,} cases."
        )


def _changed(case: Case) -> Diagnosis | None:
    this, other = case.evidence, case.other
    title = "Prompt or model changed"
    if this.profile and other and other.profile:
        if not (changes := _changes(other.profile.spec, this.profile.spec)):
            return None
        return Diagnosis(
            "prompt_or_model_changed",
            title,
            f"This run and {other.name} differ in {', '.join(changes)}.",
            f"The threshold and calibration of {other.name} do not carry over. "
            "Use each profile only with its own model and prompt.",
        )
    results = this.results
    rows = len(results.correct) + results.skipped
    causes = Counter[str]()
    for codes, count in results.caveats.items():
        if cause := next((code for code in _CHANGES if code in codes), None):
            causes[cause] += count
    if causes["foreign_answer"] < 0.2 * rows:  # Rounding alone makes a few answers look foreign.
        del causes["foreign_answer"]
    if (affected := causes.total()) < 0.01 * rows:
        return None
    cause = _CHANGES[causes.most_common(1)[0][0]]
    return Diagnosis(
        "prompt_or_model_changed",
        title,
        f"{affected:,} of {rows:,} rows are uncertified for a change, most because {cause}.",
        "Go back to what the profile was calibrated with, or run `ptrue calibrate` again.",
    )


def _changes(old: ProfileSpec, new: ProfileSpec) -> list[str]:
    def model(spec: ProfileSpec) -> object:
        return spec.model.fingerprint, spec.model.base_url and spec.model.revision

    def prompt(spec: ProfileSpec) -> object:
        return spec.task.preamble, spec.system_prompts

    judges = [spec.judge and spec.judge.fingerprint for spec in (old, new)]
    names = f" ({old.model.name} to {new.model.name})" if old.model.name != new.model.name else ""
    differs = {
        f"the model{names}": model(old) != model(new),
        "the prompt": prompt(old) != prompt(new),
        "the judge": judges[0] != judges[1],
        "the precision": old.precision != new.precision,
        "max_tokens": old.task.max_tokens != new.task.max_tokens,
        "the request's fields": old.task.fields != new.task.fields,
    }
    return [name for name, changed in differs.items() if changed]


def tail(wrong: int, rows: int, rate: float) -> float:
    """The chance of at least this many wrong answers, at this error rate."""
    return float(bdtrc(wrong - 1, rows, min(max(rate, 0), 1))) if wrong else 1.0
