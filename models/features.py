"""From profiles and products to rows of levels."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from needrate.common.arrays import Flags, Integers
from needrate.common.lookup import UNKNOWN

from .attributes import column_reader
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

        own = _columns_of(catalogue)
        self.of_product = np.array([one.column in own for one in document.attributes])
        """By attribute, whether the catalogue supplies it."""
        with_unlisted = {name: [*cells, None] for name, cells in own.items()}
        self.product_levels = self._product_levels(with_unlisted, len(catalogue) + 1)
        """Shape (the product's attributes, products + 1). The last is for an unlisted one."""
        self.is_id = np.array([one.column == catalogue.column for one in document.attributes])
        """By attribute, whether it is the product's id."""
        askable = set(document.ask or by_column) - own.keys()
        self._askable = np.array([one.column in askable for one in document.attributes])
        # With nothing to know of customers, format 2 has no reason to abstain.
        self._may_abstain = not (
            isinstance(document.products, ProductTable) and self.of_product.all()
        )

    def updated(self, catalogue: Catalogue, changed: Integers) -> Self:
        """A copy for a catalogue that differs at these positions."""
        featurizer: Self = copy(self)
        positions = changed.tolist()
        rows = np.minimum(np.arange(len(catalogue) + 1), len(self._catalogue))
        own = {
            name: [cells[at] for at in positions] for name, cells in _columns_of(catalogue).items()
        }
        featurizer._catalogue = catalogue
        featurizer.product_levels = self.product_levels.take(rows, axis=1)
        featurizer.product_levels[:, changed] = self._product_levels(own, len(positions))
        return featurizer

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

    def _product_levels(self, own: Mapping[str, Sequence[object]], count: int) -> NDArray[np.int16]:
        codes = [read(own[name]) for name, read in self._readers.items() if name in own]
        levels: Integers = np.maximum(np.vstack([np.empty((0, count), np.intp), *codes]), UNKNOWN)
        return levels.astype(np.int16)


def _columns_of(catalogue: Catalogue) -> dict[str, Sequence[str]]:
    return {**catalogue.columns, **({catalogue.column: catalogue.ids} if catalogue.column else {})}
