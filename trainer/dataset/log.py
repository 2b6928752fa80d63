"""All that customers did, as arrays: what choices are learned from."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from needrate.common.arrays import Floats


@dataclass(frozen=True)
class Log:
    """A row for each view, cart, purchase, return, dislike or review of a known product.

    Rows are as the tables have them, in any order: no return or review has been settled.
    """

    customers: NDArray[np.int32]
    """From 0 up, with no gaps. A guest has one for each order, or with no order, for each row."""
    products: NDArray[np.int32]
    """Positions in the catalogue."""
    kinds: NDArray[np.int8]
    """Positions in KINDS."""
    orders: NDArray[np.int32]
    """A number that the rows of one order share, or UNKNOWN."""
    ratings: NDArray[np.int8]
    """A position on the scale of --rating, or UNKNOWN."""
    times: Floats | None
    """In Unix seconds, and minus infinity for a row with no time."""
    profiles: NDArray[np.int32]
    """Each row's position in `levels`."""
    levels: NDArray[np.int16]
    """Shape (distinct profiles, attributes), for the attributes of `Prepared.examples`. Those that
    describe a product are UNKNOWN."""
    draws: NDArray[np.uint32]
    """By customer, a hash of their id. Samples go by it, so that no other id changes them."""
    is_guest: NDArray[np.bool_]
    """By customer."""

    def __len__(self) -> int:
        return len(self.products)
