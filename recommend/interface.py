"""What making lists needs of a model. `models/` provides it, and is never imported from here."""

from collections.abc import Sequence
from typing import Any, Protocol, TypeVar

from needrate.common.arrays import Flags, Floats, Integers
from needrate.common.lookup import Lookup
from needrate.common.profiles import Columns

from .objective import Objective
from .query import Histories
from .retrieval import Retriever
from .scores import Influences, Inputs, Scores

Customers = TypeVar("Customers")


class Scorer(Protocol[Customers]):
    """`Customers` is whatever it works out about a batch of customers, before any product."""

    strengths: Floats
    """By expert. `Scores.necessary` numbers them strongest first."""
    row_seconds: float
    """Roughly how long one row takes to score."""

    def customers(self, levels: Integers, histories: Histories) -> Customers: ...

    def retriever(self, objective: Objective) -> Retriever[Customers]: ...

    def score(
        self, customers: Customers, owners: Integers, products: Integers, offered: Integers | None
    ) -> Scores:
        """Each row has a customer's position, and a product's in the catalogue or UNKNOWN.

        `offered` has levels for each row that win over the catalogue's, such as today's price.
        """

    def influences(
        self, customers: Customers, owners: Integers, scores: Scores
    ) -> Influences | None:
        """None for a model that learns nothing from history."""


class Features(Protocol):
    """Turns values into codes: small integers, one for each of the model's attributes."""

    separators: dict[str, str]
    """By product column of tags, what stands between them."""
    categories: dict[str, Lookup]
    """By product column of categories, its values."""

    def columns(self, profiles: Sequence[Any], names: Sequence[str]) -> Columns: ...
    def codes(self, profiles: Sequence[Any]) -> Integers: ...
    def describes(self, levels: Integers) -> Flags: ...
    def inputs(
        self,
        codes: Integers,
        named: Integers,
        owners: Integers,
        products: Integers,
        offered: Integers | None,
    ) -> Inputs:
        """`named` has each query's one product. The last three are by row, as in `score`."""
