"""Where there are no ratings, what was kept and what was returned stand in for them."""

from dataclasses import dataclass

import numpy as np

from needrate.common.arrays import Integers
from needrate.common.kinds import DISLIKE, PURCHASE, RETURN
from needrate.recommend.actions import KEPT, RETURNED

from .log import Log

FEWEST_RETURNS, FEWEST_RETURNERS = 50, 10

_MOST_EXAMPLES = 300_000
_MOST_ROWS = 1_000_000


@dataclass(frozen=True)
class Returns:
    """One example for each customer and product that was bought or disliked."""

    rows: Integers
    """In the log, rising: the row of the first purchase, or else of the dislike."""
    ratings: Integers
    note: str


def returns_in(log: Log) -> Returns | None:
    """None if there are too few to learn from. Of a long log, those of some customers."""
    if (log.kinds >= RETURN).sum() < FEWEST_RETURNS:
        return None
    rows = np.flatnonzero(log.kinds >= PURCHASE)
    rows = rows[_of_first_drawn(log, rows, _MOST_ROWS)]
    customers, products, kinds = (
        column[rows].astype(np.intp) for column in (log.customers, log.products, log.kinds)
    )
    pairs = np.unique(customers * (products.max() + 1) + products, return_inverse=True)[1]
    times = np.zeros(len(rows)) if log.times is None else log.times[rows]
    order = np.lexsort((times, kinds == DISLIKE, kinds == RETURN, pairs))
    is_example = np.zeros(len(rows), bool)
    is_example[order[np.diff(pairs[order], prepend=-1) > 0]] = True
    is_example &= kinds != RETURN
    is_regretted = np.bincount(pairs, kinds >= RETURN)[pairs] > 0
    is_guest = log.is_guest[customers]
    # Where a return has a number of its own, nothing shows what a guest did not keep.
    if not (is_example & is_regretted & is_guest).any():
        is_example &= ~is_guest
    chosen = np.flatnonzero(is_example)
    chosen = chosen[_of_first_drawn(log, rows[chosen], _MOST_EXAMPLES)]
    regretted = chosen[is_regretted[chosen]]
    if min(len(regretted), len(chosen) - len(regretted)) < FEWEST_RETURNS:
        return None
    if len(np.unique(customers[regretted])) < FEWEST_RETURNERS:
        return None
    note = (
        f"satisfaction is learned from what {len(np.unique(customers[chosen])):,} customers kept:"
        f" of {len(chosen):,} products that they had, they returned or disliked {len(regretted):,}"
    )
    ratings = np.where(is_regretted[chosen], RETURNED, KEPT)
    return Returns(rows[chosen], ratings, note)


def _of_first_drawn(log: Log, rows: Integers, most: int) -> Integers:
    """Positions in `rows`: about `most` of them, with all of each customer's or none.

    The share is a power of a half, so that one more id seldom changes it.
    """
    halvings = max(int(np.ceil(np.log2(max(len(rows), 1) / most))), 0)
    return np.flatnonzero(log.draws[log.customers[rows]] <= (1 << 32 >> halvings) - 1)
