"""From popularity to interest: what the experts add, what is left out, and the softmax."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from needrate.common.arrays import Flags, Floats, Integers, Singles, SingleTable
from needrate.common.kernels import kernel, routine, step
from needrate.common.kinds import DISLIKE, RETURN
from needrate.common.ordering import ABSENT, place_of
from needrate.common.ragged import starts_of
from needrate.common.vector_math import dot, log_sum_exp
from needrate.recommend.query import AGAIN
from needrate.recommend.scores import NOTHING

from .choices import ChoiceExpert
from .past import POOR_RATING, PURCHASES, REGRETS, Past, times_as
from .shelf import Popularity
from .visits import ALWAYS, NEVER, REPEATS, Visits

AT_ONCE = 1024
"""So many products' exponentials are summed in singles."""

_KEPT_FOR_A_RETURN = 4
"""So many purchases that stood make up for one that was returned."""


class Lifts(NamedTuple):
    """Of the experts on choices. Each one's products are together, in rising order."""

    starts: Integers
    products: Integers
    lifts: Floats
    weights: Floats
    """By context."""

    @classmethod
    def of(cls, experts: Sequence[ChoiceExpert], weights: Floats) -> Self:
        orders = [(expert, expert.products.argsort()) for expert in experts]
        return cls(
            starts_of([len(order) for _, order in orders]),
            np.concatenate([[], *(each.products[order] for each, order in orders)]).astype(np.intp),
            np.concatenate([[], *(each.lifts[order] for each, order in orders)]),
            weights,
        )


class Runs(NamedTuple):
    """Some products for each customer."""

    starts: Integers
    products: Integers


@kernel
def popular(popularity: Popularity, visits: Visits) -> SingleTable:
    """Shape (customers, products)."""
    by_context = popularity.by_context
    logits = np.empty((len(visits.kinds), by_context.shape[1]), np.float32)
    for customer in range(len(logits)):
        row, always = logits[customer], by_context[ALWAYS]
        for product in range(len(row)):
            row[product] = always[product]
        for context in range(ALWAYS + 1, len(by_context)):
            value, added = np.float32(visits.contexts[customer, context]), by_context[context]
            for product in range(len(row) if value else 0):
                row[product] += value * added[product]
    return logits


@routine
def _weight_of(lifts: Lifts, visits: Visits, customer: int) -> float:
    return float(visits.shares[customer] * dot(lifts.weights, visits.contexts[customer]))


@kernel
def add_lifts(lifts: Lifts, necessary: SingleTable, visits: Visits, logits: SingleTable) -> None:
    """`necessary` is by customer and expert."""
    for customer in range(len(logits)):
        weight = _weight_of(lifts, visits, customer)
        for expert in range(necessary.shape[1]):
            if necessary[customer, expert]:
                for at in range(lifts.starts[expert], lifts.starts[expert + 1]):
                    logits[customer, lifts.products[at]] += weight * lifts.lifts[at]


@routine
def by_experts(
    lifts: Lifts, necessary: SingleTable, visits: Visits, customer: int, product: int
) -> tuple[float, int]:
    """What they add to a product's logit, and which lifts it most if they lift it in all."""
    strongest, most, summed = NOTHING, -np.inf, 0.0
    for expert in range(necessary.shape[1]):
        if necessary[customer, expert]:
            start = lifts.starts[expert]
            at = place_of(lifts.products[start : lifts.starts[expert + 1]], product)
            lift = 0.0 if at == ABSENT else lifts.lifts[start + at]
            summed += lift
            if lift > most:
                most, strongest = lift, expert
    return summed * _weight_of(lifts, visits, customer), strongest if summed > 0 else NOTHING


@kernel
def left_out(past: Past, visits: Visits, anchors: Runs, is_bought_again: Flags, size: int) -> Runs:
    """Of a catalogue of this `size`. A product may come twice."""
    customers, room = len(visits.kinds), len(past.products) + len(anchors.products)
    for kind in visits.kinds:
        room += size * (kind == AGAIN)
    starts, products, count = np.zeros(customers + 1, np.intp), np.empty(room + 1, np.intp), 0
    for customer in range(customers):
        is_again, other = visits.kinds[customer] == AGAIN, 0
        for row in range(past.starts[customer], past.starts[customer + 1]):
            product = past.products[row]
            is_repeated = product < len(is_bought_again) and is_bought_again[product]
            is_out = _is_left_out(past, row, is_repeated, visits.repeats[customer], is_again)
            if is_again and not is_out:
                count, other = _add_range(products, count, other, product), product + 1
            products[count] = product
            count += is_out and not is_again
        count = _add_range(products, count, other, size if is_again else 0)
        for product in anchors.products[anchors.starts[customer] : anchors.starts[customer + 1]]:
            products[count], count = product, count + 1
        starts[customer + 1] = count
    return Runs(starts, products[:count])


@routine
def _add_range(products: Integers, count: int, start: int, end: int) -> int:
    for product in range(start, end):
        products[count], count = product, count + 1
    return count


@routine
def _is_left_out(past: Past, row: int, is_repeated: bool, repeats: int, is_again: bool) -> bool:
    purchases, dislikes = times_as(past, row, PURCHASES), past.weights[row, DISLIKE, 0]
    if repeats == REPEATS and not is_again:
        return bool(dislikes > 0)
    if not purchases:
        return is_again or times_as(past, row, REGRETS) > 0
    if repeats == NEVER and not is_again:
        return True
    is_returned = _KEPT_FOR_A_RETURN * past.weights[row, RETURN, 0] > purchases
    return not is_repeated or is_returned or dislikes + past.weights[row, POOR_RATING, 0] > 0


@kernel
def normalise(logits: SingleTable, left_out: Runs) -> Floats:
    """Makes them logarithms of interest, and gives the logarithm of each customer's divisor.

    A product that is left out has the interest that it would if it alone were not.
    """
    totals, room = np.empty(len(logits)), np.empty(AT_ONCE, np.float32)
    for customer in range(len(logits)):
        row = logits[customer]
        closed = left_out.products[left_out.starts[customer] : left_out.starts[customer + 1]]
        kept = _taken_out(row, closed)
        totals[customer] = total = log_sum_exp(row, room)
        for product in range(len(row) if total > -np.inf else 0):
            row[product] -= total
        for at in range(len(closed)):
            row[closed[at]] = kept[at] - np.logaddexp(kept[at], total)
    return totals


@step
def _taken_out(logits: Singles, products: Integers) -> Floats:
    kept = np.empty(len(products))
    for at in range(len(products)):
        kept[at] = max(np.float64(logits[products[at]]), -1e30)
    for product in products:
        logits[product] = -np.inf
    return kept
