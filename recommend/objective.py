"""What a list is ordered by, and what follows from it for a shop."""

from bisect import bisect_left
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, Self, get_args

import numpy as np

from needrate.common.arrays import Flags, Floats, FloatTable, Integers, Positions
from needrate.common.kernels import kernel, routine
from needrate.common.lookup import UNKNOWN

from .scores import NOTHING, Scores

Decision = Literal["recommend", "skip", "ask"]

DECISIONS = get_args(Decision)
RECOMMEND, SKIP, ASK = range(len(DECISIONS))
STEPS = 10_000
"""Probabilities and scores are shown, ranked and decided on in steps of one over this."""


class Verdicts(NamedTuple):
    """By row of some scores."""

    ratings: Integers
    """The likeliest. NOTHING for an abstention, and where there are no ratings."""
    expected: Floats
    """NaN where the ratings are no numbers."""
    satisfaction: Floats
    """NaN where no rating satisfies."""
    decisions: Integers
    """Positions in DECISIONS. Without satisfied ratings, only ASK or NOTHING."""


@dataclass(frozen=True)
class Scale:
    """The ratings, and which of them satisfy."""

    labels: Sequence[str]
    numbers: Floats | None
    satisfying: Flags
    recommend_at: float
    of_returns: bool = False
    """Whether its two ratings are a purchase that was returned, and one that was kept."""

    @cached_property
    def can_satisfy(self) -> bool:
        return bool(self.satisfying.any())

    def satisfaction(self, probabilities: FloatTable) -> Floats:
        return _satisfactions(np.ascontiguousarray(probabilities), self.satisfying)

    def verdicts(self, scores: Scores, is_ruled_out: Flags | None = None) -> Verdicts:
        """A row that `is_ruled_out` is never recommended."""
        if is_ruled_out is None:
            is_ruled_out = np.zeros(len(scores.abstains), bool)
        numbers = np.zeros(0) if self.numbers is None else self.numbers
        given = scores.probabilities, scores.abstains, scores.ask_next, is_ruled_out
        return verdicts_of(*given, numbers, self.satisfying, self.can_satisfy, self.recommend_at)


@routine
def rounded(number: float) -> float:
    """As it is shown, so that order and decisions agree with the printed figures."""
    return float(np.rint(number * STEPS) / STEPS)


@routine
def satisfaction_of(probabilities: Floats, satisfying: Flags) -> float:
    chance = 0.0
    for rating in range(len(satisfying)):
        chance += probabilities[rating] if satisfying[rating] else 0.0
    return chance


@routine
def effect_of(satisfaction: float, power: float) -> float:
    """On a score."""
    return float(power * np.log(max(satisfaction, 1 / STEPS))) if power else 0.0


@kernel
def _satisfactions(probabilities: FloatTable, satisfying: Flags) -> Floats:
    satisfactions = np.empty(len(probabilities))
    for row in range(len(probabilities)):
        satisfactions[row] = rounded(satisfaction_of(probabilities[row], satisfying))
    return satisfactions


@kernel
def verdicts_of(
    probabilities: FloatTable,
    abstains: Flags,
    ask_next: Integers,
    is_ruled_out: Flags,
    numbers: Floats,
    satisfying: Flags,
    can_satisfy: bool,
    recommend_at: float,
) -> Verdicts:
    chosen, figures = np.empty((2, len(abstains)), np.intp), np.empty((2, len(abstains)))
    for row in range(len(abstains)):
        likeliest, expected = 0, 0.0
        for rating in range(len(satisfying)):
            if probabilities[row, rating] > probabilities[row, likeliest]:
                likeliest = rating
            expected += probabilities[row, rating] * (numbers[rating] if len(numbers) else 0.0)
        satisfaction = rounded(satisfaction_of(probabilities[row], satisfying))
        decision = RECOMMEND if satisfaction >= recommend_at and not is_ruled_out[row] else SKIP
        decision = decision if can_satisfy else NOTHING
        chosen[0, row] = NOTHING if abstains[row] or not len(satisfying) else likeliest
        chosen[1, row] = ASK if abstains[row] or ask_next[row] != NOTHING else decision
        figures[0, row] = expected if len(numbers) else np.nan
        figures[1, row] = satisfaction if can_satisfy else np.nan
    return Verdicts(chosen[0], figures[0], figures[1], chosen[1])


class Objective:
    """The one order that every step ranks in. The highest comes first, and equals go by name."""

    def __init__(self, ids: Sequence[str]) -> None:
        self._set(ids, _by_name(ids))

    def _set(self, ids: Sequence[str], by_name: Integers) -> None:
        self.ids, self._by_name, self.name_ranks = ids, by_name, _ranks(by_name)

    def extended(self, ids: Sequence[str]) -> Self:
        """For a catalogue that may have more products at its end."""
        if len(ids) == (count := len(self.ids)):
            return self
        new = count + _by_name(ids[count:])
        places = [bisect_left(self._by_name, ids[at], key=ids.__getitem__) for at in new.tolist()]
        longer: Self = copy(self)
        longer._set(ids, np.insert(self._by_name, places, new))
        return longer

    def order(self, values: Floats, products: Integers, unlisted: Sequence[str] = ()) -> Integers:
        """The rows, best first. `unlisted` has the names of the UNKNOWN products, in turn."""
        if unlisted:
            others = iter(unlisted)
            names = [next(others) if at == UNKNOWN else self.ids[at] for at in products.tolist()]
            ranks = _ranks(_by_name(names))
        else:
            ranks = self.name_ranks[products]
        order: Integers = np.lexsort((ranks, -values))
        return order


def _by_name(names: Sequence[str]) -> Integers:
    return np.array(sorted(range(len(names)), key=names.__getitem__), np.intp)


def _ranks(order: Integers) -> Positions:
    ranks = np.empty(len(order), np.int32)
    ranks[order] = np.arange(len(order), dtype=np.int32)
    return ranks
