"""Holds back some choices, and asks for each what the customer had done until then."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from needrate.common.arrays import Flags, Floats, Integers
from needrate.common.kinds import CART, PURCHASE, VIEW
from needrate.common.lookup import UNKNOWN
from needrate.models.choices.past import GOOD_RATING, PURCHASES, REGRETS
from needrate.recommend.actions import Actions

from .timeline import Timeline

MOST_QUESTIONS = 8000
EARLIEST_DATE = 1e8
"""Smaller times only give each customer's order."""

_LONGEST_PAST = 2000
_ENOUGH_CHOICES = 500
_ENOUGH_QUESTIONS = 1500
_ENOUGH_NEW = 300
_MOST_BASKETS = 4000
_ANCHORS = 1, 1, 2, 3, 3, 6
_MOST_OF_ONE_CUSTOMER = 20
_NEW_SHARE = 0.1
_HELD_SHARE = 0.15
_WHOLE_SHARE = 0.3
_LONGEST_PERIOD = 30 * 86_400
VISIT_SECONDS = 3600


class Question(NamedTuple):
    past: Integers
    later: Integers
    """Both are rows of the timeline."""


@dataclass(frozen=True)
class Questions:
    pasts: Actions
    wanted: list[Integers]
    """The products that were chosen next, and not regretted."""
    regretted: list[Integers]
    profiles: Integers
    times: Floats
    draws: Floats
    """By question, a random number that one customer's share."""

    @classmethod
    def of(cls, timeline: Timeline, asked: Sequence[Question], is_wanted: Flags) -> Self:
        asked = [question for question in asked if is_wanted[question.later].any()]
        actions, is_regretted = timeline.actions, np.isin(timeline.roles, REGRETS)
        pasts = [question.past[-_LONGEST_PAST:] for question in asked]
        laters = [question.later for question in asked]
        firsts = np.array([rows[0] for rows in laters], np.intp)
        return cls(
            pasts=actions.take(np.array(list(map(len, pasts)), np.intp), _joined(pasts)),
            wanted=[np.unique(actions.products[rows[is_wanted[rows]]]) for rows in laters],
            regretted=[np.unique(actions.products[rows[is_regretted[rows]]]) for rows in laters],
            profiles=timeline.profiles[firsts],
            times=actions.times[firsts],
            draws=_draws(timeline, firsts, 0, salt=1),
        )

    def __len__(self) -> int:
        return len(self.wanted)

    def take(self, positions: Integers) -> Self:
        return type(self)(
            self.pasts.of_customers(positions),
            [self.wanted[at] for at in positions],
            [self.regretted[at] for at in positions],
            self.profiles[positions],
            self.times[positions],
            self.draws[positions],
        )


def wanted_in(timeline: Timeline, enough: int = _ENOUGH_CHOICES) -> Flags:
    """By action: the purchases that stood. Where those are few, carts count too, and then views."""
    roles = timeline.roles
    is_wanted = roles == GOOD_RATING
    if 2 * (roles >= GOOD_RATING).sum() <= np.isin(roles, PURCHASES).sum():
        is_wanted |= roles == PURCHASE
    for kind in PURCHASE, CART, VIEW:
        if len(np.unique(timeline.steps[is_wanted])) < enough:
            is_wanted |= roles == kind
    return np.asarray(is_wanted)


def hold_back(timeline: Timeline, is_wanted: Flags) -> tuple[list[Question], Flags, float | None]:
    """Some questions, the actions that evidence for them must lack, and when the others end."""
    end = timeline.end
    if end is None:
        asked, is_held = _at_random(timeline, is_wanted), np.zeros(len(is_wanted), bool)
    else:
        times = timeline.actions.times
        if end > EARLIEST_DATE:
            start = end - min(timeline.span / 10, _LONGEST_PERIOD)
            end = max(start, float(np.nanquantile(times, 1 - _HELD_SHARE)))
        asked = next_steps(timeline, is_wanted, is_held := times > end, _ENOUGH_QUESTIONS)
    if sum(bool(len(question.past)) for question in asked) < _ENOUGH_CHOICES:
        asked = [_within_order(timeline, question) for question in asked]
    is_held[_joined([question.later for question in asked])] = True
    return asked, is_held, end


def next_steps(timeline: Timeline, is_wanted: Flags, is_late: Flags, enough: int) -> list[Question]:
    """The steps that are late. If those are not `enough`, some earlier first and last ones too."""
    actions, steps = timeline.actions, timeline.steps
    starts = steps.searchsorted(np.unique(steps[is_wanted]))
    owners, firsts = actions.owners[starts], actions.counts.cumsum() - actions.counts
    from_last = owners.searchsorted(owners, "right") - 1 - np.arange(len(owners))
    draws, is_new = _draws(timeline, starts, from_last), starts == firsts[owners]
    is_chosen = is_late[starts] & (from_last < _MOST_OF_ONE_CUSTOMER)
    if (is_chosen & ~is_new).sum() < enough:
        # Some must keep their last step, or no evidence would show what comes next.
        is_chosen |= (from_last == 0) & ~is_new & (draws < 2 / 3)
    if (is_chosen & is_new).sum() < min(enough, _ENOUGH_NEW):
        is_chosen |= is_new & (draws < _HELD_SHARE)
    draws = draws - is_late[starts]
    by_draw = np.flatnonzero(is_chosen)[draws[is_chosen].argsort()]
    known, new = by_draw[~is_new[by_draw]][:MOST_QUESTIONS], by_draw[is_new[by_draw]]
    new = new[: max(int(_NEW_SHARE * len(known)), _ENOUGH_QUESTIONS - len(known), _ENOUGH_NEW)]
    asked = []
    for at in np.append(known, new).tolist():
        start, end = starts[at], steps.searchsorted(steps[starts[at]], "right")
        past = np.arange(max(firsts[owners[at]], start - _LONGEST_PAST), start)
        if actions.kinds[start] >= PURCHASE:
            # A list is no use once the product is in the cart, so ask before they had found it.
            is_lead = (actions.kinds[past] < PURCHASE) & (
                actions.times[past] >= actions.times[start] - VISIT_SECONDS
            )
            leads = past[is_lead][
                np.isin(actions.products[past[is_lead]], actions.products[start:end])
            ]
            start = leads.min(initial=start)
        asked.append(Question(past[past < start], np.arange(start, end)))
    return asked


def _at_random(timeline: Timeline, is_wanted: Flags) -> list[Question]:
    """Some orders or purchases of some customers, each with the looks at the same product."""
    actions, steps = timeline.actions, timeline.steps
    firsts, asked = actions.counts.cumsum() - actions.counts, []
    customers = np.unique(actions.owners[is_wanted])
    draws = _draws(timeline, firsts[customers], 0)
    chosen = draws.argsort()[:MOST_QUESTIONS]
    for customer, draw in zip(customers[chosen], draws[chosen], strict=True):
        rows = np.arange(firsts[customer], firsts[customer] + actions.counts[customer])
        random, numbers = np.random.default_rng(int(draw * 2**53)), steps[rows] - steps[rows[0]]
        chances, lot = random.random(numbers[-1] + 1)[numbers], random.random()
        is_choice = is_wanted[rows] | (actions.kinds[rows] >= PURCHASE)
        is_held = is_choice & (chances < _HELD_SHARE)
        if lot < 1 / 2:  # Or else those with few choices would hardly ever be asked.
            is_held |= chances == chances[is_wanted[rows]].min()
        is_held |= ~is_choice & np.isin(actions.products[rows], actions.products[rows[is_held]])
        past = rows[~is_held]
        if lot > 1 - _NEW_SHARE / 2:
            past, is_held = rows[:0], np.ones(len(rows), bool)
        elif lot > 1 - 3 * _NEW_SHARE / 2:  # Visitors with a short past must be served too.
            past = np.sort(random.permutation(past)[: random.integers(1, 6)])
        asked.append(Question(past, rows[is_held]))
    return asked


def with_whole_pasts(
    whole: Timeline, is_recent: Flags, asked: Sequence[Question], is_wanted: Flags
) -> tuple[list[Question], Flags]:
    """From questions about the recent rows alone, so that the fit sees what the older are worth."""
    rows, counts = np.flatnonzero(is_recent), whole.actions.counts
    firsts, wanted, extended = counts.cumsum() - counts, np.zeros(len(is_recent), bool), []
    wanted[rows] = is_wanted
    for past, later in (question for question in asked if len(question.later)):
        own = np.arange(firsts[whole.actions.owners[rows[later[0]]]], rows[later[0]])
        extended.append(Question(np.append(own[~is_recent[own]], rows[past]), rows[later]))
    return extended, wanted


def baskets(timeline: Timeline, is_line: Flags, may_anchor: Flags) -> list[Question]:
    """Of the orders that these rows make: a few products, and then the rest."""
    actions, rows = timeline.actions, np.flatnonzero(is_line & (timeline.actions.orders != UNKNOWN))
    steps, products = timeline.steps[rows], actions.products[rows]
    rows = rows[np.unique(steps * (int(products.max(initial=0)) + 1) + products, True)[1]]
    _, starts, counts = np.unique(timeline.steps[rows], return_index=True, return_counts=True)
    starts, counts = starts[counts > 1], counts[counts > 1]
    draws, asked = _draws(timeline, rows[starts], actions.products[rows[starts]] + counts), []
    for at in draws.argsort()[:_MOST_BASKETS].tolist():
        random = np.random.default_rng(int(draws[at] * 2**53))
        lines = random.permutation(rows[starts[at] :][: counts[at]])
        anchors = lines[may_anchor[lines]][: min(random.choice(_ANCHORS), len(lines) // 2)]
        asked += [Question(np.sort(anchors), np.setdiff1d(lines, anchors))] * bool(len(anchors))
    return asked


def _within_order(timeline: Timeline, question: Question) -> Question:
    """Where few customers come back, half of an order must stand in for their past."""
    rows = question.later
    if len(question.past) or timeline.actions.orders[rows[:1]].tolist() in ([], [UNKNOWN]):
        return question
    # Some stay whole, or nothing would teach what a new visitor chooses.
    if _draws(timeline, rows[:1], 1, salt=1)[0] < _WHOLE_SHARE:
        return question
    shuffled = rows[_draws(timeline, rows, timeline.actions.products[rows]).argsort()]
    return Question(np.sort(shuffled[: len(rows) // 2]), np.sort(shuffled[len(rows) // 2 :]))


def _draws(timeline: Timeline, rows: Integers, numbers: Integers | int, salt: int = 0) -> Floats:
    """From 0 to 1, by the id of each row's customer and a number, and by no other customer."""
    mixed = timeline.draws[timeline.actions.owners[rows]].astype(np.uint64) << np.uint64(32)
    mixed += np.asarray(2 * numbers + salt).astype(np.uint64)
    for _ in range(3):
        mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(0x9E3779B97F4A7C15)
    draws: Floats = mixed / 2.0**64
    return draws


def _joined(rows: Sequence[Integers]) -> Integers:
    return np.concatenate([np.zeros(0, np.intp), *rows])
