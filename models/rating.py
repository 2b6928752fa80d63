"""The kernels that rate rows, each a customer with a product: first the experts, then history."""

from typing import NamedTuple

import numpy as np

from needrate.common.arrays import Flags, Floats, FloatTable, Integers, IntegerTable, SingleTable
from needrate.common.kernels import kernel, routine, step
from needrate.common.lookup import UNKNOWN
from needrate.recommend.objective import STEPS, effect_of, rounded, satisfaction_of
from needrate.recommend.retrieval import (
    Queue,
    Rankings,
    fill,
    is_outdone,
    keep,
    new_queue,
    shifted,
    spare,
    take,
)
from needrate.recommend.scores import LIMIT, NOTHING, Reasons, Scores, no_scores

from .experts.fusion import Experts, is_close_call, multiply_evidence, variance_of, weigh_questions
from .experts.fusion_paper import combine
from .experts.necessity import Matches, has, match, room_for_matches
from .factors.evidence import Factors, Personal, give_causes, personalise, room_for_personal
from .factors.tastes import Tastes
from .features import ASKABLE, Layout, lay

MOST_SCORED = 1000
"""A list by score rates at most this many more products than `spare` gives."""


class Rater(NamedTuple):
    """All of a model that satisfaction needs."""

    layout: Layout
    experts: Experts
    factors: Factors
    satisfying: Flags
    recommend_at: float
    base_rates: FloatTable
    attribute_shares: Floats
    """These two are the catalogue's as it was in training. Their last row is for any other."""


class _Room(NamedTuple):
    levels: Integers
    found: Matches
    scores: Floats
    """By rating: the logarithm of its probability, or by the paper's method its belief."""
    probabilities: Floats
    personal: Personal
    worth: Floats
    """Of each attribute's answer."""


class _Rated(NamedTuple):
    matches: int
    """How many of the room's `found`."""
    variance: float
    ignorance: float
    abstains: bool


@step
def _room(rater: Rater) -> _Room:
    attributes, by_rating = len(rater.layout.sides), np.empty((2, len(rater.satisfying)))
    found, personal = (
        room_for_matches(rater.experts.preconditions),
        room_for_personal(rater.factors),
    )
    levels, worth = np.empty(attributes, np.intp), np.empty(attributes)
    return _Room(levels, found, by_rating[0], by_rating[1], personal, worth)


@routine
def _rate(
    rater: Rater,
    tastes: Tastes,
    customer: int,
    given: Integers,
    product: int,
    offered: Integers,
    probabilities: Floats,
    room: _Room,
) -> _Rated:
    """It fills in the `probabilities`. `given` has the customer's levels."""
    experts, levels, found, rates = rater.experts, room.levels, room.found, rater.base_rates
    is_blank = lay(rater.layout, given, product, offered, levels)
    is_paper, trained = not len(experts.catch_all), min(product, len(rates) - 1)
    count = match(experts.preconditions, levels, found, is_paper)
    if is_paper:
        ignorance = combine(found.experts[:count], experts.strengths, experts.terms, room.scores)
        for rating in range(len(probabilities)):
            probabilities[rating] = room.scores[rating] + ignorance * rates[trained, rating]
        return _Rated(count, 0.0, ignorance, count == 0)
    variance = variance_of(experts, found, count)
    multiply_evidence(experts, found, count, variance, room.scores, probabilities)
    ignorance = min(variance / experts.variance_of_nothing, 1.0)
    if len(rater.factors.variances):
        is_blank &= tastes.starts[customer] == tastes.starts[customer + 1]
        ignorance = personalise(
            rater.factors,
            rater.layout.sides,
            tastes,
            customer,
            product,
            levels,
            ignorance,
            room.scores,
            probabilities,
            room.personal,
        )
    elif is_blank:  # A product's own base rates, less their smoothing, plus what attributes say.
        for rating in range(len(probabilities)):
            said = rater.attribute_shares[trained] * (probabilities[rating] - rates[-1, rating])
            probabilities[rating] = rates[trained, rating] + said
    return _Rated(count, variance, 1.0 if is_blank else ignorance, is_blank)


@kernel
def rate(
    rater: Rater,
    tastes: Tastes,
    owners: Integers,
    profiles: Integers,
    products: Integers,
    offered: IntegerTable,
    reasons: int,
) -> Scores:
    """A row's owner has its history, and its profile its levels."""
    longest, ratings = 0, len(rater.satisfying)
    for customer in range(len(tastes.starts) - 1):
        longest = max(longest, tastes.starts[customer + 1] - tastes.starts[customer])
    causes = LIMIT + 1 if reasons and len(rater.factors.variances) else 0
    experts = min(reasons, len(rater.experts.strengths))
    scores = no_scores(len(owners), ratings, experts, causes, min(reasons, longest))
    room = _room(rater)
    if ratings:
        _fill_in(rater, tastes, owners, profiles, products, offered, scores, room)
    return scores


@routine
def _fill_in(
    rater: Rater,
    tastes: Tastes,
    owners: Integers,
    profiles: Integers,
    products: Integers,
    offered: IntegerTable,
    scores: Scores,
    room: _Room,
) -> None:
    for row in range(len(owners)):
        customer, probabilities = owners[row], scores.probabilities[row]
        given, product = tastes.levels[profiles[row]], products[row]
        rated = _rate(rater, tastes, customer, given, product, offered[row], probabilities, room)
        scores.ignorance[row], scores.abstains[row] = rated.ignorance, rated.abstains
        scores.ask_next[row] = _question(rater, room, rated, probabilities, room.worth)
        if scores.reasons.experts.shape[1] and not rated.abstains:
            _give_reasons(rater.experts, room.found, rated.matches, scores.reasons, row)
        if scores.because.causes.shape[1]:
            satisfying, because = rater.satisfying, scores.because
            factors, personal = rater.factors, room.personal
            give_causes(
                factors, tastes, customer, personal, probabilities, satisfying, because, row
            )


@routine
def _give_reasons(experts: Experts, found: Matches, count: int, reasons: Reasons, row: int) -> None:
    total, given = 0.0, 0
    for expert in found.experts[:count]:
        if has(found.sure, expert):
            total += experts.strengths[expert]
            if given < reasons.experts.shape[1]:
                reasons.experts[row, given], given = expert, given + 1
    reasons.counts[row] = given
    for rank in range(given):
        reasons.weights[row, rank] = experts.strengths[reasons.experts[row, rank]] / total


@routine
def _question(
    rater: Rater, room: _Room, rated: _Rated, probabilities: Floats, worth: Floats
) -> int:
    """For an abstention or a close call, the attribute whose answer is worth most."""
    experts, is_paper = rater.experts, not len(rater.experts.catch_all)
    for attribute in range(len(worth)):
        worth[attribute] = experts.worth[attribute] if is_paper else 0.0
    weigh_questions(experts, room.found, rated.matches, worth)
    best, most, total = NOTHING, 0.0, 0.0
    for attribute in range(len(worth)):
        if room.levels[attribute] == UNKNOWN and rater.layout.sides[attribute] == ASKABLE:
            total += worth[attribute]
            if worth[attribute] > most:
                best, most = attribute, worth[attribute]
    if best == NOTHING or rated.abstains:
        return best
    satisfying, recommend_at = rater.satisfying, rater.recommend_at
    if is_paper:
        shortfall = recommend_at - satisfaction_of(room.scores, satisfying)
        can_satisfy = False
        for is_satisfying in satisfying:
            can_satisfy |= is_satisfying
        is_close = can_satisfy and 0 < shortfall <= rated.ignorance
    else:
        is_close = is_close_call(probabilities, satisfying, recommend_at, rated.variance, total)
    return best if is_close else NOTHING


@kernel
def rank(
    rater: Rater, tastes: Tastes, asked: Rankings, table: SingleTable, power: float, most: int
) -> None:
    """Rates each ranking's products in the order of `table`, and keeps the best.

    With a `power`, the table has each customer's interests, and the value is the score. No score
    is above its interest, so it stops where the interest no longer reaches the list's last score.

    If `power` is NaN, the value is satisfaction. The table then has one row of rough ones, and it
    rates the `most` times as many products as `spare` gives.
    """
    _rank(rater, tastes, asked, table, power, most, new_queue(table.shape[1]), _room(rater))


@routine
def _rank(
    rater: Rater,
    tastes: Tastes,
    asked: Rankings,
    table: SingleTable,
    power: float,
    most: int,
    queue: Queue,
    room: _Room,
) -> None:
    by_score = not np.isnan(power)
    for ranking in range(len(asked.customers)):
        customer, top, count = asked.customers[ranking], asked.counts[ranking], 0
        values, given = table[customer if by_score else 0], tastes.levels[customer]
        left = MOST_SCORED + spare(top) if by_score else most * spare(top)
        fill(queue, asked, ranking, values)
        while left:
            product = take(queue, asked, values)
            if product == NOTHING:
                break
            bound = shifted(asked, values, product)
            if by_score and count == top and bound + 1 / STEPS < asked.values[ranking, top - 1]:
                break
            if by_score and is_outdone(asked, ranking, count, product, bound + 1 / STEPS):
                continue
            _rate(rater, tastes, customer, given, product, given[:0], room.probabilities, room)
            value = rounded(satisfaction_of(room.probabilities, rater.satisfying))
            value = rounded(bound + effect_of(value, power)) if by_score else value
            count, left = keep(asked, ranking, count, product, value), left - 1
        asked.counts[ranking] = count
