"""Eight singles in one vector register, for kernels. They add with + and multiply with *."""

from typing import Annotated, Any, SupportsFloat, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from .arrays import Singles, SingleTable
from .kernels import instruction

LANES = 8

Lanes = Singles
HalfTable = Annotated[NDArray[np.int16], 2]
"""The bits of half-precision numbers, which numba has no type for."""


@instruction
def load(table: SingleTable, row: SupportsIndex) -> Lanes:
    """A table has LANES columns."""
    return np.array(table[row])


@instruction
def load_halves(table: HalfTable, row: SupportsIndex) -> Lanes:
    """Of finite numbers."""
    return np.array(table[row].view(np.float16), np.float32)


@instruction
def store(table: SingleTable, row: SupportsIndex, lanes: Lanes) -> None:
    table[row] = lanes


@instruction
def prefetch(array: NDArray[Any], at: SupportsIndex) -> None:
    """Asks the processor to fetch a row or a number from memory now. Any place is harmless."""


@instruction
def spread(number: SupportsFloat) -> Lanes:
    return np.full(LANES, number, np.float32)


@instruction
def total(lanes: Lanes) -> float:
    return float(lanes.sum())


@instruction
def totals(table: SingleTable, row: SupportsIndex, weights: Lanes) -> Lanes:
    """Of LANES rows from this one, each times the weights."""
    sums: Lanes = (table[row:][:LANES] * weights).sum(axis=1)
    return sums
