"""One customer's predictions, indexed so that a rating finds its own without reading the rest."""

from bisect import bisect_right
from collections import defaultdict
from functools import cached_property
from operator import attrgetter

from msgspec import Struct

from .join import CLOCK_SKEW_MS, NO_PRODUCT, Order, Rating, Visit, fill_products, join
from .served_products import ServedProducts

DEGRADED = "degraded"
"""Stands for an arm. It holds the answers that were given without the stored customer."""


class Served(Struct, array_like=True, gc=False):
    time: int
    offset: int
    recommended: bool
    probabilities: dict[str, float]


ByArm = dict[str, dict[str, list[Served]]]
"""By arm and then by product, the oldest first."""


class Visits:
    """It gives `join` only the few visits that could win. `served` must not change meanwhile."""

    def __init__(self, served: ByArm, exact_ids: bool) -> None:
        self._served, self._exact_ids = served, exact_ids
        self.arms = [arm for arm in served if arm != DEGRADED]

    def product(self, named: str, order: Order) -> str:
        """A rating's product as it was served. Events yet to be read may change the match."""
        if product := self._products.find(named) if self._exact_ids else named:
            return product
        earlier = bisect_right(self._shown, order[0], key=lambda visit: visit.order[0])
        last = self._shown[max(earlier - 1, 0) : earlier]
        return fill_products(last, [Rating(order, NO_PRODUCT, None)])[0].product

    def rated(self, arm: str, product: str, order: Order) -> Served | None:
        """The prediction that a rating is about, unless another answer than this arm's was."""
        visits = [
            Visit(when(served), (product,), served if source == arm else None)
            for source in (arm, DEGRADED)
            for served in self._around(source, product, order[0])
        ]
        ((visit, _),) = join(
            visits, [Rating(order, product, None)], CLOCK_SKEW_MS * self._exact_ids
        )
        return visit.event if visit else None

    def _around(self, arm: str, product: str, time: int) -> list[Served]:
        """Predictions that name no product stand in for any product that has none of its own."""
        by_product = self._served.get(arm, {})
        visits = by_product.get(product) or by_product.get(NO_PRODUCT, [])
        earlier = bisect_right(visits, time, key=attrgetter("time"))
        return visits[max(earlier - 1, 0) : earlier + 1]

    @cached_property
    def _products(self) -> ServedProducts:
        return ServedProducts({name for products in self._served.values() for name in products})

    @cached_property
    def _shown(self) -> list[Visit[None]]:
        """What the customer saw, the oldest first. That leaves out a shadow's predictions."""
        shown = defaultdict(set)
        for arm in self._served.keys() - {"shadow"}:
            for product, visits in self._served[arm].items():
                for served in visits:
                    shown[when(served)].add(product)
        return [Visit(order, shown[order], None) for order in sorted(shown)]


def when(served: Served) -> tuple[int, int]:
    return served.time, served.offset
