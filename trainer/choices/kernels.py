"""The loops over the sources' sparse rows."""

import numpy as np

from needrate.common.arrays import Integers, Positions, Singles, SingleTable
from needrate.common.kernels import kernel, routine
from needrate.trainer.linear_algebra import SparseRows


@routine
def _least_kept(sizes: Singles, count: int) -> float:
    """No more than `count` sizes are above this. Ties go together, so that ids decide nothing."""
    low = high = 0.0
    if len(sizes) <= count:
        return high
    for at in range(len(sizes)):
        high = max(high, sizes[at])
    for _ in range(24):
        middle, above = (low + high) / 2, 0
        for at in range(len(sizes)):
            above += sizes[at] > middle
        if above > count:
            low = middle
        else:
            high = middle
            if above > 0.95 * count:
                break
    return high


@kernel
def strongest(
    left: SparseRows,
    right: SparseRows,
    owners: Integers,
    lags: Singles,
    quotas: Integers,
    found: SparseRows,
) -> None:
    """The largest cells in each row of left × right, but for the diagonal.

    Each of `lags` weighs the row of `right` that is so much further on, if its owner is the same.
    """
    sums, sizes = np.zeros(len(quotas), np.float32), np.empty(len(quotas), np.float32)
    reached, end = np.empty(len(quotas) + 1, np.int32), 0
    for row in range(len(quotas)):
        count = 0
        for at in range(left.starts[row], left.starts[row + 1] if quotas[row] else 0):
            for lag in range(len(lags)):
                inner = left.columns[at] + lag
                if inner >= len(owners) or owners[inner] != owners[left.columns[at]]:
                    break
                weight = left.values[at] * lags[lag]
                for place in range(right.starts[inner], right.starts[inner + 1] if weight else 0):
                    column = np.uint32(right.columns[place])
                    before = sums[column]
                    sums[column] = after = before + weight * right.values[place]
                    reached[count] = column
                    count += (before == 0) & (after > 0)
        sums[row] = 0
        for at in range(count):
            sizes[at], sums[reached[at]] = sums[reached[at]], 0
        least = _least_kept(sizes[:count], quotas[row])
        for at in range(count):
            if sizes[at] > least:
                found.columns[end], found.values[end] = reached[at], sizes[at]
                end += 1
        found.starts[row + 1] = end


@kernel
def merge(
    sources: SparseRows,
    weights: SingleTable,
    worth: SingleTable,
    quotas: Integers,
    counts: Positions,
    columns: Positions,
    values: SingleTable,
) -> None:
    """Fills the last three: a matrix with a value for each channel, from `sources` one below
    another. `weights` is by source and channel, and `worth` by product and channel.
    """
    (products, channels), end = worth.shape, 0
    sums, sizes = np.zeros(products * channels, np.float32), np.empty(products, np.float32)
    reached, last_row = np.empty(products, np.int32), np.zeros(products, np.int32)
    for row in range(products):
        count = 0
        for source in range(len(weights)):
            stacked = source * products + row
            for place in range(sources.starts[stacked], sources.starts[stacked + 1]):
                column, value = sources.columns[place], sources.values[place]
                if last_row[column] <= row:
                    last_row[column], reached[count] = row + 1, column
                    count += 1
                for channel in range(channels):
                    sums[column * channels + channel] += weights[source, channel] * value
        for at in range(count):
            sizes[at], column = 0, reached[at]
            for channel in range(channels):
                sizes[at] += abs(sums[column * channels + channel]) * worth[column, channel]
        least = _least_kept(sizes[:count], quotas[row])
        for at in range(count):
            for channel in range(channels):
                cell = reached[at] * channels + channel
                if sizes[at] > least:
                    columns[end], values[end, channel] = reached[at], sums[cell]
                sums[cell] = 0
            counts[row] += sizes[at] > least
            end += sizes[at] > least
