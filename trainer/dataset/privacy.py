"""Keeps out of a model every value that so few customers share that it could point to one."""

import math
from collections.abc import Collection, Sequence
from decimal import Decimal
from functools import cached_property
from itertools import compress

import numpy as np

from needrate.common.arrays import Flags, Integers
from needrate.common.lookup import UNKNOWN
from needrate.common.values import as_numbers
from needrate.models.attributes import Attribute, Category, Number, column_reader
from needrate.tables.numbering import Ids

FEWEST_SHARERS = 5

TOO_FEW = "fewer than five customers share"

_TELLING = 10_000
"""From here on, the digits of a number could be someone's salary or phone."""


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


def without_rare_values(
    attributes: Sequence[Attribute], sharers: Sharers
) -> tuple[list[Attribute], str]:
    """And what was taken out, to end a note. Their shares must be counted again."""
    first = attributes[0]
    if isinstance(first, Number):
        cuts = _private_cuts(first, sharers)
        return [even_number(first.name, cuts)] if cuts else [], ""
    codes = column_reader(attributes)(sharers.cells)
    if isinstance(first, Category):
        is_shared = sharers.are_enough(codes[0], len(first.values))
        values = tuple(compress(first.values, is_shared))
        kept: list[Attribute] = []
        if len(values) > 1:
            kept = [Category(name=first.name, values=values, shares=_even(len(values)))]
        fate = f"; values that {TOO_FEW} are unknown"
    else:
        is_shared = np.concatenate([sharers.are_enough(has - 1, 1) for has in codes])
        kept, fate = list(compress(attributes, is_shared)), f"; tags that {TOO_FEW} are left out"
    return kept, "" if is_shared.all() else f"{fate}: {(~is_shared).sum():,}"


def even_number(name: str, cuts: Sequence[float]) -> Number:
    return Number(name=name, cuts=tuple(cuts), shares=_even(len(cuts) + 1))


def _even(count: int) -> tuple[float, ...]:
    return (1 / count,) * count


def _private_cuts(number: Number, sharers: Sharers) -> list[float]:
    """Each range has enough customers, and no cut is a number that only a few have."""
    of_cells = as_numbers(sharers.cells)
    numbers = np.unique(of_cells[~np.isnan(of_cells)])
    is_shared = sharers.are_enough(
        np.where(np.isnan(of_cells), UNKNOWN, numbers.searchsorted(of_cells)), len(numbers)
    )
    ranges, customers = sharers.pairs(number.codes(sharers.cells))
    cuts, since_cut = [], set[int]()
    for position, cut in enumerate(number.cuts):
        since_cut.update(customers[ranges == position].tolist())
        at = int(numbers.searchsorted(cut))
        public = _public_cut(cut, float(numbers[at + 1]), bool(is_shared[at]))
        if len(since_cut) >= FEWEST_SHARERS and public is not None:
            cuts.append(public)
            since_cut = set()
    since_cut.update(customers[ranges == len(number.cuts)].tolist())
    return cuts if len(since_cut) >= FEWEST_SHARERS else cuts[:-1]


def _public_cut(number: float, following: float, is_shared: bool) -> float | None:
    """One that parts a number from the next. Unless that is safe, it is the roundest between them.

    >>> [_public_cut(*pair, False) for pair in ((52_345, 53_901), (34, 35), (5550123, 5550124))]
    [53000.0, 34.5, None]
    """
    is_short = abs(number) < _TELLING
    if is_shared and is_short:
        return number
    low, high = Decimal(str(number)), Decimal(str(following))
    # With a decimal after it, a long number would still be there to read.
    finest = min(int(low.as_tuple().exponent), int(high.as_tuple().exponent)) - 1 if is_short else 0
    for exponent in range(max(low.adjusted(), high.adjusted()) + 1, finest - 1, -1):
        step = Decimal(10) ** exponent
        cut = float(math.floor((low + high) / 2 / step + Decimal("0.5")) * step)
        if number < cut < following:
            return cut
    return number if is_shared else None
