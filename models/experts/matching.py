"""Which experts are necessary for a row: they match it, and no more specific match does."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import chain, groupby, zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray

from needrate.common.arrays import Flags, Integers
from needrate.common.lookup import UNKNOWN
from needrate.models.attributes import Attribute
from needrate.recommend.scores import Pairs

Clause = tuple[int, frozenset[int]]
"""A condition in numbers: an attribute's position, and the levels it may have."""

Precondition = tuple[Clause, ...]
"""Clauses on distinct attributes, in the attributes' order."""

Bitsets = NDArray[np.uint64]
"""Shape (sets, words): one bit for each row of a batch."""

_BITS = (128 >> np.arange(8)).astype(np.uint8)


def packed(flags: Flags) -> Bitsets:
    octets = np.packbits(flags, axis=1)
    words = np.zeros((len(flags), -(-flags.shape[1] // 64)), np.uint64)
    words.view(np.uint8)[:, : octets.shape[1]] = octets
    return words


def implications(preconditions: Sequence[Precondition]) -> list[tuple[int, int]]:
    """The (general, specific) pairs of positions, where the second strictly implies the first."""
    clauses, numbered = _numbered(preconditions)
    wider: list[list[int]] = []
    for _, group in groupby(enumerate(clauses), key=lambda entry: entry[1][0]):
        siblings = [(number, levels) for number, (_, levels) in group]
        wider += [[n for n, other in siblings if levels <= other] for _, levels in siblings]

    # In a trie of the preconditions, each one finds those it implies by widening or skipping.
    children: list[dict[int, int]] = [{}]
    ending_at = defaultdict(list)
    ends = []
    for position, precondition in enumerate(numbered):
        node = 0
        for clause in precondition:
            node = children[node].setdefault(clause, len(children))
            if node == len(children):
                children.append({})
        ending_at[node].append(position)
        ends.append(node)
    found = []
    for specific, precondition in enumerate(numbered):
        nodes = [0]
        for clause in precondition:
            nodes += [children[at][n] for at in nodes for n in wider[clause] if n in children[at]]
        nodes.remove(ends[specific])
        found += [(general, specific) for node in nodes for general in ending_at.get(node, ())]
    return sorted(found)


def _numbered(preconditions: Sequence[Precondition]) -> tuple[list[Clause], list[list[int]]]:
    """The distinct clauses in the attributes' order, and each precondition as their numbers."""
    distinct = set(chain.from_iterable(preconditions))
    clauses = sorted(distinct, key=lambda clause: (clause[0], sorted(clause[1])))
    number = {clause: position for position, clause in enumerate(clauses)}.__getitem__
    return clauses, [list(map(number, precondition)) for precondition in preconditions]


class Clauses:
    """The distinct clauses of some preconditions, each with a table of one entry a level."""

    def __init__(
        self,
        preconditions: Sequence[Precondition],
        table_of: Callable[[Clause], NDArray[Any]],
        dtype: type,
    ) -> None:
        clauses, numbered = _numbered(preconditions)
        self._dtype, self._count = dtype, len(clauses)
        self.attributes = np.array([attribute for attribute, _ in clauses], np.intp)
        self._tables: dict[int, NDArray[Any]] = {
            attribute: np.array(list(map(table_of, group)), dtype)
            for attribute, group in groupby(clauses, key=lambda clause: clause[0])
        }
        # Shape (conditions, experts). Short preconditions are padded with a clause that holds.
        slots = list(zip_longest(*numbered, fillvalue=len(clauses)))
        self.numbers = np.array(slots or [(len(clauses),) * len(numbered)], np.intp)

    def look_up(self, levels: Integers) -> NDArray[Any]:
        """Each clause's entry for each row of levels: shape (clauses + 1, rows)."""
        entries: NDArray[Any] = np.empty((self._count + 1, len(levels)), self._dtype)
        start = 0
        for column, table in self._tables.items():
            table.take(levels[:, column], 1, entries[start : start + len(table)], mode="wrap")
            start += len(table)
        entries[-1] = 1
        return entries


class Matcher:
    """Matches whole batches of rows, given as levels of shape (rows, attributes)."""

    def __init__(
        self, attributes: Sequence[Attribute], preconditions: Sequence[Precondition]
    ) -> None:
        def allowed(clause: Clause) -> Flags:
            table = np.zeros(len(attributes[clause[0]].shares) + 1, bool)
            table[list(clause[1])] = True
            return table

        self._clauses = Clauses(preconditions, allowed, np.bool_)
        edges = np.array(implications(preconditions), np.intp).reshape(-1, 2)
        self._general, self._first_edge = np.unique(edges[:, 0], return_index=True)
        self._specific = edges[:, 1].copy()

    def matching_bits(self, levels: Integers) -> Bitsets:
        """The rows that each expert matches. A condition on an unknown attribute does not hold."""
        return self._all_hold(packed(self._clauses.look_up(levels)))

    def necessary_bits(self, levels: Integers) -> Bitsets:
        matches = self.matching_bits(levels)
        return matches & ~self._displaced(matches)

    def necessary(self, levels: Integers) -> Pairs:
        """The necessary experts, row by row."""
        return _pairs(self.necessary_bits(levels), len(levels))

    def possibly_necessary(self, levels: Integers) -> tuple[Pairs, Flags, Flags]:
        """The experts that unknown attributes could make necessary, row by row.

        And for each pair, whether it is necessary as things stand, and whether it is sure to stay.
        """
        holds = packed(self._clauses.look_up(levels))
        matches = self._all_hold(holds)
        holds[:-1] |= packed(levels.T == UNKNOWN)[self._clauses.attributes]
        may_match = self._all_hold(holds)
        pairs = _pairs(may_match & ~self._displaced(matches), len(levels))
        octets, bits = np.divmod(pairs.rows, 8)
        octets += pairs.experts * (8 * holds.shape[1])
        masks = _BITS[bits]
        now, surely = (
            sets.view(np.uint8).take(octets) & masks > 0
            for sets in (matches, matches & ~self._displaced(may_match))
        )
        return pairs, now, surely

    def _all_hold(self, holds: Bitsets) -> Bitsets:
        matches: Bitsets = np.bitwise_and.reduce(holds[self._clauses.numbers])
        return matches

    def _displaced(self, matches: Bitsets) -> Bitsets:
        """The rows in which a more specific expert matches."""
        displaced = np.zeros_like(matches)
        if len(self._general):
            specific = matches[self._specific]
            displaced[self._general] = np.bitwise_or.reduceat(specific, self._first_edge)
        return displaced


def _pairs(bits: Bitsets, row_count: int) -> Pairs:
    flags = np.unpackbits(np.ascontiguousarray(bits.view(np.uint8).T), axis=0, count=row_count)
    cells = np.flatnonzero(flags.view(bool))
    rows = cells // max(len(bits), 1)
    return Pairs(rows, cells - rows * len(bits), row_count)
