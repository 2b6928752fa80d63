"""A product *surges* if it sells far more now than training led one to expect.

Its new buyers may be those who like its kind, or they may be anyone. Sales alone don't tell, so
half are taken to be each. That needs no fitted weight, so it works alike for every model.
"""

from typing import NamedTuple, Self

import numpy as np

from needrate.common.arrays import Floats, FloatTable, Integers, SingleTable
from needrate.common.kernels import kernel
from needrate.common.vector_math import log_sum_exp
from needrate.recommend.query import FOR_YOU, TRENDING

from .logits import AT_ONCE

_USUAL_GROWTH = 2
"""Only growth beyond this counts, so that ordinary ups and downs leave lists as they are."""


class Surges(NamedTuple):
    products: Integers = np.zeros(0, np.intp)
    """In order."""
    shares: Floats = np.zeros(0)
    lifts: Floats = np.zeros(0)
    """What each adds to a logit, if its new buyers are all of the usual kind."""

    @classmethod
    def of(cls, products: Integers, shares: Floats, expected: Floats) -> Self:
        """A product may come several times, for its variants. `expected` is by product."""
        products, which = np.unique(products, return_inverse=True)
        shares = np.bincount(which, shares, len(products)).astype(np.float64)
        lifts = np.log(shares / (_USUAL_GROWTH * expected[products]))
        return cls(products[lifts > 0], shares[lifts > 0], lifts[lifts > 0])


@kernel
def add_surges(surges: Surges, kinds: Integers, logits: SingleTable) -> FloatTable:
    """Gives each customer's lifts. A list of what is trending has them already."""
    lifts, room = np.zeros((len(logits), len(surges.products))), np.empty(AT_ONCE, np.float32)
    for customer in range(len(logits) if len(surges.products) else 0):
        total = log_sum_exp(logits[customer], room) if kinds[customer] == FOR_YOU else 0.0
        for at in range(len(surges.products)):
            product, lift = surges.products[at], surges.lifts[at]
            if kinds[customer] == FOR_YOU:
                usual, excess = (
                    logits[customer, product] - total,
                    -surges.shares[at] * np.expm1(-lift),
                )
                if_anyone = np.logaddexp(0.0, np.log(excess) - usual)
                lifts[customer, at] = np.logaddexp(lift, if_anyone) - np.log(2)
                logits[customer, product] += lifts[customer, at]
            elif kinds[customer] == TRENDING:
                lifts[customer, at] = lift
    return lifts
