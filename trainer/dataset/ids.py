"""Numbers the ids in a column. An id is exact text."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from needrate.models.attributes import UNKNOWN, Integers
from needrate.models.values import canonical, is_null


@dataclass(frozen=True)
class Ids:
    ids: list[str]
    """The distinct ones, as they first appear."""
    rows: Integers
    """Each row's position among them, or UNKNOWN if it has none."""

    @classmethod
    def of(cls, cells: list[str], keep_nulls: bool = False) -> Self:
        distinct = dict.fromkeys(cells, UNKNOWN)
        ids = [cell for cell in distinct if cell and (keep_nulls or not is_null(cell))]
        distinct.update(zip(ids, range(len(ids)), strict=True))
        return cls(ids, np.fromiter(map(distinct.__getitem__, cells), np.intp, len(cells)))


def loose(name: str) -> str:
    """What the spellings of an id share, after a spreadsheet has dropped its leading zeros."""
    key = canonical(name)
    return key.lstrip("0") if key.isdigit() else key


def notes_on_ids(column: str, cells: list[str], numbered: Ids, may_quote: bool) -> list[str]:
    notes = []
    if missing := np.flatnonzero(numbered.rows == UNKNOWN).tolist():
        words = [cells[row] for row in missing if cells[row]]
        said = (
            f', of which {len(words):,} have a word for nothing such as "{words[0]}"'
            if words
            else ""
        )
        notes.append(f'"{column}": rows with no id: {len(missing):,}{said}')
    first: dict[str, str] = {}
    twins = [name for name in numbered.ids if first.setdefault(canonical(name), name) != name]
    if twins:
        pair = f'"{first[canonical(twins[0])]}" and "{twins[0]}"'
        pair = pair if may_quote else "those that differ only in case or in how a number is written"
        notes.append(f'"{column}": ids are exact, so {pair} stay apart; such ids: {len(twins):,}')
    return notes
