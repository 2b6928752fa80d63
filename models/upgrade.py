"""Reads a file of format 1 or 2 as today's document."""

import base64
from typing import Any, Literal

import numpy as np
from pydantic import ConfigDict, Field

from .attributes import Attribute, Category, Frozen, Share
from .document import Document, Ratings, Training


class _Product(Frozen):
    base_rates: tuple[Share, ...]
    fixed: dict[str, str] = Field(default_factory=dict)


class _RatedProducts(Frozen):
    """Format 1's catalogue, which lists the values of the product column's attribute."""

    column: str
    fixed_columns: tuple[str, ...] = ()
    catalogue: dict[str, _Product]

    def upgraded(self, old: "_OldFile") -> dict[str, Any]:
        ids = next((each for each in old.attributes if each.name == self.column), None)
        if not isinstance(ids, Category) or set(ids.values) != self.catalogue.keys():
            raise ValueError("the product column must be a category that lists the catalogue")
        products = [self.catalogue[name] for name in ids.values]
        return {
            "column": self.column,
            "ids": ids.values,
            "columns": {
                name: [product.fixed.get(name, "") for product in products]
                for name in self.fixed_columns
            },
            "rating_counts": np.zeros((len(products), len(old.ratings.labels)), np.int32),
            "base_rates": [product.base_rates for product in products],
            "popularity": ids.shares,
            "is_complete": False,
        }


class _CountedProducts(Frozen):
    """Format 2's catalogue."""

    column: str
    ids: tuple[str, ...]
    titles: tuple[str, ...] = ()
    columns: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    counts: dict[str, tuple[int, ...]] = Field(default_factory=dict)

    def upgraded(self, old: "_OldFile") -> dict[str, Any]:
        if not self.counts.keys() <= set(self.ids):
            raise ValueError("the catalogue counts the ratings of a product that it lacks")
        unrated = (0,) * len(old.ratings.labels)
        fields = dict(self, rating_counts=[self.counts.get(name, unrated) for name in self.ids])
        del fields["counts"]
        return fields


class _OldHistory(Frozen):
    model_config = ConfigDict(extra="allow")

    customer_variances: tuple[float, ...]
    products: str | tuple[tuple[float, ...], ...]
    """As text, they are 16-bit floats in base64."""

    def upgraded(self) -> dict[str, Any]:
        if not isinstance(self.products, str):
            return dict(self)
        try:
            numbers = np.frombuffer(base64.b64decode(self.products), "<f2")
            return dict(self, products=numbers.reshape(-1, 2 * len(self.customer_variances) + 1))
        except ValueError:
            raise ValueError("the history needs a row of numbers for each product") from None


class _OldFile(Frozen):
    """The fields that have changed, and those that are needed to upgrade them."""

    model_config = ConfigDict(extra="allow")

    format: Literal[1, 2]
    ratings: Ratings
    attributes: tuple[Attribute, ...]
    training: Training | None = None
    products: _RatedProducts | _CountedProducts | None = None
    history: _OldHistory | None = None


def upgrade(fields: dict[str, Any]) -> tuple[Document, dict[str, Any]]:
    """The document, and the fields that the file's digest covers. Raises ValueError."""
    old = _OldFile.model_validate(fields)
    settings = old.training.settings if old.training else {}
    changed = {
        "customer_column": settings.get("customer") or None,
        "time_column": settings.get("time") or None,
        "products": old.products and old.products.upgraded(old),
        "history": old.history and old.history.upgraded(),
    }
    kept = {name: value for name, value in old if name != "format"}
    document = Document.model_validate(kept | changed)

    covered = document.scored_fields(lambda _: None)
    if old.format == 2:
        covered["format"] = 2
    if old.products:
        covered["products"] = old.products.model_dump(exclude_defaults=True)
    if old.history:
        covered["history"]["products"] = old.history.products
    return document, covered
