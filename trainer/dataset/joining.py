"""Joins a shop's product and customer tables to its ratings."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from needrate.common.arrays import Integers
from needrate.common.errors import NeedrateError, suggest
from needrate.common.lookup import UNKNOWN
from needrate.common.values import Names
from needrate.tables.numbering import Ids, match_ids, one_row_each
from needrate.tables.table import Table, masked

from .notes import WARNING

Owner = Literal["rating", "product", "customer"]


@dataclass(frozen=True)
class Joined:
    """A product or customer table with one row for each id, and without its id column."""

    table: Table
    ids: list[str]
    rows: Integers
    """By the position of each id among the ratings', its row here, or UNKNOWN."""
    notes: list[str]


def join(table: Table, key: str, rated: Ids, owner: Owner, must_match: bool = True) -> Joined:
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
    first = next((one for one in tables if Names(one.columns).find(rating)), tables[0])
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
            whole = replace(whole, notes=(*whole.notes, WARNING + message))
    return whole
