"""The arrays that a model answers with."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Self

import numpy as np

from needrate.common.arrays import Flags, Floats, Integers
from needrate.common.ragged import ragged

from .query import Histories

NOTHING = -1
CAUSES = ("experts", "reputation", "profile", "history", "limit")
EXPERTS, REPUTATION, PROFILE, HISTORY, LIMIT = range(len(CAUSES))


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

    def where(self, kept: Flags | Integers) -> Self:
        return type(self)(self.rows[kept], self.experts[kept], self.row_count)

    def take(self, rows: Integers) -> Self:
        """The pairs of these rows, numbered anew. The present rows must be in rising order."""
        starts = np.searchsorted(self.rows, rows)
        counts = np.searchsorted(self.rows, rows, side="right") - starts
        owners, pairs = ragged(starts, counts)
        return type(self)(owners, self.experts[pairs], len(rows))

    @classmethod
    def joined(cls, chunks: Sequence[Self]) -> Self:
        *firsts, count = accumulate((chunk.row_count for chunk in chunks), initial=0)
        rows = [chunk.rows + first for chunk, first in zip(chunks, firsts, strict=True)]
        experts = [chunk.experts for chunk in chunks]
        return cls(np.concatenate(rows), np.concatenate(experts), count)


@dataclass(frozen=True)
class Scores:
    """What a model says of some rows, each a customer with a product."""

    probabilities: Floats
    """Shape (rows, ratings)."""
    ignorance: Floats
    abstains: Flags
    ask_next: Integers
    """For an abstention or a close call, the attribute to ask about; otherwise NOTHING."""
    necessary: Pairs
    effects: Floats
    """Shape (rows, CAUSES): they add up to the expected rating. With no history, no columns."""
    features: Floats
    """What the model needs of each row to find its `influences`."""

    def take(self, rows: Integers) -> Self:
        return type(self)(
            self.probabilities[rows],
            self.ignorance[rows],
            self.abstains[rows],
            self.ask_next[rows],
            self.necessary.take(rows),
            self.effects[rows],
            self.features[rows],
        )

    @classmethod
    def joined(cls, chunks: Sequence[Self]) -> Self:
        if len(chunks) == 1:
            return chunks[0]
        return cls(
            np.concatenate([chunk.probabilities for chunk in chunks]),
            np.concatenate([chunk.ignorance for chunk in chunks]),
            np.concatenate([chunk.abstains for chunk in chunks]),
            np.concatenate([chunk.ask_next for chunk in chunks]),
            Pairs.joined([chunk.necessary for chunk in chunks]),
            np.concatenate([chunk.effects for chunk in chunks]),
            np.concatenate([chunk.features for chunk in chunks]),
        )


@dataclass(frozen=True)
class Influences:
    """How past ratings moved the expected ratings of some rows."""

    histories: Histories
    """By row."""
    effects: Floats
    """By past rating."""
    directions: Floats
    """By row: 1 if a higher expected rating is likelier to satisfy, or else -1."""


@dataclass(frozen=True)
class Inputs:
    """What some queries gave the model."""

    codes: Integers
    """Shape (queries, attributes): the levels that were scored. A ranking gives no product's."""
    unknown: Flags
    """Shape (queries, columns), like the next."""
    unseen: Flags
    """Unknown, not for being absent, but for a value that training never saw."""
