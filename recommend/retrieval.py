"""Retrieve: from a whole catalogue, a shortlist that is worth scoring in full."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from needrate.common.arrays import Flags, Floats, Integers

from .objective import Objective
from .query import Histories

PRODUCT_SECONDS = 1.5e-8
"""Roughly how long one pass over an array takes for each product."""

_BLOCK = 64
_PAIRS_AT_ONCE = 4096
"""Of a customer and a product. In a small catalogue, many customers share a call's fixed cost."""

Customers = TypeVar("Customers", contravariant=True)


@dataclass(frozen=True)
class Ranking:
    """What one customer asks of the catalogue."""

    customer: int
    top: int
    excluded: Integers
    allowed: Flags | None = None
    shifts: Floats | None = None
    """By product, what rules add to its score."""

    @classmethod
    def each(cls, histories: Histories, top: int, allowed: Flags | None) -> list[Self]:
        """For each of these customers, without the products of their history."""
        owned = np.split(histories.products, histories.counts.cumsum())[:-1]
        return [cls(at, top, products, allowed) for at, products in enumerate(owned)]

    def open_among(self, size: int) -> Flags:
        """By product of the catalogue, whether the customer may have it."""
        is_open = np.ones(size, bool) if self.allowed is None else self.allowed.copy()
        is_open[self.excluded] = False
        return is_open


class Retriever(Protocol[Customers]):
    def shortlists(self, customers: Customers, rankings: Sequence[Ranking]) -> list[Integers]:
        """For each, some products that it may have, among which are the `top` by the objective."""

    def seconds(self, top: int) -> float:
        """Roughly how long it takes to make one shortlist, and to score that in full."""


@dataclass(frozen=True)
class ExactRetriever:
    """For a model that can afford the objective of every product."""

    objective: Objective
    values: Callable[[Objective, Integers], Floats]
    """From the levels of some customers, to shape (customers, products)."""
    rows: int
    """How many rows that scores for each customer."""
    row_seconds: float

    def seconds(self, top: int) -> float:
        return (self.rows + top) * self.row_seconds + 4 * PRODUCT_SECONDS * len(self.objective.ids)

    def shortlists(self, customers: Integers, rankings: Sequence[Ranking]) -> list[Integers]:
        levels = customers[[ranking.customer for ranking in rankings]]
        step = max(_PAIRS_AT_ONCE // len(self.objective.ids), 1)
        by_customer = chain.from_iterable(
            self.values(self.objective, levels[at : at + step])
            for at in range(0, len(levels), step)
        )
        return [
            highest(self.objective, values, ranking, ranking.top)
            for ranking, values in zip(rankings, by_customer, strict=True)
        ]


def spare(top: int) -> int:
    """An estimate can be a little off, so this many products are scored in full."""
    return 3 * top + 20


def highest(objective: Objective, values: NDArray[Any], ranking: Ranking, count: int) -> Integers:
    """The best products that it may have, in no order. It may overwrite `values`."""
    if ranking.allowed is not None:
        values = np.where(ranking.allowed, values, -np.inf)
    values[ranking.excluded] = -np.inf
    floor = -np.inf
    if len(values) > 2 * count * _BLOCK:
        # Each block's best is a product, so that many reach this. It saves most sorting.
        bests = values[: len(values) // _BLOCK * _BLOCK].reshape(_BLOCK, -1).max(axis=0)
        floor = np.partition(bests, -count)[-count]
    kept = np.flatnonzero(values > floor if floor == -np.inf else values >= floor)
    return objective.best(values[kept], kept, count)
