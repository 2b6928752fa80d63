"""The types of NumPy arrays. To a kernel, each has one dimension unless it says otherwise."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Integers = NDArray[np.intp]
Positions = NDArray[np.int32]
"""Integers that take half the memory."""
Flags = NDArray[np.bool_]
Octets = NDArray[np.uint8]

FloatTable = Annotated[Floats, 2]
FloatTables = Annotated[Floats, 3]
SingleTable = Annotated[Singles, 2]
IntegerTable = Annotated[Integers, 2]
FlagTable = Annotated[Flags, 2]
