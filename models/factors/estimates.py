"""Retrieves for a model with history: a rough score for every product of a large catalogue, and
then a close estimate for the best of those. The shortlist has products to spare.
"""

from collections.abc import Sequence

import numpy as np

from needrate.common.arrays import Floats, Integers
from needrate.models.document import Document
from needrate.models.experts.expert_scorer import FittedScorer
from needrate.models.experts.grouping import ExpertParts
from needrate.models.experts.necessity import Matrix
from needrate.recommend.objective import Objective
from needrate.recommend.retrieval import PRODUCT_SECONDS, Ranking, highest, spare

from .evidence import HistoryFusion, dots, tilted, within_scale
from .tastes import Tastes
from .vectors import ProductVectors, as_features

_PRODUCTS_AT_ONCE = 8192
_CLOSE_ENOUGH = 1e-4
_ESTIMATE_SECONDS = 6e-7
_SCREENED_FACTOR = 12
"""Screening keeps this many times a shortlist."""


class EstimatingRetriever:
    def __init__(
        self,
        objective: Objective,
        document: Document,
        experts: FittedScorer,
        products: ProductVectors,
        fusion: HistoryFusion,
        row_seconds: float,
    ) -> None:
        self._objective, self._products, self._fusion = objective, products, fusion
        self._parts = ExpertParts(document, experts.featurizer, experts.fusion, experts.groups)
        self._count, self._row_seconds = len(objective.ids), row_seconds
        # The satisfied ratings must be one end of the scale. No line fits a middle.
        ratings = document.ratings
        is_split = 0 < len(ratings.satisfied) < len(ratings.labels)
        has_end = is_split and ratings.direction(fusion.values)
        self._screen = _Screen(document, self._parts, products, fusion) if has_end else None

    def seconds(self, top: int) -> float:
        estimated = min(self._count, _SCREENED_FACTOR * spare(top)) if self._screen else self._count
        in_full = spare(top) * self._row_seconds
        return PRODUCT_SECONDS * self._count + _ESTIMATE_SECONDS * estimated + in_full

    def shortlists(self, customers: Tastes, rankings: Sequence[Ranking]) -> list[Integers]:
        levels = customers.levels[[ranking.customer for ranking in rankings]]
        return [
            self._shortlist(ranking, necessity, customers)
            for ranking, necessity in zip(rankings, self._parts.of_customers(levels), strict=True)
        ]

    def _shortlist(self, ranking: Ranking, necessity: Matrix, tastes: Tastes) -> Integers:
        """`necessity` is the customer's part of each expert."""
        count, customer = spare(ranking.top), ranking.customer
        if self._screen and self._count > _SCREENED_FACTOR * count:
            scores = self._screen.scores(necessity, tastes.vector_of(customer))
            products = highest(self._objective, scores, ranking, _SCREENED_FACTOR * count)
        else:
            products = np.flatnonzero(ranking.open_among(self._count))
        if len(products) <= count:
            return products
        chunks = np.split(products, range(_PRODUCTS_AT_ONCE, len(products), _PRODUCTS_AT_ONCE))
        values = np.concatenate([self._estimates(necessity, tastes, customer, at) for at in chunks])
        return self._objective.best(values, products, count)

    def _estimates(
        self, necessity: Matrix, tastes: Tastes, customer: int, products: Integers
    ) -> Floats:
        """The steps of `HistoryFusion` as matrix products, with no reasons or questions."""
        fusion, calibration = self._fusion, self._fusion.calibration
        by_experts = self._parts.probabilities(necessity, products)
        vectors = self._products.vectors.take(products, axis=0)
        features = as_features(vectors)
        effects = vectors[:, 0] + features @ tastes.vector_of(customer)
        means = within_scale(fusion.values @ by_experts + calibration.gain * effects, *fusion.scale)

        variances = prior = features**2 @ fusion.variances
        if (covariance := tastes.covariance_of(customer)) is not None:
            variances = dots(features @ covariance, features)
        uncertainty = fusion.uncertainty(variances, prior, products)
        scores = fusion.reshaped(
            by_experts, uncertainty, tastes.habits[customer, None], calibration
        )
        return self._objective.values(tilted(scores, fusion.values, means, _CLOSE_ENOUGH).T)


class _Screen:
    """The log-odds of satisfaction, taken to be linear in the experts, reputation and taste."""

    def __init__(
        self,
        document: Document,
        experts: ExpertParts,
        products: ProductVectors,
        fusion: HistoryFusion,
    ) -> None:
        rates, satisfying = np.array(document.ratings.base_rates), document.ratings.satisfying()
        offsets = fusion.values - rates @ fusion.values
        # By rating, how its score moves the log-odds.
        sides = rates / np.where(satisfying, rates[satisfying].sum(), -rates[~satisfying].sum())
        per_unit = (sides @ offsets) / (rates @ offsets**2)
        self._slope = fusion.calibration.gain * per_unit
        # Toward the scale's end, where the best products lie, the mean alone decides more and
        # more. So an expert counts half by its own log-odds, and half by how it moves the mean.
        self._experts = experts
        self._effects = (sides + per_unit * rates * offsets) / 2 @ experts.terms
        self._matrix = np.array(products.vectors[:-1].T, np.float32, order="C")
        by_group = (self._effects * experts.without_profile).astype(np.float32) @ experts.of_groups
        self._matrix[0] = by_group.take(experts.groups) + self._slope * self._matrix[0]
        self._tells_apart = np.ptp(experts.of_groups, axis=1) > 0

    def scores(self, necessity: Matrix, vector: Floats) -> Matrix:
        """Up to a constant, for the customer with this part of each expert and this vector."""
        experts, weights = self._experts, (self._slope * vector).astype(np.float32)
        weights[0] = 1
        scores: Matrix = weights @ self._matrix
        effects = (self._effects * (necessity - experts.without_profile)).astype(np.float32)
        if len(deciding := np.flatnonzero(effects * self._tells_apart)):
            scores += (effects[deciding] @ experts.of_groups[deciding]).take(experts.groups)
        return scores
