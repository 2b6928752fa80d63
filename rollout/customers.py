"""What one customer was served and how they rated it, and what that adds to the counts.

A record depends on which events it has been given, but not on their order or on repeats.
"""

import math
from bisect import insort
from collections.abc import Collection
from functools import lru_cache
from itertools import starmap

from msgspec import Struct, field

from needrate.models.values import canonical

UNIT = 10_000
"""Means are counted in whole ten-thousandths, so that taking one back leaves no trace."""

MOST_VISITS = 16
MOST_PRODUCTS = 200
ANY_PRODUCT = ""

_LONGEST_NAME = 500
_remembered_canonical = lru_cache(20_000)(canonical)


def key_of(name: str) -> str:
    return _remembered_canonical(name[:_LONGEST_NAME])


class Served(Struct, array_like=True, gc=False):
    time: int
    offset: int
    recommended: bool
    probabilities: dict[str, float]


class Rating(Struct, array_like=True, order=True, gc=False):
    time: int
    offset: int
    label: str
    """As `key_of` gives it, like products and the satisfied ratings."""


class Customer(Struct, array_like=True, gc=False):
    served: dict[str, dict[str, list[Served]]] = field(default_factory=dict)
    """By arm and then by product, the oldest first."""
    ratings: dict[str, Rating] = field(default_factory=dict)
    """By product, the latest."""

    def serve(self, arm: str, product: str, served: Served) -> None:
        products = self.served.setdefault(arm, {})
        if (visits := products.get(product)) is None:
            products[product] = [served]
            if len(products) > MOST_PRODUCTS:
                del products[
                    min(products, key=lambda p: (p in self.ratings, _when(products[p][-1])))
                ]
        elif _when(served) not in map(_when, visits):
            insort(visits, served, key=_when)
            if len(visits) > MOST_VISITS:
                # The first stays for a rating that is yet to be read, and any that has one.
                rated = self.ratings.get(product) or self.ratings.get(ANY_PRODUCT)
                del visits[2 if rated and visits[1].time <= rated.time < visits[2].time else 1]

    def rate(self, product: str, rating: Rating) -> None:
        self.ratings[product] = max(rating, self.ratings.get(product, rating))
        if len(self.ratings) > MOST_PRODUCTS:
            del self.ratings[min(self.ratings, key=self.ratings.__getitem__)]

    def counts(self, satisfied: Collection[str], window_ms: int) -> dict[str, int]:
        """This customer's part in the sums that rollout/tally.py reads."""
        counts = {f"{arm}:customers": 1 for arm in self.served}
        oldest_first = sorted(self.ratings.items(), key=lambda entry: entry[1])
        ratings = {product or self._last_served(rating): rating for product, rating in oldest_first}
        briers: dict[str, dict[str, float]] = {}
        for arm, products in self.served.items():
            joined = {
                product: (served, rating.label)
                for product, rating in ratings.items()
                if (
                    served := _latest_before(
                        rating, products.get(product) or products.get(ANY_PRODUCT, [])
                    )
                )
                and rating.time - served.time <= window_ms
            }
            if joined:
                briers[arm] = {product: _brier(*pair) for product, pair in joined.items()}
                sums = _sums(joined.values(), satisfied) | _moments("brier", briers[arm].values())
                counts |= {f"{arm}:{name}": count for name, count in sums.items()}
        control, shadow = briers.get("control", {}), briers.get("shadow", {})
        if gaps := [shadow[product] - control[product] for product in control if product in shadow]:
            counts |= {"paired:raters": 1} | _moments("paired:brier", gaps)
        return counts

    def _last_served(self, rating: Rating) -> str:
        """The product of a rating that names none: the last visit's, if that had only one."""
        times = {
            product: _when(served)
            for arm, products in self.served.items()
            for product, visits in products.items()
            if arm != "shadow" and (served := _latest_before(rating, visits))
        }
        last = max(times.values(), default=None)
        products = [product for product, time in times.items() if time == last]
        return products[0] if len(products) == 1 else ANY_PRODUCT


def _when(served: Served) -> tuple[int, int]:
    return served.time, served.offset


def _latest_before(rating: Rating, visits: list[Served]) -> Served | None:
    return next((served for served in reversed(visits) if served.time <= rating.time), None)


def _brier(served: Served, label: str) -> float:
    chances = served.probabilities.items()
    return sum((chance - (key_of(name) == label)) ** 2 for name, chance in chances)


def _is_right(served: Served, label: str) -> bool:
    return key_of(max(served.probabilities, key=served.probabilities.__getitem__)) == label


def _sums(joined: Collection[tuple[Served, str]], satisfied: Collection[str]) -> dict[str, int]:
    glad = [label in satisfied for _, label in joined]
    recommended = [label in satisfied for served, label in joined if served.recommended]
    return {
        "raters": 1,
        "ratings": len(joined),
        "right": sum(starmap(_is_right, joined)),
        "recommended": len(recommended),
        "rightly recommended": sum(recommended),
    } | _moments("satisfaction", [1 if is_glad else -1 for is_glad in glad])


def _moments(name: str, values: Collection[float]) -> dict[str, int]:
    mean = round(math.fsum(values) / len(values) * UNIT)
    return {name: mean, f"{name} squared": mean**2}
