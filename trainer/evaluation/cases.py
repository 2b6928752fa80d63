"""Rows of tables as a trained model scores them, each with its customer's history."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from needrate.common.arrays import Flags, Floats, Integers
from needrate.common.errors import NeedrateError
from needrate.common.lookup import UNKNOWN, Lookup
from needrate.common.ragged import ragged
from needrate.common.values import Names, canonical
from needrate.models import Model
from needrate.models.document import Document
from needrate.recommend.actions import Actions
from needrate.recommend.query import MAX_HISTORY, Histories
from needrate.recommend.scores import Scores
from needrate.tables.numbering import Ids
from needrate.tables.table import Table
from needrate.trainer.dataset.sources import Sources, Tables

MOST_EARLIER = 200
"""Where each row has a history of its own, that keeps only the latest ratings."""

_RATINGS_AT_ONCE = 50_000
_LISTS_AT_ONCE = 50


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
        names = list(document.attributes_by_column)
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
            are_current=bool(tables.products) or catalogue.is_complete,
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

    def scored_by(self, model: Model) -> Iterator[tuple[Integers, Scores]]:
        """Some rows at a time, so that few histories are solved at once."""
        profiles = self.levels[:, ~_of_product(model)]
        order = np.lexsort((*profiles.T, self.slots))
        # Rows that share a history may still differ in their visit, or name no customer at all.
        is_first = (np.diff(self.slots[order], prepend=-1) > 0) | (self.customers[order] == UNKNOWN)
        is_first[1:] |= np.diff(profiles[order], axis=0).any(axis=1)
        work = np.cumsum(1 + is_first * self.histories.counts[self.slots[order]])
        ends = np.flatnonzero(np.diff(work // _RATINGS_AT_ONCE)) + 1
        numbers = np.split(is_first.cumsum(), ends)
        for rows, people in zip(np.split(order, ends), numbers, strict=True):
            part = self.where(rows)
            _, firsts, owners = np.unique(people, return_index=True, return_inverse=True)
            customers = part.levels[firsts], self.histories.take(part.slots[firsts])
            offered = part.levels if self.are_current else None
            yield rows, model.recommender.score(*customers, owners, part.products, offered)

    def lists(self, model: Model, top: int, among: Flags | None = None) -> list[Integers]:
        """The ranking that each row's customer would be served, of the products `among` or all."""
        of_product, lists = _of_product(model), []
        for start in range(0, len(self.levels), _LISTS_AT_ONCE):
            rows = slice(start, start + _LISTS_AT_ONCE)
            levels = np.where(of_product, UNKNOWN, self.levels[rows])
            histories = self.histories.take(self.slots[rows])
            lists += model.recommender.rank(levels, Actions.of_histories(histories), top, among)
        return lists

    def probabilities(self, model: Model) -> Floats:
        probabilities = np.empty((len(self.levels), len(model.document.ratings.labels)))
        for rows, scores in self.scored_by(model):
            probabilities[rows] = scores.probabilities
        return probabilities


def _of_product(model: Model) -> Flags:
    """By attribute."""
    columns = {model.catalogue.column, *model.catalogue.columns}
    return np.array([attribute.column in columns for attribute in model.document.attributes], bool)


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
    slots = np.array([*(numbers.get(name, UNKNOWN) for name in customers.ids), UNKNOWN])
    positions, ratings = _positions(model, products), ratings_in(table, model)
    if unusable := int(((positions == UNKNOWN) | (ratings == UNKNOWN)).sum()):
        notes.append(
            f"{table.source}: rows with no known product or rating add no rating: {unusable:,}"
        )
    return histories_of(np.arange(len(wanted.ids) + 1), slots[customers.rows], positions, ratings)


def _id_column(tables: Tables, role: str, name: str | None, is_needed: bool) -> str | None:
    if name is None and is_needed:
        raise NeedrateError(
            f"the model was trained without --{role}, so --{role}-table has no column to join on"
        )
    if name and is_needed:
        return tables.ratings.name_of(name)
    return Names(tables.ratings.columns).find(name) if name else None


def without_tested(earlier: Table, tested: Table, document: Document) -> Table:
    """A rating in its own customer's history would give itself away."""
    wanted = filter(None, [*document.id_columns, document.ratings.column, document.time_column])
    finders = [Names(table.columns).find for table in (earlier, tested)]
    shared = [name for name in wanted if all(find(name) for find in finders)]
    if len(document.id_columns) < 2 or not set(document.id_columns) <= set(shared):
        return earlier

    def keys(table: Table) -> Iterator[tuple[str, ...]]:
        columns = {name: table.columns[table.name_of(name)] for name in shared}
        if (rating := document.ratings.column) in columns:
            columns[rating] = list(map(canonical, columns[rating]))
        return zip(*columns.values(), strict=True)

    under_test = set(keys(tested))
    return earlier.where([key not in under_test for key in keys(earlier)])


def histories_of(
    wanted: Integers, customers: Integers, products: Integers, ratings: Integers
) -> Histories:
    """Of the `wanted` customers, from rows with these three columns."""
    usable = np.flatnonzero((customers != UNKNOWN) & (products != UNKNOWN) & (ratings != UNKNOWN))
    order = usable[np.argsort(customers[usable], kind="stable")]
    starts, ends = (np.searchsorted(customers[order], wanted, side) for side in ("left", "right"))
    rows = order[ragged(starts, ends - starts)[1]]
    return Histories(ends - starts, products[rows], ratings[rows]).latest(MAX_HISTORY)


def earlier_histories(
    customers: Integers, products: Integers, ratings: Integers, times: Floats, until: Floats
) -> Histories:
    """For each row, what its customer had rated before the row's time in `until`."""
    ranks = np.unique(np.concatenate([times, until]), return_inverse=True)[1].reshape(2, -1)
    keys, limits = customers * (ranks.size + 1) + ranks
    usable = np.flatnonzero((customers != UNKNOWN) & (products != UNKNOWN))
    order = usable[np.argsort(keys[usable], kind="stable")]
    ends = np.searchsorted(keys[order], limits)
    counts = np.minimum(ends - np.searchsorted(customers[order], customers), MOST_EARLIER)
    rows = order[ragged(ends - counts, counts)[1]]
    return Histories(counts, products[rows], ratings[rows])
