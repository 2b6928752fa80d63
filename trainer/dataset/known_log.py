"""Reads tables into a `Log` as a model that is already trained understands them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from needrate.common.arrays import Integers
from needrate.common.errors import NeedrateError
from needrate.common.lookup import UNKNOWN, Lookup
from needrate.common.values import Names
from needrate.models import Model
from needrate.tables.numbering import Ids

from .lines import Lines
from .log import Log
from .log_builder import log_of, with_profiles
from .sources import Sources, Tables


@dataclass(frozen=True)
class KnownLog:
    log: Log
    """Its products are the model's, and its levels are for the model's attributes."""
    customers: list[str | None]
    """Each one's id, or None for a guest."""
    notes: list[str]

    @classmethod
    def of(cls, model: Model, tables: Tables) -> Self:
        """The table needs the product's column, and the customer's or the order's."""
        document, table, catalogue = model.document, tables.ratings, model.catalogue
        columns, find = document.log_columns, Names(table.columns).find
        who = document.customer_column or columns.order
        if not catalogue.column or not who:
            raise NeedrateError(
                "lists can be measured only for a model that was trained with --product, and with"
                " --customer or --order"
            )
        named = columns.model_dump(exclude={"kind_means"}) | {
            "customer": document.customer_column,
            "time": document.time_column,
            "rating": document.ratings.column,
        }
        roles = {role: found for role, name in named.items() if name and (found := find(name))}
        roles["product"] = table.name_of(catalogue.column)
        if "order" not in roles:
            table.name_of(who)
        notes = list(table.notes)
        if absent := [name for role, name in named.items() if name and role not in roles]:
            notes.append(f"{table.source} lacks {', '.join(absent)}; those cells are unknown")

        ratings = np.full(len(table), UNKNOWN, np.int8)
        if "rating" in roles:
            ratings[:] = _codes(Lookup(document.ratings.labels), table.columns[roles["rating"]])
        lines = Lines.of_log(table, roles, ratings, columns.kind_means, notes)
        lines = lines.where(lines.counts)
        products = _codes(catalogue.lookup, lines.table.columns[roles["product"]])
        if unknown := int((products == UNKNOWN).sum()):
            notes.append(f"rows with no product that the model knows are left out: {unknown:,}")
        if unknown == len(products):
            raise NeedrateError(
                f'{table.source}: no row counts and has a "{catalogue.column}" that the model'
                f' knows, such as "{catalogue.ids[0]}"; check that the table is of the same shop'
            )
        by_column = document.attributes_by_column
        joined = Tables(lines.table, None, tables.customers, tables.is_excerpt)
        sources = Sources(joined, None, roles.get("customer"), roles.values(), by_column, True)
        log, ids = log_of(lines, sources.customers, products)
        of_products = {catalogue.column, *catalogue.columns}
        log = with_profiles(log, sources, products, by_column, of_products)
        return cls(log, ids, [*notes, *sources.notes])


def _codes(lookup: Lookup, cells: list[str]) -> Integers:
    distinct = Ids.of(cells, keep_nulls=True)
    return np.maximum(lookup.codes([*distinct.ids, None]), UNKNOWN)[distinct.rows]
