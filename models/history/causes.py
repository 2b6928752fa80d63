"""Which past ratings moved each prediction most, and by how much."""

from dataclasses import dataclass

import numpy as np

from needrate.models.attributes import Floats, Integers
from needrate.models.matching import ragged

from .tastes import Tastes


@dataclass(frozen=True)
class Influences:
    """Past ratings, with each row's together, from the most favourable to the least."""

    counts: Integers
    """By row."""
    products: Integers
    ratings: Integers
    effects: Floats


def strongest(
    tastes: Tastes, customers: Integers, features: Floats, most: int | None
) -> Influences:
    """For rows that each have a position in `tastes`, and the features of a product."""
    histories = tastes.histories
    starts, counts = histories.starts[customers], histories.counts[customers]
    rows, places = ragged(starts, counts)
    effects = np.einsum("ri,ri->r", features[rows], tastes.pulls[places])
    order = np.lexsort((-np.abs(effects), rows))
    kept = counts if most is None else np.minimum(counts, most)
    chosen = order[ragged(np.cumsum(counts) - counts, kept)[1]]
    # What speaks for a product is read first.
    chosen = chosen[np.lexsort((-effects[chosen], rows[chosen]))]
    places = places[chosen]
    return Influences(kept, histories.products[places], histories.ratings[places], effects[chosen])
