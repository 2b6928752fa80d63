"""A model's products as arrays, whichever format stored them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from .attributes import Category, Floats
from .document import Document, ProductTable
from .lookup import Lookup

PRIOR_ROWS = 10
"""A product's base rates are smoothed by this many imaginary rows."""


@dataclass(frozen=True)
class Catalogue:
    """The rates and shares have one more row, the last, for a product that is not listed."""

    column: str | None
    ids: Sequence[str]
    lookup: Lookup
    titles: Sequence[str]
    columns: Mapping[str, Sequence[str]]
    base_rates: Floats
    """Shape (products + 1, ratings), smoothed toward everyone's."""
    attribute_shares: Floats
    """How far a product's attributes, and not its ratings, say how a stranger would rate it."""
    popularity: Floats
    """Each listed product's number of ratings, or in format 1 its share of them."""
    is_complete: bool = False
    """Whether it is the shop's whole range, so that any other id is likely to be a mistake."""

    @classmethod
    def of(cls, document: Document) -> Self:
        products, overall = document.products, np.array(document.ratings.base_rates)
        if products is None:
            return cls(None, (), Lookup(()), (), {}, overall[None], np.zeros(1), np.zeros(0))
        if isinstance(products, ProductTable):
            lookup, counts = Lookup(products.ids), np.zeros((len(products.ids) + 1, len(overall)))
            for name, own in products.counts.items():
                counts[lookup[name]] = own
            rows = counts.sum(axis=1) + PRIOR_ROWS
            rates = (counts + PRIOR_ROWS * overall) / rows[:, None]
            parts = (
                products.titles,
                products.columns,
                rates,
                PRIOR_ROWS / rows,
                rows[:-1] - PRIOR_ROWS,
            )
            return cls(products.column, products.ids, lookup, *parts, is_complete=True)
        ids = document.attributes_by_name[products.column]
        assert isinstance(ids, Category)
        listed = [products.catalogue[name] for name in ids.values]
        columns = {
            name: [product.fixed.get(name, "") for product in listed]
            for name in products.fixed_columns
        }
        rates = np.array([*(product.base_rates for product in listed), overall])
        return cls(
            ids.name,
            ids.values,
            ids.lookup,
            (),
            columns,
            rates,
            np.zeros(len(rates)),
            np.array(ids.shares),
        )

    def __len__(self) -> int:
        return len(self.ids)

    def title(self, position: int) -> str:
        """What people call a product, or else its id."""
        return (self.titles[position] if self.titles else "") or self.ids[position]
