"""From a scored log and its labels to a certified profile."""

from collections import Counter
from dataclasses import replace

import numpy as np

from ptrue.certifying.labels import Labels, read_column
from ptrue.certifying.scoring import Scores, open_log, stated_scores
from ptrue.data.answer_log import AnswerLog
from ptrue.data.audits import CLIENT
from ptrue.data.cells import show
from ptrue.data.tables import Table
from ptrue.errors import InputError
from ptrue.models.lineage import require_unseen
from ptrue.models.protocol import ANY_MODEL
from ptrue.profiles.profile import Profile, ProfileSpec, StoredProfile, TurnKind
from ptrue.profiles.prompts import learn_logged
from ptrue.profiles.stats import CalibrationStats, InquiryStats, Reached
from ptrue.stats.arrays import Draws, Ints
from ptrue.stats.inquiry import Inquiry, Step, random_order
from ptrue.stats.prevalence import chance_wrong

_BASELINE = 2000
_WITHHELD_LABELS = 20
"""Spent, if any are left, on learning how many right answers are turned down."""
_OF_THRESHOLD = {
    *("no_threshold", "manual_threshold", "unknown_group", "no_confidence", "release_changed")
}
_OF_LOG = {"uncertified_profile", "model_changed", "prompt_changed", "other_turn"}


class Certification:
    def __init__(
        self, log: AnswerLog, scorer: StoredProfile, scores: Scores, budget: int, seed: int
    ) -> None:
        """`scorer` comes from `to_certify`."""
        self._log, self._scorer, self._scores, self._budget = log, scorer, scores, budget
        self._draws = Draws.of(log.conversations, [row.weight for row in log.rows])
        order = random_order(len(log.rows), seed)
        self._order = order[~np.isnan(scores.confidence[order])]
        cured = _OF_THRESHOLD | _OF_LOG if scorer.spec.logged else _OF_THRESHOLD
        covered = np.array([cured.issuperset(codes) for codes in scores.caveats])
        if covered[self._order].mean() < 0.5:
            lasting = Counter(x for i in self._order for x in scores.caveats[i] if x not in cured)
            raise InputError(
                f"Most of these answers have the caveat {lasting.most_common(1)[0][0]}, which no "
                "new threshold would lift. Make a profile for them with `ptrue calibrate`, or run "
                "`ptrue score` and certify its confidence column."
            )
        risk, delta = scorer.spec.risk, scorer.spec.delta
        self._inquiry = Inquiry(scores.confidence, self._draws, risk, delta, seed, covered)

    def wanted(self, labels: Labels) -> tuple[Ints, int]:
        left = max(0, self._budget - labels.spent)
        progress = self._inquiry.progress(labels.wrong, left)
        if len(progress.wanted) or not progress.passed:
            return progress.wanted[:left], progress.sure
        below = self._scores.confidence[self._order] < progress.passed.threshold
        withheld = self._order[below][:_WITHHELD_LABELS]
        return withheld[np.isnan(labels.wrong[withheld])][:left], _WITHHELD_LABELS

    def profile(self, labels: Labels) -> Profile:
        progress, spec = self._inquiry.progress(labels.wrong, 0), self._scorer.spec
        confidence, passed, fallback = self._scores.confidence, progress.passed, progress.fallback
        typical = [i for i in self._order[:_BASELINE] if not self._log.rows[i].calls]
        found = InquiryStats(
            rows=len(confidence),
            labels=int(np.count_nonzero(~np.isnan(labels.wrong))),
            skipped=int(labels.skipped.sum()),
            baseline=tuple(np.sort(confidence[typical]).tolist()),
            reached=self._reached(spec.risk, passed, labels) if passed else None,
            fallback=fallback and self._reached(*fallback, labels),
            more_labels=progress.more,
            short=bool(progress.hopeful) and not progress.more,
        )
        notes = self._log.notes
        if found.short and self._draws.largest > 1:
            notes += (
                "Answers of one conversation may go wrong together, so the test could use only "
                f"{len(self._inquiry.pool):,} rows. The longest conversation sets that share.",
            )
        unscored = len(confidence) - len(self._order)
        stats = replace(CalibrationStats.of(), inquiry=found, notes=notes, unscored=unscored)
        stats = replace(stats, unscored_reason=self._scores.reason if unscored else None)
        spec = replace(spec, threshold=passed.threshold if passed else None)
        return Profile(replace(self._scorer, spec=spec, stats=stats))

    def _reached(self, risk: float, step: Step, labels: Labels) -> Reached:
        confidence, weights = self._scores.confidence, self._draws.weights
        accepted = confidence >= step.threshold
        right = weights * (1 - chance_wrong(confidence, labels.judged))
        coverage, withheld = (float(x) for x in (weights @ accepted, right @ ~accepted))
        counts = len(step.wrong), int(step.wrong.sum())
        return Reached(
            risk, step.threshold, coverage / weights.sum(), *counts, withheld / right.sum()
        )


def to_certify(
    log: AnswerLog, scorer: StoredProfile, model: str | None, risk: float, delta: float
) -> tuple[AnswerLog, StoredProfile]:
    """The rows that stand for the traffic, and the profile that will hold for it."""
    if scorer.spec.ladder:
        raise InputError(
            "This profile has a policy, under which a new threshold changes which step answers. "
            "Pass the policy and labelled answers, such as the audits, to `ptrue calibrate`."
        )
    if scorer.observer and "confidence" not in log.found:
        remedy = "That would void the guarantee. Certify on other answers."
        require_unseen("The observer", scorer.observer.trained_on, log.rows, remedy)
    spec = replace(scorer.spec, risk=risk, delta=delta, threshold=None, population="traffic")
    spec = replace(spec, by=None, group_thresholds={})
    if spec.model == ANY_MODEL:
        log, authors = _written_by(log, model)
        spec = _for_log(replace(spec, logged=True, authors=authors), log)
    return log, replace(scorer, spec=spec)


def recertify(audits: Table, served: StoredProfile, risk: float) -> Profile:
    """From a gateway's audits and the confidences that they had. It needs no model."""
    log, scorer = open_log(audits, {}, Profile(served))
    if not log.found.keys() >= {"confidence", "correct"}:
        raise InputError("No audit under this profile has a verdict yet. Label some in the queue.")
    log, scorer = to_certify(log, scorer, None, risk, served.spec.delta or 0.1)
    certification = Certification(log, scorer, stated_scores(log), len(log.rows), seed=0)
    return certification.profile(read_column(certification.wanted, log))


def _written_by(log: AnswerLog, model: str | None) -> tuple[AnswerLog, tuple[str, ...]]:
    named = sorted({row.author for row in log.rows if row.author} - {CLIENT})
    if model is None:
        return log, tuple(named)
    if model in named:
        log = log.only([row.author == model for row in log.rows], "Rows of other models, left out")
    elif len(named) > 1:
        listed = ", ".join(map(show, named[:10]))
        raise InputError(f"No row of {log.table.name} is by {model}. Its models are {listed}.")
    return log, (model,)


def _for_log(spec: ProfileSpec, log: AnswerLog) -> ProfileSpec:
    digests, pattern = learn_logged([spec.task.prompt(row) for row in log.rows])
    kinds: set[TurnKind] = {"tool_calls" if row.calls else "text" for row in log.rows}
    spec = replace(spec, system_prompts=digests, prompt_pattern=pattern)
    return replace(spec, turn_kinds=tuple(sorted(kinds)))
