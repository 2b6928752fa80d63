"""From profiles and products to rows of levels."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from needrate.common.arrays import Flags, Floats, Integers
from needrate.common.lookup import UNKNOWN, UNSEEN
from needrate.common.profiles import ColumnFinder, Columns
from needrate.recommend.catalogue import Catalogue
from needrate.recommend.scores import Inputs

from .attributes import Category, Tag, column_reader
from .document import Document

_Cells = Mapping[str, Sequence[object]]


@dataclass(frozen=True)
class Rows:
    """Customers, each with a product, ready to be scored."""

    levels: Integers
    """Shape (rows, attributes)."""
    base_rates: Floats
    """Shape (rows, ratings): the product's own, where it is known."""
    attribute_shares: Floats
    """How much of those base rates is smoothing, which the product's attributes may replace."""
    blank: Flags
    """Whether nothing at all is known of the customer."""
    askable: Flags
    """Shape (rows, attributes): unknown, and allowed as a question."""


class Featurizer:
    def __init__(self, document: Document, catalogue: Catalogue) -> None:
        by_column, self.catalogue = document.attributes_by_column, catalogue
        self._readers = {name: column_reader(alike) for name, alike in by_column.items()}
        self._finder = ColumnFinder(list(by_column))
        columns = [attribute.column for attribute in document.attributes]
        self._firsts = [columns.index(name) for name in by_column]
        """By column, its first attribute. A column of tags has several."""
        firsts = [alike[0] for name, alike in by_column.items() if name in catalogue.columns]
        self.separators = {tag.column: tag.separator for tag in firsts if isinstance(tag, Tag)}
        self.categories = {kind.name: kind.lookup for kind in firsts if isinstance(kind, Category)}

        supplied = _columns_of(catalogue)
        self.of_product = np.array([name in supplied for name in columns])
        """By attribute, whether the catalogue supplies it."""
        with_unlisted = {name: [*cells, None] for name, cells in supplied.items()}
        self.product_levels = self._product_levels(with_unlisted, len(catalogue) + 1)
        """Shape (the product's attributes, products + 1). The last is for an unlisted one."""
        self.is_id = np.array([name == catalogue.column for name in columns])
        """By attribute, whether it is the product's id."""
        askable = set(document.ask or by_column) - supplied.keys()
        self._askable = np.array([name in askable for name in columns])
        # With nothing to know of customers, a whole range is no reason to abstain.
        self._may_abstain = not (catalogue.is_complete and self.of_product.all())
        # Most products are kept by anyone, so only a close call is worth a question.
        self._may_abstain &= not document.ratings.of_returns

    def updated(self, catalogue: Catalogue, changed: Integers) -> Self:
        """A copy for a catalogue that differs at these positions."""
        featurizer: Self = copy(self)
        positions = changed.tolist()
        rows = np.minimum(np.arange(len(catalogue) + 1), len(self.catalogue))
        columns = {
            name: [cells[at] for at in positions] for name, cells in _columns_of(catalogue).items()
        }
        featurizer.catalogue = catalogue
        featurizer.product_levels = self.product_levels.take(rows, axis=1)
        featurizer.product_levels[:, changed] = self._product_levels(columns, len(positions))
        return featurizer

    def columns(self, profiles: Sequence[Any], names: Sequence[str]) -> Columns:
        return self._finder.columns(profiles, names)

    def codes(self, profiles: Sequence[Any]) -> Integers:
        """Shape (profiles, attributes)."""
        columns = self.columns(profiles, list(self._readers))
        pairs = zip(self._readers.values(), columns, strict=True)
        return np.concatenate([read(column) for read, column in pairs]).T

    def describes(self, levels: Integers) -> Flags:
        """Which rows of levels say something of a product, other than its id."""
        return np.asarray((levels[:, self.of_product & ~self.is_id] != UNKNOWN).any(axis=1))

    def rows(self, levels: Integers, products: Integers, offered: Integers | None = None) -> Rows:
        """Pair each customer's levels with a product, given by its position in the catalogue.

        The catalogue's values win over the customer's, and any known ones in `offered` over both.
        """
        levels = np.array(levels, np.intp, order="F")
        levels[:, self.is_id] = UNKNOWN
        self.fill_in(levels, products)
        if offered is not None:
            np.copyto(levels, offered, where=(offered != UNKNOWN) & self.of_product & ~self.is_id)
        unknown, supplied = levels == UNKNOWN, np.outer(products != UNKNOWN, self.of_product)
        blank = (unknown | supplied).all(axis=1) & self._may_abstain
        rates, shares = self.catalogue.base_rates, self.catalogue.attribute_shares
        return Rows(levels, rates[products], shares[products], blank, unknown & self._askable)

    def fill_in(self, levels: Integers, products: Integers) -> None:
        """Write what the catalogue holds of each row's product over the row's own levels."""
        stored = self.product_levels.take(products, axis=1, mode="wrap")
        given = levels.T[self.of_product]
        levels.T[self.of_product] = np.where(stored == UNKNOWN, given, stored)

    def inputs(
        self,
        codes: Integers,
        named: Integers,
        owners: Integers,
        products: Integers,
        offered: Integers | None,
    ) -> Inputs:
        is_id, unlisted = self.is_id, products == UNKNOWN
        all_listed = np.bincount(owners, unlisted, len(codes)) == 0
        unknown = (codes <= UNKNOWN) & ~np.outer(all_listed, self.of_product)
        if offered is not None:
            undescribed = np.zeros(codes.shape, bool)
            np.logical_or.at(undescribed, owners[unlisted], offered[unlisted] == UNKNOWN)
            unknown &= undescribed | ~self.of_product
        unseen = unknown & (codes == UNSEEN)
        if self.catalogue:
            unknown[:, is_id] = unseen[:, is_id] = ~all_listed[:, None]
            codes[:, is_id] = UNSEEN
            self.fill_in(codes, np.maximum(named, UNKNOWN))
            codes[np.ix_(named == UNKNOWN, self.of_product)] = UNKNOWN
        if len(self._firsts) < len(is_id):
            unknown, unseen = unknown[:, self._firsts], unseen[:, self._firsts]
        return Inputs(codes, unknown, unseen)

    def _product_levels(
        self, cells: Mapping[str, Sequence[object]], count: int
    ) -> NDArray[np.int16]:
        codes = [read(cells[name]) for name, read in self._readers.items() if name in cells]
        levels: Integers = np.maximum(np.vstack([np.empty((0, count), np.intp), *codes]), UNKNOWN)
        return levels.astype(np.int16)


def _columns_of(catalogue: Catalogue) -> _Cells:
    return {**catalogue.columns, **({catalogue.column: catalogue.ids} if catalogue.column else {})}
