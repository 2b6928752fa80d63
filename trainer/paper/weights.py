"""Step 5 of the `paper` method: an expert weighs what an RBF network loses without its inputs."""

import warnings
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge

from needrate.models.attributes import Attribute, Floats, Number
from needrate.trainer.dataset.examples import Examples
from needrate.trainer.drafts import Draft

WEIGHT_FLOOR = 1
"""The paper is silent on a loss of zero or less. Such an expert weighs one row."""

_MOST_UNITS = 40
_ROWS_TO_CLUSTER = 5000


class Network:
    """One Gaussian hidden layer, centred by k-means, under a ridge regression."""

    def __init__(self, examples: Examples, attributes: Sequence[int]) -> None:
        self._ratings = examples.ratings
        self._levels = {attribute: examples.levels[:, attribute] for attribute in attributes}
        places = {attribute: _places(examples.attributes[attribute]) for attribute in attributes}
        sample = np.random.default_rng(0).permutation(len(examples))[:_ROWS_TO_CLUSTER]
        inputs = np.hstack([places[at][self._levels[at][sample]] for at in attributes])
        units = min(_MOST_UNITS, max(2, len(examples) // 4), len(examples))
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            centres = KMeans(units, n_init=1, random_state=0).fit(inputs).cluster_centers_

        # A squared distance is a sum over attributes, so each gets a table of (levels, units).
        widths = np.cumsum([place.shape[1] for place in places.values()])[:-1]
        self._distances = {
            attribute: (place**2).sum(axis=1)[:, None] - 2 * place @ part.T + (part**2).sum(axis=1)
            for (attribute, place), part in zip(
                places.items(), np.hsplit(centres, widths), strict=True
            )
        }
        total = np.sum([self._distances[at][self._levels[at]] for at in attributes], axis=0)
        self._spread = max(float(total.mean()), 1e-9)
        self._hidden = np.exp(-total / self._spread).astype(np.float32)
        targets = np.eye(examples.rating_count)[examples.ratings]
        self._output = Ridge(alpha=1e-3).fit(self._hidden.astype(float), targets)
        self._cuts = {attribute: self._cut_factors(attribute) for attribute in attributes}

    def rows_right(self, cut: Collection[int] = ()) -> int:
        """How many training rows it gets right with the inputs of these attributes cut."""
        hidden = self._hidden.copy()
        for attribute in cut:
            hidden *= self._cuts[attribute].take(self._levels[attribute], axis=0)
        scores = hidden @ self._output.coef_.T.astype(np.float32) + self._output.intercept_
        return int((scores.argmax(axis=1) == self._ratings).sum())

    def _cut_factors(self, attribute: int) -> Floats:
        """A cut input adds its mean distance to every row, so it no longer tells rows apart.

        Feeding it zero would not do: zero is a real place, near some centres and far from others.
        """
        distances = self._distances[attribute]
        mean = distances[self._levels[attribute]].mean(axis=0)
        factors: Floats = np.exp((distances - mean) / self._spread).astype(np.float32)
        return factors


def weigh(experts: Sequence[Draft], examples: Examples, attributes: Sequence[int]) -> list[Draft]:
    if not experts:
        return []
    network = Network(examples, attributes)
    intact = network.rows_right()

    @cache
    def loss(cut: tuple[int, ...]) -> int:
        return max(intact - network.rows_right(cut), WEIGHT_FLOOR)

    return [
        replace(expert, weight=loss(tuple(attribute for attribute, _ in expert.precondition)))
        for expert in experts
    ]


def _places(attribute: Attribute) -> Floats:
    """Where each level lies in the input space. Unknown, the last, lies at their mean."""
    shares = np.array(attribute.shares)
    if isinstance(attribute, Number):
        places = np.linspace(0, np.sqrt(2), len(shares))[:, None]
    else:
        places = np.eye(len(shares))
    return np.vstack([places, shares @ places])
