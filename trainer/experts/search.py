"""Step 1 of the `fitted` method: search for preconditions whose rows the model gets wrong."""

from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.sparse import csc_array

from needrate.common.arrays import Flags, Floats, Integers
from needrate.models.attributes import Attribute, Category
from needrate.models.experts.matching import Clause, Precondition
from needrate.models.experts.necessity import Matrix, clause_probabilities
from needrate.trainer.dataset.examples import Examples

from .complexity import Complexity, clause_complexity, complexity_of
from .likelihood import PRIOR_ROWS, Fit, l2_penalties, residuals_of

_ORDERINGS = 3

Histograms = Floats
"""Shape (3, ratings, parents, cells): counts, residuals and Hessians, summed by cell."""

MAX_CONDITIONS = 4

_BEAM = 8
_BEAM_PER_PARENT = 3
_SEEDS = 8
_POOL = 120
_POOL_PER_PARENT = 6
# Evidence that points away from the residuals is useless, but a narrower child's may not be.
_WRONG_WAY = 0.3


@dataclass(frozen=True)
class Family:
    """Clauses of one form, such as "at most x": one for each parent and each place in a block."""

    sums: Histograms
    sizes: Integers
    """By place: how many levels the clause allows."""
    levels: Callable[[int, int], Integers]
    """Given the parent and the place, those levels."""


def _first_cells(attributes: Sequence[Attribute]) -> Integers:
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
        self._unknown_cell = _first_cells(attributes)[self._attribute]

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
            span = slice(at - level[at], at - level[at] + width[at])
            levels: Integers = level[span if order is None else order[parent, span]]
            return levels

        yield Family(up_to, level + 1, lambda parent, at: ranked(parent, at)[: level[at] + 1])
        yield Family(
            totals - up_to,
            width - level - 1,
            lambda parent, at: ranked(parent, at)[level[at] + 1 :],
        )


class Search:
    """A beam search, which adds one clause at a time."""

    def __init__(self, examples: Examples, least_rows: int) -> None:
        attributes = examples.attributes
        self._examples = examples
        self._least_rows = least_rows
        self._base_rates = examples.base_rates()
        self._random = np.random.default_rng(0)
        self._columns = np.ascontiguousarray(examples.levels.T)
        *firsts, self._cell_count = _first_cells(attributes).tolist()
        self._cells = np.ascontiguousarray(examples.levels + 1 + firsts, np.int32)
        self._ones = np.ones(self._cells.size, np.float32)
        kinds = np.array([isinstance(attribute, Category) for attribute in attributes])
        self._blocks = [
            Block(attributes, np.flatnonzero(of_kind).tolist())
            for of_kind in (kinds, ~kinds)
            if of_kind.any()
        ]
        self._clause_probabilities = lru_cache(1024)(
            lambda clause: clause_probabilities(attributes, clause).astype(np.float32)
        )

    def candidates(
        self, fit: Fit, present: Sequence[Precondition], tried: Set[Precondition]
    ) -> list[Precondition]:
        """The most promising untried preconditions."""
        probabilities = fit.probabilities
        residuals = residuals_of(probabilities, self._examples.ratings)
        hessians = probabilities * (1 - probabilities)
        counts = residuals + probabilities
        by_row = np.vstack([counts, residuals, hessians]).T.astype(np.float32, "C")
        # Growing from present experts, whole or less one condition, finds their better variants.
        near = list({p[:at] + p[at + 1 :]: None for p in present for at in range(len(p) + 1)})
        beam = [(), *(near[at] for at in self._random.permutation(len(near))[:_SEEDS] if near[at])]
        expanded: set[Precondition] = set()
        pool: dict[Precondition, float] = {}
        for _ in range(MAX_CONDITIONS):
            parents, beam = beam, []
            if not parents:
                break
            expanded.update(parents)
            histograms = np.stack([self._histogram(parent, by_row) for parent in parents], axis=2)
            is_present = np.array([parent in present for parent in parents])
            taken = dict.fromkeys(parents, 0.0)
            for parent, child, priority in self._children(
                parents, is_present, histograms, hessians.sum(), fit.l2
            ):
                # The root stands for every one-condition expert, so it gets a larger share.
                taken[parent] += 1 if parent else 0.25
                can_grow = len(child) < MAX_CONDITIONS and child not in expanded
                if can_grow and taken[parent] <= _BEAM_PER_PARENT and len(beam) < _BEAM:
                    beam.append(child)
                if taken[parent] <= _POOL_PER_PARENT and child not in tried:
                    pool[child] = max(priority, pool.get(child, priority))
        return sorted(pool, key=lambda child: -pool[child])[:_POOL]

    def _children(
        self,
        parents: list[Precondition],
        is_present: Flags,
        histograms: Histograms,
        total_hessian: float,
        l2: float,
    ) -> Iterator[tuple[Precondition, Precondition, float]]:
        """Each parent with its best clauses added, the highest merit first."""
        attributes = self._examples.attributes
        parent_hessian = histograms[2].sum(axis=(0, 2)) / len(attributes)
        enclosing = np.where(is_present, parent_hessian, total_hessian)[:, None] + 1e-9
        inherited = complexity_of(parents, attributes)
        inherited = Complexity(inherited.log_alternatives[:, None], inherited.penalty[:, None])
        found: list[tuple[float, int, int, Block, Family]] = []
        for block in self._blocks:
            for family in block.families(histograms):
                gains = self._gains(family.sums, enclosing, is_present[:, None], l2)
                priorities = (inherited + block.complexity(family)).priority(gains)
                best = block.best(family, priorities)
                entries = zip(
                    priorities[best].tolist(), best[0].tolist(), best[1].tolist(), strict=True
                )
                found += [(*entry, block, family) for entry in entries]
        found.sort(key=lambda entry: -entry[0])
        seen = set()
        for priority, parent, place, block, family in found[: 3 * _POOL]:
            child = _narrowed(parents[parent], block.clause(family, parent, place))
            if child != parents[parent] and len(child) <= MAX_CONDITIONS and child not in seen:
                seen.add(child)
                yield parents[parent], child, priority

    def _histogram(self, parent: Precondition, by_row: Matrix) -> Floats:
        """Sums over the rows that may match, weighted by probability. Only sure matches count."""
        cells, count = self._cells, self._examples.rating_count
        if parent:
            matching = np.prod(
                [self._clause_probabilities(c).take(self._columns[c[0]]) for c in parent], axis=0
            )
            rows = np.flatnonzero(matching > 0)
            cells, by_row = cells.take(rows, axis=0), by_row.take(rows, axis=0)
            unsure = np.flatnonzero(matching[rows] < 1)
            by_row[unsure] *= matching[rows[unsure], None]
            by_row[unsure, :count] = 0
        ends = np.arange(len(cells) + 1, dtype=np.int32) * cells.shape[1]
        shape = (self._cell_count, len(cells))
        one_hot = csc_array((self._ones[: cells.size], cells.ravel(), ends), shape=shape)
        return np.array((one_hot @ by_row).T, np.float64, order="C").reshape(3, count, -1)

    def _gains(self, sums: Histograms, enclosing: Floats, displaces: Flags, l2: float) -> Floats:
        """Roughly what one Newton step along each clause's evidence would add to the likelihood.

        `enclosing` is the Hessian of what would be displaced: the parent or the catch-all.
        """
        counts, residuals, hessians = sums.astype(np.float32)
        terms = np.log(
            np.maximum(counts, 0) / self._base_rates[:, None, None] + PRIOR_ROWS, dtype=np.float32
        )
        terms -= terms.mean(axis=0)
        penalties = l2_penalties(np.moveaxis(terms, 0, -1), l2)
        hessians = np.maximum(hessians, 1e-9)
        total = hessians.sum(axis=0)
        terms -= (terms * hessians).sum(axis=0) / total
        gradient = (terms * residuals).sum(axis=0)
        # The Hessian's diagonal alone, scaled to be exact for two ratings and for an even spread.
        spread = np.maximum(1 - (hessians**2).sum(axis=0) / total**2, 0.5)
        curvature = (terms**2 * hessians).sum(axis=0) / spread
        curvature = curvature * np.maximum(1 - total / enclosing, 0.05)
        gains = gradient**2 / (2 * (curvature + penalties))
        gains *= np.where((gradient > 0) | displaces, 1, _WRONG_WAY)
        return np.where(counts.sum(axis=0) > self._least_rows - 0.5, gains, -np.inf)


def _narrowed(parent: Precondition, clause: Clause) -> Precondition:
    """A second clause on one attribute tightens the first, which is how ranges arise."""
    attribute, levels = clause
    clauses = dict(parent)
    clauses[attribute] = levels & clauses.get(attribute, levels) or clauses[attribute]
    return tuple(sorted(clauses.items()))
