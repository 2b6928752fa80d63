"""Scores many products at the cost of few, by what the experts can't tell apart."""

from collections import defaultdict
from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from needrate.common.arrays import Integers, IntegerTable, SingleTable
from needrate.common.lookup import UNKNOWN
from needrate.models.document import Document
from needrate.models.features import Featurizer, ProductLevels

from .fusion import Experts
from .matching import implications
from .necessity import Preconditions, nearest_displacers, necessities

_RENUMBER_ABOVE = 1 << 40  # Before the numbers could overflow.
_SPARE_GROUPS = 1000


@dataclass(frozen=True)
class Groups:
    """The products that no expert tells apart. After an update, two groups may be alike."""

    kinds: Mapping[int, Integers]
    """By column of the products' levels, and by level, what the experts see."""
    of_product: Integers
    examples: Integers
    """By group, one of its products. One that has lost them all has any."""
    most: int = 0
    """Past so many, they are found anew."""
    is_extended: bool = False
    """Whether it begins with the groups that it is an update of."""

    @classmethod
    def of(cls, document: Document, featurizer: Featurizer) -> Self:
        allowed = defaultdict(set)
        for precondition in document.preconditions:
            for attribute, levels in precondition:
                allowed[attribute].add(levels)
        kinds = {}
        for column, attribute in enumerate(np.flatnonzero(featurizer.of_product).tolist()):
            if attribute in allowed:
                count = len(document.attributes[attribute].shares)
                holds = [np.isin(np.arange(count), list(met)) for met in allowed[attribute]]
                _, seen = np.unique(holds, axis=1, return_inverse=True)
                kinds[column] = np.append(seen, count)  # Unknown is a kind of its own.
        return cls._among(kinds, featurizer.product_levels[:-1])

    @classmethod
    def _among(cls, kinds: Mapping[int, Integers], levels: ProductLevels) -> Self:
        groups, most = np.zeros(len(levels), np.intp), 1
        for column, seen in kinds.items():
            groups, most = groups * len(seen) + seen[levels[:, column]], most * len(seen)
            if most > _RENUMBER_ABOVE:
                groups, most = np.unique(groups, return_inverse=True)[1], len(groups)
        _, examples, groups = np.unique(groups, return_index=True, return_inverse=True)
        return cls(kinds, groups, examples, 2 * len(examples) + _SPARE_GROUPS)

    def updated(self, featurizer: Featurizer, changed: Integers) -> Self:
        """The products at these positions get groups of their own."""
        levels, count = featurizer.product_levels[:-1], len(self.examples)
        added = self._among(self.kinds, levels[changed])
        if count + len(added.examples) > self.most:
            return self._among(self.kinds, levels)
        of_product = np.append(self.of_product, np.zeros(len(levels) - len(self.of_product), int))
        of_product[changed] = count + added.of_product
        examples = np.append(self.examples, changed[added.examples])
        if np.isin(self.examples, changed).any():
            examples[of_product] = np.arange(len(of_product))
        return replace(self, of_product=of_product, examples=examples, is_extended=True)


class ExpertParts:
    """Splits each expert into a customer's part and a product's part.

    The probability that an expert is necessary is very nearly the product of its two parts'. So the
    experts' scores for many products are a matrix product.
    """

    def __init__(
        self,
        document: Document,
        featurizer: Featurizer,
        experts: Experts,
        order: Integers,
        groups: Groups,
    ) -> None:
        whole = [document.preconditions[position] for position in order]
        customer_parts, product_parts = (
            [
                tuple(clause for clause in clauses if featurizer.of_product[clause[0]] == side)
                for clauses in whole
            ]
            for side in (False, True)
        )
        self.terms = experts.terms.copy()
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
                    self.terms[specific] -= experts.terms[general]
        self._customers = Preconditions.of(document.attributes, customer_parts, dict(by_customer))
        self._products = Preconditions.of(document.attributes, product_parts, dict(by_product))
        (self.without_profile,) = self.of_customers(np.full((1, len(document.attributes)), UNKNOWN))
        self.groups, self.of_groups = groups, self._of_products(featurizer, groups.examples)
        """Shape (experts, groups of products)."""

    def updated(self, featurizer: Featurizer, changed: Integers) -> Self:
        parts: Self = copy(self)
        parts.groups = self.groups.updated(featurizer, changed)
        kept = len(self.groups.examples) * parts.groups.is_extended
        added = self._of_products(featurizer, parts.groups.examples[kept:])
        parts.of_groups = np.hstack([self.of_groups[:, :kept], added])
        return parts

    def of_customers(self, levels: IntegerTable) -> SingleTable:
        """Shape (customers, experts)."""
        return necessities(self._customers, levels, False)

    def _of_products(self, featurizer: Featurizer, products: Integers) -> SingleTable:
        return np.ascontiguousarray(
            necessities(self._products, featurizer.levels_of(products), False).T
        )
