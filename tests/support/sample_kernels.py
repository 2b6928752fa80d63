"""Kernels that let Python reach the routines and instructions that only kernels call."""

from typing import NamedTuple

import numpy as np

from needrate.common.arrays import Floats, Integers, Octets, Singles, SingleTable
from needrate.common.kernels import kernel
from needrate.common.lanes import (
    HalfTable,
    load,
    load_halves,
    prefetch,
    spread,
    store,
    total,
    totals,
)
from needrate.common.ordering import rising
from needrate.common.vector_math import asinh, exp, largest, log_sum_exp
from needrate.events.fragments import put_count, put_number, put_significant


class Scale(NamedTuple):
    factor: float
    offsets: Floats


@kernel
def scaled(scale: Scale, numbers: Singles):
    found = np.empty(len(numbers))
    for at in range(len(numbers)):
        found[at] = scale.factor * numbers[at] + scale.offsets[0]
    return found


@kernel
def elementary(numbers: Singles):
    found = np.empty((2, len(numbers)), np.float32)
    for at in range(len(numbers)):
        found[0, at], found[1, at] = asinh(numbers[at]), exp(-abs(numbers[at]))
    return found[0], found[1], log_sum_exp(numbers, np.empty(100, np.float32)), largest(numbers)


@kernel
def with_lanes(table: SingleTable):
    prefetch(table, 1 << 30)
    store(table, 0, load(table, 1) * spread(2.5) + load(table, 2))
    store(table, 9, totals(table, 1, load(table, 0)))
    return total(load(table, 9))


@kernel
def widened(halves: HalfTable):
    singles = np.empty(halves.shape, np.float32)
    for row in range(len(halves)):
        store(singles, row, load_halves(halves, row))
    return singles


@kernel
def order_of(keys: Integers):
    return rising(keys)


@kernel
def _is_set(flags: Integers):
    return flags[1] != 0


@kernel
def wait_for_reply(flags: Integers):
    """It sets the first flag to 1, and to 2 if the second is set before it gives up."""
    flags[0] = 1
    for _ in range(10**10):
        if _is_set(flags):
            flags[0] = 2
            return


@kernel
def put_all(out: Octets, number: float, count: int):
    first = put_number(out, 0, number)
    second = put_significant(out, first, number)
    return first, second, put_count(out, second, count)
