"""Step 5 of the `paper` method: weigh the experts by ablation.

An expert's weight is how many fewer rows an RBF network gets right without the expert's attributes.
"""

import warnings
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge

from needrate.common.arrays import Floats
from needrate.models.attributes import Attribute, Number
from needrate.trainer.dataset.examples import Examples

from .learned import LearnedExpert

WEIGHT_FLOOR = 1
"""The weight for a loss of zero or less, a case that the paper does not cover."""

_MOST_UNITS = 40
_ROWS_TO_CLUSTER = 5000
_LARGEST_EXPONENT = 80
"""Beyond it, a 32-bit float overflows. Rows that are all alike have no spread to divide by."""


class Network:
    """One Gaussian hidden layer, centred by k-means, under a ridge regression."""

    def __init__(self, examples: Examples, attributes: Sequence[int]) -> None:
        self._ratings = examples.ratings
        self._levels = {attribute: examples.levels[:, attribute] for attribute in attributes}
        coordinates = {
            attribute: _coordinates(examples.attributes[attribute]) for attribute in attributes
        }
        sample = np.random.default_rng(0).permutation(len(examples))[:_ROWS_TO_CLUSTER]
        inputs = np.hstack([coordinates[at][self._levels[at][sample]] for at in attributes])
        units = min(_MOST_UNITS, max(2, len(examples) // 4), len(examples))
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            centres = KMeans(units, n_init=1, random_state=0).fit(inputs).cluster_centers_

        # A squared distance is a sum over attributes, so each gets a table of (levels, units).
        widths = np.cumsum([points.shape[1] for points in coordinates.values()])[:-1]
        self._distances = {
            attribute: (points**2).sum(axis=1)[:, None]
            - 2 * points @ part.T
            + (part**2).sum(axis=1)
            for (attribute, points), part in zip(
                coordinates.items(), np.hsplit(centres, widths), strict=True
            )
        }
        total = np.sum([self._distances[at][self._levels[at]] for at in attributes], axis=0)
        self._spread = max(float(total.mean()), 1e-9)
        self._hidden = np.exp(-total / self._spread).astype(np.float32)
        targets = np.eye(examples.rating_count)[examples.ratings]
        self._output = Ridge(alpha=1e-3).fit(self._hidden.astype(float), targets)
        self._ablations = {attribute: self._ablation_factors(attribute) for attribute in attributes}

    def correct_rows(self, ablated: Collection[int] = ()) -> int:
        """How many training rows it gets right without these attributes."""
        hidden = self._hidden.copy()
        for attribute in ablated:
            hidden *= self._ablations[attribute].take(self._levels[attribute], axis=0)
        scores = hidden @ self._output.coef_.T.astype(np.float32) + self._output.intercept_
        return int((scores.argmax(axis=1) == self._ratings).sum())

    def _ablation_factors(self, attribute: int) -> Floats:
        """An ablated input adds its mean distance to every row, so it no longer tells rows apart.

        Feeding it zero would not do: zero is a real point, near some centres and far from others.
        """
        distances = self._distances[attribute]
        mean = distances[self._levels[attribute]].mean(axis=0)
        exponents = np.minimum((distances - mean) / self._spread, _LARGEST_EXPONENT)
        factors: Floats = np.exp(exponents).astype(np.float32)
        return factors


def weigh(
    experts: Sequence[LearnedExpert], examples: Examples, attributes: Sequence[int]
) -> list[LearnedExpert]:
    if not experts:
        return []
    network = Network(examples, attributes)
    intact = network.correct_rows()

    @cache
    def loss(ablated: tuple[int, ...]) -> int:
        return max(intact - network.correct_rows(ablated), WEIGHT_FLOOR)

    return [
        replace(expert, weight=loss(tuple(attribute for attribute, _ in expert.precondition)))
        for expert in experts
    ]


def _coordinates(attribute: Attribute) -> Floats:
    """Where each level lies in the input space. Unknown, the last, lies at their mean."""
    shares = np.array(attribute.shares)
    if isinstance(attribute, Number):
        coordinates = np.linspace(0, np.sqrt(2), len(shares))[:, None]
    else:
        coordinates = np.eye(len(shares))
    return np.vstack([coordinates, shares @ coordinates])
