"""Puts a shop's exported ratings and the collected ones into one table, the oldest first."""

from dataclasses import replace

import numpy as np

from needrate.common.errors import NeedrateError
from needrate.common.values import Names
from needrate.models import Model
from needrate.tables.table import Table
from needrate.tables.times import times_of
from needrate.trainer.dataset.sources import Tables


def merged(live: Model, tables: Tables, collected: Table, time: str) -> tuple[Tables, int]:
    """And how many exported rows were left out, since `collected` has that customer's rating of
    that product too. A fresh export must neither double it, nor give away a test's answer.
    """
    _check_columns(live, tables)
    exported, ids = tables.ratings, live.document.id_columns
    is_kept = np.ones(len(exported), bool)
    if len(ids) == 2:
        pairs, own = (
            zip(*(table.columns[table.name_of(name)] for name in ids), strict=True)
            for table in (collected, exported)
        )
        is_kept = ~np.fromiter(map(set(pairs).__contains__, own), bool, len(exported))
    # A table with no times may be sorted by anything, such as the rating.
    order = np.random.default_rng(0).permutation(np.flatnonzero(is_kept))
    if column := Names(exported.columns).find(time):
        order = order[np.argsort(times_of(exported, column)[order], kind="stable")]
    ratings = Table.stack([exported.take(order.tolist()), collected])
    return replace(tables, ratings=ratings), len(exported) - len(order)


def _check_columns(live: Model, tables: Tables) -> None:
    document, given = (
        live.document,
        filter(None, (tables.ratings, tables.products, tables.customers)),
    )
    names = [name for table in given for name in table.columns]
    find = Names([*names, *(f"{key}.{name}" for key in document.id_columns for name in names)]).find
    tables.ratings.name_of(document.ratings.column)
    needed = [*live.catalogue.columns, *document.id_columns]
    if absent := [name for name in needed if not find(name)]:
        raise NeedrateError(
            f'the live version has the column "{absent[0]}", and these tables lack it; give the'
            " tables that it was trained on, with any --product-table and --customer-table"
        )
