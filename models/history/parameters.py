"""The `history` part of a model file. It holds products, and no customer.

A vector is a bias and then some factors. A product's bias is its reputation, and a customer's is
their habit of rating high or low. The factors' dot product is taste.
"""

import base64
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat

from needrate.common.arrays import Floats
from needrate.models.attributes import Attribute, Frozen, Share

Vector = tuple[float, ...]
Effects = dict[str, tuple[Vector, ...]]
"""By attribute, what each of its levels adds to a vector."""

_MOST_ROWS_WRITTEN_OUT = 500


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
    """A stranger's vector, and last, how far the experts lift their ratings of any product."""
    customer_variances: tuple[PositiveFloat, ...] = Field(min_length=1)
    customer_effects: Effects = Field(default_factory=dict)
    new_product: Vector
    """The vector of a product with no ratings, and last, its variance."""
    product_effects: Effects = Field(default_factory=dict)
    products: str | tuple[Vector, ...]
    """For each in the catalogue: its vector, its variance, and what having chosen it says of a
    customer's vector. As text, they are 16-bit floats in base64."""
    calibration: Calibration = Calibration()
    experts_share: Share = 0
    """Of ignorance, the part that a full profile removes."""

    @cached_property
    def product_rows(self) -> NDArray[np.floating[Any]]:
        if isinstance(self.products, str):
            numbers = np.frombuffer(base64.b64decode(self.products), "<f2")
            return numbers.reshape(-1, 2 * len(self.customer_variances) + 1)
        return np.array(self.products)

    def check(self, attributes: Mapping[str, Attribute], products: int, ratings: int) -> None:
        """Raises ValueError unless it fits the rest of its model."""
        size = len(self.customer_variances)
        try:
            rows = self.product_rows
        except ValueError:  # They differ in length, or are not base64.
            rows = np.empty(0)
        if len(self.values) != ratings or len(set(self.values)) < 2:
            raise ValueError("the history needs a value for each rating, and two that differ")
        if rows.shape != (products, 2 * size + 1) or not np.isfinite(rows).all():
            raise ValueError("the history needs a row of numbers for each product")
        if {len(self.customer), len(self.new_product)} != {size + 1}:
            raise ValueError("the history's vectors differ in length")
        for effects, width in (self.customer_effects, size + 1), (self.product_effects, size):
            for name, table in effects.items():
                levels = len(attributes[name].shares) if name in attributes else 0
                if not levels or list(map(len, table)) != [width] * levels:
                    raise ValueError(f'the history needs a vector for each level of "{name}"')


def stored_rows(rows: Floats) -> str | tuple[Vector, ...]:
    if len(rows) <= _MOST_ROWS_WRITTEN_OUT:
        return tuple(map(tuple, (rows.astype(np.float64).round(4) + 0.0).tolist()))
    return base64.b64encode(rows.astype("<f2").tobytes()).decode()
