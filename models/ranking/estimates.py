"""A close estimate of many products' satisfaction for one customer, by a model with history.

It takes the steps of `HistoryFusion` with matrix products, and finds no reasons or questions.
"""

import numpy as np

from needrate.common.arrays import Floats, Integers
from needrate.models.document import Document
from needrate.models.history.tastes import Tastes
from needrate.models.history.tilting import tilted, within_scale
from needrate.models.history.vectors import as_features
from needrate.models.necessity import Matrix
from needrate.models.scorer import HistoryParts

from .expert_parts import ExpertParts

_PRODUCTS_AT_ONCE = 8192
_CLOSE_ENOUGH = 1e-4


class Estimator:
    def __init__(self, document: Document, experts: ExpertParts, history: HistoryParts) -> None:
        assert document.history
        self._experts, self._products, self._fusion = experts, history.products, history.fusion
        self._calibration = document.history.calibration
        self._variances = np.array(document.history.customer_variances)
        self._satisfying = document.ratings.satisfying()

    def satisfaction(
        self, necessity: Matrix, tastes: Tastes, customer: int, products: Integers
    ) -> Floats:
        """`necessity` is the customer's part of each expert."""
        chunks = np.split(products, range(_PRODUCTS_AT_ONCE, len(products), _PRODUCTS_AT_ONCE))
        return np.concatenate([self._of(necessity, tastes, customer, chunk) for chunk in chunks])

    def _of(self, necessity: Matrix, tastes: Tastes, customer: int, products: Integers) -> Floats:
        fusion, calibration = self._fusion, self._calibration
        by_experts = self._experts.probabilities(necessity, products)
        vectors = self._products.vectors.take(products, axis=0)
        features = as_features(vectors)
        effects = vectors[:, 0] + features @ tastes.vector_of(customer)
        means = within_scale(fusion.values @ by_experts + calibration.gain * effects, *fusion.scale)

        doubts = self._doubts(features, products, tastes.covariance_of(customer))
        scores = fusion.reshaped(by_experts, doubts, tastes.habits[customer, None], calibration)
        satisfaction: Floats = self._satisfying @ tilted(
            scores, fusion.values, means, _CLOSE_ENOUGH
        )
        return satisfaction

    def _doubts(self, features: Floats, products: Integers, covariance: Floats | None) -> Floats:
        of_products, variances = self._products.variances, features**2 @ self._variances
        most = variances + of_products[-1]
        if covariance is not None:
            variances = np.einsum("ri,ri->r", features @ covariance, features)
        doubts: Floats = np.minimum((variances + of_products[products]) / most, 1)
        return doubts
