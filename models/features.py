"""From profiles and products to rows of levels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .attributes import UNKNOWN, Flags, Integers, column_reader
from .catalogue import Catalogue
from .document import Document, ProductTable
from .fusion import Rows
from .profiles import ColumnFinder, Columns, Profile


class Featurizer:
    def __init__(self, document: Document, catalogue: Catalogue) -> None:
        by_column = document.attributes_by_column
        self._catalogue = catalogue
        self._readers = {name: column_reader(own) for name, own in by_column.items()}
        self.names = list(by_column)
        """The model's columns. A column of tags is several attributes."""
        self.column_of = np.repeat(np.arange(len(by_column)), list(map(len, by_column.values())))
        """By attribute, the position of its column."""
        self._finder = ColumnFinder(self.names)

        own = {
            **catalogue.columns,
            **({catalogue.column: catalogue.ids} if catalogue.column else {}),
        }
        self.of_product = np.array([one.column in own for one in document.attributes])
        """By attribute, whether the catalogue supplies it."""
        no_rows = np.empty((0, len(catalogue) + 1), np.intp)
        codes = [self._readers[name]([*own[name], None]) for name in by_column if name in own]
        self.product_levels = np.maximum(np.vstack([no_rows, *codes]), UNKNOWN).astype(np.int16)
        """Shape (the product's attributes, products + 1). The last is for an unlisted one."""
        self.is_id = np.array([one.column == catalogue.column for one in document.attributes])
        """By attribute, whether it is the product's id."""
        askable = set(document.ask or by_column) - own.keys()
        self._askable = np.array([one.column in askable for one in document.attributes])
        # With nothing to know of customers, format 2 has no reason to abstain.
        self._may_abstain = not (
            isinstance(document.products, ProductTable) and self.of_product.all()
        )

    def columns(self, profiles: Sequence[Any], names: Sequence[str] | None = None) -> Columns:
        """These columns' values, or all."""
        return self._finder.columns(profiles, self.names if names is None else names)

    def codes(self, profiles: Sequence[Any]) -> Integers:
        """Shape (profiles, attributes)."""
        pairs = zip(self._readers.values(), self.columns(profiles), strict=True)
        return np.concatenate([read(column) for read, column in pairs]).T

    def levels(self, profiles: Sequence[Profile]) -> Integers:
        return np.maximum(self.codes(profiles), UNKNOWN)

    def rows(self, levels: Integers, products: Integers, current: Integers | None = None) -> Rows:
        """Pair each customer's levels with a product, given by its position in the catalogue.

        The catalogue's values win over the customer's, and any known ones in `current` over both.
        """
        levels = np.array(levels, np.intp, order="F")
        levels[:, self.is_id] = UNKNOWN
        self.fill_in(levels, products)
        if current is not None:
            np.copyto(levels, current, where=(current != UNKNOWN) & self.of_product & ~self.is_id)
        unknown = levels == UNKNOWN
        blank = (unknown | self.supplied(products != UNKNOWN)).all(axis=1) & self._may_abstain
        rates, shares = self._catalogue.base_rates, self._catalogue.attribute_shares
        return Rows(levels, rates[products], shares[products], blank, unknown & self._askable)

    def fill_in(self, levels: Integers, products: Integers) -> None:
        """Write what the catalogue holds of each row's product over the row's own levels."""
        stored = self.product_levels.take(products, axis=1, mode="wrap")
        own = levels.T[self.of_product]
        levels.T[self.of_product] = np.where(stored == UNKNOWN, own, stored)

    def supplied(self, listed: Flags) -> Flags:
        """Shape (rows, attributes): what the catalogue supplies, given whose product it lists."""
        return np.outer(listed, self.of_product)
