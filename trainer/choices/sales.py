"""Who chose what, counting each customer once, and what that says of each product."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from needrate.common.arrays import Flags, Floats, Integers
from needrate.common.kinds import CART, DISLIKE, RETURN
from needrate.models.choices.past import GOOD_RATING, POOR_RATING, PURCHASES
from needrate.models.choices.traits import SALES

from .timeline import Timeline

HALF_LIVES = {"short trend": 0.005, "trend": 0.02, "long trend": 0.1}
"""As shares of the log's span."""

_WEEK = 7 * 86_400
_PRIOR_CUSTOMERS = 5
_BY_ROLE = np.array([0.3, 0.6, 1, 0.6, 0, 1, 1])
"""How much a choice counts as evidence about products. In a customer's past, that is learned."""


@dataclass(frozen=True)
class Picks:
    """A row for each customer and product that they chose."""

    customers: Integers
    products: Integers
    weights: Floats
    is_bought: Flags
    is_best: Flags
    """Whether it was rated well, or with no ratings, bought."""
    is_regretted: Flags
    ages: Floats
    """The seconds from their latest choice of it to the end, or infinity."""
    repeats: Integers
    """In how many more steps they chose it."""
    intervals: Floats
    """The mean seconds between those steps, or 0."""
    profiles: Integers

    @classmethod
    def of(cls, timeline: Timeline, end: float | None) -> Self:
        actions, roles = timeline.actions, timeline.roles
        pairs, count = actions.pairs, int(actions.pairs.max(initial=-1)) + 1
        last = np.zeros(count, np.intp)
        np.maximum.at(last, pairs, np.arange(len(pairs)))

        def having(flags: Flags) -> Flags:
            return np.asarray(np.bincount(pairs[flags], minlength=count) > 0)

        weights, is_purchase = np.zeros(count), np.isin(roles, PURCHASES)
        np.maximum.at(weights, pairs, _BY_ROLE[roles])
        is_bought = having(is_purchase)
        # In a log of views alone, to come back to a product is to view it again.
        rows = np.flatnonzero(is_purchase if is_purchase.any() else roles <= CART)
        rows = rows[np.argsort(pairs[rows], kind="stable")]
        is_same = np.diff(pairs[rows]) == 0
        later = np.flatnonzero(is_same & (np.diff(timeline.steps[rows]) > 0))
        repeats = np.bincount(pairs[rows[later]], minlength=count)
        gaps = np.nan_to_num(actions.times[rows[later + 1]] - actions.times[rows[later]])
        return cls(
            customers=actions.owners[last],
            products=actions.products[last],
            weights=weights / weights.max(initial=1e-9),
            is_bought=is_bought,
            is_best=having(roles == GOOD_RATING) if (roles > DISLIKE).mean() > 0.2 else is_bought,
            is_regretted=having(np.isin(roles, [RETURN, DISLIKE, POOR_RATING])),
            ages=np.nan_to_num((end or 0) - actions.times[last], nan=np.inf),
            repeats=repeats,
            intervals=np.bincount(pairs[rows[later]], gaps, count) / np.maximum(repeats, 1),
            profiles=timeline.profiles[last],
        )

    def decayed(self, half_life: float) -> Floats:
        weights: Floats = self.weights * 0.5 ** (self.ages / half_life)
        return weights


def sales_of(picks: Picks, products: int, span: float | None) -> dict[str, Floats]:
    def total(weights: Floats | Flags) -> Floats:
        return np.bincount(picks.products, weights, products).astype(np.float64)

    sales = dict.fromkeys(SALES, np.zeros(products))
    sales["customers"], sales["buyers"] = total(picks.weights), total(picks.is_bought)
    counts = total(picks.weights > 0)
    had = sales["buyers"] if picks.is_bought.any() else counts
    # One customer who comes back proves nothing, so the first is not counted.
    repeaters = np.maximum(total(picks.repeats > 0) - 1, 0)
    usual = repeaters.sum() / max(had.sum(), 1)
    sales["repeat rate"] = (repeaters + 2 * usual) / (had + 2) * (had > 0)
    if picks.is_regretted.any():
        glad = total(~picks.is_regretted) + _PRIOR_CUSTOMERS * (1 - picks.is_regretted.mean())
        sales["good share"] = glad / (total(np.ones(len(picks.ages))) + _PRIOR_CUSTOMERS)
    if span:
        for name, share in HALF_LIVES.items():  # Nor does one customer make a trend.
            weights, latest = picks.decayed(span * share), np.zeros(products)
            np.maximum.at(latest, picks.products, weights)
            sales[name] = np.maximum(total(weights) - latest, 0)
        sales["this week"] = total(picks.weights * (picks.ages <= _WEEK))
        oldest = np.zeros(products)
        np.maximum.at(oldest, picks.products, picks.ages + picks.repeats * picks.intervals)
        sales["youth"] = np.exp(-20 * oldest / span) * (counts > 1)
        if (is_timed := picks.intervals > 0).any():
            logs = np.log1p(picks.intervals)
            sums = total(logs) + 2 * logs[is_timed].mean()
            sales["interval"] = np.expm1(sums / (total(is_timed) + 2)) * (had > 0)
    return sales
