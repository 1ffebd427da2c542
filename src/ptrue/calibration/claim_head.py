"""A head for claims with no sources, trained on the fitting answers' labels."""

from collections.abc import Sequence

import numpy as np

from ptrue.calibration.collect import Collector
from ptrue.data.claim_labels import Labelled
from ptrue.data.sentences import claim_spans
from ptrue.data.split import group_ids
from ptrue.models.protocol import Inspect, Missing, ModelOutput
from ptrue.signals.claim_head import claim_states, head_score
from ptrue.signals.signal import Attempt
from ptrue.stats.arrays import sigmoid
from ptrue.stats.linear import Linear, make_folds
from ptrue.stats.metrics import auroc
from ptrue.stats.probe import fit_probe

Scores = Sequence[Sequence[float | Missing]]
"""For each claim of each answer."""

_FOLDS = 10
_LEAST_QUESTIONS = 10  # With a true claim, and with a false one.


def better_head(
    collector: Collector, answers: Sequence[Labelled], prompted: Scores, rng: np.random.Generator
) -> tuple[Linear, Scores] | None:
    """With its out-of-fold scores, if those rank the claims better than the prompted verdicts."""
    groups = group_ids([one.row for one in answers])
    known = [
        (a, c)
        for a, one in enumerate(answers)
        for c, label in enumerate(one.labels)
        if label is not None and not isinstance(prompted[a][c], Missing)
    ]
    kinds = [{groups[a] for a, c in known if answers[a].labels[c] is x} for x in (True, False)]
    readable = Inspect in collector.setup.judge.operations and not answers[0].row.context
    if not readable or min(map(len, kinds)) < _LEAST_QUESTIONS:
        return None
    texts = [one.row.answer or "" for one in answers]
    jobs = (
        claim_states(Attempt(one.row, collector.setup, text, ModelOutput()), claim_spans(text))
        for one, text in zip(answers, texts, strict=True)
    )
    states = collector.run(jobs, len(answers), "Training a head")
    if any(isinstance(states[a][c], Missing) for a, c in known):
        return None
    labels = np.array([answers[a].labels[c] for a, c in known], dtype=float)
    folds = make_folds(labels, rng, _FOLDS, [groups[a] for a, _ in known])
    head, held_out = fit_probe(np.array([states[a][c] for a, c in known]), labels, folds)
    if auroc(held_out, labels) <= auroc(np.array([prompted[a][c] for a, c in known]), labels):
        return None
    scores = [[head_score(head, one) for one in own] for own in states]
    for (a, c), chance in zip(known, sigmoid(held_out).tolist(), strict=True):
        scores[a][c] = chance
    return head, scores
