"""What is stored of a customer, and how it joins what their event says."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from needrate.common.kinds import PURCHASE
from needrate.common.lookup import Lookup
from needrate.common.profiles import flattened, is_given
from needrate.events.decoding.mapping import with_columns
from needrate.recommend.activity import Activity
from needrate.rollout.attribution import CLOCK_SKEW_MS

from .rotation import Showing


class Remembered(Struct, gc=False):
    attributes: dict[str, Any] = {}
    activity: Activity = field(default_factory=Activity)
    """A rating is a purchase that has no order."""
    arm_id: str = ""
    """Of one who has logged in, the id whose hash gives their arm."""
    showings: Sequence[Showing] = ()
    """Only for an id that is `WithShowings`."""


def fill_in(event: Any, remembered: Remembered, products: Lookup, has_scale: bool) -> None:
    """What the event says wins. Events share what is remembered, so nothing may change it."""
    attributes, profile = remembered.attributes, event.profile
    if attributes and profile:
        given = {name: value for name, value in flattened(profile).items() if is_given(value)}
        event.profile = with_columns(attributes, given)
    else:
        event.profile = profile or attributes
    if not (stored := remembered.activity):
        return
    if not has_scale and any(stored.ratings):
        stored = _as_purchases(stored)
    if event.history or event.activity:
        stored = _joined(stored, event.activity or Activity(), event.history or {}, products)
    event.activity = stored


def _as_purchases(stored: Activity) -> Activity:
    """To a model that has no scale, a rating shows only that its product was bought."""
    entries = list(zip(stored.products, stored.kinds, stored.ratings, strict=True))
    bought = {product for product, kind, rating in entries if kind == PURCHASE and not rating}
    doubles = {
        at for at, (product, _, rating) in enumerate(entries) if rating and product in bought
    }
    return _without(replace(stored, ratings=[""] * len(stored)), doubles)


def _joined(
    stored: Activity, given: Activity, history: dict[str, Any], products: Lookup
) -> Activity:
    """What both have counts once. A view is then the event's, which knows best what came last.
    A purchase is the store's, which knows what came after it.
    """
    held, named = products.codes(stored.products), products.codes(given.products)
    ratings = [*history.items(), *zip(given.products, given.ratings, strict=True)]
    rated = {products[name] for name, rating in ratings if rating not in (None, "")}
    alike: dict[tuple[int, int], list[int]] = defaultdict(list)
    replaced, repeated = set[int](), set[int]()
    for at in np.flatnonzero((held >= 0) & np.isin(held, [*named, *rated])).tolist():
        if not stored.ratings[at]:
            alike[held[at], stored.kinds[at]].append(at)
        elif held[at] in rated:
            replaced.add(at)
    for new in reversed(range(len(given))):
        candidates = alike.get((named[new], given.kinds[new]), [])
        for old in reversed(candidates):
            if _may_be_one(stored, old, given, new):
                candidates.remove(old)
                if given.kinds[new] < PURCHASE or given.ratings[new] not in (None, ""):
                    replaced.add(old)
                else:
                    repeated.add(new)
                break
    first, then = _without(stored, replaced), _without(given, repeated)
    columns: list[Any] = [a + b for a, b in zip(_columns(first), _columns(then), strict=True)]
    return replace(Activity(*columns), ignored_kinds=given.ignored_kinds)


def _may_be_one(stored: Activity, old: int, given: Activity, new: int) -> bool:
    """An order or a time that either lacks speaks neither for it nor against it."""
    if stored.orders[old] and given.orders[new]:
        return stored.orders[old] == given.orders[new]
    return not abs(stored.times[old] - given.times[new]) > CLOCK_SKEW_MS / 1000


def _without(activity: Activity, rows: set[int]) -> Activity:
    if not rows:
        return activity
    kept = [at for at in range(len(activity)) if at not in rows]
    columns: list[Any] = [[column[at] for at in kept] for column in _columns(activity)]
    return Activity(*columns)


def _columns(activity: Activity) -> tuple[list[Any], ...]:
    return activity.products, activity.kinds, activity.times, activity.orders, activity.ratings
