"""Explain a score: its parts in words, with one that a shopper may be shown first."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

import numpy as np
from msgspec import Struct

from needrate.common.arrays import Floats, Integers

from .catalogue import Catalogue

_WEEK = 7 * 86_400
_POPULAR_SHARE = 0.1
_FEWEST_CUSTOMERS = 3
_LEAST_PERSONAL = 0.1
"""A past or an expert that adds less than this is not why a product is in the list."""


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
    by_expert: Floats
    """Shape (products, necessary experts)."""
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
        if self._end and self._this_week[product] >= self._popular_this_week:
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

    def why(
        self, logits: Logits, row: int, product: int, now: float, satisfaction: Why | None
    ) -> list[Why]:
        """For one row of `logits`."""
        effects, by_expert = logits.by_past[row], logits.by_expert[row]
        citable = np.flatnonzero((logits.deeds != Deed.REGRETTED) & (effects >= 5e-5))
        named = citable[np.argsort(-effects[citable], kind="stable")[: self.most]].tolist()
        personal = [self._of_past(logits, at, product, float(effects[at])) for at in named]
        if len(named) < len(effects):
            rest = float(effects.sum() - effects[named].sum())
            personal.append(Why("other activity", "The rest of your activity", rest))
        experts = []
        if by_expert.any():
            text = "Less popular with customers like you"
            if by_expert.sum() > 0:
                text = f"Popular with customers like you ({logits.whens[by_expert.argmax()]})"
            experts.append(Why("experts", text, float(by_expert.sum())))
        standing = self.standings.text(product, now)
        popularity = [Why("popularity", standing, float(logits.popularity[row]))]

        if named and effects.sum() >= max(_LEAST_PERSONAL, by_expert.sum()):
            parts = personal + experts + popularity
        elif by_expert.sum() >= _LEAST_PERSONAL:
            parts = experts + personal + popularity
        else:
            parts = popularity + personal + experts
        baseline = float(logits.logs[row]) - math.fsum(part.effect for part in parts)
        parts += [satisfaction] if satisfaction else []
        parts.append(Why("baseline", "An average product's share of your interest", baseline))
        for part in parts:
            part.effect = round(part.effect, 4) + 0.0
        return parts

    def _of_past(self, logits: Logits, at: int, product: int, effect: float) -> Why:
        earlier, deed = int(logits.past[at]), int(logits.deeds[at])
        name = self.catalogue.ids[earlier]
        rating = self.labels[logits.ratings[at]] if deed == Deed.LIKED else None
        if earlier == product:
            return Why("again", _AGAIN[deed], effect, name, rating)
        text = _BECAUSE[deed].format(self.catalogue.title(earlier))
        return Why("activity", text, effect, name, rating)
