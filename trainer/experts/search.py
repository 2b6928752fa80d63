"""Step 1 of the `fitted` method: search for preconditions whose rows the model gets wrong."""

from collections.abc import Iterator, Sequence, Set

import numpy as np

from needrate.models.experts.matching import Clause, Precondition

from .clauses import ClauseFinder, Found
from .histograms import Cells, histograms_of, lanes_of
from .likelihood import Fit
from .memberships import Memberships

MAX_CONDITIONS = 4

_BEAM = 8
_BEAM_PER_PARENT = 3
_SEEDS = 8
_POOL = 120
_POOL_PER_PARENT = 6


class Search:
    """A beam search, which adds one clause at a time."""

    def __init__(self, rows: Memberships, least_rows: int) -> None:
        self._rows, self._cells = rows, Cells.of(rows.examples)
        self._finder = ClauseFinder(rows.examples, self._cells, least_rows)
        self._random = np.random.default_rng(0)

    def candidates(
        self, fit: Fit, present: Sequence[Precondition], tried: Set[Precondition]
    ) -> list[Precondition]:
        """The most promising untried preconditions."""
        lanes, ratings = lanes_of(fit.point), self._rows.examples.rating_count
        total_hessian = float((fit.point.probabilities * (1 - fit.point.probabilities)).sum())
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
            histograms = histograms_of(self._cells, self._rows.matching(parents), lanes, ratings)
            are_present = [parent in present for parent in parents]
            found = self._finder.best(parents, are_present, histograms, total_hessian, fit.l2)
            for child, priority, taken in _children(parents, found):
                can_grow = len(child) < MAX_CONDITIONS and child not in expanded
                if can_grow and taken <= _BEAM_PER_PARENT and len(beam) < _BEAM:
                    beam.append(child)
                if child not in tried:
                    pool[child] = max(priority, pool.get(child, priority))
        return sorted(pool, key=lambda child: -pool[child])[:_POOL]


def _children(
    parents: Sequence[Precondition], found: Found
) -> Iterator[tuple[Precondition, float, float]]:
    """The best first, each with its priority, and how many its parent has had by then."""
    taken, seen = [0.0] * len(parents), set()
    for priority, index in found.ranked(3 * _POOL):
        if taken[at := index[0]] >= _POOL_PER_PARENT:
            continue
        child = _narrowed(parents[at], found.clause(index))
        if child != parents[at] and len(child) <= MAX_CONDITIONS and child not in seen:
            seen.add(child)
            # The root stands for every one-condition expert, so it gets a larger share.
            taken[at] += 1 if parents[at] else 0.25
            yield child, priority, taken[at]


def _narrowed(parent: Precondition, clause: Clause) -> Precondition:
    """A second clause on one attribute tightens the first, which is how ranges arise."""
    attribute, levels = clause
    clauses = dict(parent)
    if present := clauses.get(attribute):
        levels = levels & present or present
    clauses[attribute] = levels
    return tuple(sorted(clauses.items()))
