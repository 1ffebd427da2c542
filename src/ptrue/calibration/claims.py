"""From answers with labelled claims to a calibration of the judge's claim scores."""

import math
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from ptrue.calibration.claim_head import Scores, better_head
from ptrue.calibration.collect import Collector
from ptrue.calibration.sampling import Sample, require_untrained
from ptrue.data.claim_labels import Labelled
from ptrue.data.split import Split, question_ids
from ptrue.errors import InputError, PtrueError
from ptrue.models.jobs import exchanged
from ptrue.models.protocol import Failed, Job, Missing
from ptrue.profiles.claims import Figures, Judging, Scale, StoredClaims
from ptrue.signals.claims import judge_claims
from ptrue.stats import metrics
from ptrue.stats.arrays import Draws, log_odds
from ptrue.stats.calibrators import Calibrator, Platt, fit_best
from ptrue.stats.conformal import Marked, conformal_bar, fewest_answers, filtered
from ptrue.stats.linear import Linear

T = TypeVar("T")

_FEWEST_TO_FIT = 5
# A request that a server refuses for its content is refused in use too, and its claim is not kept.
_LASTING = (400, 413, 422)
# A claim that ties with the bar must go, on a machine that rounds differently too.
_MARGIN = 1e-9
# A claim that is likelier false than true is not "known". A higher bar keeps the guarantee.
_LOWEST_THRESHOLD = 0.5


@dataclass(frozen=True)
class Example:
    """One answer's claims: the judge's raw scores, and the labels."""

    scores: Sequence[float | Missing]
    labels: Sequence[bool | None]


def learn_claims(
    collector: Collector, answers: Sequence[Labelled], risk: float, rng: np.random.Generator
) -> StoredClaims:
    sample, setup = Sample.of([one.row for one in answers]), collector.setup
    needed = max(fewest_answers(risk), _FEWEST_TO_FIT)
    count = min(len(set(question_ids(sample.rows))), len(set(sample.draws.clusters)))
    if count < 2 * needed:
        raise InputError(
            f"There are {count} different questions, and a risk of {risk:g} needs at "
            f"least {2 * needed}. Label more answers{', or raise the risk' * (risk < 1 / 6)}."
        )
    _check_answers(answers, split := sample.split(rng))
    require_untrained(sample.rows, [setup.judge])

    def scored(part: Sequence[Labelled], head: Linear | None) -> Scores:
        jobs = (_unfailing(judge_claims(setup, one.row, head)) for one in part)
        return [got.scores for got in collector.run(jobs, len(part), "Judging claims")]

    def examples(part: Sequence[Labelled], scores: Scores) -> list[Example]:
        return [Example(own, one.labels) for own, one in zip(scores, part, strict=True)]

    first, second = ([answers[i] for i in part] for part in (split.fit, split.certify))
    prompted = scored(first, None)
    head, scores = better_head(collector, first, prompted, deepcopy(rng)) or (None, prompted)
    fitting, certifying = examples(first, scores), examples(second, scored(second, head))
    scale = fit_scale(fitting, certifying, sample.draws.among(split.certify), risk, rng)
    judging = Judging.of(setup.judge, answers[0].row)
    figures = _figures([*fitting, *certifying], certifying, scale)
    weights = None if head is None else tuple(head.vector.tolist())
    return StoredClaims(judging, float(risk), scale, figures, weights)


def fit_scale(
    fitting: Sequence[Example],
    certifying: Sequence[Example],
    draws: Draws,
    risk: float,
    rng: np.random.Generator,
) -> Scale:
    """`draws` are those of the certifying answers."""
    scores, labels = labelled_scores(fitting)
    if len(set(labels)) < 2:
        failures = [s.reason for one in fitting for s in one.scores if isinstance(s, Missing)]
        cause = f" ({failures[0]})" if failures else ""
        raise PtrueError(
            f"The judge scored too few claims to fit on{cause}. Use another, or label more answers."
        )
    claim = fit_best(log_odds(scores), labels, rng)
    bar = conformal_bar([marked(one, claim).best_false for one in certifying], draws, risk)
    threshold = max(min(bar, 1.0) + _MARGIN, _LOWEST_THRESHOLD)
    return Scale(claim, _fit_whole(fitting), threshold)


def labelled_scores(examples: Sequence[Example]) -> tuple[list[float], list[bool]]:
    """The claims that have both a score and a label."""
    pairs = [
        (score, label)
        for one in examples
        for score, label in zip(one.scores, one.labels, strict=True)
        if not isinstance(score, Missing) and label is not None
    ]
    return [score for score, _ in pairs], [label for _, label in pairs]


def marked(example: Example, calibrator: Calibrator) -> Marked:
    confidence = np.full(len(example.scores), -np.inf)
    if known := {i: s for i, s in enumerate(example.scores) if not isinstance(s, Missing)}:
        confidence[list(known)] = calibrator(log_odds(list(known.values())))
    return Marked(confidence, np.array([label is False for label in example.labels], dtype=bool))


def _fit_whole(examples: Sequence[Example]) -> Platt:
    weakest, sound = [], []
    for one in examples:
        known = [score for score in one.scores if not isinstance(score, Missing)]
        if known and len(known) == len(one.scores):
            weakest.append(min(known))
            sound.append(False not in one.labels)
    if len(set(sound)) == 2:
        return Platt.fit(log_odds(weakest), sound)
    # Every long answer may hold a false claim. All that can be learnt then is Laplace's base rate.
    return Platt(0.0, math.log((sound.count(True) + 1) / (sound.count(False) + 1)))


def _check_answers(answers: Sequence[Labelled], split: Split) -> None:
    bare = [one.row for one in answers if not one.row.context]
    if 0 < len(bare) < len(answers):
        raise InputError(
            f"{bare[0].where}: this row has no context, though others have one, and the two kinds "
            "score differently. Calibrate each kind in a file of its own."
        )
    seen = {label for index in split.fit for label in answers[index].labels}
    for label, word in ((True, "true"), (False, "false")):
        if label not in seen:
            raise InputError(
                f"None of the {len(split.fit)} answers drawn for fitting has a {word} claim, and "
                "calibration needs both kinds. Check the labels, or label more answers."
            )


def _unfailing(job: Job[T]) -> Job[T]:
    """An outage would hide false claims from the threshold, and so leave it too low."""
    result, replies = yield from exchanged(job)
    for reply in replies.values():
        if isinstance(reply, Failed) and reply.status not in _LASTING:
            raise PtrueError(
                f"The judge failed: {reply.reason.rstrip('.')}. Run this again to resume."
            )
    return result


def _figures(used: Sequence[Example], certifying: Sequence[Example], scale: Scale) -> Figures:
    effect = filtered([marked(one, scale.claim) for one in certifying], scale.threshold)
    scores, labels = labelled_scores(certifying)
    both = len(set(labels)) == 2
    return Figures(
        fit_answers=len(used) - len(certifying),
        certify_answers=len(certifying),
        claims=sum(len(one.labels) for one in used),
        unlabelled_claims=sum(label is None for one in used for label in one.labels),
        unscored_claims=sum(isinstance(score, Missing) for one in used for score in one.scores),
        auroc=metrics.auroc(scale.claim(log_odds(scores)), labels) if both else None,
        share_kept=effect.kept,
        share_emptied=effect.emptied,
    )
