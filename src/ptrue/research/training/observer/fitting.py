"""From lessons to a head for text."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from ptrue.observer.grounding import judged
from ptrue.observer.text_head import TextHead, probed, sentence_features, word_features
from ptrue.research.training.observer.lessons import Lesson
from ptrue.research.training.observer.probes import fit_probes
from ptrue.stats.arrays import Floats, Ints, log_odds, sigmoid
from ptrue.stats.linear import make_folds
from ptrue.stats.network import Bag, Network, fit_network

_HIDDEN = 8
_PENALTY = 30.0


@dataclass(frozen=True, eq=False)
class Fitted:
    head: TextHead
    confidence: Floats
    """Of each lesson in the domain "", from networks that were fitted without its source."""
    sound: list[bool]

    @property
    def threshold(self) -> float:
        return best_threshold(self.confidence, self.sound)


def fit_text_head(lessons: Sequence[Lesson], prior: TextHead | None = None) -> Fitted:
    """A probe fits its own rows too well, so the networks learn from its scores on other rows."""
    folds = folds_of(lessons)
    probes = fit_probes(lessons, folds, prior.probes if prior else None)
    outputs = [
        [probed(x, probes[k]) for x in one.outputs] for one, k in zip(lessons, folds, strict=True)
    ]
    X = np.concatenate(list(map(sentence_features, (x.statements for x in lessons), outputs)))
    sizes = [len(lesson.statements) for lesson in lessons]
    places = np.split(np.arange(len(X)), np.cumsum(sizes)[:-1])
    bags = list(map(_bags, lessons, places))
    domains = np.repeat([lesson.domain for lesson in lessons], sizes)
    nuisance = np.equal.outer(domains, np.setdiff1d(domains, [""])).astype(np.float64)
    start = prior.sentence if prior else Network.blank(X, _HIDDEN)

    def fitted_without(fold: int | None) -> Network:
        kept = [bag for own, k in zip(bags, folds, strict=True) if k != fold for bag in own]
        return fit_network(start, X, kept, _PENALTY, nuisance)

    sound = {fold: sigmoid(-fitted_without(fold)(X)) for fold in np.unique(folds)}
    chosen = [index for index, lesson in enumerate(lessons) if not lesson.domain]
    raw = log_odds(np.array([sound[folds[i]][places[i]].prod() for i in chosen]))
    labels = [lessons[i].sound for i in chosen]
    line = fit_line(raw, labels, prior.answer if prior else None)
    marked = [
        (lesson, word_features(one, output), one)
        for lesson, own in zip(lessons, outputs, strict=True)
        for one, output in zip(lesson.statements, own, strict=True)
    ]
    words = np.concatenate([features for _, features, _ in marked])
    targets = np.concatenate(
        [
            x.at_fault([(w.start, w.end) for w in one.wording.words], one.span.start)
            for x, _, one in marked
        ]
    )
    blamed = np.concatenate([x.at_fault([one.span]).repeat(len(f)) for x, f, one in marked]) > 0
    word = _fit_words(
        words[blamed], targets[blamed], prior.word if prior else Network.blank(words, _HIDDEN)
    )
    head = TextHead(probes[-1], fitted_without(None), word, line)
    return Fitted(head, sigmoid(line[0] * raw + line[1]), labels)


def confidence_of(head: TextHead, lesson: Lesson) -> float:
    return head.whole([sound for sound, _ in judged(head, lesson.statements, lesson.outputs)])


def cross_validated(lessons: Sequence[Lesson], prior: TextHead | None) -> Floats:
    """Each lesson's confidence from a head of which no part saw its source."""
    folds, found = folds_of(lessons), np.empty(len(lessons))
    for fold in np.unique(folds):
        kept, held = (list(compress(lessons, side)) for side in (folds != fold, folds == fold))
        head = fit_text_head(kept, prior).head
        found[folds == fold] = [confidence_of(head, lesson) for lesson in held]
    return found


def folds_of(lessons: Sequence[Lesson]) -> Ints:
    labels, sources = zip(*((x.sound, f"{x.domain} {x.source}") for x in lessons), strict=True)
    return make_folds(labels, np.random.default_rng(0), groups=sources)


def fit_line(raw: Floats, sound: Sequence[bool], prior: Floats | None = None) -> Floats:
    """The slope and intercept that calibrate log-odds. A few rows move them little."""
    line = np.array([1.0, 0.0]) if prior is None else prior
    start = Network(np.array([[0.0], [1.0]]), -line[:, None], np.zeros(0))
    bags = [Bag([index], label) for index, label in enumerate(sound)]
    return -fit_network(start, raw[:, None], bags, penalty=10).first[:, 0]


def best_threshold(confidence: Floats, sound: Sequence[bool]) -> float:
    """The one with the best F1 for finding faulty answers.

    For calibrated probabilities that is where the chance of a fault is half of the best F1, which
    is steadier than the peak itself.
    """
    faulty = ~np.array(sound)[np.argsort(confidence)]
    scores = 2 * faulty.cumsum() / (np.arange(1, len(faulty) + 1) + faulty.sum())
    return round(float(1 - scores.max() / 2), 2)


def _bags(lesson: Lesson, places: Ints) -> list[Bag]:
    whole = Bag(places.tolist(), lesson.sound, lesson.weight)
    if lesson.faults is None or (known := lesson.faulty_sentences) is None:
        return [whole]
    pairs = zip(places.tolist(), known, strict=True)
    return [whole, *(Bag([place], not faulty, lesson.weight) for place, faulty in pairs)]


def _fit_words(X: Floats, targets: Floats, start: Network) -> Network:
    """`X` has the words of sentences with a marked fault."""
    bags = [Bag([index], not target) for index, target in enumerate(targets)]
    return fit_network(start, X, bags, _PENALTY) if bags else start
