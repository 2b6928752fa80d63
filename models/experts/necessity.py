"""Which experts are necessary for a row: they match it, and no more specific match does.

An unknown condition holds at its training frequency, independently of the others, so an expert may
be necessary only with some chance. A set of experts is a row of *bits*, 64 to an integer.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple, Self

import numpy as np

from needrate.common.arrays import Floats, Integers, IntegerTable, SingleTable
from needrate.common.kernels import instruction, kernel, routine, step
from needrate.common.lookup import UNKNOWN
from needrate.common.ragged import starts_of
from needrate.models.attributes import Attribute

from .matching import Clause, Precondition, implications


def clause_probabilities(attributes: Sequence[Attribute], clause: Clause) -> Floats:
    """The chance that a clause holds at each level, and last, when the level is unknown."""
    attribute, levels = clause
    shares = np.array(attributes[attribute].shares)
    chances = np.zeros(len(shares) + 1)
    chances[list(levels)] = 1
    chances[-1] = (shares * chances[:-1]).sum() / shares.sum()
    return chances


def nearest_displacers(pairs: Sequence[tuple[int, int]]) -> dict[int, list[int]]:
    """By general expert, those that imply it with none between: the rest add no rows to these."""
    displacers = defaultdict(set)
    for general, specific in pairs:
        displacers[general].add(specific)
    return {
        general: sorted(all_of.difference(*(displacers.get(between, ()) for between in all_of)))
        for general, all_of in displacers.items()
    }


class Preconditions(NamedTuple):
    """Of some experts, as kernels take them."""

    attributes: IntegerTable
    """For each that is used: its position, and the row in `holding` of its first level."""
    holding: IntegerTable
    """By level, the bits of the experts that allow it. The row before the first is for unknown.

    The very first row has every expert.
    """
    starts: IntegerTable
    """By expert, where its displacers start, and where its clauses do."""
    displacers: Integers
    clause_attributes: Integers
    clause_chances: Floats
    """That each holds, where its attribute is unknown."""

    @classmethod
    def of(
        cls,
        attributes: Sequence[Attribute],
        preconditions: Sequence[Precondition],
        displacers: dict[int, list[int]] | None = None,
    ) -> Self:
        """`displacers` says who may displace whom. By default, an expert that implies another."""
        if displacers is None:
            displacers = nearest_displacers(implications(preconditions))
        users = defaultdict[Clause, list[int]](list)
        for expert, precondition in enumerate(preconditions):
            for clause in precondition:
                users[clause].append(expert)
        used = sorted({attribute for attribute, _ in users})
        firsts = 2 + starts_of([len(attributes[at].shares) + 1 for at in used])
        first_of = dict(zip(used, firsts.tolist(), strict=False))
        holding = np.tile(_bits(range(len(preconditions)), len(preconditions)), (firsts[-1] - 1, 1))
        chances = {clause: clause_probabilities(attributes, clause) for clause in users}
        for clause, experts in users.items():
            failing = np.append(UNKNOWN, np.flatnonzero(chances[clause][:-1] == 0))
            holding[first_of[clause[0]] + failing] &= ~_bits(experts, len(preconditions))
        listed = [displacers.get(expert, []) for expert in range(len(preconditions))]
        clauses = list(chain.from_iterable(preconditions))
        return cls(
            np.array(list(first_of.items()), np.intp).reshape(-1, 2),
            holding,
            np.column_stack([starts_of(list(map(len, each))) for each in (listed, preconditions)]),
            np.fromiter(chain.from_iterable(listed), np.intp),
            np.array([attribute for attribute, _ in clauses], np.intp),
            np.array([chances[clause][-1] for clause in clauses], np.float64),
        )


def _bits(experts: Sequence[int], count: int) -> Integers:
    flags = np.zeros(-(-count // 64) * 64, bool)
    flags[experts] = True
    return np.packbits(flags, bitorder="little").view("<i8").astype(np.intp)


class Matches(NamedTuple):
    """Room for what `match` finds of one row."""

    sure: Integers
    possible: Integers
    """These two are the bits of those that match, and of those that may."""
    experts: Integers
    """Those that may be necessary, in order."""
    chances: Floats


@step
def room_for_matches(preconditions: Preconditions) -> Matches:
    bits, count = np.empty((2, preconditions.holding.shape[1]), np.intp), len(preconditions.starts)
    return Matches(bits[0], bits[1], np.empty(count, np.intp), np.empty(count))


@instruction
def lowest_bit(bits: int) -> int:
    return (int(bits) & -int(bits)).bit_length() - 1


@routine
def has(bits: Integers, expert: int) -> bool:
    return bool((bits[expert >> 6] >> (expert & 63)) & 1)


@routine
def match(preconditions: Preconditions, levels: Integers, found: Matches, surely: bool) -> int:
    """Gives how many it found. `surely` asks only for those that are necessary as things stand.

    Of the others, those are too that `found.sure` has.
    """
    sure, possible, holding = found.sure, found.possible, preconditions.holding
    for word in range(len(sure)):
        sure[word] = possible[word] = holding[0, word]
    for at in range(len(preconditions.attributes)):
        level = levels[preconditions.attributes[at, 0]]
        row = preconditions.attributes[at, 1] + level
        for word in range(len(sure)):
            sure[word] &= holding[row, word]
            possible[word] &= holding[row, word] if surely or level != UNKNOWN else -1
    count, starts = 0, preconditions.starts
    for word in range(len(sure)):
        bits = possible[word]
        while bits:
            expert, bits = 64 * word + lowest_bit(bits), bits & (bits - 1)
            chance = matching = _matching(preconditions, levels, sure, expert)
            is_displaced = False
            for at in range(starts[expert, 0], starts[expert + 1, 0]):
                displacer = preconditions.displacers[at]
                is_displaced = has(sure, displacer)
                if is_displaced:
                    break
                # Where an expert matches, one that implies it does at the ratio of their chances.
                if has(possible, displacer):
                    chance *= 1 - _matching(preconditions, levels, sure, displacer) / max(
                        matching, 1e-30
                    )
            found.experts[count], found.chances[count] = expert, max(chance, 0.0)
            count += not is_displaced
    return count


@routine
def _matching(preconditions: Preconditions, levels: Integers, sure: Integers, expert: int) -> float:
    """Of one that may match."""
    chance = 1.0
    if not has(sure, expert):
        for clause in range(preconditions.starts[expert, 1], preconditions.starts[expert + 1, 1]):
            if levels[preconditions.clause_attributes[clause]] == UNKNOWN:
                chance *= preconditions.clause_chances[clause]
    return chance


@kernel
def necessities(preconditions: Preconditions, levels: IntegerTable, surely: bool) -> SingleTable:
    """Shape (rows, experts). With `surely`, each is 0 or 1."""
    chances = np.zeros((len(levels), len(preconditions.starts) - 1), np.float32)
    found = room_for_matches(preconditions)
    for row in range(len(levels)):
        for at in range(match(preconditions, levels[row], found, surely)):
            chances[row, found.experts[at]] = found.chances[at]
    return chances
