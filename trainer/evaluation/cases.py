"""Rows of tables as a trained model scores them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from needrate.common.arrays import Flags, Floats, Integers
from needrate.common.errors import NeedrateError
from needrate.common.lookup import UNKNOWN, Lookup
from needrate.common.values import Names
from needrate.models import Model
from needrate.models.document import ProductTable
from needrate.models.fusion import Fused
from needrate.models.history.tastes import Histories
from needrate.tables.numbering import Ids
from needrate.tables.table import Table
from needrate.trainer.dataset.sources import Sources, Tables

from .histories import histories_of

_RATINGS_AT_ONCE = 50_000


@dataclass(frozen=True)
class Cases:
    levels: Integers
    """Shape (rows, attributes)."""
    products: Integers
    """Positions in the model's catalogue, or UNKNOWN."""
    are_current: bool
    """Whether what a row says of its product wins over the catalogue."""
    customers: Integers
    """A number for each row's customer, or UNKNOWN."""
    histories: Histories
    slots: Integers
    """Each row's position in `histories`."""
    notes: tuple[str, ...] = ()
    absent: tuple[str, ...] = ()
    """The model's columns that neither the tables nor the catalogue have."""

    @classmethod
    def of(cls, model: Model, tables: Tables, earlier: Table | None = None) -> Self:
        """The customers' histories are their ratings in `earlier`."""
        document, catalogue = model.document, model.catalogue
        names = model.predictor.featurizer.names
        product = _id_column(tables, "product", catalogue.column, bool(tables.products))
        customer = _id_column(tables, "customer", document.customer_column, bool(tables.customers))
        sources = Sources(tables, product, customer, [document.ratings.column], names)
        given = set(map(Names(names).find, sources.columns))
        if not given - {None}:
            tables.ratings.require_any(names)
        customers, notes = sources.customers, list(sources.notes)
        histories = Histories.none(len(customers.ids) + 1)
        if earlier:
            histories = _histories_in(earlier, model, customers, notes)
        return cls(
            levels=sources.levels(document.attributes_by_column),
            products=_positions(model, sources.products),
            are_current=bool(tables.products) or isinstance(document.products, ProductTable),
            customers=customers.rows,
            histories=histories,
            slots=customers.rows % len(histories.counts),
            notes=tuple(notes),
            absent=tuple(name for name in names if name not in {*given, *catalogue.columns}),
        )

    def where(self, rows: Flags | Integers) -> Self:
        return replace(
            self,
            levels=self.levels[rows],
            products=self.products[rows],
            customers=self.customers[rows],
            slots=self.slots[rows],
        )

    def fused_by(self, model: Model) -> Iterator[tuple[Integers, Fused]]:
        """Some rows at a time, so that few histories are solved at once."""
        scorer, order = model.predictor, np.argsort(self.slots, kind="stable")
        is_first = np.diff(self.slots[order], prepend=-1) > 0
        work = np.cumsum(1 + is_first * self.histories.counts[self.slots[order]])
        for rows in np.split(order, np.flatnonzero(np.diff(work // _RATINGS_AT_ONCE)) + 1):
            part = self.where(rows)
            # Rows with no customer id share an empty history, but not a profile.
            people = np.where(part.customers == UNKNOWN, -1 - np.arange(len(rows)), part.slots)
            _, firsts, own = np.unique(people, return_index=True, return_inverse=True)
            tastes = scorer.tastes(part.levels[firsts], self.histories.take(part.slots[firsts]))
            current = part.levels if self.are_current else None
            yield (
                rows,
                Fused.joined(list(scorer.chunks(part.levels, part.products, current, tastes, own))),
            )

    def probabilities(self, model: Model) -> Floats:
        probabilities = np.empty((len(self.levels), len(model.document.ratings.labels)))
        for rows, fused in self.fused_by(model):
            probabilities[rows] = fused.probabilities
        return probabilities


def ratings_in(table: Table, model: Model) -> Integers:
    """Each row's position on the model's scale, or UNKNOWN."""
    scale = model.document.ratings
    cells = Ids.of(table.columns[table.name_of(scale.column)], keep_nulls=True)
    return np.maximum(Lookup(scale.labels).codes([*cells.ids, None]), UNKNOWN)[cells.rows]


def _positions(model: Model, products: Ids) -> Integers:
    positions = model.catalogue.lookup.codes([*products.ids, None])
    return np.maximum(positions, UNKNOWN)[products.rows]


def _histories_in(table: Table, model: Model, wanted: Ids, notes: list[str]) -> Histories:
    """With an empty one last, for rows that name no customer."""
    document = model.document
    if len(document.id_columns) < 2:
        raise NeedrateError(
            "--history needs a model that was trained with --customer and --product"
        )
    products, customers = (
        Ids.of(table.columns[table.name_of(name)]) for name in document.id_columns
    )
    numbers = {name: at for at, name in enumerate(wanted.ids)}
    own = np.array([*(numbers.get(name, UNKNOWN) for name in customers.ids), UNKNOWN])[
        customers.rows
    ]
    positions, ratings = _positions(model, products), ratings_in(table, model)
    if unusable := int(((positions == UNKNOWN) | (ratings == UNKNOWN)).sum()):
        notes.append(
            f"{table.source}: rows with an unknown product or rating are passed over: {unusable:,}"
        )
    return histories_of(np.arange(len(wanted.ids) + 1), own, positions, ratings)


def _id_column(tables: Tables, role: str, name: str | None, is_needed: bool) -> str | None:
    if name is None and is_needed:
        raise NeedrateError(
            f"the model was trained without --{role}, so --{role}-table has no column to join on"
        )
    if name and is_needed:
        return tables.ratings.name_of(name)
    return Names(tables.ratings.columns).find(name) if name else None
