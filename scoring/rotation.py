"""Rotation: from the lists that a customer was shown to the products that they passed over."""

import math
from collections import Counter
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from msgspec import Struct

from needrate.common.kinds import PURCHASE
from needrate.common.lookup import Lookup
from needrate.recommend.activity import Activity

SHOWING_EXPIRY = timedelta(days=30)


class Showing(Struct, array_like=True, frozen=True, order=True, gc=False):
    """One list that a placement gave a customer. The first two fields identify it."""

    time_ms: int
    event: int
    """A hash of the event's id."""
    placement: str
    products: tuple[str, ...]


class WithShowings(str):
    """A customer's id that asks a `Recall` for their showings too."""

    __slots__ = ()


def rotates(event: Any) -> bool:
    return bool(event.placement and event.customer_id and event.rules and event.rules.rotate)


def passed_over(
    event: Any, now: float, showings: Sequence[Showing], stored: Activity, products: Lookup
) -> dict[str, int]:
    """By product, its showings since it was last viewed, carted or bought.

    Only those before `now` count, so that a visit that is replayed does not count itself.
    """
    last_ms = round(now * 1000)
    first_ms = last_ms - SHOWING_EXPIRY // timedelta(milliseconds=1)
    earlier = [
        showing
        for showing in showings
        if showing.placement == event.placement and first_ms <= showing.time_ms < last_ms
    ]
    if event.offset:  # Its own first page must not move the products of the pages after it.
        earlier = earlier[:-1]
    noticed = dict[int, float]()
    for activity, untimed in (stored, 0), (event.activity or Activity(), now):
        codes = products.codes(activity.products).tolist()
        for code, kind, time in zip(codes, activity.kinds, activity.times, strict=True):
            if kind <= PURCHASE and code >= 0:
                noticed[code] = max(noticed.get(code, 0), untimed if math.isnan(time) else time)
    return Counter(
        product
        for showing in earlier
        for product in showing.products
        if showing.time_ms / 1000 > noticed.get(products[product], 0)
    )
