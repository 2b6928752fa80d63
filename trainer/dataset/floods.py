"""Keeps one id with a flood of rows, such as a script's, from deciding what others are told."""

import numpy as np

from needrate.common.arrays import Flags, Integers
from needrate.common.lookup import UNKNOWN
from needrate.tables.numbering import Ids

from .lines import Lines
from .log_builder import owners_of

_USUAL_ROWS = 1000
_USUAL_RATINGS_OF_ONE_PRODUCT = 20
_FACTOR = 3
_BUSY_SHARE = 0.002
_FEWEST_BUSY = 3


def busy_among(customers: int) -> int:
    """How many of them are the busiest, whom a flood must far outdo."""
    return max(int(_BUSY_SHARE * customers), _FEWEST_BUSY)


def flood_limit(sizes: Integers, busy: int, usual: int) -> int:
    return max(_FACTOR * int(np.sort(sizes)[-busy]) if len(sizes) >= busy else 0, usual)


def flood_rows(lines: Lines, products: Integers, kept: Flags, notes: list[str]) -> Flags:
    """Those of the `kept` whose id has far more rows than others, or ratings of one product."""
    customers = Ids.of_column(lines.table, lines.roles.get("customer"))
    owners, _ = owners_of(customers, lines.orders, kept)
    counts, products = np.bincount(owners), products[kept]
    # Guests have few rows each, so a share of them would make every regular customer stand out.
    busy = busy_among(int(np.count_nonzero(counts[: len(customers.ids)])))
    is_flood = np.zeros(len(counts), bool)
    if np.count_nonzero(counts) > busy:
        rated = lines.is_rated[kept] & (products != UNKNOWN)
        repeats = _most_repeats(owners[rated], products[rated], len(counts))
        for sizes, usual in (counts, _USUAL_ROWS), (repeats, _USUAL_RATINGS_OF_ONE_PRODUCT):
            is_flood |= sizes > flood_limit(sizes, busy, usual)
    flooded = np.zeros(len(kept), bool)
    flooded[kept] = is_flood[owners]
    if flooded.any():
        notes.append(
            f"ids with far more rows than other customers are left out: {is_flood.sum():,}, with"
            f" {flooded.sum():,} rows. If such an id stands for all guests, empty its cells"
        )
    return flooded


def _most_repeats(owners: Integers, products: Integers, count: int) -> Integers:
    """By owner, the most rows that they have of one product."""
    span, most = int(products.max(initial=0)) + 1, np.zeros(count, np.intp)
    pairs, repeats = np.unique(owners.astype(np.intp) * span + products, return_counts=True)
    np.maximum.at(most, pairs // span, repeats)
    return most
