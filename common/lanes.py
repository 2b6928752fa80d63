"""Eight singles in one vector register, for kernels. They add with + and multiply with *."""

from typing import SupportsFloat, SupportsIndex

import numpy as np

from .arrays import Singles, SingleTable
from .kernels import instruction

LANES = 8

Lanes = Singles


@instruction
def load(table: SingleTable, row: SupportsIndex) -> Lanes:
    """A table has LANES columns."""
    return np.array(table[row])


@instruction
def store(table: SingleTable, row: SupportsIndex, lanes: Lanes) -> None:
    table[row] = lanes


@instruction
def spread(number: SupportsFloat) -> Lanes:
    return np.full(LANES, number, np.float32)


@instruction
def total(lanes: Lanes) -> float:
    return float(lanes.sum())
