"""What making lists needs of a model. `models/` provides it, and is never imported from here."""

from collections.abc import Sequence
from typing import Any, Protocol, TypeVar

from needrate.common.arrays import Flags, Integers, IntegerTable, SingleTable
from needrate.common.lookup import Lookup
from needrate.common.profiles import Columns

from .objective import Objective
from .query import Histories
from .retrieval import Best, Ranking
from .scores import Inputs, Scores

Customers = TypeVar("Customers")


class Scorer(Protocol[Customers]):
    """`Customers` is whatever it works out about a batch of customers, before any product."""

    row_seconds: float
    """Roughly how long one row takes to score."""

    def customers(self, levels: IntegerTable, histories: Histories) -> Customers: ...

    def score(
        self,
        customers: Customers,
        owners: Integers,
        products: Integers,
        offered: IntegerTable | None = None,
        reasons: int | None = 0,
    ) -> Scores:
        """Each row has a customer's position, and a product's in the catalogue or UNKNOWN.

        `offered` has levels for each row that win over the catalogue's, such as today's price.
        """

    def most_satisfying(
        self, customers: Customers, objective: Objective, rankings: Sequence[Ranking]
    ) -> list[Best]: ...

    def best_scoring(
        self,
        customers: Customers,
        objective: Objective,
        rankings: Sequence[Ranking],
        interests: SingleTable,
        power: float,
    ) -> list[Best]:
        """A score is a logarithm in `interests`, plus `power` times that of satisfaction."""

    def ranking_seconds(self, top: int) -> float:
        """Roughly how long one ranking by satisfaction takes."""


class Features(Protocol):
    """Turns values into codes: small integers, one for each of the model's attributes."""

    separators: dict[str, str]
    """By product column of tags, what stands between them."""
    categories: dict[str, Lookup]
    """By product column of categories, its values."""

    def columns(self, profiles: Sequence[Any], names: Sequence[str]) -> Columns: ...
    def codes(self, profiles: Sequence[Any]) -> IntegerTable: ...
    def describes(self, levels: IntegerTable) -> Flags: ...
    def inputs(
        self,
        codes: IntegerTable,
        named: Integers,
        owners: Integers,
        products: Integers,
        offered: IntegerTable,
    ) -> Inputs:
        """`named` has each query's one product. The last three are by row, as in `score`."""
