"""What a model file holds: all that scoring needs."""

from collections.abc import Callable, Mapping
from functools import cache, cached_property
from itertools import groupby, starmap
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, JsonValue, model_validator

from needrate.common.arrays import Flags, Floats, Integers
from needrate.common.kinds import Meaning
from needrate.common.lookup import Lookup
from needrate.common.values import as_numbers
from needrate.recommend.catalogue import TITLE, Catalogue
from needrate.tables.shops.exports import Exports, named_columns
from needrate.tables.shops.finding import Products

from .attributes import Attribute, Frozen, Share, Tag
from .blocks import TEXTS_IN_BLOCK, Array, Numbers, Texts
from .choices.choices import Choices
from .experts.expert import Condition, Expert, describe, levels_meeting
from .experts.matching import Clause, Precondition
from .factors.parameters import History

MAX_EXPERTS = 50_000
MAX_CATALOGUE = 1_000_000

MODEL, BESTSELLERS = "needrate", "bestsellers"
RETURN_LABELS = ("returned", "kept")

Method = Literal["fitted", "paper"]

_PRIOR_ROWS = 10
"""A product's base rates are smoothed by this many imaginary rows."""


class Ratings(Frozen):
    """The scale. Every list of shares in the document follows the order of `labels`."""

    column: str = ""
    labels: tuple[str, ...] = ()
    """Empty if training had neither ratings nor returns."""
    base_rates: tuple[Share, ...] = ()
    satisfied: tuple[str, ...] = ()

    @property
    def of_returns(self) -> bool:
        """Whether the labels are RETURN_LABELS, which stand in for a column of ratings."""
        return not self.column and self.labels == RETURN_LABELS

    def numbers(self) -> Floats | None:
        """The labels as numbers, if they all are."""
        numbers = as_numbers(self.labels)
        return numbers if self.labels and not np.isnan(numbers).any() else None

    def satisfying(self) -> Flags:
        return np.array([label in self.satisfied for label in self.labels], bool)

    def direction(self, values: Floats) -> int:
        """1 if the satisfied ratings have the highest of these values, -1 if the lowest, else 0."""
        satisfied, others = values[self.satisfying()], values[~self.satisfying()]
        if satisfied.min(initial=np.inf) > others.max(initial=-np.inf):
            return 1
        return -1 if satisfied.max() < others.min() else 0


class LogColumns(Frozen):
    """The columns of the training tables that said what a customer did."""

    kind: str | None = None
    kind_means: dict[str, Meaning] = Field(default_factory=dict)
    """The shop's own words for kinds. Events may use them too."""
    order: str | None = None
    quantity: str | None = None
    value: str | None = None
    price: str | None = None


class ProductTable(Frozen):
    """The catalogue, column by column. It may have products that nobody has rated."""

    column: str
    ids: Texts
    titles: Texts = ()
    title_column: str = ""
    """What training's tables called the titles. Events and updates may call them so too."""
    columns: dict[str, Texts] = Field(default_factory=dict)
    """Each product's value as text, which is empty if it is unknown."""
    parent_column: str | None = None
    """One of `columns`. Products with the same value there are variants of one."""
    aliases: Texts = ()
    aliased: Texts = ()
    """Other ids, such as those of variants that were folded, and the product that each means."""
    off_sale: Texts = ()
    """The products that the product table had as sold out or withdrawn."""
    rating_counts: Numbers
    """Shape (products, ratings)."""
    base_rates: tuple[tuple[Share, ...], ...] = ()
    popularity: tuple[Share, ...] = ()
    """In place of counts that are not known: each product's base rates, and share of all rows."""
    is_complete: bool = True
    """Whether it is the shop's whole range, so that any other id is likely to be a mistake."""

    @cached_property
    def by_alias(self) -> dict[str, str]:
        return dict(zip(self.aliases, self.aliased, strict=True))

    @property
    def fixed_columns(self) -> tuple[str, ...]:
        return tuple(self.columns)

    @model_validator(mode="after")
    def _is_a_table(self) -> Self:
        if not 0 < len(self.ids) <= MAX_CATALOGUE:
            raise ValueError(f"the catalogue needs 1 to {MAX_CATALOGUE:,} products")
        distinct: set[str] = set()
        for start in range(0, len(self.ids), TEXTS_IN_BLOCK):  # Other threads run in between.
            distinct.update(self.ids[start : start + TEXTS_IN_BLOCK])
        optional = filter(None, [self.titles, self.base_rates])
        lengths = {len(column) for column in [self.ids, *optional, *self.columns.values()]}
        if lengths != {len(distinct)} or len(self.popularity) != len(self.base_rates):
            raise ValueError(
                "the catalogue needs distinct ids, and in each column a value for each"
            )
        if len(self.aliases) != len(self.aliased) or not distinct >= {
            *self.aliased,
            *self.off_sale,
        }:
            raise ValueError("the catalogue lacks a product that is aliased or off sale")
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


class ListQuality(Frozen):
    """How well top tens held what customers chose next."""

    lists: int
    ndcg: dict[str, float]
    """By who made the lists: the model first, and then the baselines."""
    errors: dict[str, float]
    """By baseline, the standard error of the model's lead over it."""
    regret: float | None = None
    """Of the listed products that were then rated or returned, the share that disappointed."""

    @property
    def ours(self) -> float:
        return self.ndcg[MODEL]

    def lead(self, baseline: str) -> str:
        """In words. Within two standard errors, the lists are too few to tell."""
        theirs = self.ndcg[baseline]
        if abs(self.ours - theirs) <= 2 * self.errors[baseline]:
            return "too few lists to tell apart"
        if self.ours < theirs:
            return f"{MODEL} is {1 - self.ours / theirs:.0%} worse"
        if self.ours < 2 * theirs:
            return f"{MODEL} is {self.ours / theirs - 1:.0%} better"
        return f"{MODEL} is " + (f"{self.ours / theirs:.1f} times as good" if theirs else "better")


class Training(Frozen):
    """How the model was made. Scoring does not read it, and the digest does not cover it."""

    rows: int
    settings: dict[str, JsonValue]
    notes: tuple[str, ...] = ()
    log_rows: int | None = None
    """Those that choices were learned from."""
    lists: ListQuality | None = None
    held_back: Quality | None = None
    by_group: dict[str, dict[str, Figures]] | None = None
    """For each group of held-back rows, the model's figures and the baselines'."""


class Document(Frozen):
    method: Method
    ratings: Ratings = Ratings()
    customer_column: str | None = None
    time_column: str | None = None
    """The columns of the table of ratings that said who rated, and when."""
    log_columns: LogColumns = LogColumns()
    recommend_at: Share = 0.5
    ask: tuple[str, ...] = ()
    training: Training | None = None
    attributes: tuple[Attribute, ...] = Field(min_length=1)
    products: ProductTable | None = None
    catch_all: tuple[float, ...] | None = None
    """With `fitted`: each rating's score before any expert speaks."""
    experts: tuple[Expert, ...] = Field(max_length=MAX_EXPERTS)
    history: History | None = None
    choices: Choices | None = None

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
    def id_columns(self) -> list[str]:
        return list(
            filter(None, [self.products.column if self.products else None, self.customer_column])
        )

    def exports(self) -> Exports:
        """How to read a shop's tables for this model."""
        products, settings = self.products, self.training.settings if self.training else {}
        roles = self.log_columns.model_dump(exclude={"kind_means"}) | {
            "product": products and products.column,
            "customer": self.customer_column,
            "time": self.time_column,
            "rating": self.ratings.column or settings.get("rating"),
        }
        return Exports(
            {role: str(name) for role, name in roles.items() if name},
            [*self.profile_columns, *named_columns(settings)],
            self.log_columns.kind_means,
            bool(products and products.parent_column),
            Products(products.ids, products.titles, products.by_alias) if products else Products(),
        )

    def scored_fields(self, for_long_array: Callable[[Array], object]) -> dict[str, Any]:
        """Those that scoring reads, unless they have their default values."""
        unread = {"training", "customer_column", "time_column"}
        return self.model_dump(exclude=unread, exclude_defaults=True, context=for_long_array)

    def beliefs(self) -> Floats:
        """Shape (experts, ratings)."""
        beliefs = np.array([expert.beliefs for expert in self.experts])
        return beliefs.reshape(len(self.experts), len(self.ratings.labels))

    def strongest_first(self, strengths: Floats) -> Integers:
        """The experts' positions by falling strength, and by id among equals."""
        return np.lexsort((np.array([expert.id for expert in self.experts]), -strengths))

    @cached_property
    def preconditions(self) -> list[Precondition]:
        clause = cache(self._clause)
        return [tuple(sorted(starmap(clause, expert.when.items()))) for expert in self.experts]

    def precondition(self, when: Mapping[str, Condition]) -> Precondition:
        return tuple(sorted(starmap(self._clause, when.items())))

    def describe(self, when: Mapping[str, Condition]) -> str:
        clauses = self.precondition(when)
        return " and ".join(describe(self.attributes[at], levels, 10) for at, levels in clauses)

    def _clause(self, name: str, condition: Condition) -> Clause:
        if name not in self.attributes_by_name:
            raise ValueError(f'"{name}" is used, but is not among the attributes')
        position = list(self.attributes_by_name).index(name)
        return position, levels_meeting(self.attributes[position], condition)

    @property
    def profile_columns(self) -> list[str]:
        """Those that describe a customer or a visit, and no product."""
        of_products = {self.products.column, *self.products.columns} if self.products else set()
        return [name for name in self.attributes_by_column if name not in of_products]

    def catalogue(self) -> Catalogue:
        products, overall = self.products, np.array(self.ratings.base_rates)
        if products is None:
            return Catalogue(None, (), Lookup(()), (), {}, overall[None], np.zeros(1), np.zeros(0))
        if products.base_rates:
            rates = np.array([*products.base_rates, overall])
            attribute_shares, popularity = np.zeros(len(rates)), np.array(products.popularity)
        else:
            counts = np.vstack([products.rating_counts, np.zeros((1, len(overall)))])
            rows = counts.sum(axis=1) + _PRIOR_ROWS
            rates = (counts + _PRIOR_ROWS * overall) / rows[:, None]
            attribute_shares, popularity = _PRIOR_ROWS / rows, rows[:-1] - _PRIOR_ROWS
        columns, scored = products.columns.items(), self.attributes_by_column
        lookup = Lookup(products.ids).with_aliases(products.aliases, products.aliased)
        available = np.ones(len(products.ids) + 1, bool)
        available[lookup.codes(products.off_sale)] = False
        return Catalogue(
            products.column,
            products.ids,
            lookup,
            products.titles,
            {name: cells for name, cells in columns if name in scored},
            rates,
            attribute_shares,
            popularity,
            {name: cells for name, cells in columns if name not in scored},
            products.is_complete,
            products.title_column,
            available if products.off_sale else None,
        )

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
            if self.method != "fitted" or not self.products:
                raise ValueError("a history needs the fitted method and a table of products")
            self.history.check(
                self.attributes_by_name, len(self.products.ids), len(self.ratings.labels)
            )
        if self.choices:
            self._check_choices(self.choices)
        if len({expert.id for expert in self.experts}) < len(self.preconditions):
            raise ValueError("two experts share an id")
        return self

    def _check_ratings(self) -> None:
        labels = self.ratings.labels
        if len(labels) < 2:
            if labels or self.experts or self.history or not self.products:
                raise ValueError("a model needs two or more ratings, or else only choices")
            return
        if len(set(labels)) < len(labels) or not set(self.ratings.satisfied) <= set(labels):
            raise ValueError("the rating labels must be distinct, and include the satisfied ones")
        rates = [self.ratings.base_rates]
        if self.products:
            rates += self.products.base_rates
            counts = self.products.rating_counts
            if counts.shape != (len(self.products.ids), len(labels)) or counts.min() < 0:
                raise ValueError("a product needs one count a rating")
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

    def _check_choices(self, choices: Choices) -> None:
        if not (products := self.products):
            raise ValueError("choices need a table of products")
        choices.check(len(products.ids))
        for expert in choices.experts:
            self.precondition(expert.when)
        columns = {*products.columns, *[TITLE] * bool(products.titles)}
        if products.parent_column and products.parent_column not in products.columns:
            raise ValueError("the catalogue lacks its column of parents")
        if choices.vocabulary and not choices.vocabulary.readings.keys() <= columns:
            raise ValueError("the choices read a column that the catalogue lacks")

    def _check_names(self) -> None:
        if len(self.attributes_by_name) < len(self.attributes):
            raise ValueError("two attributes share a name")
        groups = list(groupby(attribute.column for attribute in self.attributes))
        if len(groups) > len(self.attributes_by_column) or any(
            len(sharing) > 1 and not all(isinstance(attribute, Tag) for attribute in sharing)
            for sharing in self.attributes_by_column.values()
        ):
            raise ValueError("only tags may share a column, and they must be listed together")
        if missing := set(self.ask) - self.attributes_by_column.keys():
            raise ValueError(f'"{min(missing)}" is used, but is not among the attributes')
