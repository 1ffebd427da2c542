"""A small neural network for the chance that a part, such as a sentence, is at fault.

Labels are given to bags of parts. A bag is sound only if all its parts are, so an answer's label
teaches its sentences, and a marked sentence is a bag of its own.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ptrue.stats.arrays import Floats, sigmoid
from ptrue.stats.linear import standardiser

_STEPS = 200


@dataclass(frozen=True)
class Bag:
    parts: Sequence[int]
    sound: bool
    weight: float = 1.0


@dataclass(frozen=True, eq=False)
class Network:
    scaling: Floats
    """Each feature's mean, and the factor that standardises it: [2, features]."""
    first: Floats
    """[features + 1, 1 + hidden units]. The first column goes straight to the output."""
    second: Floats

    @classmethod
    def of(cls, arrays: Mapping[str, Floats]) -> Self:
        found = cls(arrays["scaling"], arrays["first"], arrays["second"])
        if found.first.shape != (found.scaling.shape[1] + 1, len(found.second) + 1):
            raise ValueError("a head's weights do not fit each other")
        return found

    @classmethod
    def blank(cls, X: Floats, hidden: int) -> Self:
        return cls(
            np.array(standardiser(X)), np.zeros((X.shape[1] + 1, 1 + hidden)), np.zeros(hidden)
        )

    def __call__(self, X: Floats) -> Floats:
        """Log-odds of a fault."""
        inner = self.design(X) @ self.first
        return np.asarray(inner[:, 0] + np.tanh(inner[:, 1:]) @ self.second)

    def design(self, X: Floats) -> Floats:
        """A feature far outside the fitting rows' range counts as if it were at its edge."""
        scaled = np.clip((X - self.scaling[0]) * self.scaling[1], -8, 8)
        return np.column_stack([scaled, np.ones(len(X))])


def fit_network(
    prior: Network, X: Floats, bags: Sequence[Bag], penalty: float, nuisance: Floats | None = None
) -> Network:
    """Minimise the bags' log loss + penalty / 2 * |weights - the prior's|².

    `nuisance` has further columns, such as which data set a part is from. They get weights of their
    own, which are then left behind.
    """
    from scipy import optimize, sparse

    design = prior.design(X)
    extra = np.zeros((len(X), 0)) if nuisance is None else nuisance
    rows, columns = zip(*((i, j) for i, bag in enumerate(bags) for j in bag.parts), strict=True)
    members = sparse.csr_array((np.ones(len(rows)), (rows, columns)), (len(bags), len(X)))
    sound, weights = np.array([(bag.sound, bag.weight) for bag in bags]).T
    centre = np.concatenate([prior.first.ravel(), prior.second, np.zeros(extra.shape[1])])
    cuts = np.cumsum([prior.first.size, prior.second.size])
    ridge = np.full(len(centre), penalty)
    ridge[cuts[1] :] = ridge[cuts[0] - prior.first.shape[1]] = 0.1  # Offsets are nearly free.

    def loss(vector: Floats) -> tuple[float, Floats]:
        first, second, offsets = np.split(vector, cuts)
        inner = design @ first.reshape(prior.first.shape)
        units = np.tanh(inner[:, 1:])
        z = inner[:, 0] + units @ second + extra @ offsets
        hazard = members @ np.logaddexp(0, z) + 1e-9  # -log P(the bag is sound)
        faulty = -np.expm1(-hazard)
        total = weights @ np.where(sound, hazard, -np.log(faulty))
        slope = sigmoid(z) * (members.T @ (weights * np.where(sound, 1, 1 - 1 / faulty)))
        back = np.column_stack([slope, np.outer(slope, second) * (1 - units**2)])
        gradient = np.concatenate([(design.T @ back).ravel(), slope @ units, slope @ extra])
        moved = vector - centre
        return total + ridge @ moved**2 / 2, gradient + ridge * moved

    start = centre + np.random.default_rng(0).normal(0, 0.1, len(centre)) * (not centre.any())
    best = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": _STEPS})
    first, second, _ = np.split(best.x, cuts)
    return replace(prior, first=first.reshape(prior.first.shape), second=second)
