"""Counts the customers who share a value. One that too few share could point to a person."""

from collections.abc import Collection
from functools import cached_property

import numpy as np

from needrate.common.arrays import Flags, Integers
from needrate.common.lookup import UNKNOWN
from needrate.tables.numbering import Ids

FEWEST_SHARERS = 5


class Sharers:
    """Of one column."""

    def __init__(
        self,
        cells: list[str],
        rows: Integers | None,
        customers: Integers,
        of_products: Collection[str] = (),
    ) -> None:
        """By rating, `rows` has a position in `cells`, and `customers` a number.

        The cells `of_products` are no customer's, so they count as shared.
        """
        self._given = cells, rows, customers
        self._of_products = of_products

    @property
    def cells(self) -> list[str]:
        """The distinct ones."""
        return self._distinct.ids

    def are_enough(self, groups: Integers, count: int) -> Flags:
        """For each of `count` groups of cells. `groups` has each cell's, or UNKNOWN."""
        sizes = np.bincount(self.pairs(groups)[0], minlength=count)
        return sizes >= FEWEST_SHARERS

    def share(self, cell: str) -> bool:
        is_it = np.array([other == cell for other in self.cells], np.intp)
        return bool(self.are_enough(is_it - 1, 1)[0])

    def pairs(self, groups: Integers) -> tuple[Integers, Integers]:
        """Groups in rising order, and their customers: the first few of each are enough."""
        cells, customers = self._pairs_of_cells
        return _first_few(groups[cells], customers)

    @cached_property
    def _distinct(self) -> Ids:
        return Ids.of(self._given[0], keep_nulls=True)

    @cached_property
    def _pairs_of_cells(self) -> tuple[Integers, Integers]:
        _, rows, customers = self._given
        cells = self._distinct.rows
        cells = cells if rows is None else np.append(cells, UNKNOWN)[rows]
        public = np.flatnonzero([cell in self._of_products for cell in self.cells])
        anyone = np.tile(np.arange(FEWEST_SHARERS), len(public))
        return _first_few(
            np.append(cells, public.repeat(FEWEST_SHARERS)), np.append(customers, anyone)
        )


def _first_few(groups: Integers, customers: Integers) -> tuple[Integers, Integers]:
    span, known = int(customers.max(initial=0)) + 1, groups >= 0
    groups, customers = np.divmod(np.unique(groups[known] * span + customers[known]), span)
    kept = np.arange(len(groups)) - groups.searchsorted(groups) < FEWEST_SHARERS
    return groups[kept], customers[kept]
