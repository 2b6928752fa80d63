"""The `history` part of a model file. It holds products, and no customer.

A vector is a bias and then some factors. A product's bias is its reputation, and a customer's is
their habit of rating high or low. The factors' dot product is taste.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat

from needrate.common.arrays import Floats
from needrate.models.attributes import Attribute, Frozen, Share
from needrate.models.blocks import MOST_ROWS_WRITTEN_OUT, Numbers

Vector = tuple[float, ...]
Effects = dict[str, tuple[Vector, ...]]
"""By attribute, what each of its levels adds to a vector."""


class Calibration(Frozen):
    """Fitted on ratings that the vectors were not."""

    gain: float = Field(1, ge=0)
    """Multiplies every effect."""
    sharpness: float = 0
    sharpness_if_known: float = 0
    """How much narrower the probabilities are than the experts', and how much more with history."""
    habit_weight: float = 0
    """Of the evidence from which ratings a customer has given, whatever the product."""


class History(Frozen):
    values: Vector
    """The number that each rating stands for."""
    noise: PositiveFloat
    """The variance of a rating that nothing explains."""
    customer: Vector
    """A new customer's vector, and last, how far the experts lift their ratings of any product."""
    customer_variances: tuple[PositiveFloat, ...] = Field(min_length=1)
    customer_effects: Effects = Field(default_factory=dict)
    new_product: Vector
    """The vector of a product with no ratings, and last, its variance."""
    product_effects: Effects = Field(default_factory=dict)
    products: Numbers
    """For each in the catalogue: its vector, its variance, and what having chosen it says of a
    customer's vector (its implicit factors)."""
    calibration: Calibration = Calibration()
    experts_share: Share = 0
    """Of ignorance, the part that a full profile removes."""

    def check(self, attributes: Mapping[str, Attribute], products: int, ratings: int) -> None:
        """Raises ValueError unless it fits the rest of its model."""
        size = len(self.customer_variances)
        if len(self.values) != ratings or len(set(self.values)) < 2:
            raise ValueError("the history needs a value for each rating, and two that differ")
        if self.products.shape != (products, 2 * size + 1):
            raise ValueError("the history needs a row of numbers for each product")
        if {len(self.customer), len(self.new_product)} != {size + 1}:
            raise ValueError("the history's vectors differ in length")
        for effects, width in (self.customer_effects, size + 1), (self.product_effects, size):
            for name, table in effects.items():
                levels = len(attributes[name].shares) if name in attributes else 0
                if not levels or list(map(len, table)) != [width] * levels:
                    raise ValueError(f'the history needs a vector for each level of "{name}"')


def stored_rows(rows: Floats) -> NDArray[np.floating[Any]]:
    """Rounded, so that a short table is easy to read and a long one is small."""
    if len(rows) <= MOST_ROWS_WRITTEN_OUT:
        return rows.astype(np.float64).round(4) + 0.0
    return rows.astype(np.float16)
