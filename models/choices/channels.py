"""What a customer's past adds to each product's logit, and which past product adds what.

The channels lie side by side in one vector register, so a neighbour costs one instruction.
"""

from typing import NamedTuple, Self

import numpy as np

from needrate.common.arrays import (
    Flags,
    Floats,
    FloatTable,
    Integers,
    IntegerTable,
    Positions,
    Singles,
    SingleTable,
)
from needrate.common.kernels import kernel, routine
from needrate.common.kinds import CART
from needrate.common.lanes import LANES, load, spread, store, total
from needrate.common.ordering import ABSENT, find, place_of, rising
from needrate.common.ragged import starts_of
from needrate.common.vector_math import asinh, dot
from needrate.recommend.query import AGAIN
from needrate.recommend.scores import NOTHING
from needrate.recommend.why import BOUGHT, CARTED, LIKED, OFTEN, REGRETTED, VIEWED, Credits, credit

from .choices import Choices, vector
from .past import (
    GOOD_RATING,
    PURCHASES,
    RECENCIES,
    RECENCY_COUNT,
    REGRETS,
    ROLE_COUNT,
    ROLES,
    Past,
    damped,
    times_as,
)
from .shelf import sales_of, weighted
from .terms import TermVectors
from .traits import GAINS, OWN, PRODUCT_GAINS, fill_own, gain_traits, own_traits, traits_of, waited
from .visits import LENGTH, Visits

_LEAST_DUE = 0.05
_AT_ONCE = 256
_WEIGHT, _WORDS, _ITSELF, _ALWAYS, _BY_LENGTH, _IF_SEEN, _BY_ROLE = range(7)


class Channels(NamedTuple):
    """Of one mix. By product, the last row is for any that training did not have."""

    figures: SingleTable
    """Each channel's, from _WEIGHT on. From _BY_ROLE on, they are by role and recency."""
    gains: SingleTable
    """By product, as are the next two."""
    traits: FloatTable
    starts: Integers
    neighbours: Positions
    strengths: SingleTable
    is_often: Flags
    """These two are by neighbour. The last may be empty."""
    own: Floats

    @classmethod
    def of(cls, choices: Choices, is_often: Flags) -> Self:
        channels, neighbours = choices.channels, choices.neighbours
        sales = sales_of(choices, np.arange(len(neighbours.counts) + 1))
        traits = traits_of(sales, np.zeros((len(neighbours.counts) + 1, 2)))
        gains = np.array([vector(channel.gains, GAINS) for channel in channels])
        recencies = np.array([vector(channel.recencies, RECENCIES) for channel in channels]).T
        roles = np.array([vector(each.roles or choices.roles, ROLES) for each in channels]).T
        figures = [
            *np.array([(channel.weight, channel.words, channel.itself) for channel in channels]).T,
            *gains.T[:2],
            np.exp(gains.T[-1]),
            *(roles[:, None] * recencies).reshape(-1, len(channels)),
        ]
        return cls(
            _in_lanes(np.array(figures)),
            _in_lanes(np.exp(weighted(gain_traits(traits), gains[:, PRODUCT_GAINS])).T),
            own_traits(traits, sales["interval"]),
            starts_of(np.append(neighbours.counts, 0).astype(np.intp)),
            neighbours.products.astype(np.int32),
            _in_lanes(neighbours.strengths.reshape(-1, len(channels))),
            is_often,
            vector(choices.own, OWN),
        )


def _in_lanes(by_channel: FloatTable) -> SingleTable:
    table = np.zeros((len(by_channel), LANES), np.float32)
    table[:, : by_channel.shape[1]] = by_channel
    return table


class _Weighed(NamedTuple):
    """One customer's past products, as the channels weigh them."""

    products: Integers
    weights: SingleTable
    itself: SingleTable
    """Each one's strength as its own neighbour, less what its cosine with itself adds."""
    own: Floats
    """What the customer's own dealings with it add to its logit."""
    terms: Integers
    """All that they have, in rising order. The next two are by term."""
    holders: Integers
    shares: Singles


@kernel
def _weighed(
    channels: Channels, terms: TermVectors, past: Past, visits: Visits, customer: int
) -> _Weighed:
    products, size = past.products[past.starts[customer] : past.starts[customer + 1]], 0
    for product in products:
        size += terms.starts[product + 1] - terms.starts[product]
    held, shares, size = np.empty((5, size), np.intp), np.empty(size, np.float32), 0
    for at in range(len(products)):
        for place in range(terms.starts[products[at]], terms.starts[products[at] + 1]):
            held[0, size], held[1, size], held[2, size] = terms.members[place], at, place
            size += 1
    order = rising(held[0])
    for at in range(size):
        held[3, at], held[4, at] = held[0, order[at]], held[1, order[at]]
        shares[at] = terms.weights[held[2, order[at]]]
    lanes, own = np.empty((2, len(products) + 1, LANES), np.float32), np.empty(len(products))
    weighed = _Weighed(products, lanes[0], lanes[1], own, held[3], held[4], shares)
    _weigh(channels, terms, past, visits, customer, weighed, np.empty(len(channels.own)))
    return weighed


@routine
def _weigh(
    channels: Channels,
    terms: TermVectors,
    past: Past,
    visits: Visits,
    customer: int,
    weighed: _Weighed,
    features: Floats,
) -> None:
    figures, weights, count = channels.figures, weighed.weights, len(weighed.products)
    length = visits.contexts[customer, LENGTH]
    for lane in range(LANES):
        weights[count, lane] = np.exp(figures[_ALWAYS, lane] + length * figures[_BY_LENGTH, lane])
    for at in range(count):
        weight, product, row = spread(0.0), weighed.products[at], past.starts[customer] + at
        for role in range(ROLE_COUNT):
            for recency in range(RECENCY_COUNT if past.weights[row, role, 0] else 0):
                by_role = load(figures, _BY_ROLE + role * RECENCY_COUNT + recency)
                weight = weight + spread(damped(past.weights[row, role, recency])) * by_role
        store(weights, at, weight * load(weights, count))
        cosine = 1.0 if terms.starts[product + 1] > terms.starts[product] else 0.0
        store(weighed.itself, at, load(figures, _ITSELF) + spread(-cosine) * load(figures, _WORDS))
        traits = channels.traits[_row_of(channels, product)]
        fill_own(past, customer, row, length, traits, features)
        weighed.own[at] = visits.shares[customer] * dot(features, channels.own)
        if visits.kinds[customer] == AGAIN:  # What was bought since it was last due must wait.
            weighed.own[at] += np.log(min(max(waited(past, row, traits), _LEAST_DUE), 1.0))


@routine
def _row_of(channels: Channels, product: int) -> int:
    return min(product, len(channels.gains) - 1)


@routine
def _links(channels: Channels, product: int) -> tuple[int, int]:
    """Where its neighbours start and end."""
    row = _row_of(channels, product)
    return channels.starts[row], channels.starts[row + 1]


class _Reached(NamedTuple):
    """The products that one past speaks for or against."""

    slots: Positions
    """By product, its row in the next two. It is 0 for the others."""
    products: Positions
    sums: SingleTable


@kernel
def add_pasts(
    channels: Channels,
    terms: TermVectors,
    by_term: TermVectors,
    past: Past,
    visits: Visits,
    logits: SingleTable,
) -> None:
    """`logits` has a row for each customer."""
    slots, room = np.zeros(logits.shape[1], np.int32), np.empty(_AT_ONCE * LANES, np.float32)
    for customer in range(len(logits)):
        if past.starts[customer] == past.starts[customer + 1]:
            continue
        weighed, most = _weighed(channels, terms, past, visits, customer), 0
        for product in weighed.products:
            most += 1 + _links(channels, product)[1] - _links(channels, product)[0]
        for term in weighed.terms:
            most += by_term.starts[term + 1] - by_term.starts[term]
        most = 1 + min(most, len(slots))
        reached = _Reached(slots, np.empty(most, np.int32), np.zeros((most, LANES), np.float32))
        count = _sum_up(channels, by_term, weighed, reached)
        _add_effects(channels, reached, count, visits.shares[customer], logits[customer], room)
        for at in range(len(weighed.products)):
            logits[customer, weighed.products[at]] += weighed.own[at]


@routine
def _sum_up(channels: Channels, by_term: TermVectors, weighed: _Weighed, reached: _Reached) -> int:
    """Gives how many products it reached."""
    count, weight, figures = 0, spread(0.0), channels.figures
    for at in range(len(weighed.terms)):
        term = weighed.terms[at]
        weight = weight + spread(weighed.shares[at]) * load(weighed.weights, weighed.holders[at])
        if at + 1 == len(weighed.terms) or weighed.terms[at + 1] != term:
            weight = weight * load(figures, _WORDS)
            holders = by_term.members[by_term.starts[term] : by_term.starts[term + 1]]
            shares = by_term.weights[by_term.starts[term] :]
            for place in range(len(holders)):
                count = _add(reached, count, holders[place], spread(shares[place]) * weight)
            weight = spread(0.0)
    for at in range(len(weighed.products)):
        start, end = _links(channels, weighed.products[at])
        weight, neighbours = load(weighed.weights, at), channels.neighbours[start:end]
        for link in range(len(neighbours)):
            count = _add(
                reached, count, neighbours[link], load(channels.strengths, start + link) * weight
            )
        count = _add(reached, count, weighed.products[at], load(weighed.itself, at) * weight)
    for product in weighed.products:
        slot = reached.slots[product]
        store(reached.sums, slot, load(reached.sums, slot) * load(figures, _IF_SEEN))
    return count


@routine
def _add(reached: _Reached, count: int, product: int, addend: Singles) -> int:
    """It has no branch, since nothing foretells whether a product is new. Unsigned is quicker."""
    slot = reached.slots[np.uint32(product)]
    count += int(slot == 0)
    slot = np.uint32(slot | (count & -np.intp(slot == 0)))
    reached.slots[np.uint32(product)], reached.products[slot] = slot, product
    store(reached.sums, slot, load(reached.sums, slot) + addend)
    return count


@routine
def _add_effects(
    channels: Channels, reached: _Reached, count: int, share: float, logits: Singles, room: Singles
) -> None:
    """It clears the slots, too."""
    weight = load(channels.figures, _WEIGHT) * spread(share)
    for first in range(1, count + 1, _AT_ONCE):
        some = reached.products[first : min(first + _AT_ONCE, count + 1)]
        for at in range(len(some)):
            gains = load(channels.gains, _row_of(channels, some[at]))
            store(room, at, load(reached.sums, first + at) * gains)
        for at in range(len(some) * LANES):
            room[at] = asinh(room[at])
        for at in range(len(some)):
            logits[np.uint32(some[at])] += total(load(room, at) * weight)
            reached.slots[np.uint32(some[at])] = 0


@kernel
def credit_pasts(
    channels: Channels,
    terms: TermVectors,
    own_terms: TermVectors,
    past: Past,
    visits: Visits,
    owners: Integers,
    products: Integers,
    variants: Integers,
    credits: Credits,
) -> None:
    """A row has a customer, and a product in `own_terms`. Either those are the catalogue's `terms`,
    and the product is the head of the row's variant; or else the variant is NOTHING.
    """
    end = 0
    while end < len(owners):
        first, customer = end, owners[end]
        while end < len(owners) and owners[end] == customer:
            end += 1
        start, stop = past.starts[customer], past.starts[customer + 1]
        if start == stop:
            continue
        weighed, deeds = (
            _weighed(channels, terms, past, visits, customer),
            np.empty((2, stop - start), np.intp),
        )
        parts, effects = np.empty((stop - start + 1, LANES), np.float32), np.empty(stop - start)
        for at in range(stop - start):
            deeds[0, at] = _deed(past, start + at)
        chosen, ratings, shown = past.variants[start:stop], past.ratings[start:stop], deeds[1]
        for row in range(first, end):
            _fill_cosines(own_terms, products[row], weighed, effects)
            listed = products[row] if variants[row] != NOTHING else NOTHING
            _share_out(channels, weighed, listed, visits.shares[customer], parts, effects, deeds)
            again = variants[row] if visits.kinds[customer] == AGAIN else NOTHING
            credit(credits, row, effects, chosen, shown, ratings, again)


@routine
def _share_out(
    channels: Channels,
    weighed: _Weighed,
    product: int,
    share: float,
    parts: SingleTable,
    effects: Floats,
    deeds: IntegerTable,
) -> None:
    """Each channel's effect on a product goes to the past products by their parts in its sum.

    The `effects` begin as their cosines. The second row of `deeds` becomes the first, or OFTEN.
    """
    figures, count, sums = channels.figures, len(effects), spread(0.0)
    gains = load(
        channels.gains, _row_of(channels, len(channels.gains) if product == NOTHING else product)
    )
    for at in range(count):
        strength, deeds[1, at] = spread(effects[at]) * load(figures, _WORDS), deeds[0, at]
        start, end = _links(channels, weighed.products[at])
        link = find(channels.neighbours[start:end], product)
        if link != ABSENT:
            strength = strength + load(channels.strengths, start + link)
            if len(channels.is_often) and channels.is_often[start + link]:
                deeds[1, at] = OFTEN
        if weighed.products[at] == product:
            strength, gains = strength + load(weighed.itself, at), gains * load(figures, _IF_SEEN)
        store(parts, at, strength * load(weighed.weights, at))
        sums = sums + load(parts, at)
    store(parts, count, sums * gains)
    for lane in range(LANES):
        summed = np.float64(parts[count, lane])
        parts[count, lane] = share * (np.arcsinh(summed) / summed if summed else 1.0)
    slopes = load(parts, count) * gains * load(figures, _WEIGHT)
    for at in range(count):
        own = weighed.own[at] if weighed.products[at] == product else 0.0
        effects[at] = total(load(parts, at) * slopes) + own


@routine
def _fill_cosines(terms: TermVectors, product: int, weighed: _Weighed, cosines: Floats) -> None:
    """With each past product."""
    cosines[:] = 0
    for place in range(terms.starts[product], terms.starts[product + 1]):
        term = terms.members[place]
        at = place_of(weighed.terms, term)
        while at != ABSENT and at < len(weighed.terms) and weighed.terms[at] == term:
            cosines[weighed.holders[at]] += terms.weights[place] * weighed.shares[at]
            at += 1


@routine
def _deed(past: Past, row: int) -> int:
    if times_as(past, row, REGRETS):
        return REGRETTED
    if past.weights[row, GOOD_RATING, 0]:
        return LIKED
    if times_as(past, row, PURCHASES):
        return BOUGHT
    return CARTED if past.weights[row, CART, 0] else VIEWED
