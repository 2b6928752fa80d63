"""Which experts are necessary for a row: they match it, and no more specific match does."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, groupby, zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .attributes import Attribute, Floats, Integers

Clause = tuple[int, frozenset[int]]
"""A condition in numbers: an attribute's position, and the levels it may have."""

Precondition = tuple[Clause, ...]
"""Clauses on distinct attributes, in the attributes' order."""


@dataclass(frozen=True)
class Pairs:
    """Pairs of a row and an expert. Within each row, the experts come in rising order."""

    rows: Integers
    experts: Integers
    row_count: int

    def total(self, values: Floats) -> Floats:
        """Sum one value a pair into one a row.

        A matrix product would round differently from one batch size to the next. This adds in
        the experts' order, so that a row's answer never depends on its neighbours.
        """
        return np.bincount(self.rows, values, self.row_count).astype(np.float64, copy=False)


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


class Matcher:
    """Matches whole batches of rows, given as levels of shape (rows, attributes)."""

    def __init__(
        self, attributes: Sequence[Attribute], preconditions: Sequence[Precondition]
    ) -> None:
        clauses, numbered = _numbered(preconditions)
        # By attribute: whether each of its clauses allows each level, and last, unknown.
        allows = defaultdict(list)
        for attribute, levels in clauses:
            allowed = np.zeros(len(attributes[attribute].shares) + 1, bool)
            allowed[list(levels)] = True
            allows[attribute].append(allowed)
        self._allows = {attribute: np.array(table) for attribute, table in allows.items()}

        # Shorter preconditions are padded with one more clause, which always holds.
        padded = list(zip_longest(*numbered, fillvalue=len(clauses))) or [()]
        self._clauses = np.array(padded, np.intp)

        edges = np.array(implications(preconditions), np.intp).reshape(-1, 2)
        self._general, self._first_edge = np.unique(edges[:, 0], return_index=True)
        self._specific = edges[:, 1].copy()

    def necessary_bits(self, levels: Integers) -> NDArray[np.uint8]:
        """A bitset of rows for each expert. A condition on an unknown attribute does not hold."""
        holds = np.packbits(self._by_clause(self._allows, levels, np.bool_), axis=1)
        words = np.zeros((len(holds), -(-len(levels) // 64)), np.uint64)
        words.view(np.uint8)[:, : holds.shape[1]] = holds
        matches = np.bitwise_and.reduce(words[self._clauses])
        if len(self._general):
            displaced = np.bitwise_or.reduceat(matches[self._specific], self._first_edge)
            matches[self._general] &= ~displaced
        bits: NDArray[np.uint8] = matches.view(np.uint8)
        return bits

    def necessary(self, levels: Integers) -> Pairs:
        """The necessary experts, row by row."""
        flags = np.unpackbits(self.necessary_bits(levels), axis=1, count=len(levels))
        rows, experts = np.divmod(np.flatnonzero(flags.view(bool).T), max(len(flags), 1))
        return Pairs(rows, experts, len(levels))

    @staticmethod
    def _by_clause(tables: dict[int, NDArray[Any]], levels: Integers, dtype: type) -> NDArray[Any]:
        looked_up = [table.take(levels[:, column], axis=1) for column, table in tables.items()]
        return np.concatenate([*looked_up, np.ones((1, len(levels)), dtype)])
