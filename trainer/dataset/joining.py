"""Joins a shop's product and customer tables to its ratings."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from needrate.models.attributes import UNKNOWN, Integers
from needrate.models.errors import NeedrateError, suggest
from needrate.models.values import Names, canonical, is_null
from needrate.trainer.tables.table import Table, masked

from .ids import Ids, loose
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


def one_row_each(table: Table, key: str, may_quote: bool = True) -> tuple[Table, list[str]]:
    first: dict[str, int] = {}
    keep, repeats = [], 0
    for row, name in enumerate(table.columns[key]):
        keep.append(bool(name) and not is_null(name) and first.setdefault(name, row) == row)
        if first.get(name, row) != row:
            repeats += 1
            for column, cells in table.columns.items():
                if canonical(earlier := cells[first[name]]) != canonical(cells[row]):
                    which = f'one {key}, and they differ: "{column}" in rows {first[name] + 1:,}'
                    which += f" and {row + 1:,} of the data"
                    if may_quote:
                        which = f'{key} "{name}", and they differ: "{column}" is "{earlier}" in'
                        which += f' one and "{cells[row]}" in another'
                    raise NeedrateError(f"{table.source} has several rows for {which}; keep one")
    if not first:
        raise NeedrateError(f'{table.source}: "{key}" has no ids; fill it in, or name another')
    counts = {"repeat another": repeats, "have no id": keep.count(False) - repeats}
    notes = [f"rows that {why} are left out: {count:,}" for why, count in counts.items() if count]
    return table.where(keep), notes


def match_ids(given: list[str], ids: list[str]) -> tuple[Integers, list[tuple[str, str]]]:
    """An id joins one of another spelling only if neither table has a second that fits."""
    position = {name: at for at, name in enumerate(ids)}
    rows = np.array([position.get(name, UNKNOWN) for name in given], np.intp)
    respelled = []
    if (rows == UNKNOWN).any():
        keys, own_keys = list(map(loose, given)), list(map(loose, ids))
        uses, by_key = Counter(keys) + Counter(own_keys), dict(zip(own_keys, ids, strict=True))
        for at in np.flatnonzero(rows == UNKNOWN).tolist():
            if keys[at] in by_key and uses[keys[at]] == 2:
                respelled.append((given[at], by_key[keys[at]]))
                rows[at] = position[by_key[keys[at]]]
    return rows, respelled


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
