"""Many customers' histories and activity as arrays, with returns and reviews settled.

Serving and training both come through `settlement`, so an entry means the same to both.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np

from needrate.common.arrays import Flags, Floats, Integers, IntegerTable, Octets, Positions
from needrate.common.kernels import kernel, routine, step
from needrate.common.kinds import DISLIKE, PURCHASE, RETURN
from needrate.common.lookup import UNKNOWN, UNSEEN, Lookup
from needrate.common.ordering import rising
from needrate.common.ragged import ragged, starts_of

from .query import MAX_HISTORY, Histories, Ignored, Query

RETURNED, KEPT = range(2)
"""The two ratings of a model that returns have taught."""

_UNREAD = "history_product", "history_rating", "activity_product", "activity_rating"


class ActionColumns(NamedTuple):
    """`Actions` as kernels take them."""

    starts: Integers
    products: Positions
    kinds: Positions
    times: Floats
    orders: Positions
    ratings: Positions


@dataclass(frozen=True)
class Actions:
    """Each customer's are together, in the customers' order, and the oldest first."""

    counts: Integers
    """By customer."""
    products: Integers
    kinds: Integers
    times: Floats
    """In Unix seconds, or NaN."""
    orders: Integers
    """A number that the actions of one order share, or UNKNOWN."""
    ratings: Integers
    """A position on the scale, or UNKNOWN."""

    @classmethod
    def of_histories(cls, histories: Histories) -> Self:
        """As purchases with no time and no order."""
        unknown = np.full(len(histories.products), UNKNOWN)
        kinds, times = np.full(len(unknown), PURCHASE), np.full(len(unknown), np.nan)
        return cls(histories.counts, histories.products, kinds, times, unknown, histories.ratings)

    @classmethod
    def of_orders(cls, orders: Sequence[Integers]) -> Self:
        """Each is all that a customer has bought."""
        counts, products = np.array(list(map(len, orders))), np.concatenate(orders)
        past = Histories(counts, products, np.full(len(products), UNKNOWN))
        return replace(cls.of_histories(past), orders=np.zeros(len(products), np.intp))

    @property
    def columns(self) -> ActionColumns:
        products, kinds, orders, ratings = (
            np.ascontiguousarray(column, np.int32)
            for column in (self.products, self.kinds, self.orders, self.ratings)
        )
        return ActionColumns(starts_of(self.counts), products, kinds, self.times, orders, ratings)

    @cached_property
    def owners(self) -> Integers:
        return np.arange(len(self.counts)).repeat(self.counts)

    def take(self, counts: Integers, rows: Integers | Flags) -> Self:
        columns = self.products, self.kinds, self.times, self.orders, self.ratings
        return type(self)(counts, *(column[rows] for column in columns))  # type: ignore[arg-type]

    def where(self, kept: Flags) -> Self:
        return self.take(np.bincount(self.owners[kept], minlength=len(self.counts)), kept)

    def of_customers(self, positions: Integers) -> Self:
        starts, counts = (self.counts.cumsum() - self.counts)[positions], self.counts[positions]
        return self.take(counts, ragged(starts, counts)[1])

    @cached_property
    def pairs(self) -> Integers:
        """By action, a small number that it shares with all of its customer and product."""
        keys = self.owners * (int(self.products.max(initial=0)) + 1) + self.products
        return np.unique(keys, return_inverse=True)[1]

    def settlement(self) -> tuple[Self, Flags]:
        """And which of them are still needed."""
        kinds, ratings = (np.array(column, np.int32) for column in (self.kinds, self.ratings))
        columns = self.columns._replace(kinds=kinds, ratings=ratings)
        kept = _settle(columns, np.zeros(len(self.counts), np.intp))
        settled = kinds.astype(self.kinds.dtype), ratings.astype(self.ratings.dtype)
        return replace(self, kinds=settled[0], ratings=settled[1]), kept


def owned(actions: ActionColumns, customer: int, repeats: bool | None) -> Integers:
    """What a ranking by satisfaction leaves out: what they disliked, and else bought too."""
    rows = slice(actions.starts[customer], actions.starts[customer + 1])
    kinds = actions.kinds[rows]
    return actions.products[rows][kinds == DISLIKE if repeats else kinds >= PURCHASE].astype(int)


def rated(actions: ActionColumns, of_returns: bool) -> Histories:
    return Histories(*latest_ratings(actions, of_returns))


class Given(NamedTuple):
    """The entries of some queries, as codes. The last three are only those of their activity."""

    lengths: IntegerTable
    """Of each one's history, and then of its activity."""
    products: Integers
    ratings: Integers
    kinds: Octets
    times: Floats
    orders: Integers


def given_in(
    queries: Sequence[Query], products: Lookup, ratings: Lookup, ignored: Ignored
) -> Given:
    names, labels, kinds, times, orders = list[Any](), list[Any](), bytearray(), [], []
    lengths = np.zeros((len(queries), 2), np.intp)
    for at, query in enumerate(queries):
        if history := query.history:
            if (excess := len(history) - MAX_HISTORY) > 0:
                ignored[at]["history_over_limit"] += excess
                history = dict(islice(history.items(), excess, None))
            names += history
            labels += history.values()
            lengths[at, 0] = len(history)
        if (activity := query.activity) is not None:
            if activity.ignored_kinds or len(activity.products) > MAX_HISTORY:
                ignored[at]["activity_kind"] += activity.ignored_kinds
                ignored[at]["activity_over_limit"] += max(len(activity) - MAX_HISTORY, 0)
                activity = activity.latest(MAX_HISTORY)
            names += activity.products
            labels += activity.ratings
            kinds.extend(activity.kinds)
            times += activity.times
            orders += activity.orders
            lengths[at, 1] = len(activity.products)
    codes = products.codes(names), ratings.codes(labels), np.frombuffer(kinds, np.uint8)
    return Given(lengths, *codes, np.array(times, np.float64), _numbered(orders))


def count_unread(unread: IntegerTable, ignored: Ignored) -> None:
    """As `read_actions` gives them."""
    for at, cause, count in unread.tolist():
        ignored[at][_UNREAD[cause]] += count


def _numbered(orders: list[str]) -> Integers:
    numbers = {order: at if order else UNKNOWN for at, order in enumerate(set(orders))}
    return np.fromiter(map(numbers.__getitem__, orders), np.intp, len(orders))


@kernel
def latest_times(actions: ActionColumns) -> Floats:
    """By customer. It is NaN for one whose actions have no time."""
    latest = np.empty(len(actions.starts) - 1)
    for customer in range(len(latest)):
        latest[customer] = np.nan
        for time in actions.times[actions.starts[customer] : actions.starts[customer + 1]]:
            latest[customer] = np.fmax(latest[customer], time)
    return latest


@routine
def run_end(products: Positions, order: Integers, first: int) -> int:
    """`order` has each product's actions together. Gives the end of those at `first`."""
    end = first + 1
    while end < len(order) and products[order[end]] == products[order[first]]:
        end += 1
    return end


@kernel
def _settle(actions: ActionColumns, from_history: Integers) -> Flags:
    """Puts each review on the purchase that it is about, and each return in place of its own.

    `from_history` is how many of each customer's first actions are a history's. Those are reviews,
    as is a purchase that has a rating and no order. The flags say which actions are still needed.
    """
    kept = np.empty(len(actions.products), np.bool_)
    for customer in range(len(from_history)):
        start, stop = actions.starts[customer], actions.starts[customer + 1]
        products, kinds = actions.products[start:stop], actions.kinds[start:stop]
        orders, ratings = actions.orders[start:stop], actions.ratings[start:stop]
        order, first = rising(products), 0
        while first < len(order):
            end = run_end(products, order, first)
            rows = order[first:end]
            _settle_reviews(rows, kinds, orders, ratings, from_history[customer], kept[start:stop])
            _settle_returns(rows, kinds, kept[start:stop])
            first = end
    return kept


@routine
def _settle_reviews(
    rows: Integers,
    kinds: Positions,
    orders: Positions,
    ratings: Positions,
    from_history: int,
    kept: Flags,
) -> None:
    """Of one customer and product."""
    latest, is_bought, is_in_activity = UNKNOWN, False, False
    for row in rows:
        is_review = row < from_history or (ratings[row] >= 0 and orders[row] == UNKNOWN)
        kept[row] = kinds[row] != PURCHASE or not is_review
        is_bought |= kinds[row] == PURCHASE and not is_review
        is_in_activity |= kinds[row] == PURCHASE and row >= from_history
        latest = ratings[row] if ratings[row] >= 0 else latest
    for row in rows:
        kept[row] |= not (is_bought or (is_in_activity and row < from_history))
        ratings[row] = latest


@routine
def _settle_returns(rows: Integers, kinds: Positions, kept: Flags) -> None:
    """Each return cancels the latest purchase before it that still stands."""
    returns, is_bought, has_cancelled = 0, False, False
    for row in rows:
        has_cancelled |= kinds[row] == RETURN and is_bought
        is_bought |= kinds[row] == PURCHASE and kept[row]
    for row in rows[::-1]:
        if kinds[row] == RETURN:
            returns += 1
            kept[row] = not has_cancelled
        elif returns and kinds[row] == PURCHASE and kept[row]:
            kinds[row] = RETURN
            returns -= 1


@kernel
def latest_ratings(actions: ActionColumns, of_returns: bool) -> tuple[Integers, Integers, Integers]:
    """Of each product, as the columns of `Histories`."""
    counts, count = np.zeros(len(actions.starts) - 1, np.intp), 0
    found = np.empty(len(actions.products), np.intp)
    ratings = np.empty(len(actions.products), np.intp)
    for customer in range(len(counts)):
        start, stop = actions.starts[customer], actions.starts[customer + 1]
        if start == stop:
            continue
        products, kinds = actions.products[start:stop], actions.kinds[start:stop]
        order, first, given = rising(products), 0, ratings[start:stop]
        while first < len(order):
            end = run_end(products, order, first)
            latest, rating, is_regretted = order[first], UNKNOWN, False
            for row in order[first:end]:
                own, given[row] = actions.ratings[start + row], UNKNOWN
                is_regretted |= of_returns and (kinds[row] == RETURN or kinds[row] == DISLIKE)
                if is_regretted:
                    latest, rating = row, RETURNED
                elif own >= 0 or (of_returns and kinds[row] == PURCHASE):
                    latest, rating = row, own if own >= 0 else KEPT
            given[latest], first = rating, end
        for row in range(len(given)):
            if given[row] >= 0:
                found[count], ratings[count] = products[row], given[row]
                counts[customer] += 1
                count += 1
    return counts, found[:count], ratings[:count]


@kernel
def read_actions(given: Given) -> tuple[ActionColumns, IntegerTable]:
    """A history counts as purchases that came before the activity.

    Also gives rows of a customer, a cause in _UNREAD and how many entries it holds for.
    """
    lengths, products, ratings, kinds, times, orders = given
    size = len(products)
    whole, when = np.empty((4, size), np.int32), np.empty(size)
    starts, from_history = np.zeros(len(lengths) + 1, np.intp), np.zeros(len(lengths), np.intp)
    unread, causes = np.empty((size, 3), np.intp), np.zeros(len(_UNREAD), np.intp)
    entry = active = count = reports = 0
    for customer in range(len(lengths)):
        for place in range(lengths[customer, 0] + lengths[customer, 1]):
            is_activity = place >= lengths[customer, 0]
            causes[2 * is_activity] += products[entry] < 0
            if products[entry] >= 0:
                causes[2 * is_activity + 1] += ratings[entry] == UNSEEN
                whole[0, count], whole[3, count] = products[entry], max(ratings[entry], UNKNOWN)
                whole[1, count] = kinds[active] if is_activity else PURCHASE
                whole[2, count] = orders[active] if is_activity else UNKNOWN
                when[count] = times[active] if is_activity else np.nan
                from_history[customer] += not is_activity
                count += 1
            entry, active = entry + 1, active + is_activity
        for cause in range(len(causes)):
            if causes[cause]:
                unread[reports, 0], unread[reports, 1] = customer, cause
                unread[reports, 2], causes[cause] = causes[cause], 0
                reports += 1
        starts[customer + 1] = count
        if lengths[customer, 1] > 1:
            _sort_by_time(whole, when, starts[customer], count)
    kept = _settle(_columns(starts, whole, when), from_history)
    first = count = 0
    for customer in range(len(lengths)):
        for row in range(first, starts[customer + 1]):
            _copy(whole, when, row, whole, when, count)
            count += kept[row]
        first, starts[customer + 1] = starts[customer + 1], count
    return _columns(starts, whole, when), unread[:reports]


@step
def _columns(starts: Integers, whole: Positions, when: Floats) -> ActionColumns:
    count = starts[-1]
    products, kinds, orders, ratings = whole[0], whole[1], whole[2], whole[3]
    return ActionColumns(
        starts, products[:count], kinds[:count], when[:count], orders[:count], ratings[:count]
    )


@step
def _sort_by_time(whole: Positions, when: Floats, start: int, stop: int) -> None:
    """Entries that have a time are put in its order, and the others keep their places."""
    timed, times = np.empty((len(whole), stop - start), np.int32), np.empty(stop - start)
    places, count = np.empty(stop - start, np.intp), 0
    for row in range(start, stop):
        _copy(whole, when, row, timed, times, count)
        places[count] = row
        count += not np.isnan(when[row])
    order = rising(times[:count])
    for at in range(count):
        _copy(timed, times, order[at], whole, when, places[at])


@routine
def _copy(
    whole: Positions, when: Floats, row: int, to_whole: Positions, to_when: Floats, to_row: int
) -> None:
    to_when[to_row] = when[row]
    for column in range(len(whole)):
        to_whole[column, to_row] = whole[column, row]
