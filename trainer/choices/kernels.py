"""The loops over sparse rows, compiled. A matrix is its rows' starts, columns and values.

They stay in one file, since numba's cache does not notice a change in another.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Matrix = tuple[Array, Array, Array]
Kernel = TypeVar("Kernel", bound=Callable[..., Any])


def _compiled(function: Kernel) -> Kernel:
    try:
        return cast(Kernel, numba.njit(cache=True, nogil=True)(function))
    except RuntimeError:  # No folder can be written, as in a read-only container.
        return cast(Kernel, numba.njit(nogil=True)(function))


@_compiled
def _least_kept(sizes: Array, count: int) -> float:
    """No more than `count` sizes are above this. Ties go together, so that ids decide nothing."""
    if len(sizes) <= count:
        return 0.0
    low, high = 0.0, float(sizes.max())
    for _ in range(24):
        middle, above = (low + high) / 2, 0
        for size in sizes:
            above += size > middle
        if above > count:
            low = middle
        else:
            high = middle
            if above > 0.95 * count:
                break
    return high


@_compiled
def strongest(
    left: Matrix, right: Matrix, owners: Array, lags: Array, power: float, quotas: Array
) -> Matrix:
    """The largest cells in each row of left × right, but for the diagonal.

    Each of `lags` weighs the row of `right` that is so much further on, if its owner is the same.
    """
    starts = np.zeros(len(quotas) + 1, np.int64)
    columns, values = np.empty(quotas.sum(), np.int32), np.empty(quotas.sum(), np.float32)
    sums, sizes = np.zeros(len(quotas), np.float32), np.empty(len(quotas), np.float32)
    reached, end = np.empty(len(quotas) + 1, np.int32), 0
    for row in range(len(quotas)):
        count = 0
        for at in range(left[0][row], left[0][row + 1] if quotas[row] else 0):
            for lag in range(len(lags)):
                inner = left[1][at] + lag
                if inner >= len(owners) or owners[inner] != owners[left[1][at]]:
                    break
                weight = left[2][at] * lags[lag]
                for place in range(right[0][inner], right[0][inner + 1] if weight else 0):
                    column, before = right[1][place], sums[right[1][place]]
                    sums[column] += weight * right[2][place]
                    reached[count] = column
                    count += before == 0 and sums[column] > 0
        sums[row] = 0
        for at in range(count):
            sizes[at], sums[reached[at]] = sums[reached[at]], 0
        least = _least_kept(sizes[:count], quotas[row])
        for at in range(count):
            if sizes[at] > least:
                columns[end], values[end] = reached[at], sizes[at] ** power
                end += 1
        starts[row + 1] = end
    return starts, columns[:end], values[:end]


@_compiled
def merged(sources: Matrix, weights: Array, worth: Array, quotas: Array) -> Matrix:
    """One matrix with a value for each channel, from `sources` one below another.

    `weights` is by source and channel, and `worth` by product and channel.
    """
    products, channels = worth.shape
    starts, end = np.zeros(products + 1, np.int64), 0
    columns, values = np.empty(quotas.sum(), np.int32), np.empty((quotas.sum(), channels), "f4")
    sums, sizes = np.zeros((products, channels), np.float32), np.empty(products, np.float32)
    reached, last_row = np.empty(products, np.int32), np.full(products, -1)
    for row in range(products):
        count = 0
        for source in range(len(weights)):
            stacked = source * products + row
            for place in range(sources[0][stacked], sources[0][stacked + 1]):
                column = sources[1][place]
                if last_row[column] != row:
                    last_row[column], reached[count] = row, column
                    count += 1
                for channel in range(channels):
                    sums[column, channel] += weights[source, channel] * sources[2][place]
        for at in range(count):
            sizes[at] = 0
            for channel in range(channels):
                sizes[at] += abs(sums[reached[at], channel]) * worth[reached[at], channel]
        least = _least_kept(sizes[:count], quotas[row])
        for at in range(count):
            for channel in range(channels):
                if sizes[at] > least:
                    columns[end], values[end, channel] = reached[at], sums[reached[at], channel]
                sums[reached[at], channel] = 0
            end += sizes[at] > least
        starts[row + 1] = end
    return starts, columns[:end], values[:end]


@_compiled
def spread(sources: Matrix, past: Array, weights: Array, sums: Array) -> None:
    """Adds to each product of `sums` all that speaks for it in any source."""
    for at in range(len(past)):
        for stacked in range(past[at], len(sources[0]) - 1, len(sums)):
            for place in range(sources[0][stacked], sources[0][stacked + 1]):
                sums[sources[1][place]] += weights[at] * max(sources[2][place], 0)


@_compiled
def gather(sources: Matrix, past: Array, weights: Array, slots: Array, sums: Array) -> None:
    """Adds up each source over the `past`, for the products that have `slots` in `sums`.

    That has the shape (slots, sources, ways to weigh), and `weights` (past, ways to weigh).
    """
    for at in range(len(past)):
        for source in range((len(sources[0]) - 1) // len(slots)):
            stacked = source * len(slots) + past[at]
            for place in range(sources[0][stacked], sources[0][stacked + 1]):
                slot = slots[sources[1][place]]
                if slot >= 0:
                    for way in range(weights.shape[1]):
                        sums[slot, source, way] += weights[at, way] * sources[2][place]
