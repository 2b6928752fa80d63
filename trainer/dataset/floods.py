"""Keeps one id with a flood of rows, such as a script's, from deciding what others are told."""

import numpy as np

from needrate.common.arrays import Flags, Integers
from needrate.common.lookup import UNKNOWN

_TIMES_THE_BUSIEST = 5
_FEWEST_IN_ALL = 1000
_FEWEST_OF_ONE_PRODUCT = 20


def is_flood(customers: Integers, products: Integers, notes: list[str]) -> Flags:
    """By row, whether its customer has far more than others, in all or of one product."""
    rows, flooded = np.flatnonzero(customers != UNKNOWN), np.zeros(len(customers), bool)
    if not len(rows):
        return flooded
    who, span = np.unique(customers[rows], return_inverse=True)[1], int(products.max()) + 2
    pairs, repeats = np.unique(who * span + products[rows] + 1, return_counts=True)
    most_repeats = np.zeros(who.max() + 1, np.intp)
    np.maximum.at(most_repeats, pairs // span, repeats * (pairs % span > 0))
    floods = _stand_out(np.bincount(who), _FEWEST_IN_ALL)
    floods |= _stand_out(most_repeats, _FEWEST_OF_ONE_PRODUCT)
    flooded[rows] = floods[who]
    if floods.any():
        notes.append(
            f"customers with far more rows than others, who teach no satisfaction:"
            f" {floods.sum():,}, with {flooded.sum():,} rows. If such an id stands for all"
            " guests, empty its cells"
        )
    return flooded


def _stand_out(counts: Integers, fewest: int) -> Flags:
    busiest = np.quantile(counts, 0.99, method="lower")
    return np.asarray((counts >= fewest) & (counts > _TIMES_THE_BUSIEST * busiest))
