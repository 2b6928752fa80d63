"""The histories that rows of a table are scored with."""

from collections.abc import Iterator

import numpy as np

from needrate.common.arrays import Floats, Integers
from needrate.common.lookup import UNKNOWN
from needrate.common.values import Names, canonical
from needrate.models.document import Document
from needrate.models.history.history_reader import MAX_HISTORY
from needrate.models.history.tastes import Histories
from needrate.models.matching import ragged
from needrate.tables.table import Table

MOST_EARLIER = 200
"""Where each row has a history of its own, that keeps only the latest ratings."""


def without_tested(earlier: Table, tested: Table, document: Document) -> Table:
    """A rating in its own customer's history would give itself away."""
    time = document.training.settings.get("time") if document.training else None
    wanted = [*document.id_columns, document.ratings.column, *([str(time)] if time else [])]
    finders = [Names(table.columns).find for table in (earlier, tested)]
    shared = [name for name in wanted if all(find(name) for find in finders)]
    if len(document.id_columns) < 2 or not set(document.id_columns) <= set(shared):
        return earlier

    def keys(table: Table) -> Iterator[tuple[str, ...]]:
        columns = {name: table.columns[table.name_of(name)] for name in shared}
        if (rating := document.ratings.column) in columns:
            columns[rating] = list(map(canonical, columns[rating]))
        return zip(*columns.values(), strict=True)

    under_test = set(keys(tested))
    return earlier.where([key not in under_test for key in keys(earlier)])


def histories_of(
    wanted: Integers, customers: Integers, products: Integers, ratings: Integers
) -> Histories:
    """Of the `wanted` customers, from rows with these three columns."""
    usable = np.flatnonzero((customers != UNKNOWN) & (products != UNKNOWN) & (ratings != UNKNOWN))
    order = usable[np.argsort(customers[usable], kind="stable")]
    starts, ends = (np.searchsorted(customers[order], wanted, side) for side in ("left", "right"))
    rows = order[ragged(starts, ends - starts)[1]]
    return Histories(ends - starts, products[rows], ratings[rows]).latest(MAX_HISTORY)


def earlier_histories(
    customers: Integers, products: Integers, ratings: Integers, times: Floats, until: Floats
) -> Histories:
    """For each row, what its customer had rated before the row's time in `until`."""
    ranks = np.unique(np.concatenate([times, until]), return_inverse=True)[1].reshape(2, -1)
    keys, limits = customers * (ranks.size + 1) + ranks
    usable = np.flatnonzero((customers != UNKNOWN) & (products != UNKNOWN))
    order = usable[np.argsort(keys[usable], kind="stable")]
    ends = np.searchsorted(keys[order], limits)
    counts = np.minimum(ends - np.searchsorted(customers[order], customers), MOST_EARLIER)
    rows = order[ragged(ends - counts, counts)[1]]
    return Histories(counts, products[rows], ratings[rows])
