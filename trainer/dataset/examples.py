"""Rated rows as arrays, ready for a method to learn from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from needrate.common.arrays import Floats, Integers
from needrate.common.lookup import UNKNOWN
from needrate.models.attributes import Attribute, Number


@dataclass(frozen=True)
class Examples:
    attributes: tuple[Attribute, ...]
    levels: Integers
    """Shape (rows, attributes), stored column by column, as matching reads it."""
    ratings: Integers
    rating_count: int
    customers: Integers
    """A number for each row's customer. Where customers are not named, copies share one."""
    products: Integers
    """Each row's product as a position in the catalogue, or UNKNOWN."""
    times: Floats | None = None
    product: int | None = None
    """The position of the attribute that names the product."""
    fixed: tuple[int, ...] = ()
    """The positions of the attributes whose value is fixed for each product."""
    repeats_recur: bool = False
    """Whether future rows are taken to repeat these as often as these repeat each other."""

    def __len__(self) -> int:
        return len(self.ratings)

    def take(self, rows: Integers) -> Self:
        return replace(
            self,
            levels=self.levels.T.take(rows, axis=1).T,
            ratings=self.ratings[rows],
            customers=self.customers[rows],
            products=self.products[rows],
            times=None if self.times is None else self.times[rows],
        )

    def reordered(self, attributes: list[int]) -> Self:
        """With only these attributes."""
        return replace(
            self,
            attributes=tuple(self.attributes[position] for position in attributes),
            levels=self.levels.T[attributes].T,
            product=attributes.index(self.product) if self.product in attributes else None,
            fixed=tuple(attributes.index(at) for at in self.fixed if at in attributes),
        )

    def base_rates(self) -> Floats:
        """A rating that these rows lack counts as half a row, so that it stays possible."""
        counts = np.maximum(np.bincount(self.ratings, minlength=self.rating_count), 0.5)
        rates: Floats = counts / counts.sum()
        return rates

    def levels_under(self, coarser: Sequence[Attribute]) -> Integers:
        """The levels, for the same attributes with fewer cuts."""
        levels = self.levels.copy(order="F")
        for position, (fine, coarse) in enumerate(zip(self.attributes, coarser, strict=True)):
            if isinstance(fine, Number) and isinstance(coarse, Number):
                merged = [*np.searchsorted(coarse.cuts, fine.cuts), len(coarse.cuts), UNKNOWN]
                levels[:, position] = np.take(merged, levels[:, position])
        return levels

    def splits(self, parts: int, by_product: bool = False) -> Iterator[tuple[Self, Self]]:
        """Each fold's training rows and held-back rows. No customer is in both, and with
        `by_product`, no product either.
        """
        customers = _parts(self.customers, parts)
        products = _parts(self.products, parts, seed=1) if by_product else customers
        for held in range(parts):
            rest = np.flatnonzero((customers != held) & (products != held))
            held_back = np.flatnonzero((customers == held) & (products == held))
            if len(rest) and len(held_back):
                yield self.take(rest), self.take(held_back)

    def latest(self, parts: int) -> tuple[Self, Self] | None:
        """The earlier rows and the latest part, if times tell them apart."""
        if self.times is None:
            return None
        distinct, counts = np.unique(self.times, return_counts=True)
        earlier = np.cumsum(counts)[:-1]
        if not len(earlier):
            return None
        last = distinct[np.abs(earlier - len(self) * (1 - 1 / parts)).argmin()]
        is_earlier = self.times <= last
        return self.take(np.flatnonzero(is_earlier)), self.take(np.flatnonzero(~is_earlier))


def _parts(ids: Integers, parts: int, seed: int = 0) -> Integers:
    distinct, of_row = np.unique(ids, return_inverse=True)
    return np.random.default_rng(seed).permutation(len(distinct))[of_row] % parts
