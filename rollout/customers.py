"""What one customer was served and how they rated it, and what that adds to the counts.

A record depends on which events it has been given, but not on their order or on repeats.
"""

import math
from bisect import insort
from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import starmap

from msgspec import Struct, field

from .join import NO_PRODUCT, Rating, Visit, fill_products, join
from .products import exact_key, find_product, key_of

UNIT = 10_000
"""Means are counted in whole ten-thousandths, so that subtracting one is exact."""

MOST_VISITS = 16
MOST_PRODUCTS = 200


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


class Customer(Struct, array_like=True, gc=False):
    served: dict[str, dict[str, list[Served]]] = field(default_factory=dict)
    """By arm and then by product, the oldest first."""
    ratings: dict[str, Rated] = field(default_factory=dict)
    """By product as the rating spells it, the latest."""
    exact_ids: bool = False
    """False in a record from before product ids were exact. Its products have lost their own
    spelling to `key_of`, so it goes on that way, and its counts stay what they were.
    """

    def serve(self, arm: str, product: str, served: Served) -> None:
        products, product = self.served.setdefault(arm, {}), self._key(product)
        if (visits := products.get(product)) is None:
            products[product] = [served]
            if len(products) > MOST_PRODUCTS:
                ratings = self._named_ratings()
                del products[min(products, key=lambda p: (p in ratings, _when(products[p][-1])))]
        elif _when(served) not in map(_when, visits):
            insort(visits, served, key=_when)
            if len(visits) > MOST_VISITS:
                # Keep the first visit, for a rating not yet read, and the visit that was rated.
                ratings = self._named_ratings()
                rated = ratings.get(product) or ratings.get(NO_PRODUCT)
                del visits[2 if rated and visits[1].time <= rated.time < visits[2].time else 1]

    def rate(self, product: str, rating: Rated) -> None:
        product = self._key(product)
        self.ratings[product] = max(rating, self.ratings.get(product, rating))
        if len(self.ratings) > MOST_PRODUCTS:
            del self.ratings[min(self.ratings, key=self.ratings.__getitem__)]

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
                for visit, rating in join(self._visits(arm, ratings), ratings.values())
                if visit and rating.event.time - visit.event.time <= window_ms
            }
            if joined:
                briers[arm] = {product: _brier(*pair) for product, pair in joined.items()}
                sums = _sums(joined.values(), satisfied) | _moments("brier", briers[arm].values())
                counts |= {f"{arm}:{name}": count for name, count in sums.items()}
        control, shadow = briers.get("control", {}), briers.get("shadow", {})
        if gaps := [shadow[product] - control[product] for product in control if product in shadow]:
            counts |= {"paired:raters": 1} | _moments("paired:brier", gaps)
        return counts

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
