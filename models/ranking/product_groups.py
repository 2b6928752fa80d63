"""Groups the products that no expert tells apart."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Self

import numpy as np

from needrate.common.arrays import Integers
from needrate.models.document import Document
from needrate.models.features import Featurizer

_RENUMBER_ABOVE = 1 << 40  # Before the numbers could overflow.


@dataclass(frozen=True)
class Groups:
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
                holds = [np.isin(np.arange(count), list(own)) for own in allowed[attribute]]
                _, kinds = np.unique(holds, axis=1, return_inverse=True)
                kinds = np.append(kinds, count)  # Unknown is a kind of its own.
                groups, most = groups * (count + 1) + kinds[levels[:-1]], most * (count + 1)
                if most > _RENUMBER_ABOVE:
                    groups, most = np.unique(groups, return_inverse=True)[1], len(groups)
        _, examples, groups = np.unique(groups, return_index=True, return_inverse=True)
        return cls(groups, examples)
