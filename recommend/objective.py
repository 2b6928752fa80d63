"""What a list is ordered by, and what follows from it for a shop."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from needrate.common.arrays import Flags, Floats, Integers
from needrate.common.lookup import UNKNOWN

from .scores import NOTHING, Scores

Decision = Literal["recommend", "skip", "ask"]

DECISIONS = get_args(Decision)
RECOMMEND, SKIP, ASK = range(len(DECISIONS))
STEPS = 10_000
"""Probabilities are shown, ranked and decided on in steps of one over this."""


def in_steps(shares: Floats) -> Integers:
    steps: Integers = np.rint(shares * STEPS).astype(np.intp)
    return steps


@dataclass(frozen=True)
class Scale:
    """The ratings, and which of them satisfy."""

    labels: Sequence[str]
    numbers: Floats | None
    satisfying: Flags
    recommend_at: float
    of_returns: bool = False
    """Whether its two ratings are a purchase that was returned, and one that was kept."""

    def satisfaction(self, probabilities: Floats) -> Floats:
        """Rounded as it is shown, so that order and decisions agree with the printed figures."""
        return in_steps((probabilities * self.satisfying).sum(axis=1)) / STEPS

    def likeliest(self, scores: Scores) -> Integers:
        """NOTHING for an abstention, and where there are no ratings."""
        if not self.labels:
            return np.full(len(scores.abstains), NOTHING)
        return np.where(scores.abstains, NOTHING, scores.probabilities.argmax(axis=1))

    def decisions(self, scores: Scores, may_recommend: Flags | bool = True) -> Integers:
        """Positions in DECISIONS. Without satisfied ratings, only ASK or NOTHING."""
        asks = scores.abstains | (scores.ask_next != NOTHING)
        if not self.satisfying.any():
            return np.where(asks, ASK, NOTHING)
        is_likely = self.satisfaction(scores.probabilities) >= self.recommend_at
        return np.where(asks, ASK, np.where(is_likely & may_recommend, RECOMMEND, SKIP))


class Objective:
    """The one value that every step ranks by. The highest comes first, and equals go by name."""

    def __init__(self, scale: Scale, ids: Sequence[str]) -> None:
        self._scale, self.ids, self._name_ranks = scale, ids, _name_ranks(ids)

    def values(self, probabilities: Floats) -> Floats:
        """From shape (rows, ratings)."""
        return self._scale.satisfaction(probabilities)

    def order(
        self, values: Floats, products: Integers, names: Iterable[str | None] = ()
    ) -> Integers:
        """The rows, best first. They need `names` if any product is not in the catalogue."""
        if (products == UNKNOWN).any():
            ranks = _name_ranks([name or "" for name in names])
        else:
            ranks = self._name_ranks[products]
        order: Integers = np.lexsort((ranks, -values))
        return order

    def best(self, values: Floats, products: Integers, count: int) -> Integers:
        """The products that `order` would put in the first `count` places, in no order."""
        if len(products) <= count:
            return products
        least = np.partition(values, -count)[-count]
        kept: Integers = products[values >= least]
        if len(kept) == count:
            return kept
        better, tied = products[values > least], products[values == least]
        room = count - len(better)
        return np.append(better, tied[self._name_ranks[tied].argpartition(room)[:room]])


def _name_ranks(names: Sequence[str]) -> Integers:
    ranks = np.empty(len(names), np.intp)
    ranks[sorted(range(len(names)), key=names.__getitem__)] = np.arange(len(names))
    return ranks
