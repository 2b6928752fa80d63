"""The chance that each expert is necessary, for rows whose attributes may be unknown.

An unknown condition holds at its training frequency, independently of the others.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray

from needrate.common.arrays import Floats, Integers
from needrate.common.ragged import ragged
from needrate.models.attributes import Attribute
from needrate.recommend.scores import Pairs

from .matching import Clause, Clauses, Precondition, implications

Matrix = NDArray[np.floating[Any]]
"""Shape (experts, rows)."""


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


class Necessity:
    """`displacers` says who may displace whom. By default, every expert that implies another."""

    def __init__(
        self,
        attributes: Sequence[Attribute],
        preconditions: Sequence[Precondition],
        displacers: dict[int, list[int]] | None = None,
        dtype: type = np.float64,
    ) -> None:
        self._clauses = Clauses(
            preconditions, lambda clause: clause_probabilities(attributes, clause), dtype
        )
        if displacers is None:
            displacers = nearest_displacers(implications(preconditions))
        # Each pass handles every expert's next displacer. The longest lists come first.
        general = sorted(displacers, key=lambda expert: (-len(displacers[expert]), expert))
        self._general = np.array(general, np.intp)
        self._passes = [
            np.array([specific for specific in column if specific is not None], np.intp)
            for column in zip_longest(*(displacers[expert] for expert in general))
        ]

    def matching(self, levels: Integers) -> Matrix:
        holds = self._clauses.look_up(levels)
        first, *others = self._clauses.numbers
        matching: Matrix = holds[first]
        for numbers in others:
            matching *= holds[numbers]
        return matching

    def necessary(self, matching: Matrix) -> Matrix:
        """Where an expert matches, one that implies it does at the ratio of their chances."""
        necessary = matching.copy()
        general = matching[self._general]
        divisor = np.maximum(general, 1e-30)
        for specific in self._passes:
            general[: len(specific)] *= 1 - matching[specific] / divisor[: len(specific)]
        necessary[self._general] = np.maximum(general, 0)
        return necessary


class PairNecessity:
    """What `Necessity` gives, for only some pairs of a row and an expert.

    Training needs the whole matrix. In scoring, few pairs are in doubt.
    """

    def __init__(
        self, attributes: Sequence[Attribute], preconditions: Sequence[Precondition]
    ) -> None:
        # One table after another, each starting with its entry for unknown. A first one of ones
        # pads short preconditions.
        starts, tables = {}, [np.ones(len(attributes[0].shares) + 1)]
        end = len(tables[0])
        shape = max(map(len, preconditions), default=1), len(preconditions)
        self._attributes, self._starts = np.zeros(shape, np.intp), np.ones(shape, np.intp)
        for expert, precondition in enumerate(preconditions):
            for slot, clause in enumerate(precondition):
                if clause not in starts:
                    tables.append(np.roll(clause_probabilities(attributes, clause), 1))
                    starts[clause], end = end + 1, end + len(tables[-1])
                self._attributes[slot, expert] = clause[0]
                self._starts[slot, expert] = starts[clause]
        self._tables = np.concatenate(tables)
        displacers = nearest_displacers(implications(preconditions))
        listed = [displacers.get(expert, []) for expert in range(len(preconditions))]
        self._displacers = np.array(list(chain.from_iterable(listed)), np.intp)
        self._counts = np.array(list(map(len, listed)), np.intp)
        self._firsts = np.cumsum(self._counts) - self._counts

    def of(self, levels: Integers, pairs: Pairs) -> Floats:
        necessary = self._matching(levels, pairs.rows, pairs.experts)
        owners, places = ragged(self._firsts[pairs.experts], self._counts[pairs.experts])
        displacing = self._matching(levels, pairs.rows[owners], self._displacers[places])
        spared = 1 - displacing / np.maximum(necessary[owners], 1e-30)
        np.multiply.at(necessary, owners, spared)
        return np.maximum(necessary, 0)

    def _matching(self, levels: Integers, rows: Integers, experts: Integers) -> Floats:
        cells, matching = levels.ravel(order="F"), np.ones(len(rows))
        for attributes, starts in zip(self._attributes * len(levels), self._starts, strict=True):
            matching *= self._tables[starts[experts] + cells[attributes[experts] + rows]]
        return matching
