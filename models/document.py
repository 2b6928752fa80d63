"""The model file: one JSON document that holds all that scoring needs."""

from functools import cache, cached_property
from itertools import groupby, starmap
from typing import Literal, Self

import numpy as np
from pydantic import Field, JsonValue, model_validator

from needrate.common.arrays import Flags, Floats, Integers
from needrate.common.values import as_numbers

from .attributes import Attribute, Category, Frozen, Share, Tag
from .experts import Condition, Expert, describe, levels_meeting
from .history.parameters import History
from .matching import Clause, Precondition

FORMAT = 2
MAX_EXPERTS = 50_000
MAX_CATALOGUE = 1_000_000

Method = Literal["fitted", "paper"]


class Ratings(Frozen):
    """The scale. Every list of shares in the document follows the order of `labels`."""

    column: str
    labels: tuple[str, ...] = Field(min_length=2)
    base_rates: tuple[Share, ...]
    satisfied: tuple[str, ...] = ()

    def numbers(self) -> Floats | None:
        """The labels as numbers, if they all are."""
        numbers = as_numbers(self.labels)
        return None if np.isnan(numbers).any() else numbers

    def satisfying(self) -> Flags:
        return np.array([label in self.satisfied for label in self.labels])

    def direction(self, values: Floats) -> int:
        """1 if the satisfied ratings have the highest of these values, -1 if the lowest, else 0."""
        glad, others = values[self.satisfying()], values[~self.satisfying()]
        if glad.min(initial=np.inf) > others.max(initial=-np.inf):
            return 1
        return -1 if glad.max() < others.min() else 0


class Product(Frozen):
    """A product's own base rates, shrunk toward everyone's, and its fixed attributes."""

    base_rates: tuple[Share, ...]
    fixed: dict[str, str] = Field(default_factory=dict)


class Products(Frozen):
    """Format 1's catalogue, which lists the values of the product column's attribute."""

    column: str
    fixed_columns: tuple[str, ...] = ()
    catalogue: dict[str, Product]


class ProductTable(Frozen):
    """Format 2's catalogue, column by column. It may have products that nobody has rated."""

    column: str
    ids: tuple[str, ...] = Field(min_length=1, max_length=MAX_CATALOGUE)
    titles: tuple[str, ...] = ()
    columns: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """Each product's value as text, which is empty if it is unknown."""
    counts: dict[str, tuple[int, ...]] = Field(default_factory=dict)
    """By id, how often a product got each rating."""

    @property
    def fixed_columns(self) -> tuple[str, ...]:
        return tuple(self.columns)

    @model_validator(mode="after")
    def _is_a_table(self) -> Self:
        ids, columns = set(self.ids), [self.titles or self.ids, *self.columns.values()]
        if {len(ids)} != set(map(len, [self.ids, *columns])) or not ids >= self.counts.keys():
            raise ValueError(
                "the catalogue needs distinct ids, and in each column a value for each"
            )
        return self


class Quality(Frozen):
    """How a model did on rows that it had not seen, beside always answering the base rates."""

    rows: int
    accuracy: float
    log_loss: float
    brier: float
    base_accuracy: float
    base_log_loss: float
    abstained: float
    recommended: float | None = None
    rightly_recommended: float | None = None


class Figures(Frozen):
    """How well some ratings were predicted and ranked. A figure is None where it can't apply."""

    rows: int
    rmse: float | None = None
    log_loss: float | None = None
    auc: float | None = None
    ndcg: float | None = None
    coverage: float | None = None


class Training(Frozen):
    """How the model was made. Scoring does not read it, and the digest does not cover it."""

    rows: int
    settings: dict[str, JsonValue]
    notes: tuple[str, ...] = ()
    held_back: Quality | None = None
    by_group: dict[str, dict[str, Figures]] | None = None
    """For each group of held-back rows, the model's figures and the baselines'. Not in format 1."""


class Document(Frozen):
    format: Literal[1, 2] = 1
    method: Method
    ratings: Ratings
    recommend_at: Share = 0.5
    ask: tuple[str, ...] = ()
    training: Training | None = None
    attributes: tuple[Attribute, ...] = Field(min_length=1)
    products: Products | ProductTable | None = None
    catch_all: tuple[float, ...] | None = None
    """With `fitted`: each rating's score before any expert speaks."""
    experts: tuple[Expert, ...] = Field(max_length=MAX_EXPERTS)
    history: History | None = None

    @cached_property
    def attributes_by_name(self) -> dict[str, Attribute]:
        return {attribute.name: attribute for attribute in self.attributes}

    @cached_property
    def attributes_by_column(self) -> dict[str, list[Attribute]]:
        """The columns that events may give. Only a column of tags has several attributes."""
        by_column: dict[str, list[Attribute]] = {}
        for attribute in self.attributes:
            by_column.setdefault(attribute.column, []).append(attribute)
        return by_column

    @property
    def customer_column(self) -> str | None:
        """As `--customer` named it in training."""
        name = self.training and self.training.settings.get("customer")
        return str(name) if name else None

    @property
    def id_columns(self) -> list[str]:
        return list(
            filter(None, [self.products.column if self.products else None, self.customer_column])
        )

    @cached_property
    def least_format(self) -> Literal[1, 2]:
        """The oldest format that can hold this model, which the most workers can read."""
        is_newer = isinstance(self.products, ProductTable) or any(
            isinstance(one, Tag) or (isinstance(one, Category) and one.lookup.has_twins)
            for one in self.attributes
        )
        return 2 if is_newer else 1

    def beliefs(self) -> Floats:
        """Shape (experts, ratings)."""
        beliefs = np.array([expert.beliefs for expert in self.experts])
        return beliefs.reshape(-1, len(self.ratings.labels))

    def strongest_first(self, strengths: Floats) -> Integers:
        """The experts' positions by falling strength, and by id among equals."""
        return np.lexsort((np.array([expert.id for expert in self.experts]), -strengths))

    @cached_property
    def preconditions(self) -> list[Precondition]:
        positions = {attribute.name: at for at, attribute in enumerate(self.attributes)}

        @cache
        def clause(name: str, condition: Condition) -> Clause:
            if name not in positions:
                raise ValueError(f'"{name}" is used, but is not among the attributes')
            return positions[name], levels_meeting(self.attributes[positions[name]], condition)

        return [tuple(sorted(starmap(clause, expert.when.items()))) for expert in self.experts]

    def descriptions(self, most_values: int = 10) -> list[str]:
        """Each expert's precondition in words. A longer set of values is cut short."""

        @cache
        def words(clause: Clause) -> str:
            return describe(self.attributes[clause[0]], clause[1], most_values)

        return [" and ".join(map(words, precondition)) for precondition in self.preconditions]

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        self._check_ratings()
        self._check_names()
        if self.history:
            if self.method != "fitted" or not isinstance(self.products, ProductTable):
                raise ValueError("a history needs the fitted method and a table of products")
            self.history.check(
                self.attributes_by_name, len(self.products.ids), len(self.ratings.labels)
            )
        if len({expert.id for expert in self.experts}) < len(self.preconditions):
            raise ValueError("two experts share an id")
        return self

    def _check_ratings(self) -> None:
        labels = self.ratings.labels
        if len(set(labels)) < len(labels) or not set(self.ratings.satisfied) <= set(labels):
            raise ValueError("the rating labels must be distinct, and include the satisfied ones")
        table = self.products.counts.values() if isinstance(self.products, ProductTable) else ()
        if any(len(counts) != len(labels) or min(counts) < 0 for counts in table):
            raise ValueError("a product needs one count a rating")
        products = self.products.catalogue.values() if isinstance(self.products, Products) else ()
        rates = [self.ratings.base_rates, *(product.base_rates for product in products)]
        if any(len(shares) != len(labels) or abs(sum(shares) - 1) > 1e-3 for shares in rates):
            raise ValueError("base rates need one share a rating, and must sum to 1")
        for expert in self.experts:
            if len(expert.beliefs) != len(labels) or not 0 < sum(expert.beliefs) < 1 + 1e-3:
                raise ValueError(f"expert {expert.id} needs one belief a rating, at most 1 in all")
        if self.method == "fitted":
            shares = [*rates, *(expert.beliefs for expert in self.experts)]
            if len(self.catch_all or ()) != len(labels) or min(map(min, shares)) <= 0:
                raise ValueError(
                    "a fitted model needs a catch-all score a rating, and no zero share"
                )

    def _check_names(self) -> None:
        if len(self.attributes_by_name) < len(self.attributes):
            raise ValueError("two attributes share a name")
        named = set(self.ask)
        groups = [column for column, _ in groupby(one.column for one in self.attributes)]
        if len(groups) > len(self.attributes_by_column) or any(
            len(own) > 1 and not all(isinstance(one, Tag) for one in own)
            for own in self.attributes_by_column.values()
        ):
            raise ValueError("only tags may share a column, and they must be listed together")
        if isinstance(self.products, Products):
            named.update(self.products.fixed_columns)
            column = self.attributes_by_name.get(self.products.column)
            if not isinstance(column, Category) or set(column.values) != {*self.products.catalogue}:
                raise ValueError("the product column must be a category that lists the catalogue")
        if strangers := named - self.attributes_by_column.keys():
            raise ValueError(f'"{min(strangers)}" is used, but is not among the attributes')
