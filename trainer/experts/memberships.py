"""Which training rows meet a precondition: surely, or with a chance where a cell is unknown."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from needrate.common.arrays import Flags, FlagTable, Integers, IntegerTable, Octets
from needrate.common.kernels import kernel, routine
from needrate.common.lookup import UNKNOWN
from needrate.models.experts.matching import Clause, Precondition
from needrate.trainer.dataset.examples import Examples

Bitsets = Annotated[NDArray[np.uint64], 2]
"""Shape (sets, words), with a bit for each row or level."""

Chances = Annotated[Octets, 2]
"""Shape (preconditions, rows), from 0 to SURE. In single bytes, they stay in the cache."""

SURE = 255


class _Clauses(dict[Clause, int]):
    """Numbers each clause when it is first asked for. The number 0 is for one that always holds."""

    def __init__(self, examples: Examples) -> None:
        self._examples = examples
        shares = (np.append(attribute.shares, 0) for attribute in examples.attributes)
        self._shares = [each / each.sum() for each in shares]
        self.rows = _packed(np.ones((1, len(examples)), bool))
        self.levels = _packed(np.zeros((1, max(map(len, self._shares), default=0)), bool))
        self.attributes, self.shares = np.array([UNKNOWN]), np.ones(1)

    def numbers(self, preconditions: Sequence[Precondition]) -> IntegerTable:
        """Shape (conditions, preconditions), padded with 0."""
        numbers = [[self[clause] for clause in each] for each in preconditions]
        return np.array(list(zip_longest(*numbers, fillvalue=0)) or [(0,) * len(numbers)], np.intp)

    def __missing__(self, clause: Clause) -> int:
        attribute, number = clause[0], len(self) + 1
        if number == len(self.shares):
            tables = self.rows, self.levels, self.attributes, self.shares
            doubled = (np.concatenate([table, np.zeros_like(table)]) for table in tables)
            self.rows, self.levels, self.attributes, self.shares = doubled
        is_allowed = np.zeros(len(self._shares[attribute]), bool)
        is_allowed[list(clause[1])] = True
        holds = is_allowed.take(self._examples.levels[:, attribute])
        for table, flags in (self.rows, holds), (self.levels, is_allowed):
            octets = np.packbits(flags)
            table[number].view(np.uint8)[: len(octets)] = octets
        self.attributes[number] = attribute
        self.shares[number] = self._shares[attribute] @ is_allowed
        self[clause] = number
        return number


class Memberships:
    def __init__(self, examples: Examples) -> None:
        self.examples, self._clauses = examples, _Clauses(examples)
        self._rated = _packed(np.arange(examples.rating_count)[:, None] == examples.ratings)
        # A last attribute, with no gaps, is that of the clause that always holds.
        is_unknown = np.pad(examples.levels.T == UNKNOWN, ((0, 1), (0, 0)))
        self._unknown, self._gaps = _packed(is_unknown), list(map(np.flatnonzero, is_unknown))
        self._has_gaps = np.array([len(gaps) > 0 for gaps in self._gaps])

    def sure(self, preconditions: Sequence[Precondition]) -> Bitsets:
        numbers = self._clauses.numbers(preconditions)
        common: Bitsets = np.bitwise_and.reduce(self._clauses.rows[numbers])
        return common

    def rating_counts(self, sets: Bitsets) -> Integers:
        """Shape (sets, ratings)."""
        counts = [np.bitwise_count(sets & rows).sum(axis=1, dtype=np.intp) for rows in self._rated]
        return np.array(counts).T

    def unpacked(self, sets: Bitsets) -> Octets:
        return np.unpackbits(sets.view(np.uint8), axis=1, count=len(self.examples))

    def matching(self, preconditions: Sequence[Precondition]) -> Chances:
        """A clause on an unknown cell holds as often as it does on the known ones."""
        numbers = (clauses := self._clauses).numbers(preconditions)
        attributes = clauses.attributes[numbers]
        possible = np.bitwise_and.reduce(clauses.rows[numbers] | self._unknown[attributes])
        chances = self.unpacked(possible)
        chances *= SURE
        for slot, at in np.argwhere(self._has_gaps[attributes]).tolist():
            gaps = self._gaps[attributes[slot, at]]
            _discount(chances[at], gaps, clauses.shares[numbers[slot, at]])
        return chances

    def implications(self, preconditions: Sequence[Precondition]) -> FlagTable:
        """Whether each strictly implies each other one."""
        numbers = self._clauses.numbers(preconditions).T.copy()
        implies = np.empty((len(numbers), len(numbers)), bool)
        _fill_implications(numbers, self._clauses.attributes, self._clauses.levels, implies)
        return implies & ~implies.T

    def necessary(self, preconditions: Sequence[Precondition], displaces: FlagTable) -> Chances:
        """`displaces` has some or all of their implications."""
        chances, counted = self.matching(preconditions), displaces.astype(np.float32)
        # One who displaces a displacer adds no rows to those of that one.
        is_nearest = displaces & (counted @ counted == 0)
        # The most general go first, while their displacers' chances are still those of matching.
        generals = np.argsort(-counted.sum(axis=0), kind="stable")
        places, specifics = np.nonzero(is_nearest.T[generals])
        _displace(chances, np.column_stack([generals[places], specifics]))
        return chances


def _packed(flags: Flags) -> Bitsets:
    octets = np.packbits(flags, axis=1)
    words = np.zeros((len(flags), -(-flags.shape[1] // 64)), np.uint64)
    words.view(np.uint8)[:, : octets.shape[1]] = octets
    return words


@kernel
def _fill_implications(
    numbers: IntegerTable, attributes: Integers, levels: Bitsets, implies: FlagTable
) -> None:
    for specific in range(len(numbers)):
        for general in range(len(numbers)):
            implies[specific, general] = True
            for slot in range(numbers.shape[1]):
                wider = numbers[general, slot]
                if wider and not _has_narrower(numbers[specific], wider, attributes, levels):
                    implies[specific, general] = False
                    break


@routine
def _has_narrower(clauses: Integers, wider: int, attributes: Integers, levels: Bitsets) -> bool:
    for slot in range(len(clauses)):
        if attributes[clauses[slot]] == attributes[wider]:
            for word in range(levels.shape[1]):
                if levels[clauses[slot], word] & ~levels[wider, word]:
                    return False
            return True
    return False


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
