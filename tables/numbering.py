"""Numbers the ids in a column, and matches them to another table's. An id is exact text."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import count
from typing import Self

import numpy as np

from needrate.common.arrays import Integers
from needrate.common.errors import NeedrateError
from needrate.common.lookup import UNKNOWN
from needrate.common.values import NULLS, canonical, is_null

from .table import Table


@dataclass(frozen=True)
class Ids:
    ids: list[str]
    """The distinct ones, as they first appear."""
    rows: Integers
    """Each row's position among them, or UNKNOWN if it has none."""

    @classmethod
    def of(cls, cells: list[str], keep_nulls: bool = False) -> Self:
        numbers: dict[str, int] = defaultdict(count().__next__)
        gaps = [""] if keep_nulls else ["", *NULLS]
        numbers.update(dict.fromkeys(gaps, UNKNOWN))
        rows = np.fromiter(map(numbers.__getitem__, cells), np.intp, len(cells))
        return cls(list(numbers)[len(gaps) :], rows)

    @classmethod
    def of_column(cls, table: Table, name: str | None) -> Self:
        """With no column, no row has one."""
        return cls.of(table.columns[name]) if name else cls([], np.full(len(table), UNKNOWN))


def loose(name: str) -> str:
    """What the spellings of an id share, after a spreadsheet has dropped its leading zeros."""
    key = canonical(name)
    return key.lstrip("0") if key.isdigit() else key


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
    notes = [f"rows that {why} are left out: {n:,}" for why, n in counts.items() if n]
    return table.where(keep), notes


def match_ids(given: list[str], ids: list[str]) -> tuple[Integers, list[tuple[str, str]]]:
    """An id joins one of another spelling only if neither table has a second that fits."""
    position = {name: at for at, name in enumerate(ids)}
    rows = np.array([position.get(name, UNKNOWN) for name in given], np.intp)
    respelled = []
    if (rows == UNKNOWN).any():
        keys, known_keys = list(map(loose, given)), list(map(loose, ids))
        uses, by_key = Counter(keys) + Counter(known_keys), dict(zip(known_keys, ids, strict=True))
        for at in np.flatnonzero(rows == UNKNOWN).tolist():
            if keys[at] in by_key and uses[keys[at]] == 2:
                respelled.append((given[at], by_key[keys[at]]))
                rows[at] = position[by_key[keys[at]]]
    return rows, respelled
