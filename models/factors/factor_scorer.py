"""The rating factors as a part of a model: a `Scorer` that adds history to the experts."""

from copy import copy
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from needrate.common.arrays import Floats, Integers
from needrate.common.ragged import ragged
from needrate.models.document import Document
from needrate.models.experts.expert_scorer import FittedScorer
from needrate.models.features import Featurizer
from needrate.recommend.objective import Objective
from needrate.recommend.query import Histories
from needrate.recommend.scores import Influences, Scores

from .estimates import EstimatingRetriever
from .evidence import HistoryFusion, dots
from .parameters import History
from .tastes import Tastes, TasteSolver
from .vectors import ProductVectors

_ROW_SECONDS = 4e-6


class FactorScorer:
    def __init__(self, document: Document, history: History, experts: FittedScorer) -> None:
        self._document, self._history, self._experts = document, history, experts
        self.strengths, self.row_seconds = experts.strengths, experts.row_seconds + _ROW_SECONDS
        self.fusion = experts.fusion
        self._values, self._satisfying = np.array(history.values), document.ratings.satisfying()
        self._direction = document.ratings.direction(self._values)
        self._as_trained = experts.expected_without_profile(self._values)
        products = ProductVectors(history, document.attributes, experts.featurizer)
        self._set_products(products, self._as_trained)

    def updated(self, featurizer: Featurizer, changed: Integers) -> Self:
        """A copy for a catalogue that differs at these positions."""
        scorer: Self = copy(self)
        scorer._experts = self._experts.updated(featurizer, changed)
        if scorer._experts.groups is not self._experts.groups:
            # Past ratings are of products as they were in training.
            expected = scorer._experts.expected_without_profile(self._values)
            expected[: len(self._as_trained)] = self._as_trained
            scorer._set_products(self._products.updated(featurizer, changed), expected)
        return scorer

    def customers(self, levels: Integers, histories: Histories) -> Tastes:
        return self._solver.solve(levels, histories)

    def retriever(self, objective: Objective) -> EstimatingRetriever:
        parts = self._experts, self._products, self.history_fusion
        return EstimatingRetriever(objective, self._document, *parts, self.row_seconds)

    def score(
        self, customers: Tastes, owners: Integers, products: Integers, offered: Integers | None
    ) -> Scores:
        chunks, history = [], self.history_fusion
        for chunk, rows in self._experts.chunks(customers.levels, owners, products, offered):
            evidence = history.evidence(customers, owners[chunk], products[chunk], rows.levels)
            blank = rows.blank & (customers.histories.counts[owners[chunk]] == 0)
            personalise = partial(history.fuse, evidence)
            chunks.append(self.fusion.fuse(replace(rows, blank=blank), personalise))
        return Scores.joined(chunks)

    def influences(self, customers: Tastes, owners: Integers, scores: Scores) -> Influences:
        past = customers.histories
        _, places = ragged(past.starts[owners], counts := past.counts[owners])
        effects = dots(scores.features.repeat(counts, 0), customers.contributions.take(places, 0))
        by_row = Histories(counts, past.products[places], past.ratings[places])
        return Influences(by_row, effects, self._directions(scores.probabilities))

    def neighbours(self, position: int, count: int) -> list[tuple[int, float]]:
        return self._products.neighbours(position, count)

    def _directions(self, probabilities: Floats) -> Floats:
        if self._direction:
            return np.full(len(probabilities), self._direction)
        offsets = self._values - (probabilities * self._values).sum(axis=1, keepdims=True)
        return np.where((probabilities * offsets * self._satisfying).sum(axis=1) < 0, -1.0, 1.0)

    def _set_products(self, products: ProductVectors, expected: Floats) -> None:
        attributes, rates = self._document.attributes, np.array(self._document.ratings.base_rates)
        self._products = products
        self.history_fusion = HistoryFusion(self._history, rates, products)
        self._solver = TasteSolver(self._history, attributes, rates, products, expected)
