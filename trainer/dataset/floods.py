"""Keeps one id with a flood of rows, such as a script's, from deciding what others are told."""

import numpy as np

from needrate.common.arrays import Flags, Integers
from needrate.common.lookup import UNKNOWN

_TIMES_THE_BUSIEST = 5
_FEWEST_IN_ALL = 1000
_FEWEST_OF_ONE_PRODUCT = 20


def without_floods(
    customers: Integers, products: Integers, is_wanted: Flags, notes: list[str]
) -> Flags:
    """Of the wanted rows, those that count. An id that floods counts as a typical customer does.

    A flood is judged by all the rows that are given.
    """
    rows = np.flatnonzero(customers != UNKNOWN)
    if not len(rows):
        return is_wanted
    who = np.unique(customers[rows], return_inverse=True)[1]
    pairs = who * (int(products.max()) + 2) + products[rows] + 1
    _, firsts, of_pair, repeats = np.unique(pairs, True, True, True)
    most_repeats = np.zeros(who.max() + 1, np.intp)
    np.maximum.at(most_repeats, who[firsts], repeats)
    floods = _stand_out(np.bincount(who), _FEWEST_IN_ALL)
    floods |= _stand_out(most_repeats, _FEWEST_OF_ONE_PRODUCT)
    wanted = is_wanted[rows]
    typical = max(int(np.median(np.bincount(who[wanted], minlength=len(floods)))), 1)
    counted = is_wanted.copy()
    for flooder in np.flatnonzero(floods).tolist():
        theirs = np.flatnonzero(wanted & (who == flooder))[::-1]
        last_of_each = np.sort(np.unique(of_pair[theirs], return_index=True)[1])
        counted[rows[np.delete(theirs, last_of_each[:typical])]] = False
    if left_out := int(is_wanted.sum() - counted.sum()):
        notes.append(
            f"customers with far more rows than others: {floods.sum():,}; satisfaction is learned"
            f" from {typical:,} products of each, and not from their other {left_out:,} rows"
        )
    return counted


def _stand_out(counts: Integers, fewest: int) -> Flags:
    busiest = np.quantile(counts, 0.99, method="lower")
    return np.asarray((counts >= fewest) & (counts > _TIMES_THE_BUSIEST * busiest))
