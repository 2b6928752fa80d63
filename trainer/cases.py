"""Rows of tables as a trained model scores them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from needrate.models import Model, NeedrateError
from needrate.models.attributes import UNKNOWN, Flags, Integers
from needrate.models.document import ProductTable
from needrate.models.fusion import Fused
from needrate.models.values import Names

from .dataset.sources import Sources, Tables


@dataclass(frozen=True)
class Cases:
    levels: Integers
    """Shape (rows, attributes)."""
    products: Integers
    """Positions in the model's catalogue, or UNKNOWN."""
    are_current: bool
    """Whether what a row says of its product wins over the catalogue."""
    notes: tuple[str, ...] = ()
    absent: tuple[str, ...] = ()
    """The model's columns that neither the tables nor the catalogue have."""

    @classmethod
    def of(cls, model: Model, tables: Tables) -> Self:
        document, catalogue = model.document, model.predictor.catalogue
        names = model.predictor.featurizer.names
        product = _id_column(tables, "product", catalogue.column, bool(tables.products))
        customer = _id_column(tables, "customer", document.customer_column, bool(tables.customers))
        sources = Sources(tables, product, customer, [document.ratings.column], names)
        given = set(map(Names(names).find, sources.columns))
        if not given - {None}:
            tables.ratings.require_any(names)
        positions = catalogue.lookup.codes([*sources.products.ids, None])
        return cls(
            levels=sources.levels(document.attributes_by_column),
            products=np.maximum(positions, UNKNOWN)[sources.products.rows],
            are_current=bool(tables.products) or isinstance(document.products, ProductTable),
            notes=tuple(sources.notes),
            absent=tuple(name for name in names if name not in {*given, *catalogue.columns}),
        )

    def where(self, rows: Flags | Integers) -> Self:
        return replace(self, levels=self.levels[rows], products=self.products[rows])

    def fused_by(self, model: Model) -> Fused:
        current = self.levels if self.are_current else None
        return Fused.joined(list(model.predictor.fuse(self.levels, self.products, current)))


def _id_column(tables: Tables, role: str, name: str | None, is_needed: bool) -> str | None:
    if name is None and is_needed:
        raise NeedrateError(
            f"the model was trained without --{role}, so --{role}-table has no column to join on"
        )
    if name and is_needed:
        return tables.ratings.name_of(name)
    return Names(tables.ratings.columns).find(name) if name else None
