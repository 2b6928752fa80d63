"""A customer's past as choices see it: a row for each product, weighed by role and recency."""

from typing import NamedTuple

import numpy as np

from needrate.common.arrays import Flags, Floats, FloatTables, Integers, Positions
from needrate.common.kernels import kernel, routine
from needrate.common.kinds import CART, DISLIKE, KINDS, PURCHASE, RETURN, VIEW
from needrate.common.lookup import UNKNOWN
from needrate.common.ordering import rising
from needrate.recommend.actions import ActionColumns, latest_times, run_end

ROLES = (*KINDS, "good rating", "poor rating")
"""A purchase that was rated has one of the last two."""
GOOD_RATING, POOR_RATING = range(len(KINDS), len(ROLES))
LOOKS = VIEW, CART
PURCHASES = PURCHASE, GOOD_RATING, POOR_RATING
REGRETS = RETURN, DISLIKE, POOR_RATING

RECENCIES = ("ever", "many steps", "few steps", "last step", "recently", "this season")
ROLE_COUNT, RECENCY_COUNT = len(ROLES), len(RECENCIES)

_LONGEST_ABSENCE = 20
"""In usual gaps. Training has seen few longer ones, and the past must not fade to nothing."""


class Past(NamedTuple):
    """Of some customers in turn. Each one's products are in rising order."""

    starts: Integers
    products: Integers
    """Of variants, the head of their family."""
    variants: Integers
    """The last of each that the customer chose."""
    weights: FloatTables
    """Shape (rows, ROLES, RECENCIES)."""
    ages: Floats
    """Seconds since they last bought the product, or infinity."""
    ratings: Integers
    steps: Integers
    """By customer, how many they have taken."""
    nows: Floats
    """By customer, the latest time that is known, or NaN."""

    @property
    def owners(self) -> Integers:
        return np.arange(len(self.steps)).repeat(np.diff(self.starts))


@routine
def times_as(past: Past, row: int, roles: tuple[int, ...]) -> float:
    """How often the row's product had any of these roles."""
    count = 0.0
    for role in roles:
        count += past.weights[row, role, 0]
    return count


@routine
def damped(weight: float) -> float:
    """The tenth purchase of a product says less about other products than the first did."""
    return weight if weight <= 1 else float(1 + np.log(weight))


@kernel
def all_damped(weights: Floats) -> Floats:
    found = np.empty(len(weights))
    for at in range(len(weights)):
        found[at] = damped(weights[at])
    return found


@kernel
def roles_of(actions: ActionColumns, satisfying: Flags) -> Positions:
    """Where no rating is known to satisfy, none is known to be poor either."""
    roles, can_satisfy = np.empty(len(actions.kinds), np.int32), False
    for is_satisfying in satisfying:
        can_satisfy |= is_satisfying
    for at in range(len(roles)):
        roles[at], rating = actions.kinds[at], actions.ratings[at]
        if can_satisfy and roles[at] == PURCHASE and rating != UNKNOWN:
            roles[at] = GOOD_RATING if satisfying[rating] else POOR_RATING
    return roles


@kernel
def steps_of(actions: ActionColumns) -> Integers:
    """Numbers the steps. A step is an order, or what a customer did at one time."""
    steps, orders, number = np.empty(len(actions.kinds), np.intp), actions.orders, -1
    for customer in range(len(actions.starts) - 1):
        for at in range(actions.starts[customer], actions.starts[customer + 1]):
            is_same = at > actions.starts[customer] and orders[at] == orders[at - 1]
            if not is_same or (
                orders[at] == UNKNOWN and actions.times[at] != actions.times[at - 1]
            ):
                number += 1
            steps[at] = number
    return steps


@kernel
def past_of(
    actions: ActionColumns, nows: Floats, gaps: Floats, satisfying: Flags, heads: Integers
) -> Past:
    """`nows` is by customer, and NaN for the latest time in their activity. `gaps` has the usual
    seconds between two looks, and between two orders. Without variants, `heads` is empty.
    """
    families = np.empty(len(actions.products), np.int32)
    for at in range(len(families)):
        families[at] = heads[actions.products[at]] if len(heads) else actions.products[at]
    roles, steps, latest = roles_of(actions, satisfying), steps_of(actions), latest_times(actions)
    size, customers, rows = len(roles), len(latest), 0
    whole, weights = np.empty((5, size), np.intp), np.empty((size, ROLE_COUNT, RECENCY_COUNT))
    products, variants, ratings, backs, sizes = whole[0], whole[1], whole[2], whole[3], whole[4]
    starts, taken, since = (
        np.zeros(customers + 1, np.intp),
        np.zeros(customers, np.intp),
        np.empty(size),
    )
    for customer in range(customers):
        start, stop = actions.starts[customer], actions.starts[customer + 1]
        absence = nows[customer] - latest[customer]
        absence = min(absence, _LONGEST_ABSENCE * max(gaps[0], gaps[1])) if absence > 0 else 0.0
        now, latest[customer] = (
            latest[customer] + absence,
            np.fmax(latest[customer], nows[customer]),
        )
        _count_back(actions.kinds[start:stop], steps[start:stop], backs, sizes)
        order, first = rising(families[start:stop]), 0
        while first < len(order):
            end = run_end(families[start:stop], order, first)
            weights[rows], since[rows], at = 0, np.inf, 0
            for place in order[first:end]:
                at, back = start + place, backs[place]
                gap = gaps[0] if actions.kinds[at] < PURCHASE else gaps[1]
                age = back * gap if np.isnan(actions.times[at]) else now - actions.times[at]
                _add_recencies(weights[rows, roles[at]], back, sizes[place], age / gap)
                if actions.kinds[at] == PURCHASE:
                    since[rows] = min(since[rows], age)
            products[rows], variants[rows] = families[at], actions.products[at]
            ratings[rows], taken[customer] = actions.ratings[at], steps[stop - 1] - steps[start] + 1
            rows, first = rows + 1, end
        starts[customer + 1] = rows
    by_row = products[:rows], variants[:rows], weights[:rows], since[:rows], ratings[:rows]
    return Past(starts, by_row[0], by_row[1], by_row[2], by_row[3], by_row[4], taken, latest)


@routine
def _count_back(kinds: Positions, steps: Integers, backs: Integers, sizes: Integers) -> None:
    """By action, how many steps came after its own, and how many actions that has.

    Looks and orders are counted apart, so that a long visit does not bury the last order.
    """
    end, looks_after, orders_after = len(kinds), 0, 0
    while end:
        first, looks, purchases = end, 0, 0
        while first and steps[first - 1] == steps[end - 1]:
            first -= 1
            looks, purchases = (
                looks + (kinds[first] < PURCHASE),
                purchases + (kinds[first] == PURCHASE),
            )
        for at in range(first, end):
            backs[at], sizes[at] = 0, 1
            if kinds[at] < PURCHASE:
                backs[at], sizes[at] = looks_after, looks
            elif kinds[at] == PURCHASE:
                backs[at], sizes[at] = orders_after, purchases
        end, looks_after, orders_after = (
            first,
            looks_after + (looks > 0),
            orders_after + (purchases > 0),
        )


@routine
def _add_recencies(weights: Floats, back: int, size: int, gaps: float) -> None:
    """By RECENCIES, for an action that is so many usual `gaps` old."""
    share = 1 / np.sqrt(size)
    weights[0] += 1
    weights[1] += share * 0.85**back
    weights[2] += share * 0.5**back
    weights[3] += share * (back == 0)
    weights[4] += 1 / (1 + gaps)
    weights[5] += 1 / (1 + gaps / 10)
