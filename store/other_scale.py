"""Tells a table's stray ratings from a table that is on another scale than a model."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from needrate.common.arrays import Integers
from needrate.common.values import as_number
from needrate.models.document import Ratings

_PLACEHOLDERS = {0, -1, -9, -99, -999, 99, 999, 9999}
_MOST_STRAYS = 0.02
_BY_CHANCE = 1e-12


def sign_of_another_scale(scale: Ratings, levels: Integers, off_scale: Sequence[str]) -> str:
    """Empty if there is none. `levels` are the ratings that fit."""
    numbers = Counter(map(as_number, off_scale))
    strays = {n: count for n, count in numbers.items() if n == n and n not in _PLACEHOLDERS}
    count, total = sum(strays.values()), len(levels) + len(off_scale)
    if count > max(1, _MOST_STRAYS * total):
        return f"{count:,} of {total:,} ratings are off the scale, up to {max(strays):g}"
    values = np.array(list(map(as_number, scale.labels)))
    if len(np.unique(levels)) > 2 and (highest := values[levels].max()) <= values.max() / 2:
        share = np.array(scale.base_rates)[values <= highest].sum()
        if share ** len(levels) < _BY_CHANCE:
            return f"none of {len(levels):,} ratings is above {highest:g}"
    return ""
