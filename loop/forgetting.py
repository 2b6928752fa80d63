"""Keeps customers who were forgotten out of what `retrain` keeps and trains on."""

from collections.abc import Collection
from dataclasses import replace
from itertools import islice

from needrate.common.values import Names, canonical
from needrate.store.customers import CustomerStore
from needrate.tables.numbering import loose
from needrate.tables.table import Table
from needrate.trainer.dataset.sources import Tables

_WIDEST_PADDING = 12
_IDS_AT_ONCE = 2000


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
