"""Which training rows meet a precondition: surely, or with a chance where a cell is unknown."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import zip_longest
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from needrate.common.arrays import Flags, Integers, IntegerTable, Octets
from needrate.common.kernels import kernel
from needrate.common.lookup import UNKNOWN
from needrate.models.experts.matching import Clause, Precondition
from needrate.models.experts.necessity import nearest_displacers
from needrate.trainer.dataset.examples import Examples

Bitsets = NDArray[np.uint64]
"""Shape (sets, words), with a bit for each row."""

Chances = Annotated[Octets, 2]
"""Shape (preconditions, rows), from 0 to SURE. In single bytes, they stay in the cache."""

SURE = 255

_CLAUSES_KEPT = 2048


class Memberships:
    def __init__(self, examples: Examples) -> None:
        self.examples = examples
        self._everyone = _packed(np.ones(len(examples), bool))
        self._rated = [_packed(examples.ratings == at) for at in range(examples.rating_count)]
        self._gaps = [np.flatnonzero(column == UNKNOWN) for column in examples.levels.T]
        self._unknown = [_packed(column == UNKNOWN) for column in examples.levels.T]
        self._clause = lru_cache(_CLAUSES_KEPT)(partial(_rows_and_share, examples))

    def sure(self, preconditions: Sequence[Precondition]) -> Bitsets:
        return self._all_of([[self._clause(clause)[0] for clause in p] for p in preconditions])

    def rating_counts(self, sets: Bitsets) -> Integers:
        """Shape (sets, ratings)."""
        counts = [np.bitwise_count(sets & rows).sum(axis=1, dtype=np.intp) for rows in self._rated]
        return np.array(counts).T

    def unpacked(self, sets: Bitsets) -> Octets:
        return np.unpackbits(sets.view(np.uint8), axis=1, count=len(self.examples))

    def matching(self, preconditions: Sequence[Precondition]) -> Chances:
        """A clause on an unknown cell holds as often as it does on the known ones."""
        possible = [[self._possible(clause) for clause in p] for p in preconditions]
        chances = self.unpacked(self._all_of(possible))
        chances *= SURE
        for row, precondition in zip(chances, preconditions, strict=True):
            for clause in precondition:
                if len(gaps := self._gaps[clause[0]]):
                    _discount(row, gaps, self._clause(clause)[1])
        return chances

    def necessary(
        self, preconditions: Sequence[Precondition], pairs: Sequence[tuple[int, int]]
    ) -> Chances:
        """In `pairs`, the second displaces the first."""
        chances, nearest = self.matching(preconditions), nearest_displacers(pairs)
        # The most general go first, while their displacers' chances are still those of matching.
        generals = Counter(general for general, _ in pairs).most_common()
        edges = [(general, specific) for general, _ in generals for specific in nearest[general]]
        _displace(chances, np.array(edges, np.intp).reshape(-1, 2))
        return chances

    def _possible(self, clause: Clause) -> Bitsets:
        rows = self._clause(clause)[0]
        return rows | self._unknown[clause[0]] if len(self._gaps[clause[0]]) else rows

    def _all_of(self, groups: Sequence[Sequence[Bitsets]]) -> Bitsets:
        common = np.tile(self._everyone, (len(groups), 1))
        for sets in zip_longest(*groups, fillvalue=self._everyone):
            common &= np.array(sets)
        return common


def _rows_and_share(examples: Examples, clause: Clause) -> tuple[Bitsets, float]:
    shares, levels = examples.attributes[clause[0]].shares, sorted(clause[1])
    is_allowed = np.zeros(len(shares) + 1, bool)
    is_allowed[levels] = True
    rows = _packed(is_allowed.take(examples.levels[:, clause[0]]))
    return rows, sum(map(shares.__getitem__, levels)) / sum(shares)


def _packed(flags: Flags) -> Bitsets:
    octets = np.zeros(-(-len(flags) // 64) * 8, np.uint8)
    octets[: -(-len(flags) // 8)] = np.packbits(flags)
    return octets.view(np.uint64)


@kernel
def _discount(chances: Octets, rows: Integers, share: float) -> None:
    for row in rows:
        chances[row] = min(int(chances[row] * share + 0.5), SURE - 1)


@kernel
def _displace(chances: Chances, edges: IntegerTable) -> None:
    """Where an expert matches, one that implies it does at the ratio of their chances."""
    inverses = np.empty(chances.shape[1], np.float32)
    for edge in range(len(edges)):
        general, specific = chances[edges[edge, 0]], chances[edges[edge, 1]]
        if edge == 0 or edges[edge, 0] != edges[edge - 1, 0]:
            for row in range(len(general)):
                inverses[row] = np.float32(1) / max(np.float32(general[row]), np.float32(1))
        for row in range(len(general)):
            spared = max(np.float32(1) - specific[row] * inverses[row], np.float32(0))
            general[row] = np.int32(general[row] * spared + np.float32(0.5))
