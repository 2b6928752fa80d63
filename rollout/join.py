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

Both functions take events in any order, and n log n time.
"""

from collections.abc import Collection, Iterable, Iterator
from operator import attrgetter
from typing import Any, Generic, TypeVar

from msgspec import Struct

V = TypeVar("V")
R = TypeVar("R")

NO_PRODUCT = ""
CLOCK_SKEW_MS = 300_000

Order = tuple[int, *tuple[int | str, ...]]
"""The timestamp, then the offset and whatever else breaks a tie."""

_by_order = attrgetter("order")


class Visit(Struct, Generic[V], gc=False):
    order: Order
    products: Collection[str] | None
    """None for a ranking of the whole catalogue, which may have shown any product."""
    event: V


class Rating(Struct, Generic[R], gc=False):
    order: Order
    product: str
    event: R


def fill_products(visits: Iterable[Visit[Any]], ratings: Iterable[Rating[R]]) -> list[Rating[R]]:
    """Step 1 of the rule. Gives all the ratings, the oldest first."""
    filled, last_product = [], NO_PRODUCT
    for new_visits, rating in _in_time_order(visits, ratings):
        if new_visits:
            products = new_visits[-1].products or ()
            last_product = next(iter(products)) if len(products) == 1 else NO_PRODUCT
        filled.append(Rating(rating.order, rating.product or last_product, rating.event))
    return filled


def join(
    visits: Iterable[Visit[V]], ratings: Iterable[Rating[R]], skew_ms: int = CLOCK_SKEW_MS
) -> list[tuple[Visit[V] | None, Rating[R]]]:
    """Steps 2 and 3. A rating that has no visit comes with None; one that is replaced is gone."""
    visits = sorted(visits, key=_by_order)
    first = {product: visit for visit in visits[::-1] for product in _keys(visit)}
    last: dict[str | None, Visit[V]] = {}
    joined: dict[tuple[Order, str], tuple[Visit[V], Rating[R]]] = {}
    unjoined: list[tuple[None, Rating[R]]] = []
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
    visits: Iterable[Visit[V]], ratings: Iterable[Rating[R]]
) -> Iterator[tuple[list[Visit[V]], Rating[R]]]:
    """Each rating, with the visits since the rating before it."""
    waiting = sorted(visits, key=_by_order, reverse=True)
    for rating in sorted(ratings, key=_by_order):
        new_visits = []
        while waiting and waiting[-1].order[0] <= rating.order[0]:
            new_visits.append(waiting.pop())
        yield new_visits, rating
