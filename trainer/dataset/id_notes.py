"""What to tell the user about the ids of products and customers."""

import numpy as np

from needrate.common.lookup import UNKNOWN
from needrate.common.values import canonical
from needrate.tables.numbering import Ids

from .lines import Roles
from .log import Log
from .sources import Sources


def notes_on_ids(sources: Sources, roles: Roles, log: Log | None) -> list[str]:
    notes = []
    for role, ids in ("product", sources.products), ("customer", sources.customers):
        if name := roles.get(role):
            notes += _notes_on_column(name, sources.columns[name].cells, ids, role == "product")
    if log and (guests := int(log.is_guest.sum())):
        each = "order" if "order" in roles else "row"
        notes.append(f"guests, one for each {each} that has no customer: {guests:,}")
    return notes


def _notes_on_column(column: str, cells: list[str], numbered: Ids, may_quote: bool) -> list[str]:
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
