"""What `retrain` trains on: exported and collected ratings, without forgotten customers."""

from collections.abc import Collection
from dataclasses import replace
from itertools import islice

import numpy as np

from needrate.common.errors import NeedrateError
from needrate.common.lookup import UNKNOWN
from needrate.common.values import Names, canonical
from needrate.models import Model
from needrate.store.customers import CustomerStore
from needrate.tables.numbering import Ids, loose
from needrate.tables.table import Table
from needrate.tables.times import times_of
from needrate.trainer.dataset.sources import Tables

_WIDEST_PADDING = 12
_IDS_AT_ONCE = 2000


def merged(live: Model, tables: Tables, collected: Table, time: str) -> tuple[Tables, int]:
    """One table of ratings, the oldest first, and how many exported rows `collected` replaced.

    A fresh export must neither double a rating, nor give away a test's answer.
    """
    check_columns(live, tables)
    exported, ids = tables.ratings, live.document.id_columns
    is_kept = np.ones(len(exported), bool)
    if len(ids) == 2:
        collected_pairs, pairs = (
            zip(*(table.columns[table.name_of(name)] for name in ids), strict=True)
            for table in (collected, exported)
        )
        is_kept = ~np.fromiter(map(set(collected_pairs).__contains__, pairs), bool, len(exported))
        ratings = exported.columns[exported.name_of(live.document.ratings.column)]
        is_kept |= Ids.of(ratings).rows == UNKNOWN  # Views and purchases stay.
    # A table with no times may be sorted by anything, such as the rating.
    order = np.random.default_rng(0).permutation(np.flatnonzero(is_kept))
    if column := Names(exported.columns).find(time):
        order = order[np.argsort(times_of(exported, column)[order], kind="stable")]
    whole = Table.stack([exported.take(order.tolist()), collected])
    return replace(tables, ratings=whole), len(exported) - len(order)


def check_columns(live: Model, tables: Tables) -> None:
    document = live.document
    given = filter(None, (tables.ratings, tables.products, tables.customers))
    names = [name for table in given for name in table.columns]
    find = Names([*names, *(f"{key}.{name}" for key in document.id_columns for name in names)]).find
    if document.ratings.column:
        tables.ratings.name_of(document.ratings.column)
    needed = [*live.catalogue.columns, *document.id_columns]
    if absent := [name for name in needed if not find(name)]:
        raise NeedrateError(
            f'the live version has the column "{absent[0]}", and these tables lack it; give the'
            " tables that it was trained on, with any --product-table and --customer-table"
        )


def without_forgotten(tables: Tables, column: str, store: CustomerStore) -> tuple[Tables, int]:
    """And how many rows are left out. `column` names the customer in both tables."""

    def ids_in(table: Table | None) -> list[str]:
        name = table and Names(table.columns).find(column)
        return table.columns[name] if table and name else []

    ids = {*ids_in(tables.ratings), *ids_in(tables.customers)} - {""}
    if not (forgotten := _forgotten(ids, store)):
        return tables, 0

    def sifted(table: Table) -> Table:
        cells = ids_in(table)
        return table.where([cell not in forgotten for cell in cells]) if cells else table

    kept = replace(
        tables,
        ratings=sifted(tables.ratings),
        customers=tables.customers and sifted(tables.customers),
    )
    return kept, _rows(tables) - _rows(kept)


def _forgotten(ids: Collection[str], store: CustomerStore) -> set[str]:
    """Those that are another spelling of a forgotten id too."""
    marked, waiting = set[str](), iter(ids)
    while some := list(islice(waiting, _IDS_AT_ONCE)):
        asked = {spelling: name for name in some for spelling in _spellings(name)}
        marked.update(loose(asked[spelling]) for spelling in store.forgotten(list(asked)))
    return {name for name in ids if loose(name) in marked} if marked else set()


def _spellings(name: str) -> set[str]:
    """Redis has only the hash of a forgotten id, so each spelling must be asked about.

    >>> {"7", "007", "7.0"} <= _spellings("07") and {"ab1", "AB1", "Ab1"} <= _spellings("aB1")
    True
    """
    spellings = {name, canonical(name), name.lower(), name.upper(), name.capitalize(), name.title()}
    if (digits := canonical(name)).isdigit():
        digits = digits.lstrip("0") or "0"
        spellings |= {f"{digits}.0", *(digits.zfill(n) for n in range(_WIDEST_PADDING + 1))}
    return spellings


def _rows(tables: Tables) -> int:
    return len(tables.ratings) + len(tables.customers or ())
