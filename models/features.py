"""From profiles and products to rows of levels."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from needrate.common.arrays import Flags, Integers, IntegerTable
from needrate.common.kernels import kernel, routine
from needrate.common.lookup import UNKNOWN, UNSEEN
from needrate.common.profiles import ColumnFinder, Columns
from needrate.recommend.catalogue import Catalogue
from needrate.recommend.scores import Inputs

from .attributes import Category, Tag, column_reader
from .document import Document

ProductLevels = Annotated[NDArray[np.int16], 2]
"""Shape (products + 1, the product's attributes). The last is for an unlisted one."""

OF_CUSTOMER, ASKABLE, OF_PRODUCT, PRODUCT_ID = range(4)
"""An attribute's *side*. A customer may be asked for some of theirs."""


class Layout(NamedTuple):
    """How a customer and a product make one row."""

    sides: Integers
    """By attribute."""
    product_levels: ProductLevels
    may_abstain: bool


class Featurizer:
    def __init__(self, document: Document, catalogue: Catalogue) -> None:
        by_column, self.catalogue = document.attributes_by_column, catalogue
        self._readers = {name: column_reader(alike) for name, alike in by_column.items()}
        self._finder = ColumnFinder(list(by_column))
        columns = [attribute.column for attribute in document.attributes]
        self.firsts = np.array([columns.index(name) for name in by_column], np.intp)
        """By column, its first attribute. A column of tags has several."""
        firsts = [alike[0] for name, alike in by_column.items() if name in catalogue.columns]
        self.separators = {tag.column: tag.separator for tag in firsts if isinstance(tag, Tag)}
        self.categories = {kind.name: kind.lookup for kind in firsts if isinstance(kind, Category)}

        supplied = _columns_of(catalogue)
        self.of_product = np.array([name in supplied for name in columns], bool)
        """By attribute, whether the catalogue supplies it."""
        self.is_id = np.array([name == catalogue.column for name in columns], bool)
        """By attribute, whether it is the product's id."""
        is_askable = np.isin(columns, document.ask or list(by_column))
        conditions = [self.is_id, self.of_product, is_askable]
        sides = np.select(conditions, [PRODUCT_ID, OF_PRODUCT, ASKABLE], OF_CUSTOMER)
        # With nothing to know of customers, a whole range is no reason to abstain.
        may_abstain = not (catalogue.is_complete and self.of_product.all())
        # Most products are kept by anyone, so only a close call is worth a question.
        may_abstain &= not document.ratings.of_returns
        with_unlisted = {name: [*cells, None] for name, cells in supplied.items()}
        levels = self._product_levels(with_unlisted, len(catalogue) + 1)
        self.layout = Layout(sides, levels, may_abstain)

    @property
    def product_levels(self) -> ProductLevels:
        return self.layout.product_levels

    def updated(self, catalogue: Catalogue, changed: Integers) -> tuple[Self, Integers]:
        """A copy for a catalogue that differs at these positions, and those whose levels do."""
        featurizer: Self = copy(self)
        featurizer.catalogue, positions = catalogue, changed.tolist()
        columns = {
            name: [cells[at] for at in positions] for name, cells in _columns_of(catalogue).items()
        }
        today, before = self._product_levels(columns, len(positions)), self.product_levels
        count = len(self.catalogue)
        differs = (today != before[np.minimum(changed, count)]).any(axis=1) | (changed >= count)
        if differs.any():
            levels = np.concatenate([before, before[-1:].repeat(len(catalogue) - count, axis=0)])
            levels[changed] = today
            featurizer.layout = self.layout._replace(product_levels=levels)
        return featurizer, changed[differs]

    def columns(self, profiles: Sequence[Any], names: Sequence[str]) -> Columns:
        return self._finder.columns(profiles, names)

    def codes(self, profiles: Sequence[Any]) -> IntegerTable:
        """Shape (profiles, attributes)."""
        codes = np.empty((len(self.is_id), len(profiles)), np.intp)
        codes.fill(UNKNOWN)
        columns = self.columns(profiles, list(self._readers)) if any(profiles) else []
        readers = zip(self._readers.values(), self.firsts.tolist(), columns, strict=False)
        for read, first, column in readers:
            if column[0] is not None or column.count(None) < len(column):
                found = read(column)
                codes[first : first + len(found)] = found
        return np.ascontiguousarray(codes.T)

    def describes(self, levels: IntegerTable) -> Flags:
        """Which rows of levels say something of a product, other than its id."""
        return np.asarray((levels[:, self.of_product & ~self.is_id] != UNKNOWN).any(axis=1))

    def levels_of(self, products: Integers) -> IntegerTable:
        """With a customer who is unknown."""
        levels = np.full((len(products), len(self.is_id)), UNKNOWN)
        levels[:, self.of_product] = self.product_levels[products]
        return levels

    def inputs(
        self,
        codes: IntegerTable,
        named: Integers,
        owners: Integers,
        products: Integers,
        offered: IntegerTable,
    ) -> Inputs:
        """It overwrites `codes`."""
        return inputs_of(self.layout, self.firsts, codes, named, owners, products, offered)

    def _product_levels(self, cells: Mapping[str, Sequence[object]], count: int) -> ProductLevels:
        codes = [read(cells[name]) for name, read in self._readers.items() if name in cells]
        levels: Integers = np.maximum(np.vstack([np.empty((0, count), np.intp), *codes]), UNKNOWN)
        return levels.T.astype(np.int16, order="C")


def _columns_of(catalogue: Catalogue) -> Mapping[str, Sequence[object]]:
    return {**catalogue.columns, **({catalogue.column: catalogue.ids} if catalogue.column else {})}


@routine
def lay(layout: Layout, given: Integers, product: int, offered: Integers, row: Integers) -> bool:
    """Fills in the `row` of a customer and a product. True if nothing is known of the customer.

    The catalogue's levels win over the customer's, and any known ones in `offered` over both.
    """
    is_blank, column = layout.may_abstain, 0
    for attribute in range(len(row)):
        side, level = layout.sides[attribute], given[attribute]
        if side >= OF_PRODUCT:
            stored, column = layout.product_levels[product, column], column + 1
            level = stored if stored != UNKNOWN or side == PRODUCT_ID else level
            if side == OF_PRODUCT and len(offered) and offered[attribute] != UNKNOWN:
                level = offered[attribute]
        is_blank &= level == UNKNOWN or (side >= OF_PRODUCT and product != UNKNOWN)
        row[attribute] = level
    return is_blank


@kernel
def inputs_of(
    layout: Layout,
    firsts: Integers,
    codes: IntegerTable,
    named: Integers,
    owners: Integers,
    products: Integers,
    offered: IntegerTable,
) -> Inputs:
    flags, row, sides = np.empty((2, len(codes), len(firsts)), np.bool_), 0, layout.sides
    is_lacking = np.empty(len(sides), np.bool_)  # By a product that is not listed.
    for query in range(len(codes)):
        is_lacking[:] = False
        while row < len(owners) and owners[row] == query:
            for at in range(len(sides) if products[row] == UNKNOWN else 0):
                is_offered = offered.shape[1] > 0 and offered[row, at] != UNKNOWN
                is_lacking[at] |= sides[at] == PRODUCT_ID or not is_offered
            row += 1
        for column in range(len(firsts)):
            at = firsts[column]
            is_unknown = codes[query, at] < 0 and (sides[at] < OF_PRODUCT or is_lacking[at])
            flags[0, query, column] = is_unknown
            flags[1, query, column] = is_unknown and codes[query, at] == UNSEEN
            if sides[at] == PRODUCT_ID:
                flags[0, query, column] = flags[1, query, column] = is_lacking[at]
        column = 0
        for at in range(len(sides)):
            if sides[at] >= OF_PRODUCT:
                stored = layout.product_levels[max(named[query], UNKNOWN), column]
                given = UNSEEN if sides[at] == PRODUCT_ID else codes[query, at]
                codes[query, at] = (
                    given if stored == UNKNOWN and named[query] != UNKNOWN else stored
                )
                column += 1
    return Inputs(codes, flags[0], flags[1])
