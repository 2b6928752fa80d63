"""Warns of columns that give the rating away."""

import numpy as np

from needrate.common.arrays import Integers
from needrate.common.lookup import UNKNOWN

from .examples import Examples
from .notes import WARNING

# Target leakage is suspected if one column alone makes under this share of the base rates' errors.
_LEAKAGE_ERRORS = 0.1


def notes_on_leakage(examples: Examples, rows: Integers) -> list[str]:
    """Judged on these rows, which must hold no copies."""
    leaking = dict.fromkeys(
        attribute.column
        for at, attribute in enumerate(examples.attributes)
        if at != examples.product
        and _leaks_rating(examples.levels[rows, at], examples.ratings[rows])
    )
    return [
        f'{WARNING}"{name}" alone predicts the rating almost perfectly; if it is known only after'
        " the rating (target leakage), leave it out with --ignore"
        for name in leaking
    ]


def _leaks_rating(levels: Integers, ratings: Integers) -> bool:
    if not (known := levels != UNKNOWN).any():
        return False
    counts = np.zeros((levels.max() + 1, ratings.max() + 1))
    np.add.at(counts, (levels[known], ratings[known]), 1)
    # A level seen once always predicts its one row, so that does not count as right.
    right = counts.max(axis=1)[counts.sum(axis=1) > 1].sum()
    base_errors = known.sum() - counts.sum(axis=0).max()
    return bool(base_errors >= 10 and known.sum() - right < _LEAKAGE_ERRORS * base_errors)
