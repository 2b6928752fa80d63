"""Rated rows as arrays, ready for a method to learn from."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from needrate.models.attributes import Attribute, Floats, Integers


@dataclass(frozen=True)
class Examples:
    attributes: tuple[Attribute, ...]
    levels: Integers
    """Shape (rows, attributes)."""
    ratings: Integers
    rating_count: int
    customers: Integers
    """A number for each row's customer. Where customers are not named, each row is its own."""
    product: int | None = None
    """The position of the attribute that names the product."""
    fixed: tuple[int, ...] = ()
    """The positions of the attributes that the product settles."""

    def __len__(self) -> int:
        return len(self.ratings)

    def take(self, rows: Integers) -> Self:
        return replace(
            self,
            levels=self.levels[rows],
            ratings=self.ratings[rows],
            customers=self.customers[rows],
        )

    def base_rates(self) -> Floats:
        """A rating that these rows lack counts as half a row, so that it stays possible."""
        counts = np.maximum(np.bincount(self.ratings, minlength=self.rating_count), 0.5)
        rates: Floats = counts / counts.sum()
        return rates

    def splits(self, parts: int) -> list[tuple[Self, Self]]:
        """Each part held back from the rest in turn. No customer is on both sides."""
        customers, of_row = np.unique(self.customers, return_inverse=True)
        part = np.random.default_rng(0).permutation(len(customers))[of_row] % parts
        return [
            (self.take(np.flatnonzero(part != held)), self.take(np.flatnonzero(part == held)))
            for held in range(min(parts, len(customers)))
        ]
