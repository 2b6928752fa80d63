"""Sorting and searching, for kernels. numba's own take seconds to compile, and make arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .arrays import Floats, Integers, Positions
from .kernels import routine, step

ABSENT = -1


@step
def rising(keys: NDArray[Any]) -> Integers:
    """Their positions, in the keys' order. Of equals, the first comes first. It is Shell's sort."""
    order, gap = np.empty(len(keys), np.intp), 1
    for at in range(len(keys)):
        order[at] = at
    while gap < len(keys) // 5:
        gap = 9 * gap // 4 + 2
    while gap:
        for end in range(gap, len(keys)):
            at, moved = end, order[end]
            while at >= gap and (keys[order[at - gap]], order[at - gap]) > (keys[moved], moved):
                order[at] = order[at - gap]
                at -= gap
            order[at] = moved
        gap = 4 * (gap - 1) // 9
    return order


@routine
def place_of(values: NDArray[Any], value: int) -> int:
    """The first in rising `values` that is this one, or ABSENT."""
    low, high = 0, len(values)
    while low < high:
        middle = (low + high) // 2
        if values[middle] < value:
            low = middle + 1
        else:
            high = middle
    return low if low < len(values) and values[low] == value else ABSENT


@routine
def find(values: Positions, value: int) -> int:
    """The last that is this one, or ABSENT. It compares many at once, so they need no order."""
    found, sought = np.int32(ABSENT), np.int32(value)
    for at in range(len(values)):
        found = max(found, np.int32(at) if values[at] == sought else np.int32(ABSENT))
    return int(found)


@routine
def keep_largest(sizes: Floats, labels: Integers, count: int, size: float, label: int) -> int:
    """Adds one to the `count` largest so far, which fall, if there is room or it beats the last.

    Of equals, the earlier stays ahead. Gives their new count.
    """
    at = count
    while at and sizes[at - 1] < size:
        if at < len(sizes):
            sizes[at], labels[at] = sizes[at - 1], labels[at - 1]
        at -= 1
    if at < len(sizes):
        sizes[at], labels[at] = size, label
    return min(count + 1, len(sizes))
