"""Explain a score: its parts in words, with one that a shopper may be shown first."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cache, partial
from typing import Literal

import numpy as np
from msgspec import Struct

from needrate.common.arrays import Flags, Floats, Integers

from .catalogue import Catalogue
from .query import ListKind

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
        "anchor",
        "other anchors",
        "activity",
        "again",
        "other activity",
        "experts",
        "popularity",
        "satisfaction",
        "pin",
        "boost",
        "rotation",
        "baseline",
    ]
    text: str
    effect: float
    product: str | None = None
    rating: str | None = None


PINNED = Why("pin", "Featured by the shop", 0.0)


def with_rules(why: list[Why], is_pinned: bool, boost: float, sinking: float) -> list[Why]:
    """What the shop pushed says so first, so that it never passes for the customer's taste."""
    if abs(boost) >= _LEAST_SHOWN:
        text = "Promoted by the shop" if boost > 0 else "Held back by the shop"
        why.insert(0 if boost > 0 else -1, Why("boost", text, round(float(boost), 4)))
    if sinking:
        why.insert(-1, Why("rotation", "You have seen it several times", round(float(sinking), 4)))
    return [PINNED, *why] if is_pinned else why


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
    kind: ListKind = "for_you"
    anchors: "Logits | None" = None
    """With the anchors as its past."""
    is_often: Flags | None = None
    """Shape (products, anchors): whether customers often bought the two together."""
    surges: Floats | None = None
    """The part of `popularity` that comes from selling more now than in training."""


class Standings:
    """Says no more of a product's popularity than is true."""

    def __init__(
        self, sales: Mapping[str, Floats], end: float | None, heads: Integers | None = None
    ) -> None:
        """With `heads`, a variant stands as its family does."""
        self._heads = heads
        self._customers, self._this_week, self._end = sales["customers"], sales["this week"], end
        self._is_bought = sales["buyers"] > 0
        self._popular, self._popular_this_week = (
            max(np.quantile(counts[self._customers > 0], 1 - _POPULAR_SHARE), _FEWEST_CUSTOMERS)
            if self._customers.any()
            else np.inf
            for counts in (self._customers, self._this_week)
        )

    def text(self, product: int, now: float, kind: ListKind) -> str:
        if self._heads is not None and product >= 0:
            product = self._heads[product]
        if not 0 <= product < len(self._customers) or not self._customers[product]:
            return "Something new to try"
        is_bought, is_popular = self._is_bought[product], self._customers[product] >= self._popular
        if kind == "bestsellers" and is_bought and is_popular:
            return "A bestseller"
        if self._end is not None and self._this_week[product] >= self._popular_this_week:
            return "Popular lately" if now > self._end + _WEEK else "Popular this week"
        if is_popular:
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
        sizes = np.where(may_name, logits.by_past, 0)
        if logits.kind == "again":  # That they bought it is the reason, whatever it adds.
            sizes[(products[:, None] == logits.past) & (logits.deeds != Deed.REGRETTED)] = np.inf
        strongest = (-sizes).argsort(axis=1, kind="stable")[:, : self.most]
        effects = np.take_along_axis(np.where(sizes > 0, logits.by_past, 0), strongest, axis=1)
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
            surge = 0.0 if logits.surges is None else float(logits.surges[row])
            standing = self.standings.text(product, now, logits.kind)
            standing = "Selling fast right now" if surge >= _LEAST_SHOWN else standing
            popularity = [Why("popularity", standing, float(logits.popularity[row]))]

            # Where what they regret does most, naming another product would mislead.
            least = max(_LEAST_PERSONAL, by_experts, surge, 2 * regrets[row])
            anchors = self._of_anchors(logits, row)
            if logits.kind in ("trending", "bestsellers"):
                parts = popularity + personal + experts
            elif named and (logits.kind == "again" or pasts[row] >= least):
                parts = personal + experts + popularity
            elif by_experts >= max(_LEAST_PERSONAL, surge) and lifts[row] > 0:
                parts = experts + personal + popularity
            else:
                parts = popularity + personal + experts
            leads = anchors and anchors[0].product and anchors[0].effect >= _LEAST_PERSONAL
            parts = anchors + parts if leads else parts + anchors
            baseline = float(logits.logs[row] - logits.popularity[row]) - pasts[row] - by_experts
            baseline -= math.fsum(part.effect for part in anchors)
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
        return product, _BECAUSE[deed].format(self._title(product)), _AGAIN[deed], rating

    def _of_anchors(self, logits: Logits, row: int) -> list[Why]:
        if not (anchors := logits.anchors):
            return []
        effects, parts = anchors.by_past[row], []
        for at in (-effects).argsort(kind="stable")[: self.most].tolist():
            if effects[at] >= _LEAST_SHOWN:
                text, anchor = "Similar to", int(anchors.past[at])
                if logits.kind == "together":
                    is_often = logits.is_often is not None and logits.is_often[row, at]
                    text = "Often bought with" if is_often else "Goes with"
                text, name = f"{text} {self._title(anchor)}", self.catalogue.ids[anchor]
                parts.append(Why("anchor", text, float(effects[at]), name))
        if abs(rest := float(effects.sum()) - math.fsum(p.effect for p in parts)) >= _LEAST_SHOWN:
            parts.append(Why("other anchors", "The rest of your selection", rest))
        return parts

    def _title(self, product: int) -> str:
        if len(title := self.catalogue.title(product)) > _LONGEST_TITLE:
            return title[:_LONGEST_TITLE].rsplit(" ", 1)[0].rstrip(" ,;:|-–") + "…"
        return title
