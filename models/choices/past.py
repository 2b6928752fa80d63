"""A customer's past as choices see it: a row for each product, weighed by role and recency."""

from dataclasses import dataclass, fields
from itertools import pairwise
from typing import Self

import numpy as np

from needrate.common.arrays import Flags, Floats, Integers
from needrate.common.kinds import DISLIKE, KINDS, PURCHASE, RETURN
from needrate.common.lookup import UNKNOWN
from needrate.recommend.actions import Actions

ROLES = (*KINDS, "good rating", "poor rating")
"""A purchase that was rated has one of the last two."""
GOOD_RATING, POOR_RATING = range(len(KINDS), len(ROLES))
LOOKS = slice(PURCHASE)
PURCHASES = [PURCHASE, GOOD_RATING, POOR_RATING]
REGRETS = [RETURN, DISLIKE, POOR_RATING]

RECENCIES = ("ever", "many steps", "few steps", "last step", "recently", "this season")

_LONGEST_ABSENCE = 20
"""In usual gaps. Training has seen few longer ones, and the past must not fade to nothing."""


def roles_of(actions: Actions, satisfying: Flags) -> Integers:
    """Where no rating is known to satisfy, none is known to be poor either."""
    if not satisfying.any():
        return actions.kinds
    is_rated = (actions.kinds == PURCHASE) & (actions.ratings != UNKNOWN)
    by_rating = np.append(np.where(satisfying, GOOD_RATING, POOR_RATING), PURCHASE)
    return np.where(is_rated, by_rating[actions.ratings], actions.kinds)


def steps_of(actions: Actions) -> Integers:
    """Numbers the steps. A step is an order, or what a customer did at one time."""
    orders, times, owners = actions.orders, actions.times, actions.owners
    is_same = np.where(orders[1:] == UNKNOWN, times[1:] == times[:-1], True)
    is_same &= (orders[1:] == orders[:-1]) & (owners[1:] == owners[:-1])
    return np.append(0, (~is_same).cumsum())[: len(orders)]


@dataclass(frozen=True)
class Past:
    """Of one customer, or of several in turn. Each customer's products are in rising order."""

    owners: Integers
    products: Integers
    weights: Floats
    """Shape (rows, ROLES, RECENCIES)."""
    steps: Integers
    """How many the row's customer has taken."""
    ages: Floats
    """Seconds since they last bought the product, or infinity."""
    ratings: Integers

    @classmethod
    def of(cls, actions: Actions, nows: Floats, gaps: Floats, satisfying: Flags) -> Self:
        """`nows` is by customer, and NaN for the latest time in their activity.

        `gaps` has the usual seconds between two looks, and between two orders.
        """
        owners, pairs, roles = actions.owners, actions.pairs, roles_of(actions, satisfying)
        steps, is_look = steps_of(actions), actions.kinds < PURCHASE
        # Looks and orders are counted apart, so that a long visit does not bury the last order.
        back, sizes = np.zeros(len(owners)), np.ones(len(owners))
        for rows in map(np.flatnonzero, (is_look, actions.kinds == PURCHASE)):
            numbers = (np.diff(steps[rows], prepend=-1) > 0).cumsum()
            back[rows] = numbers[owners[rows].searchsorted(owners[rows], "right") - 1] - numbers
            sizes[rows] = np.bincount(numbers)[numbers]

        latest = actions.latest_times()
        absences = np.nan_to_num(nows - latest).clip(0, _LONGEST_ABSENCE * gaps.max())
        gap = np.where(is_look, gaps[0], gaps[1])
        ages = (latest + absences)[owners] - actions.times
        ages = np.where(np.isnan(ages), back * gap, ages)
        shares = sizes**-0.5
        by_recency = [
            np.ones(len(owners)),
            shares * 0.85**back,
            shares * 0.5**back,
            shares * (back == 0),
            1 / (1 + ages / gap),
            1 / (1 + ages / gap / 10),
        ]
        count = int(pairs.max(initial=-1)) + 1
        weights = np.zeros((count, len(ROLES), len(RECENCIES)))
        np.add.at(weights, (pairs, roles), np.array(by_recency).T)
        examples, since = np.zeros(count, np.intp), np.full(count, np.inf)
        examples[pairs] = np.arange(len(pairs))
        np.minimum.at(since, pairs, np.where(actions.kinds == PURCHASE, ages, np.inf))
        taken = np.bincount(owners[np.diff(steps, prepend=-1) > 0])[owners[examples]]
        products, ratings = actions.products[examples], actions.ratings[examples]
        return cls(owners[examples], products, weights, taken, since, ratings)

    def __len__(self) -> int:
        return len(self.products)

    def split(self, customers: int) -> list[Self]:
        ends = self.owners.searchsorted(np.arange(customers + 1)).tolist()
        columns = [getattr(self, field.name) for field in fields(self)]
        return [
            type(self)(*(column[start:end] for column in columns)) for start, end in pairwise(ends)
        ]

    def has(self, roles: list[int] | slice) -> Flags:
        return np.asarray(self.weights[:, roles, 0].any(axis=1))

    def damped(self) -> Floats:
        """The tenth purchase of a product says less about other products than the first did."""
        damped: Floats = np.minimum(self.weights, 1) + np.log(np.maximum(self.weights, 1))
        return damped
