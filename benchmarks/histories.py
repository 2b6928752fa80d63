"""Rating histories to measure on: MovieLens as a shop would export it, and synthetic ones."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from needrate.tables.frames import table_from_frame
from needrate.trainer.dataset.sources import Tables
from needrate.trainer.settings import Settings

NEW_SHARE = 0.2
GIVEN = 10


@dataclass(frozen=True)
class Split:
    """Each frame of ratings has the columns customer, product and rating, and any context."""

    train: pd.DataFrame
    test: pd.DataFrame
    history: pd.DataFrame
    """What is known of the tested customers when they are scored."""
    products: pd.DataFrame
    customers: pd.DataFrame
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def settings(self) -> Settings:
        return Settings(rating="rating", product="product", customer="customer", **self.options)

    def tables(self, ratings: pd.DataFrame) -> Tables:
        frames = ratings, self.products, self.customers
        return Tables(*(table_from_frame("a frame", frame) for frame in frames))

    def with_new(self, column: str, given: int = 0) -> Self:
        """A random fifth of the ids are held back whole, but for `given` ratings as history."""
        ratings = pd.concat([self.train, self.test]).sample(frac=1, random_state=0)
        ids = np.random.default_rng(0).permutation(np.unique(ratings[column]))
        is_new = ratings[column].isin(ids[: int(NEW_SHARE * len(ids))])
        train, new = ratings[~is_new], ratings[is_new]
        is_given = new.groupby(column).cumcount() < given
        return replace(
            self, train=train, test=new[~is_given], history=pd.concat([train, new[is_given]])
        )


def movielens(folder: Path) -> Split:
    names = "ratings", "test-ratings", "products", "customers"
    train, test, products, customers = (pd.read_csv(folder / f"{name}.csv") for name in names)
    train, test = train.drop(columns="time"), test.drop(columns="time")
    return Split(train, test, train, products, customers, {"tags": ["genres"]})


def restaurants(table: Path) -> Split:
    """Its own columns stay with the ratings."""
    ratings = pd.read_csv(table, na_values="?").rename(
        columns={"userID": "customer", "placeID": "product"}
    )
    ids = (ratings[[column]].drop_duplicates() for column in ("product", "customer"))
    return _split(ratings, *ids)


def synthetic(
    ratings: int, products: int, customers: int, step: float = 1, context: bool = False
) -> Split:
    """Popularity falls off as a power, so that with few ratings most products have one or two."""
    random = np.random.default_rng(0)
    prices, kinds = random.integers(5, 100, products), random.integers(12, size=products)
    ages = random.integers(18, 80, customers)
    factors = random.normal(size=(12, 6))[kinds] + random.normal(size=(products, 6))
    tastes = random.normal(size=(customers, 6)) + np.outer((ages - 48) / 25, random.normal(size=6))
    reputations = random.normal(scale=0.4, size=products) - 0.3 * (prices > 70)
    habits = random.normal(scale=0.4, size=customers)

    def drawn(count: int, power: float) -> Any:
        weights = (np.arange(count) + 10.0) ** -power
        return random.choice(count, ratings, p=weights / weights.sum())

    who, what = drawn(customers, 0.5), drawn(products, 0.9)
    pleasure = 3.4 + reputations[what] + habits[who] + random.normal(scale=0.65, size=ratings)
    pleasure += 0.13 * np.einsum("ri,ri->r", factors[what], tastes[who])
    frame = pd.DataFrame({"customer": who, "product": what})
    if context:
        frame["company"] = company = random.choice(["alone", "family", "friends"], ratings)
        pleasure += 0.3 * (company == "friends") + 0.8 * (company == "family") * (
            (kinds[what] < 4) - 0.5
        )
    frame["rating"] = (np.rint(pleasure / step) * step).clip(step, 5)
    catalogue = {"product": range(products), "price": prices, "kind": [f"kind {k}" for k in kinds]}
    people = {"customer": range(customers), "age": ages}
    return _split(
        frame.drop_duplicates(["customer", "product"]),
        pd.DataFrame(catalogue),
        pd.DataFrame(people),
    )


def _split(ratings: pd.DataFrame, products: pd.DataFrame, customers: pd.DataFrame) -> Split:
    shuffled, tested = ratings.sample(frac=1, random_state=0), min(len(ratings) // 5, 20_000)
    return Split(shuffled[tested:], shuffled[:tested], shuffled[tested:], products, customers)
