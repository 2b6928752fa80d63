"""Which visit each of one customer's ratings is about. The monitor and `collect` both ask here.

A visit is one request for predictions: the monitor sees its prediction event, and `collect` its
profile event. The rule is:

1. A rating that names no product is for the product of the last earlier visit, if that visit was
   about exactly one. Otherwise it is for `NO_PRODUCT`.
2. A rating joins the last earlier visit that was about its product. If there is none, its clock
   may be slow, so it joins the first such visit in the next five minutes.
3. Of the ratings that join one visit for one product, the last counts.

"Earlier" compares timestamps alone and includes the same millisecond, since offsets in different
topics say nothing about each other. "Last" compares the whole `order`.

`fill_products` and `join` take events in any order, and n log n time.
"""

import hashlib
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property, lru_cache
from operator import attrgetter
from typing import Any, Generic, TypeVar

from msgspec import Struct

from needrate.common.values import canonical

V = TypeVar("V")
R = TypeVar("R")

NO_PRODUCT = ""
CLOCK_SKEW_MS = 300_000

Order = tuple[int, *tuple[int | str, ...]]
"""The timestamp, then the offset and whatever else breaks a tie."""

_by_order = attrgetter("order")

_LONGEST_NAME = 500
_LEADING_ZEROS = re.compile(r"^0+(?=[0-9]+(\.[0-9]+)?$)")
_remembered_canonical = lru_cache(20_000)(canonical)


class Visit(Struct, Generic[V], gc=False):
    order: Order
    products: Collection[str] | None
    """None for a ranking of the whole catalogue, which may have shown any product."""
    event: V


class Reaction(Struct, Generic[R], gc=False):
    """An interaction's place in the join."""

    order: Order
    product: str
    event: R


def fill_products(
    visits: Iterable[Visit[Any]], ratings: Iterable[Reaction[R]]
) -> list[Reaction[R]]:
    """Step 1 of the rule. Gives all the ratings, the oldest first."""
    filled, last_product = [], NO_PRODUCT
    for new_visits, rating in _in_time_order(visits, ratings):
        if new_visits:
            products = new_visits[-1].products or ()
            last_product = next(iter(products)) if len(products) == 1 else NO_PRODUCT
        filled.append(Reaction(rating.order, rating.product or last_product, rating.event))
    return filled


def join(
    visits: Iterable[Visit[V]], ratings: Iterable[Reaction[R]], skew_ms: int = CLOCK_SKEW_MS
) -> list[tuple[Visit[V] | None, Reaction[R]]]:
    """Steps 2 and 3. A rating that has no visit comes with None; one that is replaced is gone."""
    visits = sorted(visits, key=_by_order)
    first = {product: visit for visit in visits[::-1] for product in _keys(visit)}
    last: dict[str | None, Visit[V]] = {}
    joined: dict[tuple[Order, str], tuple[Visit[V], Reaction[R]]] = {}
    unjoined: list[tuple[None, Reaction[R]]] = []
    for new_visits, rating in _in_time_order(visits, ratings):
        last.update((product, visit) for visit in new_visits for product in _keys(visit))
        earlier, any_time = (
            [known[key] for key in (rating.product, None) if key in known]
            for known in (last, first)
        )
        soon = [visit for visit in any_time if visit.order[0] <= rating.order[0] + skew_ms]
        if earlier or soon:
            visit = max(earlier, key=_by_order) if earlier else min(soon, key=_by_order)
            joined[visit.order, rating.product] = visit, rating
        else:
            unjoined.append((None, rating))
    return [*joined.values(), *unjoined]


def _keys(visit: Visit[Any]) -> Iterable[str | None]:
    return [None] if visit.products is None else visit.products


def _in_time_order(
    visits: Iterable[Visit[V]], ratings: Iterable[Reaction[R]]
) -> Iterator[tuple[list[Visit[V]], Reaction[R]]]:
    """Each rating, with the visits since the rating before it."""
    waiting = sorted(visits, key=_by_order, reverse=True)
    for rating in sorted(ratings, key=_by_order):
        new_visits = []
        while waiting and waiting[-1].order[0] <= rating.order[0]:
            new_visits.append(waiting.pop())
        yield new_visits, rating


def key_of(name: str) -> str:
    """The same for all spellings of a value."""
    return _remembered_canonical(name[:_LONGEST_NAME])


def exact_key(product: str) -> str:
    """Different for different ids, and never long."""
    if len(product) <= _LONGEST_NAME:
        return product
    return hashlib.sha256(product.encode()).hexdigest()


class ServedProducts:
    """Finds which of a customer's served products a rating names."""

    def __init__(self, products: Collection[str]) -> None:
        self._products = products

    def __contains__(self, product: str) -> bool:
        return product in self._products

    def find(self, named: str) -> str:
        """The product that is spelled so, or else the only one that fits; or else `named`.

        >>> list(map(ServedProducts({"aB3x", "Ab3X", "0701"}).find, ["Ab3X", "ab3x", "701.0"]))
        ['Ab3X', 'ab3x', '0701']
        """
        if named in self._products:
            return named
        for spelling, products in self._by_spelling.items():
            if fitting := products.get(spelling(named)):
                return fitting[0] if len(fitting) == 1 else named
        return named

    @cached_property
    def _by_spelling(self) -> dict[Callable[[str], str], dict[str, list[str]]]:
        index: dict[Callable[[str], str], dict[str, list[str]]]
        index = {key_of: {}, _without_leading_zeros: {}}
        for spelling, products in index.items():
            for product in self._products:
                products.setdefault(spelling(product), []).append(product)
        return index


@lru_cache(20_000)
def _without_leading_zeros(product: str) -> str:
    return key_of(_LEADING_ZEROS.sub("", product))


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
    """One customer's predictions, indexed so that `join` gets only the few that could win.

    `served` must not change meanwhile.
    """

    def __init__(self, served: ByArm, exact_ids: bool) -> None:
        self._served, self._exact_ids = served, exact_ids
        self.arms = [arm for arm in served if arm != DEGRADED]

    def product(self, named: str, order: Order) -> str:
        """A rating's product as it was served. Events yet to be read may change the match."""
        if product := self._products.find(named) if self._exact_ids else named:
            return product
        earlier = bisect_right(self._shown, order[0], key=lambda visit: visit.order[0])
        last = self._shown[max(earlier - 1, 0) : earlier]
        return fill_products(last, [Reaction(order, NO_PRODUCT, None)])[0].product

    def rated(self, arm: str, product: str, order: Order) -> Served | None:
        """The prediction that a rating is about, unless another answer than this arm's was."""
        visits = [
            Visit(when(served), (product,), served if source == arm else None)
            for source in (arm, DEGRADED)
            for served in self._around(source, product, order[0])
        ]
        ((visit, _),) = join(
            visits, [Reaction(order, product, None)], CLOCK_SKEW_MS * self._exact_ids
        )
        return visit.event if visit else None

    def _around(self, arm: str, product: str, time: int) -> list[Served]:
        """Predictions that name no product stand in for any product that has none of its own."""
        by_product = self._served.get(arm, {})
        visits = by_product.get(product) or by_product.get(NO_PRODUCT, [])
        earlier = bisect_right(visits, time, key=attrgetter("time"))
        return visits[max(earlier - 1, 0) : earlier + 1]

    def was_counted(self, product: str) -> bool:
        """Whether it was ever served, by name or unnamed, and never in a degraded answer."""
        degraded = self._served.get(DEGRADED, {})
        return any(
            name in self._products and name not in degraded for name in (product, NO_PRODUCT)
        )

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
