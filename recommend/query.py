"""What is asked: a query for each list, with its history, and options for them all."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal, Protocol, Self, get_args

import numpy as np

from needrate.common.arrays import Integers
from needrate.common.errors import NeedrateError
from needrate.common.ragged import ragged

ListKind = Literal["for_you", "similar", "together", "again", "trending", "bestsellers"]
Baseline = Literal["bestsellers", "trending"]
"""A list that is the same for everyone, but for its filters."""

LIST_KINDS = get_args(ListKind)
FOR_YOU, SIMILAR, TOGETHER, AGAIN, TRENDING, BESTSELLERS = range(len(LIST_KINDS))
ANCHORED = "similar", "together"
DEFAULT_TOP = 10
DEFAULT_REASONS = 3
ALL_REASONS = 1 << 20
MAX_HISTORY = 10_000

Ignored = dict[int, Counter[str]]
"""By a query's position, how many of its parts were passed over, for each cause."""


class InvalidQuery(NeedrateError):
    """A part of a query that can't be answered. The message has its place in the event."""


@dataclass(frozen=True)
class Options:
    reasons: int | None = DEFAULT_REASONS
    """The most that a prediction gives. None gives all."""
    repeats: bool = False
    """Whether a ranking may hold what the customer has, unless the query says."""
    explore: float = 0
    """The share of rankings that put first a product that the model would not have."""
    baseline: Baseline | None = None
    """Takes the place of every kind of list. It needs a model with choices, and never explores."""


class Query(Protocol):
    """How would this customer rate this product, or else these, or else any?"""

    event_id: Any
    customer_id: Any
    profile: Any
    """A mapping or a struct."""
    product: Any
    products: list[Any] | None
    top: int | None
    history: Any
    """Ratings by product."""
    activity: Any
    """An Activity."""
    repeats: bool | None
    rank_by: Any
    list_kind: Any
    """One of LIST_KINDS, or None for the first."""
    anchors: list[Any] | None
    offset: int | None
    rules: Any
    passed_over: Any
    """By product, how often the customer was shown it and did nothing."""
    exclude: list[Any] | None
    where: Any
    """Conditions by column."""


@dataclass(frozen=True)
class Histories:
    """Past ratings, with each customer's together and in the customers' order."""

    counts: Integers
    """By customer."""
    products: Integers
    ratings: Integers

    @classmethod
    def none(cls, customers: int) -> Self:
        return cls(np.zeros(customers, np.intp), np.zeros(0, np.intp), np.zeros(0, np.intp))

    @property
    def starts(self) -> Integers:
        return np.cumsum(self.counts) - self.counts

    def latest(self, most: Integers | int) -> Self:
        counts = np.minimum(self.counts, most)
        _, places = ragged(np.cumsum(self.counts) - counts, counts)
        return type(self)(counts, self.products[places], self.ratings[places])

    def take(self, customers: Integers) -> Self:
        _, places = ragged(self.starts[customers], self.counts[customers])
        return type(self)(self.counts[customers], self.products[places], self.ratings[places])
