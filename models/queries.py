"""What a model is asked, and the arrays that it answers with."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, Self

from msgspec import Struct

from needrate.common.arrays import Flags, Floats, Integers

from .fusion import Fused
from .history.packed import PackedHistory
from .history.tastes import Tastes
from .profiles import Profile

DEFAULT_TOP = 10
DEFAULT_REASONS = 3

Ignored = dict[int, Counter[str]]
"""By a query's position, how many of its parts were passed over, for each cause."""


class Query(Protocol):
    """How would this customer rate this product, or else these, or else any?"""

    @property
    def profile(self) -> Profile | Struct: ...
    @property
    def product(self) -> object: ...
    @property
    def products(self) -> Sequence[object] | None: ...
    @property
    def top(self) -> int | None: ...
    @property
    def history(self) -> Mapping[str, object] | PackedHistory | None: ...
    @property
    def exclude(self) -> Sequence[object] | None: ...
    @property
    def where(self) -> Mapping[str, object] | None: ...


@dataclass(frozen=True)
class Inputs:
    """What some queries gave the model."""

    codes: Integers
    """Shape (queries, attributes): the levels that were scored. A ranking gives no product's."""
    unknown: Flags
    """Shape (queries, columns), like the next."""
    unseen: Flags
    """Unknown, not for being absent, but for a value that training never saw."""


@dataclass(frozen=True)
class Predictions:
    """One row for each query and shortlisted product. They are in the queries' order."""

    inputs: Inputs
    queries: Integers
    """The position of each row's query."""
    products: Integers
    """Each row's product as a position in the catalogue, or UNKNOWN."""
    names: list[str | None]
    known: Flags
    """Whether the catalogue lists the row's product, or the query describes it."""
    available: Flags
    barred: Flags
    """Whether the row is a query's one `product`, which its `where` or `exclude` rules out."""
    fused: Fused
    tastes: Tastes | None
    """By query."""
    ignored: Ignored
    chances: Floats | None = None
    """With exploring, the probability that each row is here at all."""
    explored: Flags | None = None

    def take(self, rows: Integers) -> Self:
        return replace(
            self,
            queries=self.queries[rows],
            products=self.products[rows],
            names=[self.names[row] for row in rows.tolist()],
            known=self.known[rows],
            available=self.available[rows],
            barred=self.barred[rows],
            fused=self.fused.take(rows),
            chances=None if self.chances is None else self.chances[rows],
        )
