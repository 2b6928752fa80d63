"""Every clause that the search may add to a precondition, with sums over the rows it keeps."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from needrate.common.arrays import Floats, Integers
from needrate.models.attributes import Attribute, Category
from needrate.models.matching import Clause

from .complexity import Complexity, clause_complexity

_ORDERINGS = 3

Histograms = Floats
"""Shape (3, ratings, parents, cells): counts, residuals and Hessians, summed by cell."""


@dataclass(frozen=True)
class Family:
    """Clauses of one form, such as "at most x": one for each parent and each place in a block."""

    sums: Histograms
    sizes: Integers
    """By place: how many levels the clause allows."""
    levels: Callable[[int, int], Integers]
    """Given the parent and the place, those levels."""


def first_cells(attributes: Sequence[Attribute]) -> Integers:
    """Where each attribute's histogram cells start: one for unknown, then one for each level.

    The last entry is the total number of cells.
    """
    return np.cumsum([0, *(len(attribute.shares) + 1 for attribute in attributes)])


class Block:
    """All categorical attributes, or all numeric ones, with their levels laid end to end.

    A place is an index into that row of levels. A parent is a precondition being extended.
    """

    def __init__(self, attributes: Sequence[Attribute], positions: Sequence[int]) -> None:
        widths = np.array([len(attributes[position].shares) for position in positions])
        self._attribute_count = len(attributes)
        self._is_category = isinstance(attributes[positions[0]], Category)
        self._first = np.cumsum(widths) - widths
        self._owner = np.repeat(np.arange(len(positions)), widths)
        self._attribute = np.array(positions)[self._owner]
        self._level = np.arange(widths.sum()) - self._first[self._owner]
        self._width = widths[self._owner]
        self._shares = np.concatenate([attributes[position].shares for position in positions])
        self._unknown_cell = first_cells(attributes)[self._attribute]

    def families(self, histograms: Histograms) -> Iterator[Family]:
        sums = histograms.take(self._unknown_cell + 1 + self._level, axis=-1)
        # Missing values are spread over the levels, as in scoring, so that they are no evidence.
        sums[1:] += histograms[1:].take(self._unknown_cell, axis=-1) * self._shares
        totals = np.add.reduceat(sums, self._first, axis=-1).take(self._owner, axis=-1)
        if not self._is_category:
            yield from self._splits(sums, totals, None)
            return
        level, width = self._level, self._width
        yield Family(sums, np.ones_like(level), lambda _, at: level[at : at + 1])
        yield Family(
            totals - sums, width - 1, lambda _, at: np.delete(np.arange(width[at]), level[at])
        )
        if width.max() > 3:
            # The best set of values for one rating is contiguous once they are sorted by residual.
            _, residuals, hessians = sums
            steps = residuals / (hessians + 1)
            worst = np.argsort(-(steps * residuals).sum(axis=(1, 2)), kind="stable")
            for rating in worst[: min(len(residuals) - 1, _ORDERINGS)]:
                order = np.argsort(np.arctan(steps[rating]) + 4 * self._owner, kind="stable")
                yield from self._splits(sums, totals, order)

    def complexity(self, family: Family) -> Complexity:
        return clause_complexity(
            self._attribute_count, self._is_category, self._width, family.sizes
        )

    def best(self, family: Family, priorities: Floats) -> tuple[Integers, Integers]:
        """The parents and places of the best clause for each parent and attribute."""
        priorities = np.where(
            (family.sizes > 0) & (family.sizes < self._width), priorities, -np.inf
        )
        highest = np.maximum.reduceat(priorities, self._first, axis=1).take(self._owner, axis=1)
        parents, places = np.nonzero((priorities == highest) & np.isfinite(priorities))
        _, first = np.unique(parents * len(self._first) + self._owner[places], return_index=True)
        return parents[first], places[first]

    def clause(self, family: Family, parent: int, place: int) -> Clause:
        return int(self._attribute[place]), frozenset(family.levels(parent, place).tolist())

    def _splits(
        self, sums: Histograms, totals: Histograms, order: Integers | None
    ) -> Iterator[Family]:
        """Each attribute's levels up to a place in `order`, and those after it."""
        level, width = self._level, self._width
        if order is not None:
            sums = np.take_along_axis(sums, order[None, None], axis=-1)
        running = sums.cumsum(axis=-1)
        before = running.take(self._first, axis=-1) - sums.take(self._first, axis=-1)
        up_to = running - before.take(self._owner, axis=-1)

        def ranked(parent: int, at: int) -> Integers:
            own = slice(at - level[at], at - level[at] + width[at])
            levels: Integers = level[own if order is None else order[parent, own]]
            return levels

        yield Family(up_to, level + 1, lambda parent, at: ranked(parent, at)[: level[at] + 1])
        yield Family(
            totals - up_to,
            width - level - 1,
            lambda parent, at: ranked(parent, at)[level[at] + 1 :],
        )
