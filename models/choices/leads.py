"""What leads each kind of list but `for_you`. The customer's own past then adds a share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from needrate.common.arrays import Floats, Integers
from needrate.recommend.choosing import Cells
from needrate.recommend.why import Logits

from .shelf import Shelf
from .traits import TRAITS

PERSONAL_SHARES = {"similar": 0.2, "together": 0.3, "trending": 0.3, "bestsellers": 0.15}

_SALES_POWER = 3
"""So that satisfaction and the customer's past reorder only products that sell about alike."""


class Lead(Protocol):
    """`Logits` has the anchors as its past."""

    logs: Floats

    def logits(self, products: Integers) -> Logits: ...
    def logs_of_unlisted(self, cells: Sequence[Cells]) -> Floats: ...
    def logits_of_unlisted(self, cells: Sequence[Cells]) -> Logits: ...


@dataclass
class BySales:
    logs: Floats

    @classmethod
    def of(cls, shelf: Shelf, is_trending: bool) -> "BySales":
        """By the first count that training had: a log with no times has no trend."""
        names = ("trend", "buyers", "customers")[not is_trending :]
        name = next((name for name in names if shelf.sales[name].any()), names[-1])
        # Among those with no trend, all-time sales decide.
        counts, customers = shelf.traits[:, [TRAITS.index(name), TRAITS.index("customers")]].T
        return cls(_SALES_POWER * counts + 0.01 * customers)

    def logits(self, products: Integers) -> Logits:
        return self._logits(self.logs[products])

    def logs_of_unlisted(self, cells: Sequence[Cells]) -> Floats:
        return np.zeros(len(cells))

    def logits_of_unlisted(self, cells: Sequence[Cells]) -> Logits:
        return self._logits(self.logs_of_unlisted(cells))

    def _logits(self, logs: Floats) -> Logits:
        nobody, nothing = np.zeros(0, np.intp), np.zeros((len(logs), 0))
        return Logits(
            logs, nobody, nobody, nobody, nothing, (), nothing, 0, logs - self.logs.mean()
        )
