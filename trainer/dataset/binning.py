"""Cuts a numeric column into ranges."""

import numpy as np

from needrate.common.arrays import Floats, Integers


def even_cuts(numbers: Floats, counts: Integers, bins: int) -> list[float]:
    """Cuts that share rows evenly among at most `bins` ranges. `numbers` are distinct and rising.

    A number that fills a range by itself, such as the 0 of a mostly empty basket, gets its own,
    and the other rows share the remaining ranges. Plain quantiles would all fall on that number.
    """
    if len(numbers) <= bins:
        return [float(number) for number in numbers[:-1]]
    heavy = counts >= counts.sum() / bins
    light_rows = np.cumsum(np.where(heavy, 0, counts))
    light_bins = max(bins - int(heavy.sum()), 1)
    targets = light_rows[-1] * np.arange(1, light_bins) / light_bins
    around_heavy = np.flatnonzero(heavy[:-1] | heavy[1:])
    ends = np.union1d(np.searchsorted(light_rows, targets), around_heavy)
    ends = ends[ends < len(numbers) - 1]
    while len(ends) >= bins:
        sizes = np.diff(np.cumsum(counts)[ends], prepend=0, append=counts.sum())
        ends = np.delete(ends, np.argmin(sizes[:-1] + sizes[1:]))
    return [float(number) for number in numbers[ends]]
