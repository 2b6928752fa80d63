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
        self.positions = [at for at, each in enumerate(attributes) if each.name in effects]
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
        size, rows = len(history.customer_variances), history.products
        kind = np.promote_types(rows.dtype, np.float32)
        self.vectors = np.vstack(
            [rows[:, :size], history.new_product[:size]], dtype=kind, casting="unsafe"
        )
        self.variances = np.append(rows[:, size], history.new_product[size]).clip(0)
        self.implicit_factors = rows[:, size + 1 :].astype(kind)
        """What having chosen each product says of a customer's vector."""
        self._effects = AttributeEffects(history.product_effects, attributes, size)
        self._featurizer = featurizer
        self.as_rated = self.vectors
        """For past ratings, which today's price did not affect."""
        self._trained: Self | None = None

    def updated(self, featurizer: Featurizer, changed: Integers) -> Self:
        """A copy for a catalogue that differs at these positions."""
        products: Self = copy(self)
        trained = self._trained or self
        count, total = len(trained.implicit_factors), featurizer.product_levels.shape[1]
        rows = np.minimum(np.arange(total), len(self.implicit_factors))
        products._trained, products._featurizer = trained, featurizer
        products.vectors, products.variances = self.vectors[rows], self.variances[rows]
        added = total - len(self.vectors)
        products.implicit_factors = np.pad(self.implicit_factors, [(0, added), (0, 0)])
        levels = np.full((len(changed), len(featurizer.of_product)), UNKNOWN)
        featurizer.fill_in(levels, changed)
        products.vectors[changed] = trained.of(np.minimum(changed, count), levels)
        products.as_rated = np.vstack([trained.vectors[:count], products.vectors[count:]])
        return products

    def of(self, products: Integers, levels: Integers) -> Floats:
        """Moved by however `levels` differ from the catalogue's, such as by today's price."""
        vectors, of_product = self.vectors[products].astype(np.float64), self._featurizer.of_product
        stored = self._featurizer.product_levels.take(products, axis=1, mode="wrap")
        if len(changed := np.flatnonzero((levels.T[of_product] != stored).any(axis=0))):
            before = levels[changed]
            before[:, of_product] = stored.T[changed]
            vectors[changed] += self._effects.total(levels[changed]) - self._effects.total(before)
        return vectors

    def neighbours(self, position: int, count: int) -> list[tuple[int, float]]:
        """Positions and similarities of the products that the same customers like, nearest first.

        It is the cosine of their factors, drawn toward 0 as far as those are uncertain.
        """
        factors = self.vectors[:-1, 1:]
        lengths = np.sqrt((factors**2).sum(axis=1) + self.variances[:-1] + 1e-12)
        cosines = factors @ factors[position] / (lengths * lengths[position])
        nearest = np.argsort(-cosines, kind="stable")
        return [(at, float(cosines[at])) for at in nearest[nearest != position][:count].tolist()]


def as_features(vectors: Floats) -> Floats:
    """What a customer's vector multiplies: 1 for their habit, and the product's factors."""
    features = vectors.astype(np.float64)
    features[..., 0] = 1
    return features
