"""Scores many products at the cost of few, by what the experts can't tell apart."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Self

import numpy as np

from needrate.common.arrays import Floats, Integers
from needrate.common.lookup import UNKNOWN
from needrate.models.document import Document
from needrate.models.features import Featurizer

from .fusion import MultipliedEvidence, softmax, tempering_by
from .matching import implications
from .necessity import Matrix, Necessity, nearest_displacers

_RENUMBER_ABOVE = 1 << 40  # Before the numbers could overflow.


@dataclass(frozen=True)
class Groups:
    """The products that no expert tells apart."""

    of_product: Integers
    examples: Integers
    """By group, one of its products."""

    @classmethod
    def of(cls, document: Document, featurizer: Featurizer) -> Self:
        allowed = defaultdict(set)
        for precondition in document.preconditions:
            for attribute, levels in precondition:
                allowed[attribute].add(levels)
        groups, most = np.zeros(featurizer.product_levels.shape[1] - 1, np.intp), 1
        positions = np.flatnonzero(featurizer.of_product).tolist()
        for attribute, levels in zip(positions, featurizer.product_levels, strict=True):
            if attribute in allowed:
                count = len(document.attributes[attribute].shares)
                holds = [np.isin(np.arange(count), list(met)) for met in allowed[attribute]]
                _, kinds = np.unique(holds, axis=1, return_inverse=True)
                kinds = np.append(kinds, count)  # Unknown is a kind of its own.
                groups, most = groups * (count + 1) + kinds[levels[:-1]], most * (count + 1)
                if most > _RENUMBER_ABOVE:
                    groups, most = np.unique(groups, return_inverse=True)[1], len(groups)
        _, examples, groups = np.unique(groups, return_index=True, return_inverse=True)
        return cls(groups, examples)


class ExpertParts:
    """Splits each expert into a customer's part and a product's part.

    The probability that an expert is necessary is very nearly the product of its two parts'. So the
    experts' scores for many products are a matrix product.
    """

    def __init__(
        self, document: Document, featurizer: Featurizer, fusion: MultipliedEvidence, groups: Groups
    ) -> None:
        whole = [document.preconditions[position] for position in fusion.order]
        customer_parts, product_parts = (
            [
                tuple(clause for clause in clauses if featurizer.of_product[clause[0]] == side)
                for clauses in whole
            ]
            for side in (False, True)
        )
        self._fusion, self.groups = fusion, groups.of_product.astype(np.int32)
        self.terms = fusion.terms.copy()
        """Shape (ratings, experts)."""
        # A displacer that narrows only one part acts on that part alone. One that narrows both
        # takes the displaced expert's term away from its own rows.
        by_customer, by_product = defaultdict(list), defaultdict(list)
        for general, displacers in nearest_displacers(implications(whole)).items():
            for specific in displacers:
                if product_parts[specific] == product_parts[general]:
                    by_customer[general].append(specific)
                elif customer_parts[specific] == customer_parts[general]:
                    by_product[general].append(specific)
                else:
                    self.terms[:, specific] -= fusion.terms[:, general]
        self._customers = Necessity(document.attributes, customer_parts, dict(by_customer))
        unknown = np.full((len(groups.examples), len(document.attributes)), UNKNOWN)
        (self.without_profile,) = self.of_customers(unknown[:1])
        sides = Necessity(document.attributes, product_parts, dict(by_product), np.float32)
        levels = featurizer.rows(unknown, groups.examples).levels
        self.of_groups = sides.necessary(sides.matching(levels))
        """Shape (experts, groups of products)."""

    def of_customers(self, levels: Integers) -> Matrix:
        """Shape (customers, experts)."""
        return np.ascontiguousarray(self._customers.necessary(self._customers.matching(levels)).T)

    def probabilities(self, necessity: Matrix, products: Integers) -> Floats:
        """Shape (ratings, products): by the experts, for the customer with this `necessity`."""
        groups = self.groups[products]
        if len(groups) > self.of_groups.shape[1]:
            return self._fused(necessity, self.of_groups).take(groups, axis=1)
        return self._fused(necessity, self.of_groups.take(groups, axis=1))

    def _fused(self, necessity: Matrix, of_groups: Matrix) -> Floats:
        swings = necessity * self._fusion.swings
        sums = np.vstack([self.terms * necessity, swings], dtype=np.float32) @ of_groups
        variance = sums[-1] - (necessity * swings).astype(np.float32) @ of_groups**2
        return softmax((sums[:-1] + self._fusion.catch_all[:, None]) / tempering_by(variance))
