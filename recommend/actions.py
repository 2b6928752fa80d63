"""Many customers' histories and activity as arrays, with returns and reviews settled.

Serving and training both come through `settlement`, so an entry means the same to both.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any, Self

import numpy as np

from needrate.common.arrays import Flags, Floats, Integers
from needrate.common.kinds import DISLIKE, PURCHASE, RETURN
from needrate.common.lookup import UNKNOWN, UNSEEN, Lookup
from needrate.common.ragged import ragged

from .activity import Activity
from .query import MAX_HISTORY, Histories, Ignored, Query, read_histories

RETURNED, KEPT = range(2)
"""The two ratings of a model that returns have taught."""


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
    def of_order(cls, products: Integers) -> Self:
        """One customer's purchases."""
        past = Histories(np.array([len(products)]), products, np.full(len(products), UNKNOWN))
        return replace(cls.of_histories(past), orders=np.zeros(len(products), np.intp))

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
        return np.unique(self._keys(), return_inverse=True)[1]

    @cached_property
    def has_repeats(self) -> bool:
        """Whether any two actions are of one pair. That is quicker to tell than `pairs`."""
        return len(self.products) > 1 and not np.diff(np.sort(self._keys())).all()

    def _keys(self) -> Integers:
        return self.owners * (int(self.products.max(initial=0)) + 1) + self.products

    def of_pair(self, flags: Flags) -> Flags:
        """By action, whether any with its customer and product is flagged."""
        return np.asarray(np.bincount(self.pairs, flags)[self.pairs] > 0)

    def latest_times(self) -> Floats:
        """By customer. It is NaN for one whose actions have no time."""
        latest = np.full(len(self.counts), np.nan)
        np.fmax.at(latest, self.owners, self.times)
        return latest

    def rated(self, of_returns: bool) -> Histories:
        """Each product's latest rating."""
        if not len(self.products):
            return Histories.none(len(self.counts))
        ratings = self.ratings
        if of_returns:
            is_regretted = (self.kinds == RETURN) | (self.kinds == DISLIKE)
            ratings = np.where((self.kinds == PURCHASE) & (ratings == UNKNOWN), KEPT, ratings)
            ratings = np.where(self.of_pair(is_regretted), RETURNED, ratings)
        rows = self._latest(ratings >= 0) if self.has_repeats else ratings >= 0
        counts = np.bincount(self.owners[rows], minlength=len(self.counts))
        return Histories(counts, self.products[rows], ratings[rows])

    def left_out(self, customer: int, repeats: bool | None) -> Integers:
        """Of a ranking by satisfaction: what they disliked, and else what they bought too."""
        rows = slice(*self._bounds[customer : customer + 2])
        kinds = self.kinds[rows]
        products: Integers = self.products[rows][kinds == DISLIKE if repeats else kinds >= PURCHASE]
        return products

    @cached_property
    def _bounds(self) -> list[int]:
        return [0, *self.counts.cumsum().tolist()]

    def _latest(self, among: Flags) -> Integers:
        """Of each pair, its last flagged row, in the rows' order."""
        last = np.full(len(among), UNKNOWN)
        np.maximum.at(last, self.pairs[among], np.flatnonzero(among))
        return np.sort(last[last >= 0])

    def settlement(self, from_history: Flags | bool = False) -> tuple[Self, Flags]:
        """With each review on the purchase that it is about, and each return in place of its own.

        The flags say which actions are still needed. A review is a purchase that has a rating
        and no order, or an entry `from_history`.
        """
        is_rated, is_purchase = self.ratings >= 0, self.kinds == PURCHASE
        is_return, ratings, kinds = self.kinds == RETURN, self.ratings, self.kinds
        is_review = is_purchase & (from_history | (is_rated & (self.orders == UNKNOWN)))
        if not (is_review.any() or is_rated.any() or is_return.any()):
            return self, np.ones(len(kinds), bool)
        if is_rated.any():
            latest, by_pair = self._latest(is_rated), np.full(len(kinds), UNKNOWN, ratings.dtype)
            by_pair[self.pairs[latest]] = ratings[latest]
            ratings = by_pair[self.pairs]
        is_spare = is_review & self.of_pair(is_purchase & ~is_review)
        is_spare |= is_review & from_history & self.of_pair(is_purchase & ~np.asarray(from_history))
        if is_return.any():
            is_purchase &= ~is_spare
            kinds = np.where(self._cancelled(is_purchase, is_return), RETURN, kinds)
            is_spare |= is_return & self.of_pair(kinds != self.kinds)
        return replace(self, kinds=kinds, ratings=ratings), ~is_spare

    def _cancelled(self, is_purchase: Flags, is_return: Flags) -> Flags:
        """Each return cancels the latest purchase before it that still stands."""
        rows = np.flatnonzero((is_purchase | is_return) & self.of_pair(is_return))
        rows = rows[np.lexsort((-rows, self.pairs[rows]))]
        # Read from the end, a purchase stands if it takes the balance to a new low. A long drop
        # before each pair keeps it apart from the one before.
        steps = np.where(is_purchase[rows], -1, 1)
        balance = steps.cumsum() - self.pairs[rows] * len(rows)
        lows = np.minimum.accumulate(balance - steps)
        cancelled = np.zeros(len(is_purchase), bool)
        cancelled[rows] = is_purchase[rows] & (balance >= lows)
        return cancelled


def read_actions(
    queries: Sequence[Query], products: Lookup, ratings: Lookup, ignored: Ignored
) -> Actions:
    """A history counts as purchases that came before the activity. What is unknown is counted.

    Entries that have a time are put in its order, and the others keep their places.
    """
    past = read_histories([query.history for query in queries], products, ratings, ignored)
    given = [query.activity for query in queries]
    # A history repeats a product only by spelling it in two ways.
    if given.count(None) == len(given) and not (bought := Actions.of_histories(past)).has_repeats:
        return bought
    given = [Activity() if activity is None else activity for activity in given]
    for position, activity in enumerate(given):
        if activity.ignored_kinds or len(activity) > MAX_HISTORY:
            ignored[position]["activity_kind"] += activity.ignored_kinds
            ignored[position]["activity_over_limit"] += max(len(activity) - MAX_HISTORY, 0)

    def column(name: str) -> list[Any]:
        return list(chain.from_iterable(getattr(each, name)[-MAX_HISTORY:] for each in given))

    owners = np.arange(len(given)).repeat([min(len(each), MAX_HISTORY) for each in given])
    positions, levels = products.codes(column("products")), ratings.codes(column("ratings"))
    is_listed = positions >= 0
    for cause, flags in ("product", ~is_listed), ("rating", is_listed & (levels == UNSEEN)):
        for position, count in Counter(owners[flags].tolist()).items():
            ignored[position][f"activity_{cause}"] += count
    numbers = {"": UNKNOWN}
    orders = [numbers.setdefault(order, len(numbers)) for order in column("orders")]

    count = len(past.products)
    owners = np.append(np.arange(len(given)).repeat(past.counts), owners)
    rows = np.flatnonzero(np.append(np.ones(count, bool), is_listed))
    rows = rows[owners[rows].argsort(kind="stable")]
    times = np.append(np.full(count, np.nan), column("times"))
    timed = rows[is_timed := ~np.isnan(times[rows])]
    rows[is_timed] = timed[np.lexsort((times[timed], owners[timed]))]
    actions, kept = Actions(
        counts=np.bincount(owners[rows], minlength=len(given)),
        products=np.append(past.products, positions)[rows],
        kinds=np.array([PURCHASE] * count + column("kinds"), np.intp)[rows],
        times=times[rows],
        orders=np.array([UNKNOWN] * count + orders, np.intp)[rows],
        ratings=np.maximum(np.append(past.ratings, levels), UNKNOWN)[rows],
    ).settlement(from_history=rows < count)
    return actions.where(kept)
