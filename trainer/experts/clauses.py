"""The best clauses to add to a precondition, the *parent*, judged by its histogram.

A clause allows one run of an attribute's levels in some order, or all the others. For a number,
that is the levels up to a cut. For a category, it is one value, or the values up to a place once
they are sorted by residual: the best set of values for one rating is such a run.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Annotated, NamedTuple

import numpy as np

from needrate.common.arrays import Flags, Floats, Integers, IntegerTable, Singles, SingleTable
from needrate.common.kernels import kernel, routine
from needrate.common.vector_math import log
from needrate.models.attributes import Category
from needrate.models.experts.matching import Clause, Precondition
from needrate.trainer.dataset.examples import Examples

from .complexity import Complexity, clause_complexity, complexity_of, priority
from .histograms import Cells, Histograms
from .likelihood import PRIOR_ROWS, l2_penalty

_SORTINGS = 3
_FEWEST_TO_SORT = 4
# Evidence that points away from the residuals is useless, but a narrower child's may not be.
_WRONG_WAY = 0.3


class _Levels(NamedTuple):
    firsts: Integers
    is_category: Flags
    """These two are by attribute."""
    complexity: Complexity
    """By place: that of a clause which allows the levels up to there, or as many."""
    base_rates: Floats
    least_rows: int


class _Parent(NamedTuple):
    log_alternatives: float
    penalty: float
    is_present: bool
    enclosing: float
    """The Hessian of what a child would displace: the parent or the catch-all."""
    l2: float


class ClauseFinder:
    def __init__(self, examples: Examples, cells: Cells, least_rows: int) -> None:
        self._attributes = attributes = examples.attributes
        self._firsts, widths = cells.firsts.tolist(), np.diff(cells.firsts)
        is_category = np.array([isinstance(attribute, Category) for attribute in attributes])
        owners = np.arange(len(widths)).repeat(widths)
        self._own_order = np.arange(len(owners)) - cells.firsts[owners]
        complexity = clause_complexity(
            len(widths), is_category[owners], widths[owners], self._own_order + 1
        )
        self._levels = _Levels(
            cells.firsts, is_category, complexity, examples.base_rates(), least_rows
        )
        self._sorted = np.flatnonzero((is_category & (widths >= _FEWEST_TO_SORT))[owners])
        self._sorted_owners = owners[self._sorted]

    def best(
        self,
        parents: Sequence[Precondition],
        are_present: Sequence[bool],
        histograms: Histograms,
        total_hessian: float,
        l2: float,
    ) -> "Found":
        ratings, orders = len(self._levels.base_rates), self._orders(histograms)
        shape = len(parents), len(self._attributes), orders.shape[1], 2
        priorities, cuts = np.full(shape, -np.inf), np.zeros(shape, np.intp)
        hessians = histograms[:, -1, 2 * ratings :].sum(axis=1).tolist()
        inherited = np.transpose(complexity_of(parents, self._attributes)).tolist()
        for at, is_present in enumerate(are_present):
            enclosing = (hessians[at] if is_present else total_hessian) + 1e-9
            parent = _Parent(inherited[at][0], inherited[at][1], is_present, enclosing, l2)
            _scan(self._levels, parent, histograms[at], orders[at], priorities[at], cuts[at])
        return Found(self._firsts, self._levels.is_category, orders, priorities, cuts)

    def _orders(self, histograms: Histograms) -> Integers:
        """Levels by parent, order and place. The first order is their own."""
        ratings = len(self._levels.base_rates)
        count = min(ratings - 1, _SORTINGS) if len(self._sorted) else 0
        orders = np.tile(self._own_order, (len(histograms), 1 + count, 1))
        sums = histograms[:, self._sorted]
        residuals = sums[..., ratings : 2 * ratings]
        steps = residuals / (sums[..., 2 * ratings : 3 * ratings] + 1)
        worst = np.argsort(-(steps * residuals).sum(axis=(0, 1)), kind="stable")[:count]
        keys = np.arctan(steps[..., worst].swapaxes(1, 2)) + 4 * self._sorted_owners
        orders[:, 1:, self._sorted] = self._own_order[self._sorted[keys.argsort(kind="stable")]]
        return orders


class Found(NamedTuple):
    firsts: list[int]
    is_category: Flags
    orders: Integers
    priorities: Floats
    cuts: Integers
    """These two are by parent, attribute, order, and whether the run is what the clause forbids."""

    def ranked(self, most: int) -> Iterator[tuple[float, tuple[int, ...]]]:
        """The highest priorities, each with its index, which starts with the parent's."""
        flat = self.priorities.ravel()
        best = np.flatnonzero(flat > -np.inf)
        best = best[np.argsort(-flat[best], kind="stable")[:most]]
        indexes = np.transpose(np.unravel_index(best, self.priorities.shape)).tolist()
        return zip(flat[best].tolist(), map(tuple, indexes), strict=True)

    def clause(self, index: tuple[int, ...]) -> Clause:
        parent, attribute, order, is_forbidden = index
        first, end = self.firsts[attribute : attribute + 2]
        cut = int(self.cuts[index])
        if not self.is_category[attribute]:
            return attribute, _span(cut + 1, end - first) if is_forbidden else _span(0, cut + 1)
        run = frozenset(
            self.orders[parent, order, first : first + cut + 1].tolist() if order else [cut]
        )
        return attribute, _span(0, end - first) - run if is_forbidden else run


@lru_cache(4096)
def _span(start: int, end: int) -> frozenset[int]:
    return frozenset(range(start, end))


@kernel
def _scan(
    levels: _Levels,
    parent: _Parent,
    histogram: SingleTable,
    orders: IntegerTable,
    priorities: Annotated[Floats, 3],
    cuts: Annotated[Integers, 3],
) -> None:
    """Keeps the best cut of each attribute, order and side."""
    rates, lanes = levels.base_rates, 3 * len(levels.base_rates)
    alternatives, penalties = levels.complexity
    total, run, sums, terms = np.empty(lanes), np.empty(lanes), np.empty(lanes), np.empty(lanes)
    for attribute in range(len(levels.is_category)):
        first, is_category = levels.firsts[attribute], levels.is_category[attribute]
        width = levels.firsts[attribute + 1] - first
        for lane in range(lanes):
            total[lane] = 0
            for level in range(width):
                total[lane] += histogram[first + level, lane]
        for order in range(len(orders) if is_category and width >= _FEWEST_TO_SORT else 1):
            is_single = is_category and order == 0
            for cut in range(width if is_single and width > 2 else width - 1):
                place, size = first + orders[order, first + cut], 1 if is_single else cut + 1
                for lane in range(lanes):
                    run[lane] = histogram[place, lane] + (run[lane] if size > 1 else 0)
                if size > 1 and not is_category and not _rows(histogram[place], len(rates)):
                    continue
                for side in range(2):
                    for lane in range(lanes):
                        sums[lane] = total[lane] - run[lane] if side else run[lane]
                    like = first + (width - size if side else size) - 1
                    found = priority(
                        _gain(sums, rates, levels.least_rows, parent, terms),
                        parent.log_alternatives + alternatives[like],
                        parent.penalty + penalties[like],
                    )
                    if found > priorities[attribute, order, side]:
                        priorities[attribute, order, side] = found
                        cuts[attribute, order, side] = cut


@routine
def _rows(sums: Floats | Singles, ratings: int) -> float:
    rows = 0.0
    for rating in range(ratings):
        rows += sums[rating]
    return rows


@routine
def _gain(
    sums: Floats, base_rates: Floats, least_rows: int, parent: _Parent, terms: Floats
) -> float:
    """Roughly what one Newton step along a clause's evidence would add to the likelihood."""
    ratings = len(base_rates)
    if _rows(sums, ratings) < least_rows - 0.5:
        return -np.inf
    plain = weighted = total = 0.0
    for rating in range(ratings):
        terms[rating] = log(np.float32(max(sums[rating], 0) / base_rates[rating] + PRIOR_ROWS))
        hessian = max(sums[2 * ratings + rating], 1e-9)
        plain, weighted = plain + terms[rating], weighted + terms[rating] * hessian
        total += hessian
    plain, weighted = plain / ratings, weighted / total
    squares = gradient = curvature = concentration = 0.0
    for rating in range(ratings):
        hessian, term = max(sums[2 * ratings + rating], 1e-9), terms[rating] - weighted
        squares += (terms[rating] - plain) * (terms[rating] - plain)
        gradient += term * sums[ratings + rating]
        curvature += term * term * hessian
        concentration += hessian * hessian
    # The Hessian's diagonal alone, scaled to be exact for two ratings and for an even spread.
    curvature /= max(1 - concentration / (total * total), 0.5)
    curvature *= max(1 - total / parent.enclosing, 0.05)
    gain: float = gradient * gradient / (2 * (curvature + l2_penalty(squares, parent.l2)))
    return gain if gradient > 0 or parent.is_present else gain * _WRONG_WAY
