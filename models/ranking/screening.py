"""A rough score for every product of a large catalogue: the log-odds of satisfaction, taken to be
linear in the experts' terms, the reputation and the taste.
"""

from typing import Self

import numpy as np

from needrate.common.arrays import Floats
from needrate.models.document import Document
from needrate.models.necessity import Matrix
from needrate.models.scorer import HistoryParts

from .expert_parts import ExpertParts


class Screen:
    @classmethod
    def of(cls, document: Document, experts: ExpertParts, history: HistoryParts) -> Self | None:
        """None unless the satisfied ratings are one end of the scale. No line fits a middle."""
        ratings = document.ratings
        has_end = ratings.direction(history.fusion.values) and 0 < len(ratings.satisfied) < len(
            ratings.labels
        )
        return cls(document, experts, history) if has_end else None

    def __init__(self, document: Document, experts: ExpertParts, history: HistoryParts) -> None:
        assert document.history
        rates, satisfying = np.array(document.ratings.base_rates), document.ratings.satisfying()
        offsets = history.fusion.values - rates @ history.fusion.values
        # By rating, how its score moves the log-odds.
        sides = rates / np.where(satisfying, rates[satisfying].sum(), -rates[~satisfying].sum())
        per_unit = (sides @ offsets) / (rates @ offsets**2)
        self._slope = document.history.calibration.gain * per_unit
        # Toward the scale's end, where the best products lie, the mean alone decides more and
        # more. So an expert counts half by its own log-odds, and half by how it moves the mean.
        self._experts = experts
        self._effects = (sides + per_unit * rates * offsets) / 2 @ experts.terms
        self._matrix = np.array(history.products.vectors[:-1].T, np.float32, order="C")
        of_stranger = (self._effects * experts.of_stranger).astype(np.float32) @ experts.of_groups
        self._matrix[0] = of_stranger.take(experts.groups) + self._slope * self._matrix[0]
        self._tells_apart = np.ptp(experts.of_groups, axis=1) > 0

    def scores(self, necessity: Matrix, vector: Floats) -> Matrix:
        """Up to a constant, for the customer with this part of each expert and this vector."""
        experts, weights = self._experts, (self._slope * vector).astype(np.float32)
        weights[0] = 1
        scores: Matrix = weights @ self._matrix
        effects = (self._effects * (necessity - experts.of_stranger)).astype(np.float32)
        if len(deciding := np.flatnonzero(effects * self._tells_apart)):
            scores += (effects[deciding] @ experts.of_groups[deciding]).take(experts.groups)
        return scores
