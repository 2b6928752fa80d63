"""The kernels that give a batch of customers' interest in every product, and its parts.

A product's logit is its popularity, plus what the necessary experts, the customer's own dealings
with it and each channel add. Interest is the softmax of the logits.
"""

from typing import NamedTuple

import numpy as np

from needrate.common.arrays import (
    Flags,
    Floats,
    FloatTable,
    Integers,
    IntegerTable,
    Singles,
    SingleTable,
)
from needrate.common.kernels import kernel
from needrate.common.ordering import ABSENT, place_of
from needrate.models.experts.necessity import Preconditions, necessities
from needrate.recommend.actions import ActionColumns
from needrate.recommend.scores import NOTHING
from needrate.recommend.why import IS_LATE, Logits, no_credits

from .channels import Channels, add_pasts, credit_pasts
from .logits import Lifts, Runs, add_lifts, by_experts, left_out, normalise, popular
from .past import Past, past_of
from .shelf import Popularity
from .surges import Surges, add_surges
from .terms import TermVectors
from .variants import keep_heads, of_variants
from .visits import Visits, visits_of

_WEEK = 7 * 86_400


class Weighing(NamedTuple):
    """All that interest needs of a model and of today's catalogue, by one mix."""

    channels: Channels
    popularity: Popularity
    terms: TermVectors
    by_term: TermVectors
    experts: Preconditions
    lifts: Lifts
    surges: Surges
    heads: Integers
    handicaps: Singles
    """These two are empty without variants."""
    is_bought_again: Flags
    standings: Integers
    gaps: Floats
    satisfying: Flags
    longest: int
    end: float


class Weighed(NamedTuple):
    """Of a batch of customers."""

    past: Past
    visits: Visits
    necessary: SingleTable
    surges: FloatTable
    totals: Floats
    """The logarithm of each one's divisor in the softmax."""
    of_families: SingleTable
    logs: SingleTable
    """These two are the logarithms of interest. Without variants, they are one."""
    left_out: Runs


@kernel
def weigh(
    weighing: Weighing,
    levels: IntegerTable,
    actions: ActionColumns,
    nows: Floats,
    asked: IntegerTable,
    anchors: Runs,
    led: Integers,
    leads: SingleTable,
) -> Weighed:
    """For the customers who are `led`, a row of `leads` takes the place of popularity.

    The `anchors` are heads of families.
    """
    heads = weighing.heads
    past = past_of(actions, nows, weighing.gaps, weighing.satisfying, heads)
    visits = visits_of(asked, past.starts, past.nows, weighing.longest, weighing.end)
    logits, necessary = (
        popular(weighing.popularity, visits),
        necessities(weighing.experts, levels, True),
    )
    for at in range(len(led)):
        row, lead = logits[led[at]], leads[at]
        for product in range(len(row)):
            row[product] = lead[product]
    add_lifts(weighing.lifts, necessary, visits, logits)
    add_pasts(weighing.channels, weighing.terms, weighing.by_term, past, visits, logits)
    closed = left_out(past, visits, anchors, weighing.is_bought_again, logits.shape[1])
    keep_heads(heads, logits)
    surges, logs = add_surges(weighing.surges, visits.kinds, logits), logits
    totals = normalise(logits, closed)
    if len(heads):
        logs, closed = of_variants(heads, weighing.handicaps, past, logits, closed)
    return Weighed(past, visits, necessary, surges, totals, logits, logs, closed)


@kernel
def logits_of(
    weighing: Weighing,
    weighed: Weighed,
    owners: Integers,
    products: Integers,
    terms: TermVectors,
    popularity: Popularity,
    are_listed: bool,
    most: int,
) -> Logits:
    """The `products` have these `terms` and this `popularity`: the catalogue's, if they are listed.

    It names at most so many past products in a row. It knows nothing of leads.
    """
    past, visits, heads, count = weighed.past, weighed.visits, weighing.heads, len(owners)
    whole, parts, last = (
        np.empty((5, count), np.intp),
        np.zeros((3, count)),
        len(weighing.standings) - 1,
    )
    kinds, standings, experts, families, variants = whole[0], whole[1], whole[2], whole[3], whole[4]
    sums, size = weighing.popularity.sums, weighed.logs.shape[1]
    for row in range(count):
        customer, product = owners[row], products[row]
        family = heads[product] if are_listed and len(heads) else product
        kinds[row], families[row], experts[row] = visits.kinds[customer], family, NOTHING
        variants[row] = product if are_listed else NOTHING
        standings[row] = weighing.standings[min(family, last) if are_listed else last]
        standings[row] |= IS_LATE * (past.nows[customer] > weighing.end + _WEEK)
        for context in range(len(sums)):
            above = popularity.by_context[context, family] - sums[context] / size
            parts[0, row] += visits.contexts[customer, context] * above
        if are_listed:
            surge = place_of(weighing.surges.products, family)
            parts[1, row] = 0.0 if surge == ABSENT else weighed.surges[customer, surge]
            handicap = weighed.logs[customer, product] - weighed.of_families[customer, family]
            parts[0, row] += parts[1, row] + handicap
            parts[2, row], experts[row] = by_experts(
                weighing.lifts, weighed.necessary, visits, customer, family
            )
    credits = no_credits(count, most)
    credit_pasts(
        weighing.channels, weighing.terms, terms, past, visits, owners, families, variants, credits
    )
    return Logits(
        kinds, parts[0], standings, parts[1], parts[2], experts, credits, no_credits(count, 0)
    )
