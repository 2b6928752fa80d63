"""What one customer was served and how they rated it, and what that adds to the counts.

A record depends on which events it has been given, but not on their order or on repeats.
"""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterable
from heapq import nsmallest
from itertools import starmap
from operator import itemgetter
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import astuple

from .attribution import (
    CLOCK_SKEW_MS,
    DEGRADED,
    ByArm,
    Served,
    Visits,
    exact_key,
    key_of,
    when,
)
from .counts import UNIT, buyer_counts

MOST_SERVED = 5000
"""Predictions in each arm. Only the latest of a set are the same whatever order it came in."""
MOST_RATINGS = 200
MOST_PURCHASES = 1000

_LEAST_SPENT = 1e-6

Outcome = Literal["joined", "no prediction", "outside the arms", "too late"]


class Rated(Struct, array_like=True, order=True, gc=False):
    """This and `Bought` are how the record stores an interaction."""

    time: int
    offset: int
    label: str
    """As `key_of` gives it, like the satisfied ratings."""


class Bought(Struct, array_like=True, order=True, gc=False):
    time: int
    offset: int
    value: float
    """Negative for a return."""
    fingerprint: str = ""
    """The same for a purchase that is sent again."""
    kind: str = ""
    """`purchase` or `return`. An earlier release left it out, and counted no conversion."""


class Unjoined(Struct, array_like=True, order=True, gc=False):
    rated: Rated
    product: str
    outcome: Outcome


class Customer(Struct, array_like=True, gc=False):
    served: ByArm = field(default_factory=dict)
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
    clicked: list[str] = field(default_factory=list)
    """The arms in which they clicked on a list."""

    def serve(self, arm: str, product: str, served: Served) -> None:
        visits = self.served.setdefault(arm, {}).setdefault(self._key(product), [])
        at = bisect_left(visits, when(served), key=when)
        if at == len(visits) or when(visits[at]) != when(served):
            visits.insert(at, served)

    def rate(self, product: str, rating: Rated) -> None:
        product = self._key(product)
        self.ratings[product] = max(rating, self.ratings.get(product, rating))

    def buy(self, bought: Bought) -> None:
        at = bisect_left(self.purchases, bought)
        if self.purchases[at : at + 1] != [bought]:
            self.purchases.insert(at, bought)

    def click(self, arm: str) -> None:
        self.clicked = sorted({*self.clicked, arm})

    def absorb(self, guest: "Customer") -> None:
        """The record that they had before they logged in."""
        for arm, products in guest.served.items():
            self.served.setdefault(arm, {})
            for product, visits in products.items():
                for served in visits:
                    self.serve(arm, product, served)
        for product, rated in guest.ratings.items():
            self.rate(product, rated)
        for bought in guest.purchases:
            self.buy(bought)
        for arm in guest.clicked:
            self.click(arm)
        self.unjoined += guest.unjoined

    def first_visit_ms(self) -> float:
        """Among those that count in an arm."""
        counted = (self.served[arm] for arm in self.served if arm != DEGRADED)
        times = (visits[0].time for products in counted for visits in products.values())
        return min(times, default=math.inf)

    def trim(self) -> None:
        """Drops repeats, and what is past the caps. Call it after `serve`, `rate` and `buy`."""
        if len(self.ratings) > MOST_RATINGS:
            oldest_first = sorted(self.ratings.items(), key=itemgetter(1, 0))
            self.ratings = dict(oldest_first[-MOST_RATINGS:])
        if self.purchases:
            first = {
                bought.fingerprint or (bought.time, bought.offset, bought.value): bought
                for bought in reversed(self.purchases)
            }
            self.purchases = sorted(first.values())[-MOST_PURCHASES:]
        for products in self.served.values():
            if (excess := sum(map(len, products.values())) - MOST_SERVED) > 0:
                entries = [(when(served), name) for name in products for served in products[name]]
                for _, name in nsmallest(excess, entries):
                    del products[name][0]
                    if not products[name]:
                        del products[name]

    def account(
        self,
        new: Iterable[tuple[str, Rated]],
        earliest_ms: float,
        window_ms: int,
        is_outside: bool = False,
    ) -> Counter[str]:
        """What became of new ratings, and what predictions since this time change for old ones.

        A customer `is_outside` if a test puts them in none of the arms that are counted.
        """
        changes, waiting, due = Counter[str](), [], list(new)
        for unjoined in self.unjoined:
            if unjoined.rated.time + CLOCK_SKEW_MS >= earliest_ms:
                changes[unjoined.outcome] -= 1
                due.append((unjoined.product, unjoined.rated))
            else:
                waiting.append(unjoined)
        visits = Visits(self.served, self.exact_ids)
        for product, rated in due:
            outcome = _outcome(visits, self._key(product), rated, window_ms)
            if is_outside and outcome == "no prediction":
                outcome = "outside the arms"
            changes[outcome] += 1
            if outcome != "joined":
                waiting.append(Unjoined(rated, self._key(product), outcome))
        self.unjoined = sorted(waiting)[-MOST_RATINGS:]
        return changes

    def served_later(self, ratings: Collection[Rated]) -> int:
        """How many of these have no prediction, though their product has been served."""
        if not self.unjoined:
            return 0
        visits, wanted = Visits(self.served, self.exact_ids), set(map(astuple, ratings))
        return sum(
            unjoined.outcome == "no prediction"
            and astuple(unjoined.rated) in wanted
            and visits.was_counted(unjoined.product)
            for unjoined in self.unjoined
        )

    def counts(self, satisfied: Collection[str], window_ms: int) -> dict[str, int]:
        """This customer's part in the sums that rollout/counts.py reads.

        The monitor subtracts this from the sums before it changes a record. So the result for a
        stored record must never change, or an upgrade would corrupt a running rollout.
        """
        visits = Visits(self.served, self.exact_ids)
        counts = {f"{arm}:customers": 1 for arm in visits.arms}
        ratings = self._latest_ratings(visits)
        briers: dict[str, dict[str, float]] = {}
        for arm in visits.arms:
            joined = {
                product: (served, rated.label)
                for product, rated in ratings.items()
                if (served := visits.rated(arm, product, astuple(rated)))
                and rated.time - served.time <= window_ms
            }
            if joined:
                briers[arm] = {product: _brier(*pair) for product, pair in joined.items()}
                sums = _sums(joined.values(), satisfied) | _moments("brier", briers[arm].values())
                counts |= {f"{arm}:{name}": count for name, count in sums.items()}
            counts |= {f"{arm}:{name}": count for name, count in self._trade(arm).items()}
        control, shadow = briers.get("control", {}), briers.get("shadow", {})
        if gaps := [shadow[product] - control[product] for product in control if product in shadow]:
            counts |= {"paired:raters": 1} | _moments("paired:brier", gaps)
        return counts

    def _trade(self, arm: str) -> dict[str, int]:
        """Their clicks, and what they bought of anything since their first visit in this arm."""
        counts = {"clickers": 1} if arm in self.clicked else {}
        if not self.purchases:
            return counts
        first = min((visits[0].time for visits in self.served[arm].values()), default=math.inf)
        since = [paid for paid in self.purchases if paid.time + CLOCK_SKEW_MS >= first]
        if (spent := math.fsum(paid.value for paid in since)) > _LEAST_SPENT:
            counts |= buyer_counts(spent)
        if "purchase" in (kinds := {paid.kind for paid in since}):
            counts |= {"converted": 1} | ({"returners": 1} if "return" in kinds else {})
        return counts

    def _key(self, product: str) -> str:
        return exact_key(product) if self.exact_ids else key_of(product)

    def _latest_ratings(self, visits: Visits) -> dict[str, Rated]:
        """By product as it was served."""
        oldest_first = sorted(self.ratings.items(), key=itemgetter(1))
        return {visits.product(named, astuple(rated)): rated for named, rated in oldest_first}


def _outcome(visits: Visits, named: str, rated: Rated, window_ms: int) -> Outcome:
    product = visits.product(named, order := astuple(rated))
    found = [served for arm in visits.arms if (served := visits.rated(arm, product, order))]
    if any(rated.time - served.time <= window_ms for served in found):
        return "joined"
    return "too late" if found else "no prediction"


def _brier(served: Served, label: str) -> float:
    probabilities = served.probabilities.items()
    return sum((p - (key_of(name) == label)) ** 2 for name, p in probabilities)


def _is_right(served: Served, label: str) -> bool:
    probabilities = served.probabilities
    return key_of(max(probabilities, key=probabilities.__getitem__, default="")) == label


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
