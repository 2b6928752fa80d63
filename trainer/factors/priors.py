"""What a vector is likely to be before any rating: a ridge regression on attributes, and on who
rated what.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from needrate.common.arrays import Floats, Integers
from needrate.models.attributes import Attribute
from needrate.models.factors.parameters import Effects
from needrate.models.factors.tastes import IMPLICIT_SMOOTHING
from needrate.trainer.linear_algebra import leading_directions

_MOST_FEATURES = 256
_FEWEST_IDS = 3
_FIRST_PENALTY = 20.0
_PENALTY_RANGE = (0.1, 1e5)
_RIDGE_STEPS = 5
_FREE = -1

_MOST_DIRECTIONS = 32


class Ridge:
    """Each group of features has a penalty for each output, which MacKay's update learns."""

    def __init__(
        self, features: sparse.csr_array, groups: Integers, weights: Floats | None = None
    ) -> None:
        """A feature in the group -1 is not penalised."""
        self.features, self._groups = features, groups + 1
        self._weights = np.ones(features.shape[0]) if weights is None else weights
        self._weighted = sparse.csr_array(features.T * self._weights)
        self._gram = (self._weighted @ features).toarray()
        self._penalties: Floats | None = None
        self.coefficients = np.zeros((0, 0))

    def fit(self, targets: Floats, variances: Floats | float = 0) -> Floats:
        """Gives the fitted values. `variances` is the mean variance of each output's targets."""
        if self._penalties is None:
            self._penalties = np.full(
                (targets.shape[1], self._groups.max(initial=0) + 1), _FIRST_PENALTY
            )
            self._penalties[:, 0] = 1e-3
        penalties = self._penalties[:, self._groups]
        inverses = np.linalg.inv(self._gram + penalties[:, None] * np.eye(len(self._gram)))
        self.coefficients = np.einsum("oij,jo->io", inverses, self._weighted @ targets)
        fitted: Floats = self.features @ self.coefficients
        noise = np.average((targets - fitted) ** 2, axis=0, weights=self._weights) + variances
        members = np.eye(self._penalties.shape[1])[self._groups]
        used = (1 - penalties * np.einsum("oii->oi", inverses)) @ members
        squares = self.coefficients.T**2 @ members
        wanted = (used * noise[:, None] + 1e-12) / (squares + 1e-15)
        self._penalties[:, 1:] = wanted.clip(*_PENALTY_RANGE)[:, 1:]
        return fitted


class LevelFeatures:
    """A constant, and whether an id has each of the commonest levels of some attributes."""

    def __init__(self, attributes: Sequence[Attribute], levels: Integers) -> None:
        """`levels` has shape (ids, attributes)."""
        self._attributes = attributes
        counts = [
            (int(count), at, level)
            for at, attribute in enumerate(attributes)
            for level, count in enumerate(np.bincount(levels[:, at] + 1), -1)
            # One of two levels says it all.
            if _FEWEST_IDS <= count < len(levels) and (level or len(attribute.shares) > 2)
        ]
        self._levels = [
            (at, level) for _, at, level in sorted(counts, reverse=True)[:_MOST_FEATURES]
        ]
        ids = [np.arange(len(levels))]
        ids += [np.flatnonzero(levels[:, at] == level) for at, level in self._levels]
        ends = np.cumsum([0, *map(len, ids)])
        self.matrix = sparse.csc_array(
            (np.ones(ends[-1]), np.concatenate(ids), ends), shape=(len(levels), len(ids))
        ).tocsr()
        columns = [attribute.column for attribute in attributes]
        self.groups = np.array([_FREE, *(columns.index(columns[at]) for at, _ in self._levels)])

    def regress(self, targets: Floats, weights: Floats | None = None) -> Floats:
        """The coefficients of a ridge regression on these, once its penalties have been learned."""
        ridge = Ridge(self.matrix, self.groups, weights)
        for _ in range(_RIDGE_STEPS):
            ridge.fit(targets)
        return ridge.coefficients

    def effects(self, coefficients: Floats) -> Effects:
        """Centred, so that an unknown level adds nothing: a gap must not be evidence."""
        effects = {}
        for position, attribute in enumerate(self._attributes):
            table = np.zeros((len(attribute.shares) + 1, coefficients.shape[1]))
            for (at, level), row in zip(self._levels, coefficients[1:], strict=True):
                if at == position:
                    table[level] = row
            centred = (table[:-1] - np.average(table[:-1], 0, attribute.shares)).round(4) + 0.0
            if centred.any():
                effects[attribute.name] = tuple(map(tuple, centred.tolist()))
        return effects


@dataclass(frozen=True)
class ImplicitFactors:
    """What it says of customers and products that one rated the other, whatever the rating.

    These are the leading singular vectors of who rated what. Each has a row an id.
    """

    directions: Floats
    """By product. A customer's features are the smoothed mean of these over their history."""
    of_customers: Floats
    of_products: Floats

    @classmethod
    def of(cls, rated: sparse.csr_array) -> Self:
        """`rated` counts ratings, with shape (customers, products)."""
        by_customer, by_product = rated.sum(axis=1)[:, None], rated.sum(axis=0)[:, None]
        normalised = rated * by_customer**-0.5 * by_product.T**-0.5
        count = min(_MOST_DIRECTIONS + 1, *rated.shape)
        _, vectors = leading_directions(sparse.csr_array(normalised), count)
        # The first only repeats the counts.
        directions = standardised(vectors[1:].T / np.sqrt(by_product), by_product)
        of_customers = rated @ directions / (by_customer + IMPLICIT_SMOOTHING)
        of_products = standardised(
            rated.T @ of_customers / (by_product + IMPLICIT_SMOOTHING), by_product
        )
        return cls(directions, of_customers, of_products)


class CustomerPrior:
    """The profile goes first, since a new customer has nothing else. Implicit factors add to it."""

    def __init__(self, profiles: LevelFeatures, implicit: Floats) -> None:
        self.by_profile = Ridge(profiles.matrix, profiles.groups)
        self.by_implicit = Ridge(sparse.csr_array(implicit), np.zeros(implicit.shape[1], np.intp))

    def __call__(self, vectors: Floats, variances: Floats) -> Floats:
        by_profile = self.by_profile.fit(vectors, variances)
        return by_profile + self.by_implicit.fit(vectors - by_profile, variances)


def product_prior(descriptions: LevelFeatures, implicit: Floats, counts: Integers) -> Ridge:
    """On a product's attributes, on who rated it, and on how many did."""
    popularity = np.log(counts) - np.log(counts).mean()
    features = sparse.hstack([descriptions.matrix, implicit, popularity[:, None]], format="csr")
    first = descriptions.groups.max() + 1
    groups = np.concatenate([descriptions.groups, np.full(implicit.shape[1], first), [first + 1]])
    return Ridge(sparse.csr_array(features), groups)


def standardised(features: Floats, counts: Floats) -> Floats:
    """To a mean of 0 and a variance of 1 over the ratings."""
    shares = counts / counts.sum()
    centred = features - (shares * features).sum(axis=0)
    scaled: Floats = centred / np.sqrt((shares * centred**2).sum(axis=0) + 1e-12)
    return scaled
