"""From the probabilities of ratings to what a shop should do."""

from typing import Literal, get_args

import numpy as np

from needrate.common.arrays import Floats, Integers

from .document import Document
from .fusion import NOTHING, Fused

Decision = Literal["recommend", "skip", "ask"]

DECISIONS = get_args(Decision)
RECOMMEND, SKIP, ASK = range(len(DECISIONS))
STEPS = 10_000
"""Probabilities are shown, ranked and decided on in steps of one over this."""


def in_steps(shares: Floats) -> Integers:
    steps: Integers = np.rint(shares * STEPS).astype(np.intp)
    return steps


class Decider:
    def __init__(self, document: Document) -> None:
        self._satisfied = document.ratings.satisfying()
        self._recommend_at = document.recommend_at

    def satisfaction(self, probabilities: Floats) -> Floats:
        """Rounded as it is shown, so that order and decisions agree with the printed figures."""
        return in_steps((probabilities * self._satisfied).sum(axis=1)) / STEPS

    def decisions(self, fused: Fused) -> Integers:
        """Positions in DECISIONS. Without satisfied ratings, only ASK or NOTHING."""
        asks = fused.abstains | (fused.ask_next != NOTHING)
        if not self._satisfied.any():
            return np.where(asks, ASK, NOTHING)
        recommends = self.satisfaction(fused.probabilities) >= self._recommend_at
        return np.where(asks, ASK, np.where(recommends, RECOMMEND, SKIP))
