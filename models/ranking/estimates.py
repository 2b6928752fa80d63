"""A cheap estimate of every product's expected rating, for a model with history.

Reputation and taste are a matrix product already. So, nearly, are the experts: a precondition has
a customer's part and a product's part, and its probability is the product of theirs.
"""

from collections import defaultdict

import numpy as np

from needrate.models.attributes import UNKNOWN, Floats, Integers
from needrate.models.document import Document
from needrate.models.features import Featurizer
from needrate.models.fusion_fitted import MultipliedEvidence
from needrate.models.history.vectors import ProductVectors
from needrate.models.matching import implications
from needrate.models.necessity import Matrix, Necessity, nearest_displacers

from .groups import Groups


class Estimator:
    def __init__(
        self,
        document: Document,
        featurizer: Featurizer,
        fusion: MultipliedEvidence,
        groups: Groups,
        products: ProductVectors,
        expected: Floats,
    ) -> None:
        """`expected` is each product's rating by the experts, for a customer who is unknown."""
        assert document.history
        self._gain = document.history.calibration.gain
        self._matrix = np.array(products.vectors[:-1].T, np.float32, order="C")
        self._matrix[0] = expected + self._gain * self._matrix[0]
        self._groups = groups.of_product.astype(np.int32)

        whole = [document.preconditions[position] for position in fusion.order]
        customer_parts, product_parts = (
            [
                tuple(clause for clause in one if featurizer.of_product[clause[0]] == side)
                for one in whole
            ]
            for side in (False, True)
        )
        # A displacer that narrows only one part acts on that part alone. One that narrows both
        # takes the displaced expert's effect away from its own rows.
        values, rates = np.array(document.history.values), np.array(document.ratings.base_rates)
        slopes = (rates * (values - rates @ values)) @ fusion.terms
        by_customer, by_product = defaultdict(list), defaultdict(list)
        own_slopes = slopes.copy()
        for general, displacers in nearest_displacers(implications(whole)).items():
            for specific in displacers:
                if product_parts[specific] == product_parts[general]:
                    by_customer[general].append(specific)
                elif customer_parts[specific] == customer_parts[general]:
                    by_product[general].append(specific)
                else:
                    slopes[specific] -= own_slopes[general]
        self._customers = Necessity(document.attributes, customer_parts, dict(by_customer))
        strangers = np.full((len(groups.examples), len(document.attributes)), UNKNOWN)
        self._stranger = self._necessary(strangers[:1])
        # The others add the same to a product for every customer, or to every product.
        self._mixed = [
            at
            for at in range(len(whole))
            if (customer_parts[at] or at in by_customer) and (product_parts[at] or at in by_product)
        ]
        sides = Necessity(document.attributes, product_parts, dict(by_product), np.float32)
        levels = featurizer.rows(strangers, groups.examples).levels
        necessary = sides.necessary(sides.matching(levels))[self._mixed]
        self._effects = (slopes[self._mixed, None] * necessary).astype(np.float32)

    def weights(self, levels: Integers, vectors: Floats) -> tuple[Matrix, Matrix]:
        """For `scores`, from customers' levels and their vectors."""
        tastes = (self._gain * vectors).astype(np.float32)
        tastes[:, 0] = 1
        experts = (self._necessary(levels) - self._stranger)[self._mixed]
        return tastes, np.ascontiguousarray(experts.T, np.float32)

    def scores(self, tastes: Matrix, experts: Matrix) -> Matrix:
        """Of all products for one customer, up to a constant."""
        scores: Matrix = tastes @ self._matrix
        if len(deciding := np.flatnonzero(experts)):
            scores += (experts[deciding] @ self._effects[deciding]).take(self._groups)
        return scores

    def _necessary(self, levels: Integers) -> Matrix:
        return self._customers.necessary(self._customers.matching(levels))
