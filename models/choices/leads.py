"""What leads each kind of list but `for_you`. The customer's own past then adds a share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from needrate.common.arrays import Floats, Integers
from needrate.recommend.choosing import Cells
from needrate.recommend.why import Logits

from .shelf import Shelf
from .surges import Surges
from .traits import TRAITS, count_trait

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
    def of(cls, shelf: Shelf, is_trending: bool, surges: Surges) -> "BySales":
        name = shelf.sales_count(is_trending)
        # Among those with no trend, all-time sales decide.
        counts, customers = shelf.traits[:, [TRAITS.index(name), TRAITS.index("customers")]].T
        logs = _SALES_POWER * counts + 0.01 * customers
        if is_trending and surges:
            today = surges.shares * shelf.sales[name].sum()
            gains = count_trait(name, today) - counts[surges.products]
            logs[surges.products] += _SALES_POWER * gains.clip(0)
        return cls(logs)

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
