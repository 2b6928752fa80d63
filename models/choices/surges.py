"""A product *surges* if it sells far more now than training led one to expect.

Its new buyers may be those who like its kind, or they may be anyone. Sales alone don't tell, so
half are taken to be each. That needs no fitted weight, so it works alike for every model.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from needrate.common.arrays import Floats, Integers

_USUAL_GROWTH = 2
"""Only growth beyond this counts, so that ordinary ups and downs leave lists as they are."""


@dataclass(frozen=True)
class Surges:
    products: Integers = field(default_factory=lambda: np.zeros(0, np.intp))
    """In order."""
    shares: Floats = field(default_factory=lambda: np.zeros(0))
    lifts: Floats = field(default_factory=lambda: np.zeros(0))
    """What each adds to a logit, if its new buyers are all of the usual kind."""

    @classmethod
    def of(cls, products: Integers, shares: Floats, expected: Floats) -> Self:
        """A product may come several times, for its variants. `expected` is by product."""
        products, which = np.unique(products, return_inverse=True)
        shares = np.bincount(which, shares, len(products)).astype(np.float64)
        lifts = np.log(shares / (_USUAL_GROWTH * expected[products]))
        return cls(products[lifts > 0], shares[lifts > 0], lifts[lifts > 0])

    def __len__(self) -> int:
        return len(self.products)

    def for_customer(self, logits: Floats) -> Self:
        """With the lifts for someone who has these logits, by product."""
        usual = logits[self.products] - logits.max() - np.log(np.exp(logits - logits.max()).sum())
        excess = self.shares * -np.expm1(-self.lifts)
        if_anyone = np.logaddexp(0, np.log(excess) - usual)
        return replace(self, lifts=np.logaddexp(self.lifts, if_anyone) - np.log(2))

    def lifts_of(self, products: Integers) -> Floats:
        lifts: Floats = ((products[:, None] == self.products) * self.lifts).sum(axis=1)
        return lifts
