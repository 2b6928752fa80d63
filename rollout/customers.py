"""What one customer was served and how they rated it, and what that adds to the counts.

A record depends on which events it has been given, but not on their order or on repeats.
"""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from heapq import nsmallest
from itertools import starmap
from typing import Literal

from msgspec import Struct, field

from .join import CLOCK_SKEW_MS, NO_PRODUCT, Rating, Visit, fill_products, join
from .products import exact_key, find_product, key_of
from .spending import counts_of

UNIT = 10_000
"""Means are counted in whole ten-thousandths, so that subtracting one is exact."""

MOST_SERVED = 5000
"""Predictions in each arm. Only the latest of a set are the same whatever order it came in."""
MOST_RATINGS = 200
MOST_PURCHASES = 1000

_LEAST_SPENT = 1e-6

Outcome = Literal["joined", "no prediction", "too late"]


class Served(Struct, array_like=True, gc=False):
    time: int
    offset: int
    recommended: bool
    probabilities: dict[str, float]


class Rated(Struct, array_like=True, order=True, gc=False):
    time: int
    offset: int
    label: str
    """As `key_of` gives it, like the satisfied ratings."""


class Bought(Struct, array_like=True, order=True, gc=False):
    time: int
    offset: int
    value: float
    """Negative for a refund."""


class Unjoined(Struct, array_like=True, order=True, gc=False):
    rated: Rated
    product: str
    outcome: Outcome


class Customer(Struct, array_like=True, gc=False):
    served: dict[str, dict[str, list[Served]]] = field(default_factory=dict)
    """By arm and then by product, the oldest first."""
    ratings: dict[str, Rated] = field(default_factory=dict)
    """By product as the rating spells it, the latest."""
    exact_ids: bool = False
    """False in a record from before product ids were exact. Its products have lost their own
    spelling to `key_of`, and it allowed for no slow clock. It goes on that way, so that its counts
    stay what they were.
    """
    unjoined: list[Unjoined] = field(default_factory=list)
    """Ratings that a prediction which is yet to be read may join."""
    purchases: list[Bought] = field(default_factory=list)

    def serve(self, arm: str, product: str, served: Served) -> None:
        """Call `trim` afterwards."""
        visits = self.served.setdefault(arm, {}).setdefault(self._key(product), [])
        at = bisect_left(visits, _when(served), key=_when)
        if at == len(visits) or _when(visits[at]) != _when(served):
            visits.insert(at, served)

    def rate(self, product: str, rating: Rated) -> None:
        product = self._key(product)
        self.ratings[product] = max(rating, self.ratings.get(product, rating))
        if len(self.ratings) > MOST_RATINGS:
            del self.ratings[min(self.ratings, key=lambda name: (self.ratings[name], name))]

    def buy(self, bought: Bought) -> None:
        if bought not in self.purchases:
            self.purchases = sorted([*self.purchases, bought])[-MOST_PURCHASES:]

    def trim(self) -> None:
        for products in self.served.values():
            if (excess := sum(map(len, products.values())) - MOST_SERVED) > 0:
                entries = [(_when(one), name) for name, own in products.items() for one in own]
                for _, name in nsmallest(excess, entries):
                    del products[name][0]
                    if not products[name]:
                        del products[name]

    def account(
        self, new: Iterable[tuple[str, Rated]], earliest_ms: float, window_ms: int
    ) -> Counter[str]:
        """What became of new ratings, and what predictions since this time change for old ones."""
        changes, waiting = Counter[str](), []
        for one in self.unjoined:
            if one.rated.time + CLOCK_SKEW_MS >= earliest_ms:
                changes[one.outcome] -= 1
                new = [*new, (one.product, one.rated)]
            else:
                waiting.append(one)
        for product, rated in new:
            alone = Customer(self.served, {self._key(product): rated}, self.exact_ids)
            changes[outcome := alone.outcome(window_ms)] += 1
            if outcome != "joined":
                waiting.append(Unjoined(rated, self._key(product), outcome))
        self.unjoined = sorted(waiting)[-MOST_RATINGS:]
        return changes

    def served_later(self, ratings: Collection[Rated]) -> int:
        """How many of these have no prediction, though their product has been served."""
        if not self.unjoined:
            return 0
        served = {product for products in self.served.values() for product in products}
        return sum(
            one.outcome == "no prediction"
            and one.rated in ratings
            and not served.isdisjoint([one.product, NO_PRODUCT])
            for one in self.unjoined
        )

    def counts(self, satisfied: Collection[str], window_ms: int) -> dict[str, int]:
        """This customer's part in the sums that rollout/counts.py reads.

        The monitor subtracts this from the sums before it changes a record. So the result for a
        stored record must never change, or an upgrade would corrupt a running rollout.
        """
        counts = {f"{arm}:customers": 1 for arm in self.served}
        ratings = self._latest_ratings()
        briers: dict[str, dict[str, float]] = {}
        for arm in self.served:
            joined = {
                rating.product: (visit.event, rating.event.label)
                for visit, rating in self._joined(arm, ratings)
                if rating.event.time - visit.event.time <= window_ms
            }
            if joined:
                briers[arm] = {product: _brier(*pair) for product, pair in joined.items()}
                sums = _sums(joined.values(), satisfied) | _moments("brier", briers[arm].values())
                counts |= {f"{arm}:{name}": count for name, count in sums.items()}
            if self.purchases and (spent := self._spent(arm)) > _LEAST_SPENT:
                counts |= {f"{arm}:{name}": count for name, count in counts_of(spent).items()}
        control, shadow = briers.get("control", {}), briers.get("shadow", {})
        if gaps := [shadow[product] - control[product] for product in control if product in shadow]:
            counts |= {"paired:raters": 1} | _moments("paired:brier", gaps)
        return counts

    def outcome(self, window_ms: int) -> Outcome:
        """Of its one rating."""
        ratings = self._latest_ratings()
        pairs = [pair for arm in self.served for pair in self._joined(arm, ratings)]
        if any(rating.event.time - visit.event.time <= window_ms for visit, rating in pairs):
            return "joined"
        return "too late" if pairs else "no prediction"

    def _joined(
        self, arm: str, ratings: dict[str, Rating[Rated]]
    ) -> list[tuple[Visit[Served], Rating[Rated]]]:
        pairs = join(self._visits(arm, ratings), ratings.values(), CLOCK_SKEW_MS * self.exact_ids)
        return [(visit, rating) for visit, rating in pairs if visit]

    def _spent(self, arm: str) -> float:
        """On anything, since their first visit in this arm."""
        first = min((visits[0].time for visits in self.served[arm].values()), default=math.inf)
        return math.fsum(one.value for one in self.purchases if one.time + CLOCK_SKEW_MS >= first)

    def _key(self, product: str) -> str:
        return exact_key(product) if self.exact_ids else key_of(product)

    def _named_ratings(self) -> dict[str, Rated]:
        """By product as it was served, the latest. Events yet to be read may change the match."""
        if not self.exact_ids or not self.ratings:
            return self.ratings
        served = {product for products in self.served.values() for product in products}
        oldest_first = sorted(self.ratings, key=self.ratings.__getitem__)
        return {find_product(named, served): self.ratings[named] for named in oldest_first}

    def _latest_ratings(self) -> dict[str, Rating[Rated]]:
        """By product, once a rating that names none has been given its own."""
        ratings = [
            Rating((rated.time, rated.offset, rated.label), product, rated)
            for product, rated in self._named_ratings().items()
        ]
        if NO_PRODUCT in self.ratings:
            ratings = fill_products(self._visits_seen(), ratings)
        return {rating.product: rating for rating in ratings}

    def _visits_seen(self) -> list[Visit[None]]:
        """What the customer was shown, which leaves out a shadow's predictions."""
        shown = defaultdict(set)
        for arm in self.served.keys() - {"shadow"}:
            for product, visits in self.served[arm].items():
                for served in visits:
                    shown[_when(served)].add(product)
        return [Visit(order, products, None) for order, products in shown.items()]

    def _visits(self, arm: str, products: Iterable[str]) -> list[Visit[Served]]:
        """Predictions that name no product stand in for any product that has none of its own."""
        by_product = self.served[arm]
        return [
            Visit(_when(served), (product,), served)
            for product in products
            for served in by_product.get(product) or by_product.get(NO_PRODUCT, [])
        ]


def _when(served: Served) -> tuple[int, int]:
    return served.time, served.offset


def _brier(served: Served, label: str) -> float:
    probabilities = served.probabilities.items()
    return sum((p - (key_of(name) == label)) ** 2 for name, p in probabilities)


def _is_right(served: Served, label: str) -> bool:
    return key_of(max(served.probabilities, key=served.probabilities.__getitem__)) == label


def _sums(joined: Collection[tuple[Served, str]], satisfied: Collection[str]) -> dict[str, int]:
    net = [1 if label in satisfied else -1 for _, label in joined]
    recommended = [label in satisfied for served, label in joined if served.recommended]
    return {
        "raters": 1,
        "ratings": len(joined),
        "right": sum(starmap(_is_right, joined)),
        "recommended": len(recommended),
        "rightly recommended": sum(recommended),
    } | _moments("satisfaction", net)


def _moments(name: str, values: Collection[float]) -> dict[str, int]:
    mean = round(math.fsum(values) / len(values) * UNIT)
    return {name: mean, f"{name} squared": mean**2}
