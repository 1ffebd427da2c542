"""Maps from a real-valued score to the probability that the answer is right.

Temperature, Platt, beta, isotonic or Venn-Abers calibration is used, whichever cross-validates
best. The last three need 200 rows and a clear lead: one standard error for beta, and two for the
others, which create ties. Venn-Abers gives the merged number p1 / (1 - p0 + p1), and no interval.
"""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from ptrue.errors import InputError
from ptrue.stats.arrays import Floats, as_labels, as_numbers, as_scores, require_both, sigmoid
from ptrue.stats.linear import fit_logistic, make_folds, out_of_fold
from ptrue.stats.tally import Tally

# Fewer rows can be separable by luck, and isotonic regression then wins every fold.
_ISOTONIC_ROWS = 200
_KNOTS = 64


@dataclass(frozen=True)
class Temperature:
    """sigmoid(score / temperature), for scores that are log-odds."""

    temperature: float
    kind: Literal["temperature"] = "temperature"

    def __post_init__(self) -> None:
        if not 0 < self.temperature < np.inf:
            raise InputError(f"The temperature is {self.temperature}. Give a positive number.")

    @classmethod
    def fit(cls, scores: ArrayLike, correct: ArrayLike) -> Self:
        """Scores that say nothing, or point the wrong way, end up at about 0.5."""
        x, labels = _checked(scores, correct)
        if not x.any():
            return cls(1.0)
        targets = _softened(labels)
        # The loss is convex in 1 / temperature, so bisect on the sign of its slope.
        low, high = np.log(max(np.abs(x).max(), 1.0)) + np.array([-30.0, 10.0])
        for _ in range(45):
            middle = (low + high) / 2
            too_sharp = x @ (sigmoid(x / np.exp(middle)) - targets) > 0
            low, high = (middle, high) if too_sharp else (low, middle)
        return cls(float(np.exp(high)))

    def __call__(self, scores: ArrayLike) -> Floats:
        return sigmoid(as_numbers(scores, "scores") / self.temperature)


@dataclass(frozen=True)
class Platt:
    """sigmoid(slope * score + intercept), for scores on any scale."""

    slope: float
    intercept: float
    kind: Literal["platt"] = "platt"

    def __post_init__(self) -> None:
        if not np.isfinite([self.slope, self.intercept]).all():
            raise InputError(f"{self} is not finite. Fit the calibrator again.")

    @classmethod
    def fit(cls, scores: ArrayLike, correct: ArrayLike) -> Self:
        x, labels = _checked(scores, correct)
        line = fit_logistic(x[:, None], _softened(labels), penalty=0.0)
        return cls(float(line.weights[0]), line.bias)

    def __call__(self, scores: ArrayLike) -> Floats:
        return sigmoid(self.slope * as_numbers(scores, "scores") + self.intercept)


@dataclass(frozen=True)
class Beta:
    """Platt scaling with a slope for each tail (Kull et al., 2017), for log-odds."""

    low_slope: float
    high_slope: float
    intercept: float
    kind: Literal["beta"] = "beta"

    def __post_init__(self) -> None:
        slopes = (self.low_slope, self.high_slope)
        if not np.isfinite([*slopes, self.intercept]).all() or min(slopes) < 0:
            raise InputError(f"{self} is not a rising curve. Fit the calibrator again.")

    @classmethod
    def fit(cls, scores: ArrayLike, correct: ArrayLike) -> Self:
        """A slope that comes out negative is held at 0, so that the ranking is kept."""
        x, labels = _checked(scores, correct)
        tails, slopes, free = _tails(x), np.zeros(2), [0, 1]
        while free:
            line = fit_logistic(tails[:, free], _softened(labels), penalty=1e-3)
            if line.weights.min() >= 0:
                slopes[free] = line.weights
                return cls(float(slopes[0]), float(slopes[1]), line.bias)
            free.pop(int(line.weights.argmin()))
        return cls(0.0, 0.0, float(np.log(labels.mean() / (1 - labels.mean()))))

    def __call__(self, scores: ArrayLike) -> Floats:
        tails = _tails(as_numbers(scores, "scores"))
        return sigmoid(tails @ [self.low_slope, self.high_slope] + self.intercept)


@dataclass(frozen=True)
class _Curve:
    """A non-decreasing line through the points (scores, probabilities), flat beyond its ends."""

    scores: tuple[float, ...]
    probabilities: tuple[float, ...]

    def __post_init__(self) -> None:
        x, p = as_scores(self.scores), as_scores(self.probabilities, "probabilities")
        rising = (np.diff(x) > 0).all() and (np.diff(p, prepend=0, append=1) >= 0).all()
        if len(x) != len(p) or not rising:
            raise InputError(
                "This calibrator needs rising scores, each with a probability no lower "
                "than the last. Fit the calibrator again."
            )

    def __call__(self, scores: ArrayLike) -> Floats:
        knots, heights = np.array(self.scores), np.array(self.probabilities)
        x = np.clip(as_numbers(scores, "scores"), knots[0], knots[-1])
        left = np.searchsorted(knots, x, side="right") - 1
        right = np.minimum(left + 1, len(knots) - 1)
        # np.interp would form the slope, which overflows between knots very close together.
        along = (x - knots[left]) / np.where(right > left, knots[right] - knots[left], 1.0)
        return np.asarray(heights[left] + along * (heights[right] - heights[left]))


@dataclass(frozen=True)
class Isotonic(_Curve):
    kind: Literal["isotonic"] = "isotonic"

    @classmethod
    def fit(cls, scores: ArrayLike, correct: ArrayLike) -> Self:
        from scipy.optimize import isotonic_regression

        tally = Tally.of_scores(*_checked(scores, correct))
        steps = isotonic_regression(tally.right / tally.rows, weights=tally.rows)
        corners = np.union1d(steps.blocks[:-1], steps.blocks[1:] - 1)
        # No finite sample shows certainty: stop where Laplace's rule of succession does.
        margin = 1 / (tally.n + 2)
        probabilities = np.clip(steps.x[corners], margin, 1 - margin)
        return cls(tuple(tally.values[corners].tolist()), tuple(probabilities.tolist()))


@dataclass(frozen=True)
class VennAbers(_Curve):
    """p1 / (1 - p0 + p1), from isotonic fits that add the score as wrong and then as right.

    It is exact at up to `_KNOTS` of the fitting scores, and interpolated between them.
    """

    kind: Literal["venn_abers"] = "venn_abers"

    @classmethod
    def fit(cls, scores: ArrayLike, correct: ArrayLike) -> Self:
        from scipy.optimize import isotonic_regression

        tally = Tally.of_scores(*_checked(scores, correct))
        knots = np.unique(np.linspace(0, len(tally.values) - 1, _KNOTS).round().astype(int))

        def with_added(knot: int, label: int) -> float:
            added = np.arange(len(tally.values)) == knot
            rows = tally.rows + added
            fitted = isotonic_regression((tally.right + label * added) / rows, weights=rows)
            return float(fitted.x[knot])

        low, high = (np.array([with_added(knot, label) for knot in knots]) for label in (0, 1))
        merged = np.maximum.accumulate(high / (1 - low + high))  # It rises, but for rounding.
        return cls(tuple(tally.values[knots].tolist()), tuple(merged.tolist()))


Calibrator = Temperature | Platt | Beta | Isotonic | VennAbers


def fit_best(
    scores: ArrayLike, correct: ArrayLike, rng: np.random.Generator, groups: ArrayLike | None = None
) -> Calibrator:
    """The calibrator with the lowest cross-validated log loss. A group stays within one fold.

    The freer ones have to beat temperature and Platt scaling clearly: beta by one standard error,
    and by two those that tie scores which a threshold could have told apart.
    """
    x, labels = _checked(scores, correct)
    try:
        folds = make_folds(labels, rng, groups=groups)
    except InputError:  # Too few to cross-validate.
        return Platt.fit(x, labels)
    count = len(x if groups is None else np.unique(groups))

    def losses(family: type[Calibrator]) -> Floats:
        p = out_of_fold(family.fit, x, labels, folds)
        return np.asarray(-np.log(np.maximum(np.where(labels == 1, p, 1 - p), 1e-15)))

    found: dict[type[Calibrator], Floats] = {kind: losses(kind) for kind in (Temperature, Platt)}
    plain = min(found.values(), key=lambda loss: loss.mean())
    margins: dict[type[Calibrator], int] = {Beta: 1, Isotonic: 2, VennAbers: 2}
    for family, margin in margins.items() if count >= _ISOTONIC_ROWS else ():
        gain = plain - (loss := losses(family))
        if gain.mean() > margin * gain.std() / np.sqrt(count):
            found[family] = loss
    return min(found, key=lambda family: found[family].mean()).fit(x, labels)


def _tails(scores: Floats) -> Floats:
    """log p and -log(1 - p), for p = sigmoid(score)."""
    return np.stack([-np.logaddexp(0, -scores), np.logaddexp(0, scores)], axis=-1)


def _checked(scores: ArrayLike, correct: ArrayLike) -> tuple[Floats, Floats]:
    x = as_scores(scores)
    labels = as_labels(correct, len(x))
    require_both(labels.sum(), len(labels), "a calibrator")
    return x, labels


def _softened(labels: Floats) -> Floats:
    """Platt's (1999) targets, which keep the fit finite when the scores separate the labels."""
    right = float(labels.sum())
    high, low = (right + 1) / (right + 2), 1 / (len(labels) - right + 2)
    return np.where(labels == 1, high, low)
