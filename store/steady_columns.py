"""Finds what a table of orders says of its customers, such as their country."""

import numpy as np

from needrate.common.arrays import Floats, Integers
from needrate.common.lookup import UNKNOWN
from needrate.tables.numbering import Ids

_MOST_WHO_CHANGE = 0.1
"""Of the customers who came back. A few move house, but most change their device or their room."""


def latest_rows(
    cells: list[str], customers: Integers, orders: Integers, times: Floats
) -> Integers | None:
    """Each customer's latest row that has a value, or None if the column varies by visit.

    >>> customers, orders, times = np.array([0, 0, 1]), np.array([0, 1, 2]), np.array([9, 5, 7])
    >>> [latest_rows(list(cells), customers, orders, times) for cells in ("aab", "abb")]
    [array([0, 2]), None]
    """
    values = Ids.of(cells).rows
    rows = np.flatnonzero((values != UNKNOWN) & (customers != UNKNOWN))
    rows = rows[np.lexsort((times[rows], customers[rows]))]
    owners = customers[rows]
    follows = owners[1:] == owners[:-1]
    is_new_visit = (np.diff(orders[rows]) != 0) | (orders[rows[1:]] == UNKNOWN)
    returning = np.unique(owners[1:][follows & is_new_visit])
    changing = np.unique(owners[1:][follows & (np.diff(values[rows]) != 0)])
    if len(changing) > _MOST_WHO_CHANGE * len(returning):
        return None
    latest: Integers = rows[np.diff(owners, append=UNKNOWN) != 0]
    return latest
