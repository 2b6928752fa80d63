"""Joins a shop's product and customer tables to its ratings, for training and for evaluating."""

from collections.abc import Collection, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from itertools import chain
from typing import Literal, Self

import numpy as np

from needrate.common.arrays import Integers
from needrate.common.errors import MissingRole, NeedrateError, suggest
from needrate.common.lookup import UNKNOWN
from needrate.common.values import Names
from needrate.models.attributes import Attribute, column_reader
from needrate.tables.grid import is_unnamed
from needrate.tables.numbering import Ids, match_ids, one_row_each
from needrate.tables.table import ORIGIN, Table, masked

Owner = Literal["rating", "product", "customer"]


@dataclass(frozen=True)
class Tables:
    ratings: Table
    """What customers did: ratings, orders or views."""
    products: Table | None = None
    customers: Table | None = None
    is_excerpt: bool = False
    """Of ratings that are known to join. These few may all be by new customers."""


@dataclass(frozen=True)
class Column:
    """A column of any of the three tables, and which of its cells each rating has."""

    name: str
    owner: Owner
    cells: list[str]
    rows: Integers | None = None
    """By rating, a position in `cells`, or UNKNOWN. None where each rating has its own cell."""
    is_list: bool = False
    rating_cells: int = 0
    """How many of `cells`, the last, come from the ratings and not from its own table."""

    def used_cells(self) -> list[str]:
        """One for each row of its own table that some rating uses."""
        if self.rows is None:
            return self.cells
        return [self.cells[at] for at in np.unique(self.rows[self.rows != UNKNOWN]).tolist()]

    def levels(self, attributes: Sequence[Attribute]) -> Integers:
        """Shape (attributes, ratings), for the attributes that are read from this column."""
        levels, positions = self.distinct_levels(attributes)
        return levels[:, positions]

    def distinct_levels(self, attributes: Sequence[Attribute]) -> tuple[Integers, Integers]:
        """The levels of each distinct cell, and by rating, a position among those."""
        distinct = Ids.of(self.cells, keep_nulls=True)
        codes = column_reader(attributes)([*distinct.ids, None])
        rows = distinct.rows if self.rows is None else np.append(distinct.rows, UNKNOWN)[self.rows]
        return np.maximum(codes, UNKNOWN).astype(np.int16), rows

    def take(self, rows: Integers) -> Self:
        if self.rows is None:
            return replace(self, cells=list(map(self.cells.__getitem__, rows.tolist())))
        return replace(self, rows=self.rows[rows])

    def under(self, of_ratings: list[str]) -> Self:
        """With the ratings' own cells wherever they have one, such as the price that was paid."""
        assert self.rows is not None
        cells = [*self.cells, *sorted(set(of_ratings).difference(self.cells, [""]))]
        position = {cell: at for at, cell in enumerate(cells)}
        shared = [*self.cells, ""]
        rows = [
            row if cell in ("", shared[row]) else position[cell]
            for row, cell in zip(self.rows.tolist(), of_ratings, strict=True)
        ]
        added = len(cells) - len(self.cells)
        return replace(self, cells=cells, rows=np.array(rows, np.intp), rating_cells=added)


@dataclass(frozen=True)
class Joined:
    """A product or customer table with one row for each id, and without its id column."""

    table: Table
    ids: list[str]
    rows: Integers
    """By the position of each id among the ratings', its row here, or UNKNOWN."""
    notes: list[str]


class Sources:
    def __init__(
        self,
        tables: Tables,
        product: str | None,
        customer: str | None,
        reserved: Collection[str] = (),
        known: Collection[str] = (),
        has_unrated: bool = False,
    ) -> None:
        """`product` and `customer` name the id columns.

        A product or customer table's column gets its id column's name as a prefix if its own name
        is `reserved` or in the other table, or if a model's `known` columns have it so.
        """
        ratings = tables.ratings
        self.count, self._must_match = len(ratings), not tables.is_excerpt
        self.has_unrated, self._noun = has_unrated, "log row" if has_unrated else "rating"
        given = filter(None, (ratings, tables.products, tables.customers))
        self.source = " + ".join(table.source for table in given)
        self.notes: list[str] = []
        self.columns = {
            name: Column(name, "rating", cells, is_list=name in ratings.lists)
            for name, cells in ratings.columns.items()
        }
        self.products, self.customers = (
            Ids.of_column(ratings, name) for name in (product, customer)
        )
        self.product_table: Joined | None = None
        self._reserved, self._known = [*reserved, *filter(None, [product, customer])], known
        if tables.customers:
            self._add("customer", tables.customers, customer, self.customers)
        if tables.products:
            self.product_table = self._add("product", tables.products, product, self.products)

    def _add(self, owner: Owner, table: Table, key: str | None, rated: Ids) -> Joined:
        if key is None:
            raise MissingRole(f"--{owner}-table needs --{owner}, which names the column of ids")
        joined = _join(table, key, rated, owner, self._must_match, self._noun)
        self.notes += joined.notes
        rows, named = np.append(joined.rows, UNKNOWN)[rated.rows], {}
        taken, present = Names(self._reserved), Names(self.columns)
        for name, cells in joined.table.columns.items():
            column = Column(name, owner, cells, rows, name in table.lists)
            if is_unnamed(name):  # Such as the index that pandas writes.
                self.notes.append(f'{table.source}: "{name}" is left out, as it has no header')
                continue
            if taken.find(name) or f"{key}.{name}" in self._known:
                column = replace(column, name=f"{key}.{name}")
                self.notes.append(
                    f'{table.source}: another table has "{name}", so this is "{column.name}"'
                )
            elif same := present.find(name):
                column = replace(column.under(self.columns[same].cells), name=same)
                self.notes.append(
                    f'{table.source}: the {self._noun}s have "{same}" too; training uses theirs'
                    " where they have one"
                )
            self.columns[column.name], named[column.name] = column, cells
        self._reserved += named
        return replace(joined, table=replace(joined.table, columns=named))

    def take(self, rows: Integers) -> Self:
        """Of some rows, which rise. The ids keep their numbers."""
        if len(rows) == self.count:
            return self
        part = copy(self)
        part.count = len(rows)
        part.columns = {name: column.take(rows) for name, column in self.columns.items()}
        part.products, part.customers = (
            Ids(ids.ids, ids.rows[rows]) for ids in (self.products, self.customers)
        )
        return part

    def levels(self, by_column: Mapping[str, Sequence[Attribute]]) -> Integers:
        """Shape (ratings, attributes). An attribute with no column is unknown."""
        find = Names(by_column).find
        columns = {find(name): column for name, column in self.columns.items()}
        levels = [
            columns[name].levels(attributes)
            if name in columns
            else np.full((len(attributes), self.count), UNKNOWN, np.int16)
            for name, attributes in by_column.items()
        ]
        whole: Integers = np.concatenate(levels).T  # type: ignore[assignment]
        return whole


def _join(table: Table, key: str, rated: Ids, owner: Owner, must_match: bool, noun: str) -> Joined:
    if not Names(table.columns).find(key):
        raise NeedrateError(
            f'{table.source} has no column "{key}" to join on, and no other with the same ids; give'
            f" its id column the name that the {noun}s use ({suggest(key, table.columns)})"
        )
    source, key = table.source, table.name_of(key)
    table, notes = one_row_each(table, key, may_quote=owner == "product")
    shown = masked if owner == "customer" else str
    ids = table.columns[key]
    rows, respelled = match_ids(rated.ids, ids)
    if must_match and rated.ids and (rows == UNKNOWN).all():
        which = "that were rated" if noun == "rating" else "in the other tables"
        raise NeedrateError(
            f'{source} has none of the {owner}s {which}: its "{key}" has ids such as'
            f' "{shown(ids[0])}", and the {noun}s\' such as "{shown(rated.ids[0])}";'
            f" check --{owner}"
        )
    notes = [f"{source}: {note}" for note in (*table.notes, *notes)]
    if respelled:
        given, found = map(shown, respelled[0])
        notes.append(
            f'{source}: ids that are joined in another spelling, such as "{given}" to "{found}":'
            f" {len(respelled):,}"
        )
    unjoined = np.append(rows == UNKNOWN, False)[rated.rows]
    example = ""
    if unjoined.any() and owner == "product":
        example = f', such as for "{rated.ids[rated.rows[unjoined][0]]}"'
    idle = len(ids) - int((rows != UNKNOWN).sum())
    note = f"{source}: {len(ids):,} {owner}s"
    if idle:
        note += f", of which the {noun}s never name {idle:,}"
    if unjoined.any():
        note += f"; {noun}s whose {owner} is not in this table: {unjoined.sum():,}{example}"
    notes.append(note)
    return Joined(table.without([key]), ids, rows, notes)


def stacked(tables: Sequence[Table], rating: str | None, ids: Sequence[str] = ()) -> Table:
    """Several tables of what customers did as one. One of products or customers is a slip.

    `ids` name the product, and the customer or the order. With those, a table is of a log.
    """
    if len(tables) == 1:
        return tables[0]

    def has(table: Table, name: str | None) -> bool:
        return bool(name and Names(table.columns).find(name))

    first = next((table for table in tables if has(table, rating)), tables[0])
    whole, find = Table.stack(tables), Names(first.columns).find
    advice = "give a table of products as --product-table FILE, and one of customers as"
    advice += " --customer-table FILE"
    for table in tables:
        shared = sum(bool(find(name)) for name in table.columns)
        fewest = min(len(first.columns), len(table.columns))
        if ids and not has(table, rating):
            product, *who = ids
            if not (has(table, product) and any(has(table, name) for name in who)):
                lacked = " or ".join(
                    f'"{name}"' for name in (who if has(table, product) else [product])
                )
                raise NeedrateError(
                    f"{table.source} has no column {lacked}, and tables that are listed together"
                    f" are stacked as more of what customers did; rename its column, or {advice}"
                )
        elif table is not first and (shared <= 1 or (shared == 2 and fewest > 3)):
            message = (
                f"{first.source} and {table.source} share almost no columns, and tables that are"
                f" listed together are stacked as more ratings; {advice}"
            )
            if not has(table, rating):
                raise NeedrateError(message)
            whole = whole.changed({}, f"warning: {message}")
    origins = list(chain.from_iterable([table.source] * len(table) for table in tables))
    return whole.changed({ORIGIN: origins})
