"""A rough satisfaction for every product of a large catalogue, so that few are scored in full.

Its log-odds are taken to be linear in the experts, reputation and taste.
"""

from copy import copy
from typing import Self

import numpy as np

from needrate.common.arrays import Floats, Integers, Singles
from needrate.models.document import Document
from needrate.models.experts.fusion import sides_of
from needrate.models.experts.grouping import ExpertParts
from needrate.models.features import Featurizer

from .tastes import Tastes
from .vectors import ProductVectors, vectors_of


class Screen:
    def __init__(self, document: Document, experts: ExpertParts, vectors: ProductVectors) -> None:
        """The satisfied ratings must be one end of the scale. No line fits a middle."""
        history = document.history
        assert history
        rates, values = np.array(document.ratings.base_rates), np.array(history.values)
        offsets, sides = values - rates @ values, sides_of(rates, document.ratings.satisfying())
        per_unit = (sides @ offsets) / (rates @ offsets**2)
        self._slope, self._vectors = history.calibration.gain * per_unit, vectors
        # Toward the scale's end, where the best products lie, the mean alone decides more and
        # more. So an expert counts half by its own log-odds, and half by how it moves the mean.
        self._effects = (experts.terms @ (sides + per_unit * rates * offsets) / 2).astype(
            np.float32
        )
        size = len(history.customer_variances)
        self._trained = np.ascontiguousarray(vectors.rows[:-1, :size].T)
        self._changed, self._today = np.zeros(0, np.intp), np.zeros((0, size), np.float32)
        """The products whose levels are not training's, and their vectors."""
        self._set(experts)

    def _set(self, experts: ExpertParts) -> None:
        self._experts, self._tells_apart = experts, np.ptp(experts.of_groups, axis=1) > 0
        self._by_group = (self._effects * experts.without_profile) @ experts.of_groups

    def updated(self, featurizer: Featurizer, changed: Integers) -> Self:
        """For a catalogue whose levels differ at these positions."""
        screen: Self = copy(self)
        screen._set(self._experts.updated(featurizer, changed))
        levels, is_kept = featurizer.levels_of(changed), ~np.isin(self._changed, changed)
        today = vectors_of(self._vectors, featurizer.layout.sides, changed, levels)
        screen._changed = np.append(self._changed[is_kept], changed)
        screen._today = np.vstack([self._today[is_kept], today], dtype=np.float32)
        return screen

    def scores(self, tastes: Tastes, customer: int) -> Singles:
        """By product, up to a constant."""
        experts = self._experts
        (necessity,) = experts.of_customers(tastes.levels[customer, None])
        effects = self._effects * (necessity - experts.without_profile)
        deciding = np.flatnonzero(effects * self._tells_apart)
        by_group = self._by_group + effects[deciding] @ experts.of_groups[deciding]
        vector: Floats = tastes.vectors[customer].sum(axis=0)
        vector[0] = 1
        weights = (self._slope * vector).astype(np.float32)
        scores = np.empty(len(experts.groups.of_product), np.float32)
        np.matmul(weights, self._trained, out=scores[: self._trained.shape[1]])
        scores[self._changed] = self._today @ weights
        scores += by_group.take(experts.groups.of_product)
        return scores
