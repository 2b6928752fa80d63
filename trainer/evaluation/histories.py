"""The histories that rows of a table are scored with."""

import numpy as np

from needrate.models.attributes import UNKNOWN, Floats, Integers
from needrate.models.history.reading import MAX_HISTORY
from needrate.models.history.tastes import Histories
from needrate.models.matching import ragged

MOST_EARLIER = 200
"""Where each row has a history of its own, that keeps only the latest ratings."""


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
