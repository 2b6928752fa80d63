"""The vectors of products, and what attributes add to a vector."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from needrate.common.arrays import Floats, FloatTable, Integers, IntegerTable, SingleTable
from needrate.common.kernels import kernel, routine
from needrate.common.lookup import UNKNOWN
from needrate.common.ragged import starts_of
from needrate.models.attributes import Attribute
from needrate.models.features import OF_PRODUCT, ProductLevels

from .parameters import Effects, History


class AttributeEffects(NamedTuple):
    firsts: Integers
    """By attribute, the row of its first level, or UNKNOWN if it adds nothing."""
    rows: FloatTable

    @classmethod
    def of(cls, effects: Effects, attributes: Sequence[Attribute], size: int) -> Self:
        tables = [effects.get(each.name, ()) for each in attributes]
        counts = np.array(list(map(len, tables)), np.intp)
        rows = np.array([row for table in tables for row in table], np.float64).reshape(-1, size)
        return cls(np.where(counts, starts_of(counts)[:-1], UNKNOWN), rows)

    def total(self, levels: Integers) -> Floats:
        """From shape (rows, attributes) to shape (rows, size)."""
        return _totals(self, np.ascontiguousarray(levels, np.intp))


@routine
def add_effect(
    effects: AttributeEffects, attribute: int, level: int, sign: int, to: Floats
) -> None:
    if level != UNKNOWN and effects.firsts[attribute] != UNKNOWN:
        row = effects.rows[effects.firsts[attribute] + level]
        for at in range(len(row)):
            to[at] += sign * row[at]


@kernel
def _totals(effects: AttributeEffects, levels: IntegerTable) -> FloatTable:
    totals = np.zeros((len(levels), effects.rows.shape[1]))
    for row in range(len(levels)):
        for attribute in range(levels.shape[1]):
            add_effect(effects, attribute, levels[row, attribute], 1, totals[row])
    return totals


class ProductVectors(NamedTuple):
    """As they were in training. The last row is for any product that training did not have."""

    rows: SingleTable
    """A vector, its variance, and what having chosen the product says of a customer's vector."""
    levels: ProductLevels
    effects: AttributeEffects

    @classmethod
    def of(cls, history: History, attributes: Sequence[Attribute], levels: ProductLevels) -> Self:
        size = len(history.customer_variances)
        unlisted = [*history.new_product, *[0] * size]
        rows = np.vstack([history.products, unlisted], dtype=np.float32, casting="unsafe")
        rows[:, size] = rows[:, size].clip(0)
        return cls(rows, levels, AttributeEffects.of(history.product_effects, attributes, size))

    def neighbours(self, position: int, count: int) -> list[tuple[int, float]]:
        """Positions and similarities of the products that the same customers like, nearest first.

        It is the cosine of their factors, drawn toward 0 as far as those are uncertain.
        """
        size = self.effects.rows.shape[1]
        factors, variances = self.rows[:-1, 1:size], self.rows[:-1, size]
        lengths = np.sqrt((factors**2).sum(axis=1) + variances + 1e-12)
        cosines = factors @ factors[position] / (lengths * lengths[position])
        nearest = np.argsort(-cosines, kind="stable")
        return [(at, float(cosines[at])) for at in nearest[nearest != position][:count].tolist()]


@routine
def row_of(vectors: ProductVectors, product: int) -> int:
    last = len(vectors.rows) - 1
    return last if product == UNKNOWN else min(product, last)


@routine
def fill_vector(
    vectors: ProductVectors, sides: Integers, product: int, levels: Integers, vector: Floats
) -> None:
    """It is moved by however `levels` differ from training's, such as by today's price."""
    row, column = row_of(vectors, product), 0
    for at in range(len(vector)):
        vector[at] = vectors.rows[row, at]
    for attribute in range(len(sides)):
        if sides[attribute] >= OF_PRODUCT:
            trained, column = vectors.levels[row, column], column + 1
            if levels[attribute] != trained:
                add_effect(vectors.effects, attribute, levels[attribute], 1, vector)
                add_effect(vectors.effects, attribute, trained, -1, vector)


@kernel
def vectors_of(
    vectors: ProductVectors, sides: Integers, products: Integers, levels: IntegerTable
) -> FloatTable:
    found = np.empty((len(products), vectors.effects.rows.shape[1]))
    for row in range(len(products)):
        fill_vector(vectors, sides, products[row], levels[row], found[row])
    return found


def as_features(vectors: Floats) -> Floats:
    """What a customer's vector multiplies: 1 for their habit, and the product's factors."""
    features = vectors.astype(np.float64)
    features[..., 0] = 1
    return features
