"""Which past ratings moved each prediction most, and by how much."""

from dataclasses import dataclass

import numpy as np

from needrate.common.arrays import Floats, Integers
from needrate.models.matching import ragged

from .tastes import Tastes

_MOST_PASSES = 10  # Picking more than this one by one is slower than sorting.


@dataclass(frozen=True)
class Influences:
    """Past ratings, with each row's together, from the most favourable to the least."""

    counts: Integers
    """By row."""
    products: Integers
    ratings: Integers
    effects: Floats


def strongest(
    tastes: Tastes, customers: Integers, features: Floats, directions: Floats, most: int | None
) -> Influences:
    """For rows that each have a position in `tastes`, the features of a product, and a direction:
    1 if a higher expected rating is likelier to satisfy, or else -1.
    """
    histories = tastes.histories
    starts, counts = histories.starts[customers], histories.counts[customers]
    rows, places = ragged(starts, counts)
    effects = np.einsum("ri,ri->r", features.repeat(counts, 0), tastes.pulls.take(places, 0))
    kept = counts if most is None else np.minimum(counts, most)
    chosen = _largest(np.abs(effects), rows, counts, kept)
    # What speaks for a product is read first.
    chosen = chosen[np.lexsort((-effects[chosen] * directions[rows[chosen]], rows[chosen]))]
    places = places[chosen]
    return Influences(kept, histories.products[places], histories.ratings[places], effects[chosen])


def _largest(sizes: Floats, rows: Integers, counts: Integers, kept: Integers) -> Integers:
    """The positions of each row's `kept` largest sizes. Of equals, the first wins."""
    firsts, passes = counts.cumsum() - counts, kept.max(initial=0)
    if not 0 < passes <= _MOST_PASSES:
        return np.lexsort((-sizes, rows))[ragged(firsts, kept)[1]]
    firsts, counts = firsts[counts > 0], counts[counts > 0]
    for _ in range(passes):
        (largest,) = (sizes == np.maximum.reduceat(sizes, firsts).repeat(counts)).nonzero()
        sizes[largest[largest.searchsorted(firsts)]] = -1
    return np.flatnonzero(sizes < 0)
