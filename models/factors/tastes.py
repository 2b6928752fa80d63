"""Works out customers' vectors from their histories: a Bayesian linear regression for each."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from needrate.common.arrays import Flags, Floats, Integers
from needrate.models.attributes import Attribute
from needrate.recommend.query import Histories

from .parameters import History
from .vectors import AttributeEffects, ProductVectors, as_features

IMPLICIT_SMOOTHING = 20
"""The products that a customer chose are averaged with this many that say nothing."""
HABIT_SMOOTHING = 10
"""A customer's ratings are counted with this many imaginary ones, at the base rates."""

_RATINGS_AT_ONCE = 1 << 11  # So that the arrays of one solve stay in the processor's cache.


@dataclass(frozen=True)
class Tastes:
    """What is known of some customers."""

    levels: Integers
    histories: Histories
    priors: Floats
    """Shape (customers, size): their vectors by their profiles alone."""
    shifts: Floats
    """What their histories add to that."""
    contributions: Floats
    """Shape (past ratings, size): each one's part in its customer's shift."""
    covariances: Floats
    """Shape (customers with a history, size, size)."""
    habits: Floats
    """Shape (customers, ratings): the log of how much more often than others they give each,
    up to a constant."""

    def vector_of(self, customer: int) -> Floats:
        vector: Floats = self.priors[customer] + self.shifts[customer]
        return vector

    def covariance_of(self, customer: int) -> Floats | None:
        """None for a customer with no history."""
        counts = self.histories.counts
        return self.covariances[np.count_nonzero(counts[:customer])] if counts[customer] else None


class TasteSolver:
    def __init__(
        self,
        history: History,
        attributes: Sequence[Attribute],
        base_rates: Floats,
        products: ProductVectors,
        expected: Floats,
    ) -> None:
        """`expected` is each product's rating by the experts, for a customer who is unknown."""
        self._history, self._products = history, products
        self._values, self._base_rates = np.array(history.values), base_rates
        self._precisions = 1 / np.array(history.customer_variances)
        self._foreseen = expected + products.as_rated[:-1, 0]
        self._weights = 1 / (history.noise + products.variances)
        self._effects = AttributeEffects(
            history.customer_effects, attributes, len(history.customer)
        )

    def solve(self, levels: Integers, histories: Histories) -> Tastes:
        """`levels` has a row for each customer."""
        priors = self._effects.total(levels) + self._history.customer
        priors, lifts = priors[:, :-1], priors[:, -1]
        counts, size = histories.counts, len(self._precisions)
        shifts, contributions = np.zeros_like(priors), np.empty((len(histories.products), size))
        habits = np.zeros((len(counts), len(self._values)))
        rated = np.flatnonzero(counts)
        covariances = np.empty((len(rated), size, size))
        if not len(rated):
            return Tastes(levels, histories, priors, shifts, contributions, covariances, habits)

        # Histories of about one length are solved together, padded with ratings of no weight. The
        # padding follows from a history's own length, so the others can't change its rounding.
        starts, lengths = histories.starts, _padded(counts[rated])
        for length in set(lengths.tolist()):
            alike = np.flatnonzero(lengths == length)
            step = max(_RATINGS_AT_ONCE // length, 1)
            for first in range(0, len(alike), step):
                customers = rated[slots := alike[first : first + step]]
                is_real = np.arange(length) < counts[customers, None]
                places = starts[customers, None] + np.arange(length) * is_real
                covariances[slots], each = self._solve(
                    histories.products[places],
                    self._values[histories.ratings[places]] - lifts[customers, None],
                    is_real,
                    priors[customers],
                )
                shifts[customers], contributions[places[is_real]] = each.sum(axis=1), each[is_real]

        cells = np.repeat(np.arange(len(counts)) * len(self._values), counts) + histories.ratings
        given = np.bincount(cells, minlength=habits.size).reshape(habits.shape)
        habits = np.log1p(given / (HABIT_SMOOTHING * self._base_rates))
        return Tastes(levels, histories, priors, shifts, contributions, covariances, habits)

    def _solve(
        self, products: Integers, values: Floats, is_real: Flags, priors: Floats
    ) -> tuple[Floats, Floats]:
        """Inputs have the shape (customers, length)."""
        features = as_features(self._products.as_rated.take(products, axis=0))
        surprises = values - self._foreseen[products] - (features @ priors[..., None])[..., 0]
        shares = is_real / (is_real.sum(axis=1, keepdims=True) + IMPLICIT_SMOOTHING)
        implicit = self._products.implicit_factors.take(products, axis=0)
        weights = is_real * self._weights[products]
        return posterior(features, weights, surprises, implicit, shares, self._precisions)


def posterior(
    features: Floats,
    weights: Floats,
    surprises: Floats,
    implicit_factors: Floats,
    shares: Floats,
    precisions: Floats,
) -> tuple[Floats, Floats]:
    """Each customer's covariance, and each rating's contribution to their vector.

    Features and implicit factors have the shape (customers, length, size), and `precisions` (size).
    """
    weighted = features * weights[..., None]
    precision = weighted.transpose(0, 2, 1) @ features
    precision += np.diag(precisions)
    covariances = np.linalg.inv(precision).astype(np.float64, copy=False)
    weighted *= surprises[..., None]
    weighted += np.einsum("cri,cr,i->cri", implicit_factors, shares, precisions)
    return covariances, weighted @ covariances


def _padded(counts: Integers) -> Integers:
    """The next power of two."""
    return 1 << np.ceil(np.log2(np.maximum(counts, 8))).astype(np.intp)
