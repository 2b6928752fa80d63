"""The `paper` method's fusion: Yang's evidential reasoning (ER) algorithm."""

import numpy as np

from needrate.common.arrays import Floats
from needrate.models.document import Document
from needrate.models.features import Rows
from needrate.recommend.scores import NOTHING, Pairs, Scores

from .matching import Matcher


def combine(necessary: Pairs, weights: Floats, beliefs: Floats) -> tuple[Floats, Floats]:
    """Each row's belief in each rating, and its ignorance, which is 1 with no expert.

    `weights` has shape (experts,) and `beliefs` (experts, ratings).
    """

    def product(factors: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.exp(necessary.total(np.log(factors)))

    weight = weights[necessary.experts]
    weight = weight / necessary.total(weight)[necessary.rows]
    unassigned = np.maximum(1 - weight * beliefs.sum(axis=1)[necessary.experts], 0)
    none_assigned = product(unassigned)
    masses = [
        product(weight * belief[necessary.experts] + unassigned) - none_assigned
        for belief in beliefs.T
    ]
    masses.append(none_assigned - product(1 - weight))
    mass = np.maximum(np.stack(masses, axis=1), 0)
    mass[mass.sum(axis=1) == 0, -1] = 1
    mass /= mass.sum(axis=1, keepdims=True)
    return mass[:, :-1], mass[:, -1]


class EvidentialReasoning:
    def __init__(self, document: Document) -> None:
        experts = document.experts
        weights = np.array([expert.weight for expert in experts])
        self.order = document.strongest_first(weights)
        self.strengths = weights[self.order]
        self._beliefs = document.beliefs()[self.order]
        self.favours = self._beliefs.argmax(axis=1)
        self.row_seconds = 1e-6 + 1e-8 * len(experts)
        preconditions = document.preconditions
        self._matcher = Matcher(document.attributes, [preconditions[at] for at in self.order])
        self._satisfied = document.ratings.satisfying()
        self._recommend_at = document.recommend_at

        # An answer is worth the weight of the experts that wait for it, by how often they match.
        self._worth = np.zeros(len(document.attributes))
        for expert, precondition in zip(experts, preconditions, strict=True):
            for attribute, _ in precondition:
                self._worth[attribute] += expert.weight * max(expert.rows, 1)

    def fuse(self, rows: Rows) -> Scores:
        necessary = self._matcher.necessary(rows.levels)
        beliefs, ignorance = combine(necessary, self.strengths, self._beliefs)
        abstains = np.bincount(necessary.rows, minlength=necessary.row_count) == 0
        shortfall = self._recommend_at - (beliefs * self._satisfied).sum(axis=1)
        close = (shortfall > 0) & (shortfall <= ignorance) & self._satisfied.any()
        worth = rows.askable * self._worth
        asks = (abstains | close) & worth.any(axis=1)
        return Scores(
            probabilities=beliefs + ignorance[:, None] * rows.base_rates,
            ignorance=ignorance,
            abstains=abstains,
            ask_next=np.where(asks, worth.argmax(axis=1), NOTHING),
            necessary=necessary,
            effects=np.empty((len(ignorance), 0)),
            features=np.empty((len(ignorance), 0)),
        )
