"""Explain a score: its parts in words, with one that a shopper may be shown first."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cache, partial
from typing import Literal

import numpy as np
from msgspec import Struct

from needrate.common.arrays import Floats, Integers

from .catalogue import Catalogue

_WEEK = 7 * 86_400
_POPULAR_SHARE = 0.1
_FEWEST_CUSTOMERS = 3
_LONGEST_TITLE = 70
_LEAST_PERSONAL = 0.1
"""A past or an expert that adds less than this is not why a product is in the list."""
_LEAST_SHOWN = 5e-5


class Why(Struct, gc=False, omit_defaults=True):
    """One part of the score. A prediction's effects add up to it."""

    cause: Literal[
        "activity", "again", "other activity", "experts", "popularity", "satisfaction", "baseline"
    ]
    text: str
    effect: float
    product: str | None = None
    rating: str | None = None


class Deed(IntEnum):
    """The most telling thing that a customer did with a product."""

    VIEWED = 0
    CARTED = 1
    BOUGHT = 2
    LIKED = 3
    REGRETTED = 4


_BECAUSE = (
    "Because you viewed {}",
    "Because you added {} to your cart",
    "Because you bought {}",
    "Because you liked {}",
)
_AGAIN = (
    "You viewed this",
    "You added this to your cart",
    "You bought this before",
    "You liked this before",
)


@dataclass(frozen=True)
class Logits:
    """For some products, the parts of one customer's interest. The rest is a baseline."""

    logs: Floats
    """Of the interest."""
    past: Integers
    deeds: Integers
    ratings: Integers
    """These three are by past product."""
    by_past: Floats
    """Shape (products, past products)."""
    whens: Sequence[str]
    lifts: Floats
    """Shape (products, necessary experts)."""
    expert_weight: float
    popularity: Floats
    """Beside the average product's."""


class Standings:
    """Says no more of a product's popularity than is true."""

    def __init__(self, sales: Mapping[str, Floats], end: float | None) -> None:
        self._customers, self._this_week, self._end = sales["customers"], sales["this week"], end
        self._is_bought = sales["buyers"] > 0
        self._popular, self._popular_this_week = (
            max(np.quantile(counts[self._customers > 0], 1 - _POPULAR_SHARE), _FEWEST_CUSTOMERS)
            if self._customers.any()
            else np.inf
            for counts in (self._customers, self._this_week)
        )

    def text(self, product: int, now: float) -> str:
        if not 0 <= product < len(self._customers) or not self._customers[product]:
            return "Something new to try"
        if self._end is not None and self._this_week[product] >= self._popular_this_week:
            return "Popular lately" if now > self._end + _WEEK else "Popular this week"
        is_bought = self._is_bought[product]
        if self._customers[product] >= self._popular:
            return "A popular choice" if is_bought else "Often viewed"
        return f"{'Chosen' if is_bought else 'Viewed'} by other customers"


@dataclass(frozen=True)
class Explainer:
    catalogue: Catalogue
    labels: Sequence[str]
    standings: Standings
    most: int | None
    """How many past products are named."""

    def whys(
        self, logits: Logits, products: Integers, now: float, satisfactions: Sequence[Why | None]
    ) -> Iterator[list[Why]]:
        """For each row of `logits`."""
        may_name = (logits.deeds != Deed.REGRETTED) & (logits.by_past >= _LEAST_SHOWN)
        effects = np.where(may_name, logits.by_past, 0)
        strongest = (-effects).argsort(axis=1, kind="stable")[:, : self.most]
        effects = np.take_along_axis(effects, strongest, axis=1)
        pasts, lifts = logits.by_past.sum(axis=1).tolist(), logits.lifts.sum(axis=1).tolist()
        regrets = logits.by_past[:, logits.deeds == Deed.REGRETTED].sum(axis=1).tolist()
        cause = cache(partial(self._cause, logits))
        for row, product in enumerate(products.tolist()):
            named: list[Why] = []
            for at, effect in zip(strongest[row].tolist(), effects[row].tolist(), strict=True):
                if effect:
                    earlier, because, again, rating = cause(at)
                    name = self.catalogue.ids[earlier]
                    if earlier == product:
                        named.insert(0, Why("again", again, effect, name, rating))
                    else:
                        named.append(Why("activity", because, effect, name, rating))
            personal, rest = named, pasts[row] - math.fsum(part.effect for part in named)
            if abs(rest) >= _LEAST_SHOWN:
                personal = [*named, Why("other activity", "The rest of your activity", rest)]
            experts, by_experts = [], logits.expert_weight * lifts[row]
            if abs(by_experts) >= _LEAST_SHOWN:
                text = "Less popular with customers like you"
                if lifts[row] > 0:
                    when = logits.whens[logits.lifts[row].argmax()]
                    text = f"Popular with customers like you ({when})"
                experts.append(Why("experts", text, by_experts))
            standing = self.standings.text(product, now)
            popularity = [Why("popularity", standing, float(logits.popularity[row]))]

            # Where what they regret does most, naming another product would mislead.
            least = max(_LEAST_PERSONAL, by_experts, 2 * regrets[row])
            if named and pasts[row] >= least:
                parts = personal + experts + popularity
            elif by_experts >= _LEAST_PERSONAL and lifts[row] > 0:
                parts = experts + personal + popularity
            else:
                parts = popularity + personal + experts
            baseline = float(logits.logs[row] - logits.popularity[row]) - pasts[row] - by_experts
            if satisfaction := satisfactions[row]:
                parts.append(satisfaction)
            parts.append(Why("baseline", "An average product's share of your interest", baseline))
            for part in parts:
                part.effect = round(part.effect * 1e4) / 1e4
            yield parts

    def _cause(self, logits: Logits, at: int) -> tuple[int, str, str, str | None]:
        """A past product, its texts in another's `why` and in its own, and its good rating."""
        product, deed = int(logits.past[at]), int(logits.deeds[at])
        rating = self.labels[logits.ratings[at]] if deed == Deed.LIKED else None
        if len(title := self.catalogue.title(product)) > _LONGEST_TITLE:
            title = title[:_LONGEST_TITLE].rsplit(" ", 1)[0].rstrip(" ,;:|-–") + "…"
        return product, _BECAUSE[deed].format(title), _AGAIN[deed], rating
