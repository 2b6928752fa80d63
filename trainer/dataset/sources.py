"""Joins a shop's product and customer tables to its ratings, for training and for evaluating."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from needrate.common.arrays import Integers
from needrate.common.errors import NeedrateError, suggest
from needrate.common.lookup import UNKNOWN
from needrate.common.values import Names
from needrate.models.attributes import Attribute, column_reader
from needrate.tables.grid import is_unnamed
from needrate.tables.numbering import Ids, match_ids, one_row_each
from needrate.tables.table import Table, column_named, masked

Owner = Literal["rating", "product", "customer"]


@dataclass(frozen=True)
class Tables:
    ratings: Table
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
        distinct = Ids.of(self.cells, keep_nulls=True)
        codes = column_reader(attributes)([*distinct.ids, None])
        cells = np.append(distinct.rows, UNKNOWN)
        rows = distinct.rows if self.rows is None else cells[self.rows]
        return np.maximum(codes, UNKNOWN).astype(np.int16)[:, rows]  # type: ignore[return-value]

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
    ) -> None:
        """`product` and `customer` name the id columns.

        A product or customer table's column gets its id column's name as a prefix if its own name
        is `reserved` or in the other table, or if a model's `known` columns have it so.
        """
        ratings = tables.ratings
        self.count, self._must_match = len(ratings), not tables.is_excerpt
        given = filter(None, (ratings, tables.products, tables.customers))
        self.source = " + ".join(table.source for table in given)
        self.notes: list[str] = []
        self.columns = {
            name: Column(name, "rating", cells, is_list=name in ratings.lists)
            for name, cells in ratings.columns.items()
        }
        self.products, self.customers = (
            Ids.of(ratings.columns[name] if name else [""] * self.count)
            for name in (product, customer)
        )
        self.product_table: Joined | None = None
        self._reserved, self._known = [*reserved, *filter(None, [product, customer])], known
        if tables.customers:
            self._add("customer", tables.customers, customer, self.customers)
        if tables.products:
            self.product_table = self._add("product", tables.products, product, self.products)

    def _add(self, owner: Owner, table: Table, key: str | None, rated: Ids) -> Joined:
        if key is None:
            raise NeedrateError(
                f"--{owner}-table needs --{owner}, which names the id column of both tables"
            )
        joined = _join(table, key, rated, owner, self._must_match)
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
                    f'{table.source}: the ratings have "{same}" too; training uses theirs where'
                    " they have one"
                )
            self.columns[column.name], named[column.name] = column, cells
        self._reserved += named
        return replace(joined, table=replace(joined.table, columns=named))

    def name_of(self, given: str) -> str:
        return column_named(given, self.columns, self.source)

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


def _join(table: Table, key: str, rated: Ids, owner: Owner, must_match: bool) -> Joined:
    if not Names(table.columns).find(key):
        raise NeedrateError(
            f'{table.source} has no column "{key}" to join on; give its id column the name that the'
            f" ratings use ({suggest(key, table.columns)})"
        )
    source, key = table.source, table.name_of(key)
    table, notes = one_row_each(table, key, may_quote=owner == "product")
    shown = masked if owner == "customer" else str
    ids = table.columns[key]
    rows, respelled = match_ids(rated.ids, ids)
    if must_match and rated.ids and (rows == UNKNOWN).all():
        raise NeedrateError(
            f'{source} has none of the {owner}s that were rated: its "{key}" has ids such as'
            f' "{shown(ids[0])}", and the ratings\' such as "{shown(rated.ids[0])}";'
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
    notes.append(
        f"{source}: {len(ids):,} {owner}s, {idle:,} of them with no rating; ratings with no row"
        f" here: {int(unjoined.sum()):,}{example}"
    )
    others = {name: cells for name, cells in table.columns.items() if name != key}
    return Joined(replace(table, columns=others), ids, rows, notes)


def stacked(tables: Sequence[Table], rating: str) -> Table:
    """Several tables of ratings as one. A table of products or customers among them is a slip."""
    first = next((table for table in tables if Names(table.columns).find(rating)), tables[0])
    whole, find = Table.stack(tables), Names(first.columns).find
    for table in tables:
        shared = sum(bool(find(name)) for name in table.columns)
        fewest = min(len(first.columns), len(table.columns))
        if table is not first and (shared <= 1 or (shared == 2 and fewest > 3)):
            message = (
                f"{first.source} and {table.source} share almost no columns, and tables that are"
                " listed together are stacked as more ratings; give a table of products as"
                " --product-table FILE, and one of customers as --customer-table FILE"
            )
            if not Names(table.columns).find(rating):
                raise NeedrateError(message)
            whole = replace(whole, notes=(*whole.notes, f"warning: {message}"))
    return whole
