"""The vectors of products, and those of customers before any history."""

from collections.abc import Sequence
from copy import copy
from typing import Self

import numpy as np

from needrate.common.arrays import Floats, Integers
from needrate.common.lookup import UNKNOWN
from needrate.models.attributes import Attribute
from needrate.models.features import Featurizer

from .parameters import Effects, History


class AttributeEffects:
    def __init__(self, effects: Effects, attributes: Sequence[Attribute], size: int) -> None:
        self.positions = [at for at, one in enumerate(attributes) if one.name in effects]
        # The last row of each table serves an unknown level, which adds nothing.
        self._tables = [
            np.vstack([effects[attributes[at].name], np.zeros(size)]) for at in self.positions
        ]
        self._size = size

    def total(self, levels: Integers) -> Floats:
        """From shape (rows, attributes) to shape (rows, size)."""
        total = np.zeros((len(levels), self._size))
        for position, table in zip(self.positions, self._tables, strict=True):
            total += table.take(levels[:, position], axis=0, mode="wrap")
        return total


class ProductVectors:
    """Each array has one more row, the last, for a product that is not in the catalogue."""

    def __init__(
        self, history: History, attributes: Sequence[Attribute], featurizer: Featurizer
    ) -> None:
        size, rows = len(history.customer_variances), history.product_rows
        kind = np.promote_types(rows.dtype, np.float32)
        self.vectors = np.vstack(
            [rows[:, :size], history.new_product[:size]], dtype=kind, casting="unsafe"
        )
        self.variances = np.append(rows[:, size], history.new_product[size]).clip(0)
        self.hints = rows[:, size + 1 :].astype(kind)
        self._effects = AttributeEffects(history.product_effects, attributes, size)
        self._featurizer = featurizer
        self.as_rated = self.vectors
        """For past ratings, which today's price did not affect."""
        self._trained: Self | None = None

    def updated(self, featurizer: Featurizer, changed: Integers) -> Self:
        """A copy for a catalogue that differs at these positions."""
        products: Self = copy(self)
        trained = self._trained or self
        count, total = len(trained.hints), featurizer.product_levels.shape[1]
        rows = np.minimum(np.arange(total), len(self.hints))
        products._trained, products._featurizer = trained, featurizer
        products.vectors, products.variances = self.vectors[rows], self.variances[rows]
        products.hints = np.pad(self.hints, [(0, total - len(self.vectors)), (0, 0)])
        levels = np.full((len(changed), len(featurizer.of_product)), UNKNOWN)
        featurizer.fill_in(levels, changed)
        products.vectors[changed] = trained.of(np.minimum(changed, count), levels)
        products.as_rated = np.vstack([trained.vectors[:count], products.vectors[count:]])
        return products

    def of(self, products: Integers, levels: Integers) -> Floats:
        """Moved by however `levels` differ from the catalogue's, such as by today's price."""
        vectors, own = self.vectors[products].astype(np.float64), self._featurizer.of_product
        stored = self._featurizer.product_levels.take(products, axis=1, mode="wrap")
        if len(changed := np.flatnonzero((levels.T[own] != stored).any(axis=0))):
            before = levels[changed]
            before[:, own] = stored.T[changed]
            vectors[changed] += self._effects.total(levels[changed]) - self._effects.total(before)
        return vectors


def as_features(vectors: Floats) -> Floats:
    """What a customer's vector multiplies: 1 for their habit, and the product's factors."""
    features = vectors.astype(np.float64)
    features[..., 0] = 1
    return features
